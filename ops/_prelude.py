"""The part of `opwright.lang` that is written in the language itself."""

from __future__ import annotations

from typing import Any

# `opwright.lang` imports this module, so its builtins come from where they are defined.
from opwright._reference.functions import floor, maximum, minimum
from opwright._reference.tensor import Tensor

__all__ = ["Padding", "PerAxis", "bilinear", "clamp", "per_axis", "window_counts", "window_padding"]

PerAxis = int | tuple[int, ...]
Padding = str | int | tuple[int | tuple[int, int], ...]


def clamp(v: Any, lo: Any, hi: Any) -> Any:
    """`v`, or the nearer of `lo` and `hi` if it lies outside them. NaN stays NaN."""
    return minimum(maximum(v, lo), hi)


def bilinear(plane: Tensor, row: Any, col: Any) -> Any:
    """Samples a 2-D array between its elements. Each corner outside it counts as zero.

    At a whole position the derivative is the right-hand one.
    """
    height, width = plane.shape
    # Nothing lies beyond these bounds, and within them the weights are finite.
    row = clamp(row, -2, 2 * height)
    col = clamp(col, -2, 2 * width)
    i, j = int(floor(row)), int(floor(col))
    down, right = row - floor(row), col - floor(col)
    up, left = 1 - down, 1 - right
    return (
        plane.get((i, j), 0) * (up * left)
        + plane.get((i, j + 1), 0) * (up * right)
        + plane.get((i + 1, j), 0) * (down * left)
        + plane.get((i + 1, j + 1), 0) * (down * right)
    )


def per_axis(value: PerAxis, rank: int, name: str = "the value") -> tuple[int, ...]:
    """A stride, dilation or window size, given once or for each axis, as one for each axis."""
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,) * rank
    if len(values) != rank or not all(isinstance(v, int) for v in values):
        raise ValueError(f"{name} must be an int or {rank} of them, but it is {value!r}")
    if any(v < 1 for v in values):
        raise ValueError(f"{name} must be at least 1, but it is {value!r}")
    return values


def window_padding(
    padding: Padding,
    sizes: tuple[int, ...],
    window: PerAxis,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
) -> tuple[tuple[int, int], ...]:
    """The (before, after) pair of each axis.

    `padding` is "valid" or "same" in either case, an int, or an int or a pair for each axis.
    "same" puts the smaller half first, as TensorFlow does.
    """
    rank = len(sizes)
    if isinstance(padding, str):
        if padding.lower() == "valid":
            return ((0, 0),) * rank
        if padding.lower() != "same":
            raise ValueError(f'padding must be "valid", "same" or numbers, but it is {padding!r}')
        steps = per_axis(stride, rank, "stride")
        totals = [
            max(((size + step - 1) // step - 1) * step + reach - size, 0)
            for size, step, reach in zip(sizes, steps, _reach(window, dilation, rank), strict=True)
        ]
        return tuple((total // 2, total - total // 2) for total in totals)
    given = tuple(padding) if isinstance(padding, (tuple, list)) else (padding,) * rank
    pairs = [tuple(p) if isinstance(p, (tuple, list)) else (p, p) for p in given]
    if len(pairs) != rank or any(len(pair) != 2 for pair in pairs):
        raise ValueError(f"padding needs an int or a pair for each of {rank} axes: {padding!r}")
    if not all(isinstance(p, int) and p >= 0 for pair in pairs for p in pair):
        raise ValueError(f"padding must be whole and not negative, but it is {padding!r}")
    return tuple((before, after) for before, after in pairs)


def window_counts(
    sizes: tuple[int, ...],
    window: PerAxis,
    stride: PerAxis = 1,
    dilation: PerAxis = 1,
    padding: Padding = 0,
) -> tuple[int, ...]:
    """How many windows fit along each axis: the size of a convolution's or a pooling's result."""
    rank = len(sizes)
    pads = window_padding(padding, sizes, window, stride, dilation)
    steps = per_axis(stride, rank, "stride")
    reaches = _reach(window, dilation, rank)
    return tuple(
        max((size + before + after - reach) // step + 1, 0)
        for size, (before, after), step, reach in zip(sizes, pads, steps, reaches, strict=True)
    )


def _reach(window: PerAxis, dilation: PerAxis, rank: int) -> tuple[int, ...]:
    """How many elements a dilated window spans along each axis."""
    lengths = per_axis(window, rank, "the window's size")
    gaps = per_axis(dilation, rank, "dilation")
    return tuple((length - 1) * gap + 1 for length, gap in zip(lengths, gaps, strict=True))
