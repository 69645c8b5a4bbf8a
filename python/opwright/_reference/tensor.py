"""The language's array."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from opwright._dtypes import DType, bool_, int64, uint32, uint64
from opwright._reference import operations as ops
from opwright._reference.indexing import checked_index, stand_in
from opwright._reference.probe import is_probing
from opwright._reference.types import (
    BOOL,
    Type,
    as_scalar,
    converted,
    dtype_from,
    floating,
    limits_of,
    numeric,
)
from opwright._reference.values import (
    Scalar,
    Value,
    combine,
    common_type,
    computed,
    promoted,
    type_of,
    values_of,
)

Axes: TypeAlias = int | tuple[int, ...] | None
UNNAMED = "an array"
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _or_numpys(method: _Method) -> _Method:
    """With a keyword that only NumPy's method takes, it is the library's function for that."""
    own = set(method.__code__.co_varnames[: method.__code__.co_argcount])

    @functools.wraps(method)
    def either(*arguments: Any, **keywords: Any) -> Any:
        chosen = method if keywords.keys() <= own else Tensor.written_method(method.__name__)
        return chosen(*arguments, **keywords)

    return cast(_Method, either)


def _in_place(operation: ops.Operation) -> Callable[[Tensor, Any], Any]:
    def update(self: Tensor, other: Any) -> Any:
        if self.is_scalar:
            return NotImplemented
        self[...] = combine(operation, self, other)
        return self

    return update


class Tensor(Value):
    """An array, as an op's text sees it."""

    __slots__ = ("_data", "_name", "is_scalar")
    __module__ = "opwright.lang"
    written_method: ClassVar[Callable[[str], Any]] = staticmethod(lambda name: None)
    """One of NumPy's, from the library, or None. Set by the loader, which builds on this module."""

    def __init__(self, data: NDArray[Any], type: Type, name: str = UNNAMED) -> None:
        """`data` may be narrower than `type` computes in, for an input, or wider, for a sum."""
        self._data = data
        self.type = type
        self._name = name
        self.is_scalar = False
        """Whether NumPy has a scalar for it, which `+=` leaves alone."""

    def values(self) -> NDArray[Any]:
        return self._data.astype(self.type.wide, copy=False)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(computed, self._data.shape))

    @property
    def ndim(self) -> int:
        return self._data.ndim

    @property
    def size(self) -> int:
        size: int = computed(self._data.size)
        return size

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(1 if is_probing() else len(self)))

    def __repr__(self) -> str:
        elements = np.array2string(self.values(), separator=", ", prefix="Tensor(")
        return f"Tensor({elements}, {self.dtype})"

    def __getattr__(self, name: str) -> Any:
        method = None if name.startswith("_") else Tensor.written_method(name)
        if method is None:
            raise AttributeError(f"an array has no attribute `{name}`")
        return functools.partial(method, self)

    # Elements and views.

    def __getitem__(self, index: Any) -> Any:
        try:
            selected = self._data[checked_index(index, self._data.shape, self._name)]
        except IndexError:
            if not is_probing():
                raise
            selected = np.zeros(stand_in(index, self._data.shape), self.type.wide)[()]
        if isinstance(selected, np.ndarray):
            return self._view(selected)
        return Scalar(selected.item(), as_scalar(self.type))

    def __setitem__(self, index: Any, value: Any) -> None:
        if is_probing():
            return
        if not self._data.flags.writeable:
            raise TypeError(f"cannot store to {self._name}, which is an input or a broadcast")
        if type_of(value).dtype.is_float and not self.dtype.is_float:
            raise TypeError(f"storing a float in an array of {self.dtype} needs `cast`")
        checked = checked_index(index, self._data.shape, self._name)
        if not self.dtype.is_float:
            self._data[checked] = converted(values_of(value), self.dtype)
        elif isinstance(value, Scalar) and value.dtype is self.dtype:
            self._data[checked] = value.total
        elif isinstance(value, Tensor) and value.dtype is self.dtype:
            self._data[checked] = value._data
        else:
            self._data[checked] = values_of(value, self.type)

    def get(self, index: Any, fill: Any = 0) -> Any:
        """The element at `index`, or `fill` if that is out of range. No index wraps."""
        parts = index if isinstance(index, tuple | list) else (index,)
        if len(parts) != self.ndim:
            raise IndexError(f"{self._name} has {self.ndim} axes, but got {len(parts)} indices")
        position = tuple(map(operator.index, parts))
        if all(0 <= i < size for i, size in zip(position, self._data.shape, strict=True)):
            return promoted(self[position], type_of(fill))
        return promoted(fill, as_scalar(self.type))

    def __iadd__(self, other: Any) -> Any:
        if self.is_scalar:
            return NotImplemented
        if not self.dtype.is_float or common_type(self, other) != self.type:
            self[...] = self + other
        else:
            self[...] = Tensor(self._data + values_of(other, self.type), self.type)
        return self

    __isub__ = _in_place(ops.SUBTRACT)
    __imul__ = _in_place(ops.MULTIPLY)
    __itruediv__ = _in_place(ops.DIVIDE)
    __ifloordiv__ = _in_place(ops.FLOOR_DIVIDE)
    __imod__ = _in_place(ops.MODULO)
    __ipow__ = _in_place(ops.POWER)
    __iand__ = _in_place(ops.AND)
    __ior__ = _in_place(ops.OR)
    __ixor__ = _in_place(ops.XOR)
    __ilshift__ = _in_place(ops.SHIFT_LEFT)
    __irshift__ = _in_place(ops.SHIFT_RIGHT)

    def _view(self, data: NDArray[Any]) -> Tensor:
        return Tensor(data, self.type, self._name)

    def reshape(self, *shape: Any) -> Tensor:
        return self._view(self._data.reshape(_integers(shape)))

    def transpose(self, *axes: Any) -> Tensor:
        given = axes and axes[0] is not None
        return self._view(self._data.transpose(_integers(axes) if given else None))

    def swapaxes(self, axis1: int, axis2: int) -> Tensor:
        return self._view(self._data.swapaxes(axis1, axis2))

    def squeeze(self, axis: Axes = None) -> Tensor:
        return self._view(self._data.squeeze(_axes(axis)))

    def flatten(self) -> Tensor:
        return self.copy().reshape(-1)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def mT(self) -> Tensor:
        return self.swapaxes(-1, -2)

    @_or_numpys
    def astype(self, dtype: Any) -> Tensor:
        target = dtype_from(dtype)
        return Tensor(converted(self.values(), target), Type(target))

    def copy(self) -> Tensor:
        return Tensor(self.values().copy(), self.type)

    # Reductions.

    def _summed_type(self) -> tuple[Type, Any]:
        if self.dtype is uint64:
            return self.type, np.uint64
        return (self.type, np.float64) if self.dtype.is_float else (Type(int64), np.int64)

    @_or_numpys
    def sum(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        type, exact = self._summed_type()
        return result_of(self.values().sum(_axes(axis), exact, keepdims=keepdims), type)

    @_or_numpys
    def prod(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        type, _ = self._summed_type()
        return result_of(self.values().prod(_axes(axis), type.wide, keepdims=keepdims), type)

    @_or_numpys
    def mean(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        total = self.values().sum(_axes(axis), self._summed_type()[1], keepdims=keepdims)
        count = self._data.size // max(total.size, 1)
        return result_of(np.divide(total, count), floating(self.type))

    @_or_numpys
    def max(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self._extreme(np.max, limits_of(self.dtype)[0], axis, keepdims)

    @_or_numpys
    def min(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self._extreme(np.min, limits_of(self.dtype)[1], axis, keepdims)

    def _extreme(self, reduce: Any, identity: Any, axis: Axes, keepdims: bool) -> Tensor:
        initial = {} if self._data.size else {"initial": identity}
        return result_of(
            reduce(self.values(), _axes(axis), keepdims=keepdims, **initial), self.type
        )

    def any(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return result_of(self.values().any(_axes(axis), keepdims=keepdims), BOOL)

    def all(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return result_of(self.values().all(_axes(axis), keepdims=keepdims), BOOL)

    def argmax(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self._position(np.argmax, axis, keepdims)

    def argmin(self, axis: Axes = None, keepdims: bool = False) -> Tensor:
        return self._position(np.argmin, axis, keepdims)

    def _position(self, find: Any, axis: Axes, keepdims: bool) -> Tensor:
        """Over several axes, the position is in their row-major order."""
        shape = np.broadcast_to(False, self._data.shape).any(_axes(axis), keepdims=keepdims).shape
        if self._data.size == 0:
            return result_of(np.full(shape, -1), Type(int64))
        given = range(self.ndim) if axis is None else _integers((axis,))
        reduced = sorted(a % self.ndim for a in given)
        last = np.moveaxis(self.values(), reduced, range(self.ndim - len(reduced), self.ndim))
        return result_of(find(last.reshape(*shape, -1), -1), Type(int64))

    @_or_numpys
    def argsort(self, axis: int = -1, reverse: bool = False) -> Tensor:
        values = self.values()
        if not reverse:
            return Tensor(values.argsort(axis, kind="stable"), Type(int64))
        from_the_end = np.flip(np.flip(values, axis).argsort(axis, kind="stable"), axis)
        return Tensor(values.shape[axis] - 1 - from_the_end, Type(int64))

    def __matmul__(self, other: Any) -> Tensor:
        return contract(np.matmul, self, other)


Value.tensor_class = Tensor


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    return Tensor(values_of(value), value.type if isinstance(value, Scalar) else type_of(value))


def filled(shape: Any, value: Any, dtype: DType) -> Tensor:
    """Floats are held in float64 and rounded on loading, which keeps long sums exact enough."""
    type = Type(dtype)
    tensor = Tensor(
        np.zeros(_integers((shape,)), np.float64 if dtype.is_float else type.wide), type
    )
    tensor[...] = value
    return tensor


def result_of(values: Any, type: Type) -> Tensor:
    """At rank 0 it is a scalar, which has a tensor's methods."""
    array = np.array(values, type.wide, order="C")
    return cast(Tensor, Scalar(array.item(), type)) if array.ndim == 0 else Tensor(array, type)


def contract(function: Callable[..., Any], *operands: Any) -> Tensor:
    """A sum of products, which `function` makes of NumPy arrays."""
    type = common_type(*operands)
    type = Type(numeric(type).dtype) if type.dtype is bool_ else type
    exact = np.float64 if type.dtype.is_float else type.wide
    total = function(*(values_of(x, type).astype(exact) for x in operands))
    return result_of(total & 0xFFFFFFFF if type.width is uint32 else total, type)


def _integers(given: Sequence[Any]) -> tuple[int, ...]:
    """Takes `(2, 3)` and `((2, 3),)` alike."""
    spread = given[0] if len(given) == 1 and isinstance(given[0], tuple | list) else given
    return tuple(map(operator.index, spread))


def _axes(axis: Any) -> Axes:
    return None if axis is None else _integers((axis,))
