"""The types of values, and how they promote."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opwright._dtypes import DTYPES, DType, as_dtype, bool_, float32, float64, int64, uint32, uint64

LOWEST, HIGHEST = -(2**63), 2**63 - 1


class Type(NamedTuple):
    dtype: DType
    weak: bool = False
    """Whether it gives way to a tensor's dtype, as a literal does."""
    origin: DType | None = None
    """The integer dtype that NumPy would give the value, where `dtype` does not tell."""

    @property
    def width(self) -> DType | None:
        """The dtype that says where arithmetic wraps. A Python int has none."""
        return self.origin or (self.dtype if self.dtype.is_integer and not self.weak else None)

    @property
    def wide(self) -> Any:
        """The NumPy type in which such values are computed."""
        if self.dtype.is_float:
            return np.float64 if self.dtype is float64 else np.float32
        if self.dtype is uint64:
            return np.uint64
        return np.int64 if self.dtype.is_integer else np.bool_


BOOL = Type(bool_)
INT = Type(int64, weak=True)
LONG = Type(int64, weak=True, origin=int64)
FLOAT = Type(float64, weak=True)


def as_scalar(type: Type) -> Type:
    """An integer scalar is held as an int64, and gives way to an array's dtype. A uint64 stays."""
    return Type(int64, True, type.width) if type.wide is np.int64 else type


def as_term(type: Type) -> Type:
    """The terms of `sum` and `prod` are added and multiplied in 64 bits."""
    return type._replace(origin=int64) if type.width is uint32 else type


def promote(a: Type, b: Type) -> Type:
    if a == b:
        return a
    common = _promote_dtypes(a, b)
    if not common.dtype.is_integer or common.dtype is uint64:
        return common
    first, second = a.width, b.width
    width = (
        _promote_dtypes(Type(first), Type(second)).dtype if first and second else first or second
    )
    return common._replace(origin=None if width is common.dtype and not common.weak else width)


def _promote_dtypes(a: Type, b: Type) -> Type:
    first, second = _standing(a), _standing(b)
    if first != second:
        return a if first > second else b
    if a.dtype is b.dtype:
        return a
    if a.dtype.is_float:
        return Type(float64 if a.dtype is float64 or b.dtype is float64 else float32)
    if a.dtype is uint64 or b.dtype is uint64:
        return Type(uint64)
    return Type(DTYPES[np.promote_types(a.dtype.dtype, b.dtype.dtype).name])


def _standing(type: Type) -> tuple[bool, bool, bool]:
    return type.dtype.is_float, type.dtype.is_integer, not type.weak


def numeric(type: Type) -> Type:
    """In arithmetic, a bool counts as an integer."""
    return INT if type.dtype is bool_ else type


def floating(type: Type) -> Type:
    return type if type.dtype.is_float else FLOAT


def dtype_from(value: object) -> DType:
    dtype = DTYPES.get(value) if isinstance(value, str) else as_dtype(value)
    if dtype is None:
        raise TypeError(f"{value!r} is not a dtype")
    return dtype


def limits_of(dtype: DType) -> tuple[Any, Any]:
    """The identities of max and min."""
    if dtype.is_integer:
        return int(np.iinfo(dtype.dtype).min), int(np.iinfo(dtype.dtype).max)
    return (-np.inf, np.inf) if dtype.is_float else (False, True)


def converted(values: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Rounds to `dtype`, and widens again. Integers wrap; floats saturate on becoming integers."""
    wide = Type(dtype).wide
    if dtype.is_integer and values.dtype.kind == "f":
        low, high = limits_of(dtype)
        real = values.astype(np.float64)
        inside = np.where((real > low) & (real < high), real, 0).astype(wide)
        return np.where(real >= high, wide(high), np.where(real <= low, wide(low), inside))
    if dtype.name == "bfloat16":
        single = values.astype(np.float32)
        bits = single.view(np.uint32).astype(np.int64)
        rounded = np.asarray((bits + 0x7FFF + ((bits >> 16) & 1)) & 0xFFFF0000, np.uint32)
        return np.where(np.isnan(single), single, rounded.view(np.float32))
    narrow = values.astype(wide) if dtype.is_float else values
    return narrow.astype(dtype.dtype).astype(wide)
