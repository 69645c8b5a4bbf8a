"""NumPy's functions that move, join and repeat elements."""

from typing import Any

from opwright import lang
from opwright._reference.library_builtins import as_array, is_spelled_out, perhaps_a_view, tabulate
from opwright.lang import Tensor, arange, cast, grid, int64, prod, where, zeros
from opwright.ops._np_reductions import cumsum
from opwright.ops._np_types import (
    as_tuple,
    asarray,
    at,
    axes_in,
    axis_in,
    flat_if_none,
    operand,
    result_type,
)

# With more, a choice among them for each element would cost more than storing each.
_MOST_FUSED = 8


def shape(a: Any) -> tuple[int, ...]:
    return asarray(a).shape


def ndim(a: Any) -> int:
    return asarray(a).ndim


def size(a: Any, axis: Any = None) -> int:
    return asarray(a).size if axis is None else asarray(a).shape[axis]


def reshape(a: Any, shape: Any) -> Tensor:
    return asarray(a).reshape(shape)


def ravel(a: Any) -> Tensor:
    return asarray(a).reshape(-1)


def transpose(a: Any, axes: Any = None) -> Tensor:
    return asarray(a).transpose(axes)


def swapaxes(a: Any, axis1: int, axis2: int) -> Tensor:
    return asarray(a).swapaxes(axis1, axis2)


def squeeze(a: Any, axis: Any = None) -> Tensor:
    return asarray(a).squeeze(axis)


def moveaxis(a: Any, source: Any, destination: Any) -> Tensor:
    a = asarray(a)
    moved, places = axes_in(source, a.ndim), axes_in(destination, a.ndim)
    assert len(moved) == len(places), "each axis that moves needs one destination"
    others = [k for k in axes_in(None, a.ndim) if k not in moved]
    order = []
    for k in axes_in(None, a.ndim):
        order.append(moved[places.index(k)] if k in places else others.pop(0))
    return a.transpose(order)


def expand_dims(a: Any, axis: Any) -> Tensor:
    a = asarray(a)
    rank = a.ndim + len(as_tuple(axis))
    added = axes_in(axis, rank)
    return a[tuple([None if k in added else slice(None) for k in axes_in(None, rank)])]


def atleast_1d(a: Any) -> Tensor:
    a = asarray(a)
    return a[None] if a.ndim == 0 else a


def ascontiguousarray(a: Any, dtype: Any = None) -> Tensor:
    given = atleast_1d(a)
    if dtype is not None and given.dtype != result_type(dtype):
        return given.astype(dtype)
    return perhaps_a_view(given.copy(), given) if isinstance(a, Tensor) else given


def atleast_2d(a: Any) -> Tensor:
    a = atleast_1d(a)
    return a[None] if a.ndim == 1 else a


def broadcast_to(array: Any, shape: Any) -> Tensor:
    return lang.broadcast_to(asarray(array), shape)


def _stacked(arrays: Any, axis: int, dtype: Any) -> Tensor:
    assert len(arrays) > 0, "there must be an array to join"
    return moveaxis(asarray(as_array(arrays), dtype), 0, axis).copy()


def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Tensor:
    if not is_spelled_out(arrays):
        if axis is None:
            return _stacked(arrays, 0, dtype).flatten()
        k = axis_in(axis, as_array(arrays).ndim - 1)
        y = _stacked(arrays, k, dtype)
        return y.reshape((*y.shape[:k], y.shape[k] * y.shape[k + 1], *y.shape[k + 2 :]))
    parts = [flat_if_none(part, axis)[0] for part in tuple(arrays)]
    assert len(parts) > 0, "there must be an array to join"
    along = 0 if axis is None else axis_in(axis, parts[0].ndim)
    before, after = parts[0].shape[:along], parts[0].shape[along + 1 :]
    for part in parts:
        assert part.ndim == parts[0].ndim, "the arrays must have as many axes as each other"
        others = part.shape[:along] + part.shape[along + 1 :]
        assert others == before + after, (
            "the arrays must differ only along the axis that joins them"
        )
    length = sum(part.shape[along] for part in parts)
    y = zeros((*before, length, *after), result_type(*parts) if dtype is None else dtype)
    start = 0
    for part in parts:
        for index in grid(*part.shape):
            y[*index[:along], start + index[along], *index[along + 1 :]] = cast(
                part[index], y.dtype
            )
        start = start + part.shape[along]
    return y


def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tensor:
    if not is_spelled_out(arrays) or len(arrays) <= _MOST_FUSED:
        return _stacked(arrays, axis, dtype)
    return concatenate([expand_dims(part, axis) for part in arrays], axis, dtype=dtype)


def vstack(tup: Any) -> Tensor:
    return concatenate([atleast_2d(part) for part in tuple(tup)], 0)


def hstack(tup: Any) -> Tensor:
    parts = [atleast_1d(part) for part in tuple(tup)]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


def dstack(tup: Any) -> Tensor:
    parts = [atleast_2d(part) for part in tuple(tup)]
    return concatenate([part[:, :, None] if part.ndim == 2 else part for part in parts], 2)


def column_stack(tup: Any) -> Tensor:
    parts = [atleast_1d(part) for part in tuple(tup)]
    return concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1)


def append(arr: Any, values: Any, axis: Any = None) -> Tensor:
    return concatenate((asarray(arr), asarray(values)), axis)


def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    a, along = flat_if_none(ary, axis)
    n = a.shape[along]
    if isinstance(indices_or_sections, (tuple, list)):
        cuts = list(indices_or_sections)
    else:
        count = len((0,) * indices_or_sections)
        assert count > 0 and n % count == 0, f"{n} elements do not split into {count} equal parts"
        cuts = [n // count * k for k in tuple(range(1, count))]
    return [a[at(along, slice(start, stop))] for start, stop in zip([0, *cuts], [*cuts, n])]


def flip(m: Any, axis: Any = None) -> Tensor:
    m = asarray(m)
    chosen = axes_in(axis, m.ndim)
    return m[(*[slice(None, None, -1 if k in chosen else 1) for k in axes_in(None, m.ndim)], ...)]


def flipud(m: Any) -> Tensor:
    return flip(m, 0)


def fliplr(m: Any) -> Tensor:
    return flip(m, 1)


def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    m = asarray(m)
    first, second = axes_in(axes, m.ndim)
    for _ in (0,) * (k % 4):
        m = flip(m, second).swapaxes(first, second)
    return m


def _mapped(a: Any, axis: int, length: Any, source: Any) -> Tensor:
    """A new array whose element `i` along an axis is that of `a` at `source(i)`, which is there."""

    def element(*index: Any) -> Any:
        return a.get((*index[:axis], source(index[axis]), *index[axis + 1 :]), cast(0, a.dtype))

    return tabulate((*a.shape[:axis], length, *a.shape[axis + 1 :]), element, a.dtype)


def _rolled(a: Any, axis: int, shift: Any) -> Tensor:
    n = a.shape[axis]
    turn = shift % max(n, 1)
    return _mapped(a, axis, n, lambda i: i - turn + n if i < turn else i - turn)


def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    a = asarray(a)
    if axis is None:
        return _rolled(a.flatten(), 0, sum(as_tuple(shift))).reshape(a.shape)
    shifts, axes = as_tuple(shift), as_tuple(axis)
    shifts = shifts * len(axes) if len(shifts) == 1 else shifts
    for amount, along in list(
        zip(shifts, axes * len(shifts) if len(axes) == 1 else axes, strict=True)
    ):
        a = _rolled(a, axis_in(along, a.ndim), amount)
    return a


def tile(A: Any, reps: Any) -> Tensor:
    a, counts = asarray(A), as_tuple(reps)
    a = a[(None,) * max(len(counts) - a.ndim, 0) + (...,)]
    counts = (1,) * (a.ndim - len(counts)) + counts
    sizes = [n for pair in zip(counts, a.shape) for n in pair]
    copies = tabulate(sizes, lambda *index: a[index[1::2]], a.dtype)
    return copies.reshape([count * n for count, n in zip(counts, a.shape)])


def repeat(a: Any, repeats: Any, axis: Any = None) -> Tensor:
    a, along = flat_if_none(a, axis)
    n, repeats = a.shape[along], operand(repeats)
    if asarray(repeats).ndim == 0:
        assert repeats >= 0, "a count of repeats must not be negative"
        return _mapped(a, along, n * int(repeats), lambda i: i // max(int(repeats), 1))
    counts = lang.full(n, repeats, int64)
    assert (counts >= 0).all(), "a count of repeats must not be negative"
    ends = cumsum(counts)
    sources = zeros(ends.get(n - 1), int64)
    for i in range(n):
        for k in range(ends[i] - counts[i], ends[i]):
            sources[k] = i
    return _mapped(a, along, len(sources), lambda i: sources[i])


def _pairs(given: Any, rank: int) -> list[tuple[Any, ...]]:
    """A (before, after) for each axis, from one number, one pair, or a pair for each."""
    items = as_tuple(given)
    rows = items if isinstance(items[0], (tuple, list)) else (items,)
    pairs = [as_tuple(row) * 2 if len(row) == 1 else as_tuple(row) for row in rows]
    assert len(pairs) in (1, rank) and all(len(pair) == 2 for pair in pairs), (
        f"{given} is no (before, after) for each of {rank} axes"
    )
    return pairs * rank if len(pairs) == 1 else pairs


def _padded(a: Any, axis: int, before: Any, after: Any, mode: str) -> Tensor:
    n = a.shape[axis]
    assert n > 0 or before + after == 0, f"an empty axis cannot be padded by {mode}"

    def source(i: Any) -> Any:
        if mode == "edge":
            return min(max(i - before, 0), n - 1)
        period = max(n if mode == "wrap" else 2 * n if mode == "symmetric" else 2 * n - 2, 1)
        k = (i - before) % period
        return k if k < n else period - k - (1 if mode == "symmetric" else 0)

    return _mapped(a, axis, before + n + after, source)


def _framed(a: Any, axis: int, before: Any, after: Any, values: tuple[Any, ...]) -> Tensor:
    def element(*index: Any) -> Any:
        i = index[axis] - before
        outside = cast(values[0], a.dtype) if i < 0 else cast(values[1], a.dtype)
        return a.get((*index[:axis], i, *index[axis + 1 :]), outside)

    length = before + a.shape[axis] + after
    return tabulate((*a.shape[:axis], length, *a.shape[axis + 1 :]), element, a.dtype)


def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    """The modes are constant, edge, reflect, symmetric and wrap."""
    a = asarray(array)
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise ValueError(f"an op pads by constant, edge, reflect, symmetric or wrap, not {mode!r}")
    widths, values = _pairs(pad_width, a.ndim), _pairs(constant_values, a.ndim)
    for axis in axes_in(None, a.ndim):
        before, after = widths[axis]
        assert before >= 0 and after >= 0, "the padding must not be negative"
        if mode == "constant":
            a = _framed(a, axis, before, after, values[axis])
        else:
            a = _padded(a, axis, before, after, mode)
    return a


def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Tensor:
    x, window = asarray(x), as_tuple(window_shape)
    axes = [axis_in(k, x.ndim) for k in (range(x.ndim) if axis is None else as_tuple(axis))]
    assert len(axes) == len(window), "the window needs a size for each of its axes"

    def reach(k: int, steps: Any) -> Any:
        return sum(step for step, along in zip(steps, axes) if along == k)

    def element(*index: Any) -> Any:
        return x[tuple([index[k] + reach(k, index[x.ndim :]) for k in axes_in(None, x.ndim)])]

    sizes = [x.shape[k] - reach(k, [n - 1 for n in window]) for k in axes_in(None, x.ndim)]
    assert all(sizes[k] > 0 for k in axes), "the window must not be larger than the array"
    return perhaps_a_view(tabulate((*sizes, *window), element, x.dtype), x)


def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(a.shape[-2] - row, a.shape[-1] - column), 0)

    def element(*index: Any) -> Any:
        return a[*index[:-1], row + index[-1], column + index[-1]]

    return perhaps_a_view(tabulate((*a.shape[:-2], length), element, a.dtype), a)


def diag(v: Any, k: int = 0) -> Tensor:
    v = asarray(v)
    assert v.ndim in (1, 2), "diag takes a vector or a matrix"
    if v.ndim == 2:
        return diagonal(v, k)
    n = len(v) + abs(k)
    zero = cast(0, v.dtype)
    return tabulate((n, n), lambda i, j: v.get(min(i, j), zero) if j - i == k else zero, v.dtype)


def fill_diagonal(a: Tensor, val: Any) -> None:
    """It takes only a matrix."""
    assert a.ndim == 2, "fill_diagonal takes a matrix"
    values = asarray(val, a.dtype).flatten()
    for i in range(min(a.shape) if len(values) > 0 else 0):
        a[i, i] = values[i % len(values)]


def fill(a: Tensor, value: Any) -> None:
    a[...] = cast(value, a.dtype)


def from_the_front(indices: Any, length: Any) -> Any:
    """NumPy's functions count a negative index from the end, wherever it comes from."""
    indices = operand(indices)
    if lang.is_floating(indices) or result_type(indices) == lang.bool_:
        raise TypeError(f"indices must be integers, but they are {result_type(indices)}")
    indices = cast(indices, int64)
    return where((indices < 0) & (indices >= -length), indices + length, indices)


def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    """It checks the indices also for an empty result."""
    a, along = flat_if_none(a, axis)
    n, indices = a.shape[along], operand(indices)
    assert mode in ("raise", "wrap", "clip"), 'mode must be "raise", "wrap" or "clip"'
    if mode != "raise":
        indices = cast(indices, int64)
        indices = indices % max(n, 1) if mode == "wrap" else lang.clamp(indices, 0, n - 1)
    return cast(a[at(along, from_the_front(indices, n))], a.dtype)


def take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Tensor:
    a, along = flat_if_none(arr, axis)
    return lang.take_along_axis(a, from_the_front(indices, a.shape[along]), along)


def put_along_axis(arr: Tensor, indices: Any, values: Any, axis: int) -> None:
    along = axis_in(axis, arr.ndim)
    index = [
        from_the_front(indices, arr.shape[k])
        if k == along
        else arange(arr.shape[k])[(slice(None),) + (None,) * (arr.ndim - 1 - k)]
        for k in axes_in(None, arr.ndim)
    ]
    arr[tuple(index)] = cast(operand(values), arr.dtype)


def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    flat, sizes = cast(operand(indices), int64), as_tuple(shape)
    assert ((flat >= 0) & (flat < prod(sizes))).all(), f"an index is out of range for {sizes}"
    return tuple(
        [flat // max(prod(sizes[k + 1 :]), 1) % max(sizes[k], 1) for k in axes_in(None, len(sizes))]
    )


def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    flat = cast(0, int64)
    for k, n in list(enumerate(as_tuple(dims))):
        index = cast(operand(multi_index[k]), int64)
        assert ((index >= 0) & (index < n)).all(), f"an index is out of range for {dims}"
        flat = flat * n + index
    return flat
