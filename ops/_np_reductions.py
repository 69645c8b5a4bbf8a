"""NumPy's sums, extremes and running totals. A name that Python's builtins have ends in `_`."""

from collections.abc import Callable
from typing import Any

from opwright import lang
from opwright.lang import Tensor, bool_, cast, float32, grid, inf, int64, is_floating, isnan, where
from opwright.ops import cumulative
from opwright.ops._np_elementwise import isclose, not_equal, subtract
from opwright.ops._np_types import (
    asarray,
    at,
    axes_in,
    axis_in,
    exact,
    flat_if_none,
    mean_type,
    operand,
    result_type,
)


def _total_type(a: Tensor, dtype: Any) -> Any:
    if dtype is not None:
        return dtype
    return a.dtype if is_floating(a) else lang.uint64 if a.dtype.kind == "u" else int64


def _terms(a: Any, dtype: Any) -> Tensor:
    a = exact(a)
    return cast(a, _total_type(a, dtype))


def _count(a: Tensor, axis: Any) -> Any:
    return lang.prod([a.shape[k] for k in axes_in(axis, a.ndim)])


def _filled(a: Any, axis: Any) -> Tensor:
    a = exact(a)
    assert _count(a, axis) > 0, "there is no extreme of no elements"
    return a


def sum_(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = _terms(a, dtype)
    return cast(a.sum(axis, keepdims), a.dtype)


def prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = _terms(a, dtype)
    return cast(a.prod(axis, keepdims), a.dtype)


def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    a = exact(a)
    dtype = mean_type(a.dtype) if dtype is None else dtype
    return cast(cast(a, dtype).mean(axis, keepdims), dtype)


def var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    a = exact(a)
    a = cast(a, mean_type(a.dtype) if dtype is None else dtype)
    gaps = a - a.mean(axis, True)
    return cast((gaps * gaps).sum(axis, keepdims) / float(max(_count(a, axis) - ddof, 0)), a.dtype)


def std(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Any:
    variance = var(a, axis, dtype, ddof=ddof, keepdims=keepdims)
    return cast(lang.sqrt(variance), variance.dtype)


def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Any:
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    a, weights = exact(a), exact(weights)
    dtype = result_type(a, weights, a.dtype if is_floating(a) else lang.float64)
    if weights.ndim != a.ndim:
        assert weights.ndim == 1 and isinstance(axis, int), (
            "the weights must have the array's shape"
        )
        weights = weights[(slice(None),) + (None,) * (a.ndim - 1 - axis_in(axis, a.ndim))]
    weights = lang.full(a.shape, cast(weights, dtype), dtype)
    total = weights.sum(axis, keepdims)
    if (total == 0).any():
        raise ZeroDivisionError("the weights sum to zero")
    return cast((cast(a, dtype) * weights).sum(axis, keepdims) / total, dtype)


def max_(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    a = _filled(a, axis) if initial is None else exact(a)
    best = a.max(axis, keepdims)
    return cast(best if initial is None else lang.maximum(best, cast(initial, a.dtype)), a.dtype)


def min_(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None) -> Any:
    a = _filled(a, axis) if initial is None else exact(a)
    best = a.min(axis, keepdims)
    return cast(best if initial is None else lang.minimum(best, cast(initial, a.dtype)), a.dtype)


def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return subtract(max_(a, axis, keepdims=keepdims), min_(a, axis, keepdims=keepdims))


def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _filled(a, axis).argmax(axis, keepdims)


def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _filled(a, axis).argmin(axis, keepdims)


def any_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return exact(a).any(axis, keepdims)


def all_(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return exact(a).all(axis, keepdims)


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return cast(exact(a), bool_).sum(axis, keepdims)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    return isclose(a, b, rtol, atol, equal_nan).all()


def array_equal(a1: Any, a2: Any) -> Any:
    a1, a2 = asarray(a1), asarray(a2)
    return a1.shape == a2.shape and not not_equal(a1, a2).any()


def _without_nan(a: Any, value: Any) -> Tensor:
    a = exact(a)
    return where(isnan(a), value, a) if is_floating(a) else a


def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return sum_(_without_nan(a, 0), axis, dtype, keepdims=keepdims)


def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = exact(a)
    a = cast(a, mean_type(a.dtype))
    total = _without_nan(a, 0).sum(axis, keepdims)
    return cast(total / (~isnan(a)).sum(axis, keepdims), a.dtype)


def _or_nan(best: Any, a: Tensor, axis: Any, keepdims: bool) -> Any:
    return where(isnan(a).all(axis, keepdims), lang.nan, best) if is_floating(a) else best


def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    best = max_(_without_nan(a, -inf), axis, keepdims=keepdims)
    return _or_nan(best, asarray(a), axis, keepdims)


def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    best = min_(_without_nan(a, inf), axis, keepdims=keepdims)
    return _or_nan(best, asarray(a), axis, keepdims)


def cumsum(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    a, along = flat_if_none(_terms(a, dtype), axis)
    return cast(cumulative.cumsum(a, axis=along), a.dtype)


def cumprod(a: Any, axis: Any = None, dtype: Any = None) -> Tensor:
    a, along = flat_if_none(_terms(a, dtype), axis)
    return cast(cumulative.cumprod(a, axis=along), a.dtype)


def add_accumulate(array: Any, axis: int = 0, dtype: Any = None) -> Tensor:
    return cumsum(array, axis, dtype)


def multiply_accumulate(array: Any, axis: int = 0, dtype: Any = None) -> Tensor:
    return cumprod(array, axis, dtype)


def _running(array: Any, axis: int, choose: Callable[[Any, Any], Any]) -> Tensor:
    x = exact(array)
    y = lang.zeros_like(x)
    terms, bests = cumulative.along(x, axis), cumulative.along(y, axis)
    for row in grid(*terms.shape[:-1]):
        best = cast(0, x.dtype)
        for t in range(terms.shape[-1]):
            best = terms[*row, t] if t == 0 else choose(best, terms[*row, t])
            bests[*row, t] = best
    return y


def maximum_accumulate(array: Any, axis: int = 0) -> Tensor:
    return _running(array, axis, lang.maximum)


def minimum_accumulate(array: Any, axis: int = 0) -> Tensor:
    return _running(array, axis, lang.minimum)


def add_reduce(array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return sum_(array, axis, dtype, keepdims=keepdims)


def multiply_reduce(array: Any, axis: Any = 0, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return prod(array, axis, dtype, keepdims=keepdims)


def maximum_reduce(array: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    return max_(array, axis, keepdims=keepdims)


def minimum_reduce(array: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
    return min_(array, axis, keepdims=keepdims)


def _beside(a: Tensor, axis: int, first: Any, last: Any) -> Tensor:
    """`a`, with a number or an array before it and after it along an axis."""
    given = [part for part in (first, a, last) if part is not None]
    dtype = result_type(*[asarray(part) for part in given])
    lengths = [1 if asarray(part).ndim == 0 else asarray(part).shape[axis] for part in given]
    y = lang.zeros((*a.shape[:axis], sum(lengths), *a.shape[axis + 1 :]), dtype)
    start = 0
    for part, length in list(zip(given, lengths)):
        y[at(axis, slice(start, start + length))] = cast(operand(part), dtype)
        start = start + length
    return y


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    a, along = flat_if_none(a, axis)
    assert n >= 0, "the order must not be negative"
    if len((0,) * n) > 0 and (prepend is not None or append is not None):
        a = _beside(a, along, prepend, append)
    for _ in (0,) * n:
        later, earlier = a[at(along, slice(1, None))], a[at(along, slice(None, -1))]
        a = later != earlier if a.dtype == bool_ else subtract(later, earlier)
    return a


def _slope(f: Tensor, axis: int, step: Any) -> Tensor:
    n = f.shape[axis]
    assert n >= 2, "a gradient needs two elements along its axis"
    assert asarray(step).ndim == 0, "an op's gradient takes only even spacings"
    y = lang.zeros_like(f)
    for index in grid(*f.shape):
        low, high = max(index[axis] - 1, 0), min(index[axis] + 1, n - 1)
        ahead, behind = [f[*index[:axis], k, *index[axis + 1 :]] for k in (high, low)]
        y[index] = (ahead - behind) / ((high - low) * step)
    return y


def gradient(f: Any, *varargs: Any, axis: Any = None) -> Any:
    """The spacings must be even."""
    f = exact(f)
    f, axes = cast(f, mean_type(f.dtype)), axes_in(axis, f.ndim)
    steps = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    slopes = tuple([_slope(f, along, step) for along, step in zip(axes, steps, strict=True)])
    return slopes[0] if len(slopes) == 1 else slopes


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y, along = flat_if_none(exact(y), axis)
    if x is not None:
        x = asarray(x)
        lone = (slice(None),) + (None,) * (y.ndim - 1 - along)
        dx = diff(x)[lone] if x.ndim == 1 else diff(x, axis=along)
    dtype = mean_type(result_type(y, dx))
    y = cast(y, dtype)
    heights = y[at(along, slice(1, None))] + y[at(along, slice(None, -1))]
    return cast((cast(dx, dtype) * heights / 2).sum(along), dtype)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """Of a matrix, only the Frobenius norm. Its gradient at zero is 0."""
    x = exact(x)
    x, axes = cast(x, mean_type(x.dtype)), axes_in(axis, x.ndim)
    wide = cast(x, lang.result_type(x, float32))
    if ord is None or (isinstance(ord, str) and ord == "fro" and len(axes) == 2):
        ord = 2
    elif len(axes) != 1 or isinstance(ord, str):
        raise ValueError(
            f"an op takes only the Frobenius norm of a matrix, not that of order {ord}"
        )
    if ord == 2:
        squares = (wide * wide).sum(axes, keepdims)
        # At zero the subgradient 0 is taken, where the root's slope is infinite.
        result = where(squares == 0, 0, lang.sqrt(squares))
    elif ord == inf:
        result = lang.maximum(abs(wide).max(axes, keepdims), 0)
    elif ord == -inf:
        result = abs(wide).min(axes, keepdims)
    elif ord == 0:
        result = cast(x != 0, wide.dtype).sum(axes, keepdims)
    elif ord == 1:
        result = abs(wide).sum(axes, keepdims)
    else:
        result = (abs(wide) ** ord).sum(axes, keepdims) ** (1 / ord)
    return cast(result, x.dtype)
