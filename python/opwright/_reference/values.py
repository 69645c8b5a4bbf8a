"""Run-time numbers, and the elementwise arithmetic that they share with tensors."""

from __future__ import annotations

import ctypes
import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from opwright._dtypes import DType, float64, uint8, uint16, uint32, uint64
from opwright._reference import operations as ops
from opwright._reference.operations import Operation
from opwright._reference.types import (
    BOOL,
    FLOAT,
    HIGHEST,
    INT,
    LONG,
    LOWEST,
    Type,
    as_scalar,
    converted,
    dtype_from,
    floating,
    promote,
)

_Self = TypeVar("_Self")
_NUMBER_TYPES: dict[type, Type] = {bool: BOOL, int: INT, float: FLOAT}
_NEGATING_SIGNS = {ops.ADD: [(-1, -1)], ops.SUBTRACT: [(-1, 1)], ops.MULTIPLY: [(-1, 1), (1, -1)]}


def _forward(operation: Operation) -> Callable[[_Self, Any], _Self]:
    return lambda a, b: combine(operation, a, b) if is_value(b) else NotImplemented


def _reflected(operation: Operation) -> Callable[[_Self, Any], _Self]:
    return lambda a, b: combine(operation, b, a) if is_value(b) else NotImplemented


class Value:
    """A scalar or a tensor."""

    __slots__ = ("type",)
    type: Type
    tensor_class: ClassVar[Callable[[NDArray[Any], Type], Any]]
    """Set by `Tensor`, which builds on this module."""

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def values(self) -> NDArray[Any]:
        """The elements, widened."""
        raise NotImplementedError

    __add__, __radd__ = _forward(ops.ADD), _reflected(ops.ADD)
    __sub__, __rsub__ = _forward(ops.SUBTRACT), _reflected(ops.SUBTRACT)
    __mul__, __rmul__ = _forward(ops.MULTIPLY), _reflected(ops.MULTIPLY)
    __truediv__, __rtruediv__ = _forward(ops.DIVIDE), _reflected(ops.DIVIDE)
    __floordiv__, __rfloordiv__ = _forward(ops.FLOOR_DIVIDE), _reflected(ops.FLOOR_DIVIDE)
    __mod__, __rmod__ = _forward(ops.MODULO), _reflected(ops.MODULO)
    __pow__, __rpow__ = _forward(ops.POWER), _reflected(ops.POWER)
    __and__, __rand__ = _forward(ops.AND), _reflected(ops.AND)
    __or__, __ror__ = _forward(ops.OR), _reflected(ops.OR)
    __xor__, __rxor__ = _forward(ops.XOR), _reflected(ops.XOR)
    __lshift__, __rlshift__ = _forward(ops.SHIFT_LEFT), _reflected(ops.SHIFT_LEFT)
    __rshift__, __rrshift__ = _forward(ops.SHIFT_RIGHT), _reflected(ops.SHIFT_RIGHT)
    __lt__, __gt__ = _forward(ops.LESS), _reflected(ops.LESS)
    __le__, __ge__ = _forward(ops.LESS_EQUAL), _reflected(ops.LESS_EQUAL)

    def __eq__(self, other: object) -> Any:
        return combine(ops.EQUAL, self, other) if is_value(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return combine(ops.NOT_EQUAL, self, other) if is_value(other) else NotImplemented

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __neg__(self) -> Any:
        return _signed(elementwise(ops.NEGATE, self), _sign_as_written(self) > 0)

    def __pos__(self) -> Any:
        return elementwise(ops.PLUS, self)

    def __abs__(self) -> Any:
        return elementwise(ops.ABSOLUTE, self)

    def __invert__(self) -> Any:
        return elementwise(ops.INVERT, self)

    def view(self, dtype: Any) -> Any:
        """The same bits, as another dtype of the same size."""
        own, target = self.type.width or self.dtype, dtype_from(dtype)
        if own.itemsize != target.itemsize:
            raise TypeError(f"`view` needs a dtype of the size of {own}, which {target} is not")
        bits = np.array(converted(self.values(), own), own.dtype).view(target.dtype)
        return like_operands(bits, Type(target), self)

    def item(self) -> Any:
        values = self.values()
        if values.size != 1:
            raise TypeError(f"expected one number, not an array of shape {values.shape}")
        return values.item()

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self.item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values(), dtype)


class Scalar(Value):
    __slots__ = ("is_known", "is_negated", "number", "total")

    def __init__(self, number: Any, type: Type, *, is_known: bool = False) -> None:
        self.type = type
        self.is_known = is_known
        """Whether it comes of constants alone, so that a condition on it is decided beforehand."""
        self.total = number
        """`number` before rounding. `+=` adds to it, so error does not grow with a sum's length."""
        self.number = rounded(number, type)
        self.is_negated = False
        """Whether it is written as integers that are all subtracted, as `-1 - i` is."""

    def values(self) -> NDArray[Any]:
        return np.asarray(self.number, self.type.wide)

    def item(self) -> Any:
        return self.number

    def __iadd__(self, other: Any) -> Any:
        return self._accumulate(ops.ADD, other)

    def __isub__(self, other: Any) -> Any:
        return self._accumulate(ops.SUBTRACT, other)

    def _accumulate(self, operation: Operation, other: Any) -> Any:
        result = combine(operation, self, other)
        if isinstance(result, Scalar) and result.dtype is self.dtype and self.dtype.is_float:
            term = rounded(number_in(other), self.type)
            total = self.total + (term if operation is ops.ADD else -term)
            return Scalar(total, result.type, is_known=result.is_known)
        return result

    def __getitem__(self, index: Any) -> Any:
        return Value.tensor_class(self.values(), self.type)[index]

    def __getattr__(self, name: str) -> Any:
        """In array style, a scalar is a tensor of rank 0."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(Value.tensor_class(self.values(), self.type), name)

    def __hash__(self) -> int:
        return hash(self.number)

    def __repr__(self) -> str:
        return str(self.values()[()]) if self.dtype.is_float else repr(self.number)

    def __format__(self, spec: str) -> str:
        return format(self.number, spec) if spec else repr(self)


def rounded(number: Any, type: Type) -> Any:
    """A Python number as the type holds it, when its kind is the type's or a lower one."""
    dtype = type.dtype
    if dtype is uint64:
        return number % 2**64
    if dtype.is_integer:
        return +number if LOWEST <= number <= HIGHEST else (number - LOWEST) % 2**64 + LOWEST
    if dtype is float64:
        return float(number)
    return ctypes.c_float(number).value if dtype.is_float else bool(number)


def computed(integer: int) -> Any:
    """An integer that is known only at run time, and so wraps as an index only if negated."""
    return Scalar(integer, INT)


def is_run_time(value: object) -> bool:
    return not value.is_known if type(value) is Scalar else isinstance(value, Value)


def derived(number: Any, type: Type, *operands: object) -> Scalar:
    return Scalar(number, type, is_known=not any(map(is_run_time, operands)))


def is_value(value: object) -> bool:
    return isinstance(value, Value) or type(value) in _NUMBER_TYPES


def is_scalar(value: object) -> bool:
    return type(value) is Scalar or type(value) in _NUMBER_TYPES


def number_in(scalar: Any) -> Any:
    return scalar.number if type(scalar) is Scalar else scalar


def type_of(value: object) -> Type:
    """As an operand."""
    if isinstance(value, Value):
        return as_scalar(value.type) if type(value) is Scalar else value.type
    if type(value) is int and not 0 <= value < 2**32:
        return Type(uint64) if value > HIGHEST else LONG
    try:
        return _NUMBER_TYPES[type(value)]
    except KeyError:
        raise TypeError(f"expected a number or a tensor, not {type(value).__name__}") from None


def common_type(*operands: object) -> Type:
    return functools.reduce(promote, map(type_of, operands))


def values_of(value: Any, type: Type | None = None) -> NDArray[Any]:
    values = value.values() if isinstance(value, Value) else np.asarray(value, type_of(value).wide)
    return values if type is None else values.astype(type.wide, copy=False)


def like_operands(values: Any, type: Type, *operands: object) -> Any:
    """A result that is a tensor if an operand is, and a constant if all are."""
    if not all(map(is_scalar, operands)):
        result = Value.tensor_class(np.array(values, type.wide, order="C"), type)
        result.is_scalar = result.ndim == 0
        return result
    number = np.asarray(values, type.wide).item()
    is_constant = not any(isinstance(operand, Value) for operand in operands)
    is_plain = is_constant and type in (BOOL, INT, LONG, FLOAT)
    return number if is_plain else derived(number, type, *operands)


def elementwise(operation: Operation, *operands: Any) -> Any:
    given = common_type(*operands)
    if operation is ops.POWER and isinstance(operands[1], int) and operands[1] < 0:
        given = floating(given)
    type = operation.operand_type(given)
    arrays = [values_of(operand, type) for operand in operands]
    if operation.divides and not given.dtype.is_float:
        ops.check_divisor(np.broadcast_arrays(*arrays)[1])
    result_type = operation.result_type or type
    result = _wrapped(operation.function(*arrays), operation, result_type)
    return like_operands(result, result_type, *operands)


def _wrapped(result: Any, operation: Operation, type: Type) -> Any:
    if type.width is uint32 and operation in ops.OPERATORS:
        return result & 0xFFFFFFFF
    if operation is ops.INVERT and (type.width is uint8 or type.width is uint16):
        return result & (0xFF if type.width is uint8 else 0xFFFF)
    return result


def _sign_as_written(value: Any) -> int:
    """Of a Python int: -1 if it is negated or a negative literal, and else 1. Of others, 0."""
    if type(value) is int:
        return -1 if value < 0 else 1
    if type(value) is not Scalar or value.type != INT:
        return 0
    return -1 if value.is_negated else 1


def _signed(result: Any, is_negated: bool) -> Any:
    if is_negated:
        result.is_negated = True
    return result


def combine(operation: Operation, a: Any, b: Any) -> Any:
    has_scalar = Scalar in (type(a), type(b))
    if not (operation.on_numbers and has_scalar and is_scalar(a) and is_scalar(b)):
        return elementwise(operation, a, b)
    common = operation.operand_type(promote(type_of(a), type_of(b)))
    number = operation.on_numbers(rounded(number_in(a), common), rounded(number_in(b), common))
    result_type = operation.result_type or common
    result = derived(_wrapped(number, operation, result_type), result_type, a, b)
    if result_type.dtype.is_integer and number < 0:
        signs = _sign_as_written(a), _sign_as_written(b)
        return _signed(result, signs in _NEGATING_SIGNS.get(operation, ()))
    return result


def promoted(value: Any, type: Type) -> Any:
    """The scalar `value` as a run-time number of a type that is also wide enough for `type`."""
    common = promote(type_of(value), type)
    return (
        value
        if isinstance(value, Scalar) and common == value.type
        else Scalar(number_in(value), common)
    )
