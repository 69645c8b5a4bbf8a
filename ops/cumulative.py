"""Running sums, products and maxima along an axis."""

from collections.abc import Callable
from typing import Any

import opwright as ow
from opwright.lang import (
    Tensor,
    cast,
    float64,
    grid,
    inf,
    int32,
    int64,
    is_floating,
    isnan,
    logaddexp,
    zeros,
    zeros_like,
)
from opwright.ops._dtypes import require_floating, statistic_dtype


def along(x: Tensor, axis: int) -> Tensor:
    """A view of `x` whose last axis is `axis`."""
    assert -x.ndim <= axis < x.ndim, f"axis {axis} is not one of {x.ndim} axes"
    return x.swapaxes(axis, -1)


def _accumulate(
    x: Tensor,
    combine: Callable[[Any, Any], Any],
    identity: float,
    axis: int,
    exclusive: bool,
    reverse: bool,
) -> Tensor:
    y = zeros(x.shape, x.dtype if is_floating(x) else statistic_dtype(x))
    terms, totals = along(x, axis), along(y, axis)
    *rows, T = terms.shape
    for row in grid(*rows):
        total = cast(identity, float64 if is_floating(x) else int64)
        for t in reversed(range(T)) if reverse else range(T):
            before, total = total, combine(total, terms[*row, t])
            totals[*row, t] = before if exclusive else total
    return y


@ow.op
def cumsum(x: Tensor, *, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """The sum of each element and all that come before it along `axis`.

    With `exclusive` the element itself is left out, and with `reverse` the sums start at the end.
    Floats are added in float64, and only the results are rounded. Bools and integers give integers
    of at least 32 bits.

    >>> ow.ops.cumsum(np.array([1, 2, 3])).tolist()
    [1, 3, 6]
    """
    return _accumulate(x, lambda total, term: total + term, 0, axis, exclusive, reverse)


@ow.op
def cumprod(x: Tensor, *, axis: int = -1, exclusive: bool = False, reverse: bool = False) -> Tensor:
    """As `cumsum`, with products. The gradient is right at zeros.

    >>> ow.ops.cumprod(np.array([2.0, 3.0, 4.0]), exclusive=True).tolist()
    [1.0, 2.0, 6.0]
    """
    return _accumulate(x, lambda total, term: total * term, 1, axis, exclusive, reverse)


@ow.op
def logcumsumexp(
    x: Tensor, *, axis: int = -1, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """`log(cumsum(exp(x)))`, without overflow.

    Over nothing, or over nothing but `-inf`, it is `-inf`, with a gradient of 0.

    >>> ow.ops.logcumsumexp(np.array([-np.inf, 1000.0, 1000.0])).round(4).tolist()
    [-inf, 1000.0, 1000.6931]
    """
    require_floating(x, "x")
    return _accumulate(x, logaddexp, -inf, axis, exclusive, reverse)


@ow.op
def cummax(x: Tensor, *, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The largest element so far along `axis`, and its int32 index.

    As in PyTorch, the later element wins a tie and gets the gradient, and NaN is larger than any
    number.

    >>> values, indices = ow.ops.cummax(np.array([1.0, 3.0, 2.0, 3.0]))
    >>> values.tolist(), indices.tolist()
    ([1.0, 3.0, 3.0, 3.0], [0, 1, 1, 3])
    """
    values, indices = zeros_like(x), zeros(x.shape, int32)
    terms, peaks, places = along(x, axis), along(values, axis), along(indices, axis)
    *rows, T = terms.shape
    assert T <= 2**31, "the axis is too long for int32 indices"
    for row in grid(*rows):
        peak, place = cast(0, x.dtype), 0
        for t in range(T):
            term = terms[*row, t]
            if t == 0 or term >= peak or isnan(term):
                peak, place = term, t
            peaks[*row, t], places[*row, t] = peak, place
    return values, indices
