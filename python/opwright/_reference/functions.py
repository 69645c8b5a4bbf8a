"""The primitives of `opwright.lang` that make, convert and map values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opwright._dtypes import DType, bool_, float32, int64
from opwright._reference import operations as ops
from opwright._reference.indexing import checked_index
from opwright._reference.operations import Operation
from opwright._reference.tensor import Tensor, as_tensor, contract, filled
from opwright._reference.types import BOOL, Type, converted, dtype_from, floating, promote
from opwright._reference.values import (
    combine,
    common_type,
    derived,
    elementwise,
    is_value,
    like_operands,
    type_of,
    values_of,
)


def zeros(shape: Any, dtype: Any = float32) -> Tensor:
    return filled(shape, 0, dtype_from(dtype))


def ones(shape: Any, dtype: Any = float32) -> Tensor:
    return filled(shape, 1, dtype_from(dtype))


def full(shape: Any, value: Any, dtype: Any = None) -> Tensor:
    """With no dtype, it takes the value's: float32, int64 or bool for a literal."""
    type = type_of(value)
    natural = float32 if type.weak and type.dtype.is_float else type.dtype
    return filled(shape, value, natural if dtype is None else dtype_from(dtype))


def zeros_like(x: Any, dtype: Any = None) -> Tensor:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Tensor:
    return full_like(x, 1, dtype)


def full_like(x: Any, value: Any, dtype: Any = None) -> Tensor:
    tensor = as_tensor(x)
    return full(tensor.shape, value, tensor.dtype if dtype is None else dtype)


def arange(*bounds: Any, dtype: Any = int64) -> Tensor:
    """`range(*bounds)` as an array."""
    steps = range(*bounds)
    integers = np.arange(steps.start, steps.stop, steps.step, dtype=np.int64)
    return Tensor(integers, Type(int64)).astype(dtype)


def cast(value: Any, dtype: Any) -> Any:
    """Converts and rounds. A float becomes an integer by truncating and saturating; NaN gives 0."""
    target = dtype_from(dtype)
    if isinstance(value, Tensor):
        return value.astype(target)
    return derived(converted(values_of(value), target).item(), Type(target), value)


DType.cast = cast


def stop_gradient(value: Any) -> Any:
    """The value, through which no gradient flows."""
    return value.copy() if isinstance(value, Tensor) else value


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds, and `b` elsewhere. The other's gradient there is exactly 0."""
    type = common_type(a, b)
    chosen = np.where(values_of(condition), values_of(a, type), values_of(b, type))
    return like_operands(chosen, type, condition, a, b)


def einsum(spec: str, *operands: Any) -> Tensor:
    """A sum of products, in NumPy's notation."""
    # Of just two operands, NumPy may sum one first, which hides the signs that an infinity meets.
    return contract(lambda *arrays: np.einsum("," + spec, 1, *arrays), *operands)


def broadcast_to(x: Any, shape: Any) -> Tensor:
    tensor = as_tensor(x)
    return Tensor(np.broadcast_to(tensor.values(), shape), tensor.type)


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """As NumPy's, but no index wraps."""
    values = x.values()
    checked_index((slice(None),) * (axis % x.ndim) + (indices,), values.shape, "an array")
    return Tensor(np.take_along_axis(values, indices.values(), axis), x.type)


def result_type(*operands: Any) -> DType:
    """The dtype of arithmetic on such tensors or dtypes."""
    result = BOOL
    for operand in operands:
        result = promote(
            result, type_of(operand) if is_value(operand) else Type(dtype_from(operand))
        )
    return result.dtype


def is_floating(x: Any) -> bool:
    """Whether a tensor or dtype is a float."""
    return result_type(x).is_float


class FloatLimits(NamedTuple):
    min: float
    max: float
    eps: float
    tiny: float


class IntegerLimits(NamedTuple):
    min: int
    max: int


def finfo(dtype: Any) -> FloatLimits:
    given = result_type(dtype)
    if given.name == "bfloat16":
        largest = (2 - 2**-7) * 2.0**127
        return FloatLimits(-largest, largest, 2**-7, 2**-126)
    info = np.finfo(given.dtype)
    return FloatLimits(float(info.min), float(info.max), float(info.eps), float(info.tiny))


def iinfo(dtype: Any) -> IntegerLimits:
    info = np.iinfo(result_type(dtype).dtype)
    return IntegerLimits(int(info.min), int(info.max))


def maximum(a: Any, b: Any) -> Any:
    """Propagates NaN. At a tie, the gradient goes to `a`."""
    return combine(ops.MAXIMUM, a, b)


def minimum(a: Any, b: Any) -> Any:
    """Propagates NaN. At a tie, the gradient goes to `a`."""
    return combine(ops.MINIMUM, a, b)


def _mapping(name: str, operation: Operation) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        return elementwise(operation, x)

    function.__name__ = function.__qualname__ = name
    return function


def _real(name: str, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Computed in float64 and rounded once."""
    return _mapping(name, Operation(lambda x: function(x.astype(np.float64)), floating))


def whole(function: Callable[[Any], Any]) -> Operation:
    return Operation(lambda x: function(x) if x.dtype.kind == "f" else x)


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):  # A pole.
        return math.inf


def _sigmoid(x: Any) -> Any:
    small = np.exp(-abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


floor = _mapping("floor", whole(np.floor))
ceil = _mapping("ceil", whole(np.ceil))
sqrt = _real("sqrt", np.sqrt)
rsqrt = _mapping("rsqrt", Operation(lambda x: 1 / np.sqrt(x), floating))
exp = _real("exp", np.exp)
expm1 = _real("expm1", np.expm1)
log = _real("log", np.log)
log1p = _real("log1p", np.log1p)
tanh = _real("tanh", np.tanh)
sigmoid = _real("sigmoid", _sigmoid)
erf = _real("erf", np.vectorize(math.erf, [float]))
sin = _real("sin", np.sin)
cos = _real("cos", np.cos)
lgamma = _real("lgamma", np.vectorize(_lgamma, [float]))
isnan = _mapping("isnan", Operation(np.isnan, result_type=Type(bool_)))
isinf = _mapping("isinf", Operation(np.isinf, result_type=Type(bool_)))
isfinite = _mapping("isfinite", Operation(np.isfinite, result_type=Type(bool_)))
