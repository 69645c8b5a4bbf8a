"""Turns an index of the language into NumPy's, with the language's checks."""

from __future__ import annotations

import operator
from collections.abc import Sized
from typing import Any

import numpy as np

from opwright._dtypes import bool_
from opwright._reference.types import Type, dtype_from
from opwright._reference.values import Scalar, Value


def checked_index(index: Any, shape: tuple[int, ...], name: str) -> tuple[Any, ...]:
    """`name` is for errors."""
    parts = [_as_array(part) for part in (index if isinstance(index, tuple) else (index,))]
    consumed = sum(map(_axes_taken_by, parts))
    if consumed > len(shape):
        raise IndexError(f"{name} has {len(shape)} axes, but got {consumed} indices")
    checked = []
    axis = 0
    for part in parts:
        if _is_mask(part):
            checked.append(part.values())
        elif part is None or part is Ellipsis or isinstance(part, slice):
            checked.append(part)
        else:
            checked.append(_checked_position(part, shape[axis], axis, name))
        axis += len(shape) - consumed if part is Ellipsis else _axes_taken_by(part)
    return tuple(checked)


def _as_array(part: Any) -> Any:
    """Of a list or a range."""
    if isinstance(part, Value) or not isinstance(part, Sized):
        return part
    values = np.array(part) if len(part) > 0 else np.zeros(0, np.int64)
    return Value.tensor_class(values, Type(dtype_from(values.dtype)))


def _is_mask(part: Any) -> bool:
    return isinstance(part, Value) and part.dtype is bool_ and part.values().ndim > 0


def _axes_taken_by(part: Any) -> int:
    return int(part.ndim) if _is_mask(part) else int(part is not None and part is not Ellipsis)


def _checked_position(part: Any, size: int, axis: int, name: str) -> Any:
    if not isinstance(part, Value):
        position = operator.index(part)
        if -size <= position < size:
            return position
    elif not part.dtype.is_integer:
        raise TypeError(f"an index of {name} must be an integer, not {part.dtype}")
    elif isinstance(part, Scalar) or part.values().ndim == 0:
        position = part.item()
        if (-size if isinstance(part, Scalar) and part.is_negated else 0) <= position < size:
            return position
    else:
        positions = part.values()
        outside = positions[(positions < 0) | (positions >= size)]
        if outside.size == 0:
            return positions
        position = outside[0]
    raise IndexError(
        f"index {position} is out of range for axis {axis} of {name}, which has size {size}"
    )


def stand_in(index: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that an index would select if it were in range."""
    parts = index if isinstance(index, tuple) else (index,)
    inside = tuple(
        part if part is None or part is Ellipsis or isinstance(part, slice) else np.zeros_like(part)
        for part in parts
    )
    selected: tuple[int, ...] = np.broadcast_to(0, [max(n, 1) for n in shape])[inside].shape
    return selected
