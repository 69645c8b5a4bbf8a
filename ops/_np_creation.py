"""NumPy's functions that make arrays."""

from math import ceil, pi
from typing import Any

from opwright import lang
from opwright.lang import Tensor, cast, float64, int64, is_floating, where
from opwright.ops._np_types import array, as_tuple, asarray, mean_type, operand, result_type


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    value = asarray(fill_value, dtype)
    return lang.full(as_tuple(shape), value, value.dtype)


def zeros(shape: Any, dtype: Any = None) -> Tensor:
    return lang.zeros(as_tuple(shape), float64 if dtype is None else dtype)


def ones(shape: Any, dtype: Any = None) -> Tensor:
    return lang.ones(as_tuple(shape), float64 if dtype is None else dtype)


def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    a = asarray(a)
    return full(
        a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype
    )


def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 0, dtype, shape=shape)


def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Tensor:
    return full_like(a, 1, dtype, shape=shape)


def copy(a: Any) -> Tensor:
    return array(a)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Tensor:
    if stop is None:
        start, stop = 0, start
    if not (is_floating(start) or is_floating(stop) or is_floating(step)):
        return lang.arange(start, stop, step, dtype=int64 if dtype is None else dtype)
    assert step != 0, "the step must not be zero"
    count = max(ceil((float(stop) - float(start)) / float(step)), 0)
    dtype = float64 if dtype is None else dtype
    first = cast(start, dtype)
    gap = cast(cast(float(start) + float(step), dtype) - first, dtype)
    return cast(first + lang.arange(count, dtype=dtype) * gap, dtype)


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None
) -> Tensor:
    start, stop = operand(start), operand(stop)
    real = mean_type(result_type(start, stop))
    start, stop = cast(start, real), cast(stop, real)
    assert num >= 0, "the number of samples must not be negative"
    gaps = num - 1 if endpoint else num
    k = lang.arange(num)[(slice(None),) + (None,) * max(start.ndim, stop.ndim)]
    y = where(
        (k == gaps) & (gaps > 0), stop, cast(k, real) * ((stop - start) / max(gaps, 1)) + start
    )
    if dtype is None:
        return cast(y, real)
    return cast(y if is_floating(dtype) else lang.floor(y), dtype)


def logspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0) -> Any:
    return base ** linspace(start, stop, num, endpoint)


def _diagonals(N: int, M: Any) -> Tensor:
    """Which diagonal each element is on."""
    return lang.arange(N if M is None else M) - lang.arange(N)[:, None]


def eye(N: int, M: Any = None, k: int = 0, dtype: Any = float64) -> Tensor:
    return cast(_diagonals(N, M) == k, dtype)


def identity(n: int, dtype: Any = float64) -> Tensor:
    return eye(n, dtype=dtype)


def tri(N: int, M: Any = None, k: int = 0, dtype: Any = float64) -> Tensor:
    return cast(_diagonals(N, M) <= k, dtype)


def tril(m: Any, k: int = 0) -> Tensor:
    m = asarray(m)
    return where(_diagonals(m.shape[-2:][0], m.shape[-1]) <= k, m, cast(0, m.dtype))


def triu(m: Any, k: int = 0) -> Tensor:
    m = asarray(m)
    return where(_diagonals(m.shape[-2:][0], m.shape[-1]) >= k, m, cast(0, m.dtype))


def meshgrid(*xi: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    assert indexing in ("xy", "ij"), 'indexing must be "xy" or "ij"'
    lines = [asarray(x).flatten() for x in xi]
    places = list(range(len(lines)))
    if indexing == "xy" and len(lines) > 1:
        places = [1, 0, *places[2:]]
    shape = [len(lines[place]) for place in places]
    grids = [
        line[(slice(None),) + (None,) * (len(lines) - 1 - place)][(None,) * place + (...,)]
        for line, place in zip(lines, places)
    ]
    return tuple([grid if sparse else lang.full(shape, grid, grid.dtype) for grid in grids])


def indices(dimensions: Any, dtype: Any = int64) -> Tensor:
    return array(meshgrid(*[lang.arange(n) for n in dimensions], indexing="ij"), dtype)


def ndindex(*shape: Any) -> Any:
    return lang.grid(*(as_tuple(shape[0]) if len(shape) == 1 else shape))


def _cosine_window(M: int, weights: tuple[float, ...]) -> Tensor:
    angle = pi * (2 * lang.arange(M, dtype=float64) + 1 - M) / max(M - 1, 1)
    return where(M == 1, 1.0, sum(w * lang.cos(k * angle) for k, w in enumerate(weights)))


def hanning(M: int) -> Tensor:
    return _cosine_window(M, (0.5, 0.5))


def hamming(M: int) -> Tensor:
    return _cosine_window(M, (0.54, 0.46))


def blackman(M: int) -> Tensor:
    return _cosine_window(M, (0.42, 0.5, 0.08))
