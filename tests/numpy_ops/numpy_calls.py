"""Calls of every NumPy function that an op can use. A free name says what is drawn for it:

a, b     arrays of any dtypes, whose shapes broadcast      v, w   vectors; `u` is as long as `v`
m, m2    matrices that can be multiplied; `t` has 3 axes   x, y   floats in the shapes of a and b
p, q     integers in the shapes of a and b                 ids    indices into `v`, some negative
bins     integers that are not negative, one for each element of `v`
axis, k  small Python ints of either sign; `n` is not negative, and `s` is a Python float
"""

_UNARY = [
    "abs",
    "absolute",
    "acos",
    "acosh",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctanh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "bitwise_not",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "deg2rad",
    "degrees",
    "exp",
    "exp2",
    "expm1",
    "fabs",
    "floor",
    "invert",
    "isfinite",
    "isinf",
    "isnan",
    "log",
    "log10",
    "log1p",
    "log2",
    "logical_not",
    "nan_to_num",
    "negative",
    "positive",
    "rad2deg",
    "radians",
    "rint",
    "sign",
    "signbit",
    "sin",
    "sinc",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
    "trunc",
    "around",
    "round",
    "array",
    "asarray",
    "asanyarray",
    "copy",
    "ravel",
    "ndim",
    "size",
    "zeros_like",
    "ones_like",
    "atleast_1d",
    "atleast_2d",
    "squeeze",
    "transpose",
    "flip",
    "argwhere",
    "flatnonzero",
    "unique",
]
_BINARY = [
    "add",
    "arctan2",
    "atan2",
    "copysign",
    "divide",
    "equal",
    "fmax",
    "fmin",
    "greater",
    "greater_equal",
    "heaviside",
    "hypot",
    "less",
    "less_equal",
    "logaddexp",
    "logical_and",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "not_equal",
    "subtract",
    "true_divide",
    "isclose",
    "allclose",
    "array_equal",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "outer",
    "append",
]
_REDUCTIONS = [
    "all",
    "any",
    "amax",
    "amin",
    "argmax",
    "argmin",
    "count_nonzero",
    "max",
    "min",
    "mean",
    "median",
    "nanmax",
    "nanmean",
    "nanmin",
    "nansum",
    "prod",
    "ptp",
    "std",
    "sum",
    "var",
    "average",
]
_RUNNING = "cumsum cumprod add.accumulate multiply.accumulate maximum.accumulate minimum.accumulate"
_DTYPES = [
    "bool",
    "bool_",
    "double",
    "single",
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "int_",
    "intp",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

# A `;` parts calls, and a `$` the statements of one. The last of those gives the result.
_OTHERS = """
np.add(a, 2) ; np.add(a, 0.5) ; np.add(a, k) ; np.multiply(s, a) ; np.less(a, 300) ; np.sqrt(s)
np.add(a, b, dtype=np.float64) ; np.maximum(a, 0) ; np.arctan2(a, 1) ; np.add([1, 2], 0.5)
r = np.zeros(x.shape, x.dtype) $ np.exp(x, out=r) $ r
np.floor_divide(a, np.where(b == 0, 1, b).astype(b.dtype)) ; np.floor_divide(x, y)
np.mod(a, np.where(b == 0, 1, b).astype(b.dtype)) ; np.remainder(x, y) ; np.fmod(x, y)
np.fmod(p, np.where(q == 0, 1, q).astype(q.dtype)) ; np.power(x, y) ; np.power(a, 2) ; np.pow(a, n)
np.left_shift(p, n) ; np.right_shift(p, n) ; np.reciprocal(x) ; np.ldexp(x, k)
np.round(x, 1) ; np.round(a, -1) ; x.round() ; np.clip(a, 1, 3) ; np.clip(x, None, y)
a.clip(0.5, 2)
np.nan_to_num(x, nan=1.5, posinf=9, neginf=-9) ; np.isclose(x, y, 0.1, 0.2, equal_nan=True)
np.where(a > 1, a, b) ; np.where(b, a, 0) ; np.where(a, 1.5, 0) ; np.where(m > 0)
np.select([a > 2, a > 0], [a, b], 1) ; np.polyval(v, x) ; np.asarray(v.sum().item())
np.zeros(n) ; np.zeros((n, 2), np.int32) ; np.ones((2, n), dtype=bool) ; np.empty((n, 0))
np.empty_like(m[:0]) ; np.full((n, 2), s) ; np.full(n, k) ; np.full_like(a, 2.5)
np.ones_like(a, float)
np.arange(n) ; np.arange(k, n, 2) ; np.arange(n, k, -1) ; np.arange(0, n, 0.5)
np.arange(n, dtype=np.float32)
np.linspace(s, 2, n) ; np.linspace(0, 1, n, endpoint=False) ; np.linspace(x, y, 3)
np.logspace(0, s, n)
np.eye(n) ; np.eye(n, 3, k, dtype=int) ; np.identity(n) ; np.tri(n, 2, k) ; np.tril(m, k)
np.triu(t, k)
np.meshgrid(v, w) ; np.meshgrid(v, w, v, indexing="ij") ; np.meshgrid(v, w, sparse=True)
np.indices((n, 2))
np.asarray(sum(m[i, j] * 1.0 for i, j in np.ndindex(m.shape)), float) ; np.hanning(n)
np.hamming(n) ; np.blackman(n)
np.array([[1, 2], [3, k]]) ; np.array([s, 1]) ; np.array([v, u]) ; np.array(v, ndmin=2)
np.asarray(range(n), int)
np.ascontiguousarray(m.T) ; np.astype(a, np.float32) ; a.astype(float, copy=False)
np.array(np.shape(m))
np.zeros(1, np.result_type(a, b, 1)) ; np.zeros(1, np.promote_types(a.dtype, b.dtype))
np.ones(1, np.dtype("int16"))
np.array([np.issubdtype(a.dtype, np.floating), np.issubdtype(a.dtype, np.integer)])
isinstance(v, np.ndarray)
np.array([np.pi, np.e, np.inf, np.nan]) ; v[:, np.newaxis]
np.asarray(np.finfo(x.dtype).eps, float)
np.full(1, np.iinfo(p.dtype).max, p.dtype) ; np.size(m, 1)
np.reshape(t, (-1, 1)) ; m.ravel() ; np.transpose(t, (1, 2, 0)) ; np.swapaxes(t, 0, axis)
np.moveaxis(t, axis, 0)
np.expand_dims(a, axis) ; np.expand_dims(v, (0, 2)) ; np.broadcast_to(v, (2, len(v)))
np.squeeze(m[:, None], 1)
np.concatenate([v, w]) ; np.concatenate((m, m, m), axis) ; np.concat([m, v], axis=None)
np.append(m, m, axis)
np.stack([v, u], axis) ; np.stack([m] * 9, -1) ; np.vstack([v, u]) ; np.hstack((m, m))
np.hstack([v, w])
np.dstack([m, m]) ; np.column_stack([v, u]) ; np.split(np.tile(v, 2), 2) ; np.split(m, [1, 3], axis)
np.flip(t, axis) ; np.fliplr(m) ; np.flipud(m) ; np.rot90(m, k) ; np.roll(a, k)
np.roll(t, k, axis)
np.roll(m, (1, k), (0, 1)) ; np.tile(a, n) ; np.tile(v, (2, n)) ; np.repeat(a, n)
m.repeat(2, axis) ; np.repeat(v, bins)
np.pad(m, n) ; np.pad(v, (1, n), constant_values=(2, 3)) ; np.pad(m, ((0, 1), (n, 2)), "edge")
np.pad(v, n, mode="reflect") ; np.pad(m, (n, 1), mode="symmetric") ; np.pad(v, (2, n), "wrap")
np.lib.stride_tricks.sliding_window_view(v, 2)
np.lib.stride_tricks.sliding_window_view(t, (1, 2), (0, 2))
np.diag(v, k) ; np.diag(m, k) ; np.diagonal(t, k, 2, 0) ; m.diagonal() ; np.trace(m, k) ; t.trace()
r = m.copy() $ np.fill_diagonal(r, 3) $ r ; r = a.copy() $ r.fill(1) $ r
np.take(v, ids) ; np.take(m, -1, 0) ; t.take([0, -1], axis)
np.take(v, p.astype(np.int8), mode="wrap") ; np.take(v, bins, mode="clip")
np.take_along_axis(m, np.argsort(m, axis, kind="stable"), axis)
r = m.copy() $ np.put_along_axis(r, np.argmax(m, 1, keepdims=True), 2, 1) $ r
np.unravel_index(bins, (2, 3)) ; np.ravel_multi_index((bins, bins // 2), (5, 3))
np.sum(t, (0, 2)) ; np.sum(a, dtype=np.float64) ; m.sum(0, dtype=np.float64) ; np.max(a, initial=1)
v.min(initial=2)
v.max(initial=1) ; m.mean(dtype=np.float64) ; v.prod(dtype=np.float64) ; m.std(axis) ; m.var(ddof=1)
m.cumsum(axis)
v.cumprod() ; np.average(v, weights=bins + 1) ; np.average(m.T, 0, np.arange(m.shape[1]) + 0.5)
np.median(t, (0, 1))
np.quantile(x, 0.3) ; np.quantile(m.astype(float), [0, 0.5, 1], axis)
np.percentile(v.astype(float), 75)
np.diff(v) ; np.diff(t, 2, axis) ; np.diff(v, prepend=0) ; np.gradient(v * 1.0)
np.gradient(m * 1.0, 0.5, 2)
np.trapezoid(v * 1.0, dx=0.5) ; np.trapezoid(v * 1.0, bins) ; np.linalg.norm(a)
np.linalg.norm(m, axis=axis, keepdims=True)
np.linalg.norm(v, 1) ; np.linalg.norm(v, np.inf) ; np.linalg.norm(m, 3, 1)
np.linalg.norm(m, "fro")
np.dot(v, u) ; np.dot(m, m2) ; m.dot(m2) ; np.dot(t, t.mT) ; np.dot(a, 2) ; np.matmul(m, m2)
np.inner(m, m) ; np.vdot(m, m)
np.tensordot(m, m2, 1) ; np.tensordot(t, t, ([0, 2], [0, 2]))
np.einsum("ij,jk->ki", m, m2, optimize=True)
np.add.outer(v, w) ; np.subtract.outer(m, w) ; np.multiply.outer(v, m) ; np.maximum.outer(v, w)
np.minimum.outer(v, w)
np.cross(np.stack([v, u, v], -1), np.array([1, 2, 3], u.dtype)) ; np.cov(m)
np.cov(m, rowvar=False, ddof=0)
np.convolve(v, w) ; np.convolve(v, w, "same") ; np.convolve(v, w, mode="valid")
np.correlate(v, w) ; np.correlate(v, w, "same") ; np.correlate(v, w, "full")
np.sort(t, axis) ; np.sort(a, None) ; r = m.copy() $ r.sort() $ r
np.argsort(m, axis, kind="stable") ; v.argsort(kind="stable")
np.partition(v, n)[n, None] ; v[np.argpartition(v, n)[n, None]] ; np.searchsorted(np.sort(v), a)
np.sort(v).searchsorted(w, side="right")
np.digitize(a, np.sort(bins)) ; np.digitize(x, np.sort(bins)[::-1], True)
np.interp(x, np.arange(len(v)) - 1, v)
np.isin(a, v) ; np.nonzero(t) ; m.nonzero() ; np.compress(v, u) ; np.unique(v, True, True, True)
np.bincount(bins) ; np.bincount(bins, v, 3) ; np.histogram(v * 1.0, 4)
np.histogram(x, 3, (-1, 2), weights=x)
np.histogram(x, [-1, 0, 0.5, 4], density=True)
r = v.copy() $ np.add.at(r, ids, 1) $ r ; r = np.zeros(5) $ np.subtract.at(r, bins, v * 1.0) $ r
r = np.zeros(5, v.dtype) $ np.maximum.at(r, bins, v) $ r
r = np.zeros((5, 2)) $ np.minimum.at(r, (bins, bins % 2), v * 1.0) $ r
t[t > 1] ; m[m.any(1)] ; m[:, m.all(0)] ; t[t[..., 0] > 0] ; np.add(v[u > 0], u[u > 0])
v.dtype.type(1) ; v[[0, 0]]
np.unique(v[u > 0]) ; np.median(np.append(v[u > 0], 1)) ; np.stack([np.roll(r, 1) for r in m], axis)
np.concatenate([r.T for r in t], axis) ; np.concatenate(t, None)
np.stack([r for r in m if r.any()])
np.array([np.add(r, c) for r in t for c in r], float).reshape(-1)
r = t.copy() $ r[t > 1] = 1 $ r ; r = v.copy() $ r[u > 0] = v[::-1][u > 0] $ r
r = m.copy() $ r[m.any(1)] = m[0] $ r
r = np.zeros(5, v.dtype) $ r[bins] = v $ r ; r = np.ones(5) $ r[bins] += v $ r
r = m * 1.0 $ r[m < 0] *= 2 $ r
r = np.zeros((5, 3), v.dtype) $ r[bins, bins % 3] = v $ r
r = np.zeros((2, 5), v.dtype) $ r[:, bins] = v $ r
np.array([v[-1 - i] * 1.0 for i in range(len(v))], float) ; np.array([float(e) for e in v if e > 0])
x.view(f"int{8 * x.dtype.itemsize}") ; p.view(f"uint{8 * p.dtype.itemsize}")
p.astype(np.uint16).view(np.float16)
"""

CALLS = [
    *(f"np.{name}(a)" for name in _UNARY),
    *(f"np.{name}(a, b)" for name in _BINARY),
    *(f"np.{name}({rest})" for name in _REDUCTIONS for rest in ("a", "t, axis, keepdims=True")),
    *(f"np.{name}({rest})" for name in _RUNNING.split() for rest in ("v", "t, axis")),
    *(f"np.{name}.reduce(m)" for name in ("add", "multiply", "maximum", "minimum")),
    *(f"np.{name}(bins)" for name in _DTYPES),
    *(call.strip() for line in _OTHERS.strip().splitlines() for call in line.split(";")),
]
