"""The builtins that only the library's own text uses."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opwright._dtypes import DTYPES, DType, bool_, float32, float64, int64, uint64
from opwright._reference.functions import cast
from opwright._reference.iteration import Range
from opwright._reference.operations import Operation
from opwright._reference.probe import is_probing
from opwright._reference.tensor import Tensor, filled
from opwright._reference.types import Type, converted, dtype_from, floating
from opwright._reference.values import Scalar, Value, computed, elementwise, type_of, values_of


def straight_through(value: Any, surrogate: Any) -> Any:
    """`value`, with the derivatives of `surrogate`, which has its shape."""
    return value


def as_real(value: Any) -> Any:
    """A float as it is, and an integer as a Python float. It is never a constant."""
    real = elementwise(Operation(np.positive, floating), value)
    return real if isinstance(real, Value) else Scalar(real, type_of(real))


def tabulate(shape: Any, function: Callable[..., Any], dtype: Any) -> Tensor:
    """The array whose element at each index is `function(*index)`. It is fused into its readers."""
    table = filled(shape, 0, dtype_from(dtype))
    for index in () if is_probing() else np.ndindex(*map(int, table.shape)):
        table[index] = function(*map(computed, index))
    return table


def as_array(value: Any) -> Tensor:
    """As `np.array`: a new array of a number, an array, a range or nested lists of them."""
    if isinstance(value, Range):
        return Tensor(np.array([*map(int, value)], np.int64), Type(int64))
    if not isinstance(value, tuple | list):
        dtype = own_dtype(value) or type_of(value).dtype
        wide = values_of(value)
        return Tensor(np.array(converted(wide, dtype) if dtype.is_integer else wide), Type(dtype))
    items = [as_array(item) for item in value]
    dtype = functools.reduce(promote_types, [item.dtype for item in items] or [float64])
    parts = [(item if item.dtype is dtype else cast(item, dtype)).values() for item in items]
    return Tensor(np.array(parts, Type(dtype).wide), Type(dtype))


def perhaps_a_view(copy: Tensor, base: Tensor) -> Tensor:
    """`copy`, where NumPy may give a view of `base`. The compiler refuses a store to either."""
    return copy


def is_spelled_out(items: Any) -> bool:
    """Whether it is a tuple or a list. To the compiler, one of run-time length is not."""
    return isinstance(items, tuple | list)


def own_dtype(value: Any) -> DType | None:
    """The dtype that NumPy would see, or None for a Python int or float."""
    if isinstance(value, Tensor):
        return value.dtype
    if isinstance(value, Scalar):
        return value.type.origin or (None if value.type.weak else value.dtype)
    dtype = type_of(value).dtype
    return dtype if dtype is bool_ or dtype is uint64 else None


def promote_types(a: Any, b: Any) -> DType:
    """NumPy's rule, under which an integer may widen a float."""
    pair = {dtype_from(a), dtype_from(b)}
    if DTYPES["bfloat16"] not in pair:
        return DTYPES[np.result_type(*(dtype.dtype for dtype in pair)).name]
    others = pair - {DTYPES["bfloat16"]}
    if all(dtype.itemsize == 1 for dtype in others):
        return DTYPES["bfloat16"]
    return promote_types(float32, others.pop())


def as_dtype(dtype: Any) -> DType:
    return dtype_from(dtype)
