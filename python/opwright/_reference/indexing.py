"""Turns an index of the language into NumPy's, with the language's checks."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from opwright._reference.values import Scalar, Value


def checked_index(index: Any, shape: tuple[int, ...], name: str) -> tuple[Any, ...]:
    """`name` is for errors."""
    parts = index if isinstance(index, tuple) else (index,)
    consumed = sum(part is not None and part is not Ellipsis for part in parts)
    if consumed > len(shape):
        raise IndexError(f"{name} has {len(shape)} axes, but got {consumed} indices")
    checked = []
    axis = 0
    for part in parts:
        if part is Ellipsis:
            axis += len(shape) - consumed
        elif part is not None:
            if not isinstance(part, slice):
                part = _checked_position(part, shape[axis], axis, name)
            axis += 1
        checked.append(part)
    return tuple(checked)


def _checked_position(part: Any, size: int, axis: int, name: str) -> Any:
    if not isinstance(part, Value):
        position = operator.index(part)
        if -size <= position < size:
            return position
    elif not part.dtype.is_integer:
        raise TypeError(f"an index of {name} must be an integer, not {part.dtype}")
    elif isinstance(part, Scalar) or part.values().ndim == 0:
        position = part.item()
        if 0 <= position < size:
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


def is_gather(index: tuple[Any, ...]) -> bool:
    return any(isinstance(part, np.ndarray) for part in index)


def stand_in(index: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that an index would select if it were in range."""
    parts = index if isinstance(index, tuple) else (index,)
    inside = tuple(
        part
        if part is None or part is Ellipsis or isinstance(part, slice)
        else np.asarray(part) * 0
        for part in parts
    )
    selected: tuple[int, ...] = np.broadcast_to(0, [max(n, 1) for n in shape])[inside].shape
    return selected
