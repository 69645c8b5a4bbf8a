"""Ops whose interfaces, checks or texts try some part of exporting."""

import opwright as ow
from opwright.lang import Tensor, float32, grid, tanh, zeros


@ow.op
def histogram(values: Tensor, ids: Tensor, bins: int, limit: float):
    """The sum for each id, the largest of them, and how many values there are."""
    assert limit > 0, f"the {{limit}} must be positive, and is {limit}"
    y = zeros((bins,), values.dtype)
    for i in range(values.shape[0]):
        assert values[i] < limit, f"value {i} is {values[i]}"
        y[ids[i]] += values[i]
    return y, y.max(), (ids >= 0).sum()


@ow.op
def walk(gains: Tensor, successors: Tensor) -> Tensor:
    """Follows links until one is negative."""
    level, node = gains[0], 0
    while successors[node] >= 0:
        node = successors[node]
        level = tanh(level + gains[node])
    return level


@ow.op
def scaled_sum(xs: list[Tensor], bias: Tensor | None = None, *, scale: float = 2.0) -> Tensor:
    return sum(x * scale for x in xs) if bias is None else bias


@ow.op
def columns(x: Tensor) -> Tensor:
    """A tuple as long as an axis, so that each size of it is a program of its own."""
    ones = (1,) * x.shape[1]
    return x * len(ones)


PRIMES = (2, 3, 5, 7, 11, 13)


@ow.op
def primes(positions: Tensor) -> Tensor:
    y = zeros(positions.shape, positions.dtype)
    for i in range(positions.shape[0]):
        y[i] = PRIMES[positions[i]]
    return y


@ow.op
def square(n: int) -> Tensor:
    return zeros((n * n,), float32)


@ow.op
def squeezed(x: Tensor) -> Tensor:
    if x.shape[0] == 1:
        return x[0]
    return x + 1


@ow.op
def größe(int: Tensor, ß: Tensor, result: Tensor, *, note: str = "") -> Tensor:
    r"""Ends a comment */ #error /* and a line ??/
    with a backslash *\
    / #error"""
    assert int.shape == ß.shape, 'not "%s%n" {} \\ <detail> é'
    y = zeros(int.shape, int.dtype)
    for (i,) in grid(*y.shape):
        y[i] = int[i] + ß[i] * result[i]
    return y
