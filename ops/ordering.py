"""Ops about the order of elements."""

import opwright as ow
from opwright.lang import Tensor, argsort, cast, grid, int32, zeros


@ow.op
def top_k(x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The `k` largest values along the last axis, largest first, and their int32 indices.

    The lower index wins a tie, and NaN is larger than any number.

    >>> values, indices = ow.ops.top_k(np.array([1.0, 5.0, 3.0, 5.0]), 3)
    >>> values.tolist(), indices.tolist()
    ([5.0, 5.0, 3.0], [1, 3, 2])
    """
    assert x.ndim >= 1, "x must have at least one axis"
    batch, n = x.shape[:-1], x.shape[-1]
    assert 0 <= k <= n, f"k must lie between 0 and the {n} elements of the last axis, but it is {k}"
    assert n <= 2**31, "the last axis is too long for int32 indices"
    order = argsort(x, reverse=True)

    values, indices = zeros((*batch, k), x.dtype), zeros((*batch, k), int32)
    for *b, j in grid(*batch, k):
        values[*b, j] = x[*b, order[*b, j]]
        indices[*b, j] = cast(order[*b, j], int32)
    return values, indices


@ow.op
def is_non_decreasing(x: Tensor) -> Tensor:
    """Whether each element, in row-major order, is at most the next.

    It is true of fewer than two elements, and otherwise false if one is NaN.

    >>> ow.ops.is_non_decreasing(np.array([1, 1, 2])).item()
    True
    """
    flat = x.reshape(x.size)
    return (flat[:-1] <= flat[1:]).all()


@ow.op
def is_strictly_increasing(x: Tensor) -> Tensor:
    """Whether each element, in row-major order, is less than the next.

    It is true of fewer than two elements, and otherwise false if one is NaN.

    >>> ow.ops.is_strictly_increasing(np.array([1, 1, 2])).item()
    False
    """
    flat = x.reshape(x.size)
    return (flat[:-1] < flat[1:]).all()
