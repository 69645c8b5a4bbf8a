"""NumPy's functions that sort, search and count. Some give sizes that come from data."""

from typing import Any

from opwright import lang
from opwright.lang import (
    Tensor,
    bool_,
    cast,
    float64,
    grid,
    int32,
    int64,
    is_floating,
    isnan,
    zeros,
)
from opwright.ops._np_creation import linspace
from opwright.ops._np_elementwise import chosen
from opwright.ops._np_reductions import cumsum, diff
from opwright.ops._np_shapes import atleast_1d, from_the_front, moveaxis
from opwright.ops._np_types import (
    as_rows,
    asarray,
    exact,
    flat_if_none,
    mean_type,
    operand,
    result_type,
    scalar_at_rank_0,
    with_kept_axes,
)


def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    """It is always stable."""
    a, along = flat_if_none(exact(a), axis)
    return lang.sort(a, along)


def sort_in_place(a: Tensor, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    """It is always stable."""
    a[...] = sort(a, axis)


def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Tensor:
    """It is always stable."""
    a, along = flat_if_none(exact(a), axis)
    return a.argsort(along)


def _check_rank(a: Any, kth: Any, axis: Any) -> None:
    a, along = flat_if_none(a, axis)
    n, kth = a.shape[along], asarray(kth)
    assert ((kth >= -n) & (kth < n)).all(), f"kth is out of range for {n} elements"


def partition(a: Any, kth: Any, axis: Any = -1) -> Tensor:
    """It sorts."""
    _check_rank(a, kth, axis)
    return sort(a, axis)


def argpartition(a: Any, kth: Any, axis: Any = -1) -> Tensor:
    """It sorts."""
    _check_rank(a, kth, axis)
    return argsort(a, axis)


def _ranked(a: Any, axis: Any) -> Tensor:
    """The elements of each reduction in order, along the last axis. One NaN makes them all NaN."""
    rows = lang.sort(as_rows(cast(a, mean_type(a.dtype)), axis))
    return lang.where(isnan(rows).any(-1, True), lang.nan, rows)


def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """It raises for no elements."""
    a = exact(a)
    rows = _ranked(a, axis)
    n = rows.shape[-1]
    assert n > 0, "there is no median of no elements"
    low, high = rows[..., (n - 1) // 2], rows[..., n // 2]
    middle = cast(lang.where(n % 2 == 1, low, (low + high) / 2), rows.dtype)
    return with_kept_axes(middle, a.ndim, axis, keepdims)


def quantile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """It raises for no elements."""
    a, q = exact(a), operand(q)
    assert asarray((q >= 0) & (q <= 1)).all(), "a quantile must lie between 0 and 1"
    dtype = result_type(mean_type(a.dtype), q)
    rows = moveaxis(cast(_ranked(a, axis), dtype), -1, 0)
    n = len(rows)
    assert n > 0, "there is no quantile of no elements"
    place = cast(q, float64) * (n - 1)
    below = cast(lang.floor(place), int64)
    low, high = rows[below, ...], rows[lang.minimum(below + 1, n - 1), ...]
    t = cast(asarray(place - below), dtype)[(...,) + (None,) * (rows.ndim - 1)]
    result = lang.where(t < 0.5, low + (high - low) * t, high - (high - low) * (1 - t))
    return with_kept_axes(cast(result, dtype), a.ndim, axis, keepdims)


def percentile(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """It raises for no elements."""
    q = operand(q)
    fractions = cast(q, float64) / 100 if asarray(q).ndim > 0 and not is_floating(q) else q / 100
    return quantile(a, fractions, axis, keepdims=keepdims)


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | (isnan(b) & ~isnan(a))


def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = exact(a), exact(v)
    assert a.ndim == 1, "what is searched must be a vector"
    assert side in ("left", "right"), 'side must be "left" or "right"'
    dtype = result_type(a, v)
    a, v, n = cast(a, dtype), cast(v, dtype), len(a)
    assert n < 2**32, "what is searched is too long"
    # Each step halves what is left, for all the values at once.
    steps = sum(int(n >= 1 << k) for k in tuple(range(32)))
    places = zeros(v.shape, int64)
    for index in grid(*v.shape):
        place = 0
        for k in range(steps):
            ahead = place + (1 << max(steps - 1 - k, 0))
            seen = a.get(ahead - 1, cast(0, dtype))
            passes = _precedes(seen, v[index]) if side == "left" else ~_precedes(v[index], seen)
            place = ahead if ahead <= n and passes else place
        places[index] = place
    return scalar_at_rank_0(places)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = exact(bins), "left" if right else "right"
    rises, falls = (bins[1:] >= bins[:-1]).all(), (bins[1:] <= bins[:-1]).all()
    assert rises or falls, "the bins must be in order"
    places = searchsorted(lang.where(rises, bins, bins[::-1]), x, side)
    return lang.where(rises, places, len(bins) - places)


def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    """A NaN gives NaN also if there is one point."""
    x, xp, fp = [cast(exact(given), float64) for given in (x, xp, fp)]
    assert xp.ndim == 1 and xp.shape == fp.shape, "xp and fp must be vectors of one length"
    assert len(xp) > 0, "there must be a point to interpolate"
    last = len(xp) - 1
    j = lang.clamp(searchsorted(xp, x, "right") - 1, 0, last)
    k = lang.minimum(j + 1, last)
    slope = lang.where(k > j, (fp[k] - fp[j]) / (xp[k] - xp[j]), 0)
    y = lang.where(isnan(x) | (k > j), slope * (x - xp[j]) + fp[j], fp[j])
    y = lang.where(x < xp[0], fp[0] if left is None else left, y)
    return scalar_at_rank_0(lang.where(x > xp[last], fp[last] if right is None else right, y))


def isin(element: Any, test_elements: Any, *, invert: bool = False) -> Any:
    element, pool = exact(element), sort(test_elements, None)
    dtype = result_type(element, pool)
    places, found = asarray(searchsorted(pool, element)), zeros(element.shape, bool_)
    for index in grid(*element.shape):
        seen = cast(pool.get(places[index], cast(0, pool.dtype)), dtype)
        found[index] = places[index] < len(pool) and seen == cast(element[index], dtype)
    return ~found if invert else found


def _positions(a: Any) -> Tensor:
    """The indices of the elements that are not zero, as [axes, count]."""
    flags = cast(exact(a), bool_)
    *rows, n = flags.shape
    assert n < 2**31, "the last axis is too long"
    ranks = zeros(flags.shape, int32)
    counts = zeros(rows, int64)
    for row in grid(*rows):
        count = 0
        for i in range(n):
            count += flags[*row, i]
            ranks[*row, i] = count
        counts[row] = count
    starts = cumsum(counts).reshape(rows) - counts if rows else lang.zeros_like(counts)
    # The bound is for the routes on which every size must follow from the shapes.
    positions = zeros((flags.ndim, min(counts.sum(), flags.size)), int64)
    for index in grid(*flags.shape):
        before = ranks.get((*index[:-1], index[-1] - 1))
        if ranks[index] > before:
            for axis, i in list(enumerate(index)):
                positions[axis, starts[index[:-1]] + before] = i
    return positions


def nonzero(a: Any) -> tuple[Tensor, ...]:
    a = asarray(a)
    assert a.ndim > 0, "a number has no indices"
    positions = _positions(a)
    return tuple([positions[k] for k in tuple(range(a.ndim))])


def argwhere(a: Any) -> Tensor:
    return _positions(atleast_1d(a))[: asarray(a).ndim].T.copy()


def flatnonzero(a: Any) -> Tensor:
    return nonzero(asarray(a).flatten())[0]


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    assert (x is None) == (y is None), "give both of x and y, or neither"
    return nonzero(condition) if x is None else chosen(condition, x, y)


def compress(condition: Any, a: Any, axis: Any = None) -> Tensor:
    a, along = flat_if_none(a, axis)
    return a[(slice(None),) * along + (nonzero(condition)[0],)]


def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    a = exact(ar)
    flat, n = a.flatten(), a.size
    order = flat.argsort()
    ranked, is_first = flat[order], lang.ones(n, bool_)
    is_first[1:] = _precedes(ranked[:-1], ranked[1:])
    starts = nonzero(is_first)[0]
    results = [ranked[starts]]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        inverse = zeros(n, int64)
        inverse[order] = cumsum(is_first) - 1
        results.append(inverse.reshape(a.shape))
    if return_counts:
        counts = zeros(len(starts), int64)
        for k in range(len(starts)):
            counts[k] = starts.get(k + 1, n) - starts[k]
        results.append(counts)
    return results[0] if len(results) == 1 else tuple(results)


def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Tensor:
    """With weights it is `float64` also for no elements."""
    x = exact(x)
    if is_floating(x):
        raise TypeError(f"what is counted must be integers, but it is {x.dtype}")
    x = cast(x, int64)
    assert x.ndim == 1, "what is counted must be a vector"
    assert minlength >= 0 and (x >= 0).all(), "a bin must not be negative"
    terms = lang.ones_like(x) if weights is None else cast(exact(weights), float64)
    assert terms.shape == x.shape, "there must be a weight for each element"
    counts = zeros(max(max(x.max(), -1) + 1, minlength), terms.dtype)
    for i in range(len(x)):
        counts[x[i]] += terms[i]
    return counts


def _edges(a: Tensor, bins: Any, limits: Any) -> Tensor:
    if not isinstance(bins, int):
        edges = exact(bins)
        assert edges.ndim == 1 and (edges[1:] >= edges[:-1]).all(), "the bins must be in order"
        return edges
    assert bins >= 1, "there must be a bin"
    dtype = mean_type(a.dtype if limits is None else result_type(a, *limits))
    if limits is None:
        values = cast(a, dtype)
        limits = lang.where(a.size > 0, values.min(), 0), lang.where(a.size > 0, values.max(), 1)
    low, high = limits
    assert lang.isfinite(low) and lang.isfinite(high) and low <= high, "the range must be finite"
    margin = 0.5 if low == high else 0.0
    return linspace(low - margin, high + margin, bins + 1, dtype=dtype)


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool = False, weights: Any = None
) -> tuple[Tensor, Tensor]:
    a = exact(a).flatten()
    edges = _edges(a, bins, range)
    terms = lang.ones(len(a), int64) if weights is None else exact(weights).flatten()
    assert terms.shape == a.shape, "there must be a weight for each element"
    places, counts = searchsorted(edges, a, "right") - 1, zeros(len(edges) - 1, terms.dtype)
    for (i,) in grid(len(a)):
        # The last bin has both its edges.
        place = places[i] - int(a[i] == edges[-1])
        if 0 <= place < len(counts):
            counts[place] += terms[i]
    if density:
        return cast(counts, float64) / cast(diff(edges), float64) / counts.sum(), edges
    return counts, edges


def _places(a: Tensor, indices: Any, b: Any) -> tuple[list[Tensor], Tensor]:
    """For a ufunc's `at`: arrays of indices into the first axes, and what goes to each place."""
    given = indices if isinstance(indices, tuple) else (indices,)
    assert len(given) <= a.ndim, "there are more indices than axes"
    arrays = [asarray(from_the_front(index, n)) for index, n in zip(given, a.shape)]
    shape = asarray(sum(arrays)).shape
    values = lang.full(shape + a.shape[len(given) :], operand(b), a.dtype)
    return [lang.full(shape, index, int64) for index in arrays], values


def add_at(a: Tensor, indices: Any, b: Any) -> None:
    arrays, values = _places(a, indices, b)
    for k in grid(*arrays[0].shape):
        a[tuple([index[k] for index in arrays])] += values[k]


def subtract_at(a: Tensor, indices: Any, b: Any) -> None:
    add_at(a, indices, -operand(b))


def maximum_at(a: Tensor, indices: Any, b: Any) -> None:
    arrays, values = _places(a, indices, b)
    for k in grid(*arrays[0].shape):
        place = tuple([index[k] for index in arrays])
        a[place] = lang.maximum(a[place], values[k])


def minimum_at(a: Tensor, indices: Any, b: Any) -> None:
    arrays, values = _places(a, indices, b)
    for k in grid(*arrays[0].shape):
        place = tuple([index[k] for index in arrays])
        a[place] = lang.minimum(a[place], values[k])
