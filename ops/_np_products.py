"""NumPy's sums of products."""

from collections.abc import Callable
from typing import Any

from opwright import lang
from opwright._reference.library_builtins import perhaps_a_view
from opwright.lang import Tensor, cast, grid
from opwright.ops import _np_elementwise
from opwright.ops._np_reductions import sum_
from opwright.ops._np_shapes import atleast_1d, diagonal, moveaxis
from opwright.ops._np_types import as_tuple, asarray, axes_in, exact, result_type

_LETTERS = ("a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p")


def _alike(*operands: Any) -> list[Tensor]:
    arrays = [exact(x) for x in operands]
    dtype = result_type(*arrays)
    return [cast(x, dtype) for x in arrays]


def einsum(subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    arrays = _alike(*operands)
    result = cast(lang.einsum(subscripts, *arrays), arrays[0].dtype)
    is_sum = len(arrays) > 1 or result.ndim == 0
    return result if is_sum else perhaps_a_view(result, asarray(operands[0]))


def matmul(x1: Any, x2: Any) -> Any:
    a, b = _alike(x1, x2)
    return cast(a @ b, a.dtype)


def _spelled(letters: Any) -> str:
    text = ""
    for letter in letters:
        text = text + letter
    return text


def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = asarray(a), asarray(b)
    if isinstance(axes, int):
        axes = (tuple(range(a.ndim - len((0,) * axes), a.ndim)), tuple(range(len((0,) * axes))))
    left, right = axes_in(as_tuple(axes[0]), a.ndim), axes_in(as_tuple(axes[1]), b.ndim)
    summed = tuple([a.shape[k] for k in left]), tuple([b.shape[k] for k in right])
    assert summed[0] == summed[1], f"the shapes {a.shape} and {b.shape} do not fit"
    assert a.ndim + b.ndim <= len(_LETTERS), "the arrays have too many axes"
    first = _LETTERS[: a.ndim]
    second = [
        first[left[right.index(k)]] if k in right else _LETTERS[a.ndim + k]
        for k in axes_in(None, b.ndim)
    ]
    kept = [c for c in (*first, *second) if c not in first or c not in second]
    return einsum(_spelled(first) + "," + _spelled(second) + "->" + _spelled(kept), a, b)


def dot(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return tensordot(a, b, 0 if a.ndim == 0 or b.ndim == 0 else (-1, -min(b.ndim, 2)))


def inner(a: Any, b: Any) -> Any:
    a, b = asarray(a), asarray(b)
    return tensordot(a, b, 0 if a.ndim == 0 or b.ndim == 0 else (-1, -1))


def vdot(a: Any, b: Any) -> Any:
    return dot(asarray(a).flatten(), asarray(b).flatten())


def outer(a: Any, b: Any) -> Tensor:
    return _np_elementwise.multiply(asarray(a).flatten()[:, None], asarray(b).flatten())


def _outer_of(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: ufunc(asarray(a)[(...,) + (None,) * asarray(b).ndim], asarray(b))


add_outer = _outer_of(_np_elementwise.add)
subtract_outer = _outer_of(_np_elementwise.subtract)
multiply_outer = _outer_of(_np_elementwise.multiply)
maximum_outer = _outer_of(_np_elementwise.maximum)
minimum_outer = _outer_of(_np_elementwise.minimum)


def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return sum_(diagonal(exact(a), offset, axis1, axis2), -1)


def cross(a: Any, b: Any, *, axis: int = -1) -> Tensor:
    """It takes only vectors of 3."""
    u, v = [moveaxis(x, axis, -1) for x in _alike(a, b)]
    assert u.shape[-1] == 3 and v.shape[-1] == 3, "a cross product takes vectors of 3 elements"
    x, y, z = [u[..., i] * v[..., j] - u[..., j] * v[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return moveaxis(asarray((x, y, z), u.dtype), 0, axis).copy()


def _convolved(a: Tensor, v: Tensor, mode: str, leans_right: Any) -> Tensor:
    assert a.ndim == 1 and v.ndim == 1, "a convolution takes vectors"
    assert len(a) > 0 and len(v) > 0, "a convolution takes vectors that are not empty"
    assert mode in ("full", "same", "valid"), 'mode must be "full", "same" or "valid"'
    long, short = (a, v) if len(a) >= len(v) else (v, a)
    n, m = len(long), len(short)
    length = n + m - 1 if mode == "full" else n if mode == "same" else n - m + 1
    start = 0 if mode == "full" else m - 1 if mode == "valid" else (m - 1 + leans_right) // 2
    y = lang.zeros(length, lang.int64 if a.dtype == lang.bool_ else a.dtype)
    for i, k in grid(length, m):
        if 0 <= i + start - k < n:
            y[i] += long[i + start - k] * short[k]
    return cast(y, a.dtype)


def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    a, v = _alike(atleast_1d(a), atleast_1d(v))
    return _convolved(a, v, mode, 0)


def correlate(a: Any, v: Any, mode: str = "valid") -> Tensor:
    a, v = _alike(a, v)
    return _convolved(a, v[::-1], mode, int(len(v) > len(a)))


def cov(m: Any, *, rowvar: bool = True, ddof: int = 1) -> Any:
    x = cast(exact(m), lang.float64)
    assert x.ndim in (1, 2), "cov takes a vector or a matrix"
    x = x[None] if x.ndim == 1 else x if rowvar else x.T
    gaps = x - x.mean(1, True)
    return (gaps @ gaps.T / float(max(x.shape[1] - ddof, 0))).squeeze()
