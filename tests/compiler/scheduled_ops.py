"""Small ops, each of which needs one transformation, and their NumPy counterparts."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, grid, zeros


@ow.op
def product(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@ow.op
def chain(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    y = zeros((a.shape[0], c.shape[1]), a.dtype)
    for i, j, k, l in grid(*a.shape, *c.shape):
        y[i, l] += a[i, j] * b[j, k] * c[k, l]
    return y


@ow.op
def masked_product(a: Tensor, b: Tensor, keep: Tensor) -> Tensor:
    y = zeros((a.shape[0], b.shape[1]), a.dtype)
    for i, k, j in grid(*a.shape, b.shape[1]):
        if keep[i, k]:
            y[i, j] += a[i, k] * b[k, j]
    return y


@ow.op
def strided_filter(x: Tensor, w: Tensor) -> Tensor:
    N, L, C = x.shape
    R, _, K = w.shape
    y = zeros((N, (L - R) // 2 + 1, K), x.dtype)
    for n, p, k, r, c in grid(*y.shape, R, C):
        y[n, p, k] += x[n, 2 * p + r, c] * w[r, c, k]
    return y


@ow.op
def channel_filter(x: Tensor, w: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for p, c, r in grid(*x.shape, w.shape[0]):
        y[p, c] += x.get((p + r - 2, c), 0) * w[r, c]
    return y


@ow.op
def two_sums(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    return x.sum(0), abs(x * w).sum(0)


@ow.op
def scatter_sum(x: Tensor, ids: Tensor, count: int) -> Tensor:
    y = zeros((count,), x.dtype)
    for i in range(x.shape[0]):
        y[ids[i]] += x[i]
    return y


@ow.op
def scatter_max(x: Tensor, ids: Tensor, start: Tensor) -> Tensor:
    y = zeros(start.shape, x.dtype)
    for j in range(start.shape[0]):
        y[j] = start[j]
    for i in range(x.shape[0]):
        y[ids[i]] = max(y[ids[i]], x[i])
    return y


@ow.op
def scatter_last(x: Tensor, ids: Tensor, count: int) -> Tensor:
    y = zeros((count,), x.dtype)
    for i in range(x.shape[0]):
        y[ids[i]] = x[i]
    return y


@ow.op
def last_positive(x: Tensor) -> Tensor:
    y = zeros((), x.dtype)
    for i in range(x.shape[0]):
        if x[i] > 0:
            y[()] = x[i]
    return y


@ow.op
def scale_groups(x: Tensor, gains: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for i, c in grid(*x.shape):
        y[i, c] = x[i, c] * gains[c // (x.shape[1] // gains.shape[0])]
    return y


@ow.op
def rows_as_columns(x: Tensor, ids: Tensor, shift: Tensor) -> Tensor:
    y = zeros((x.shape[1], ids.shape[0]), x.dtype)
    for c, i in grid(*y.shape):
        y[c, i] = x.get((ids[i], c + 1), 7) + shift[c]
    return y


def strided_filter_gradients(x, w, d_y):
    x, w, d_y = (array.astype(np.float64) for array in (x, w, d_y))
    d_x, d_w = np.zeros_like(x), np.zeros_like(w)
    for r in range(len(w)):
        taps = slice(r, r + 2 * d_y.shape[1], 2)
        d_x[:, taps] += d_y @ w[r].T
        d_w[r] = np.tensordot(x[:, taps], d_y, ((0, 1), (0, 1)))
    return d_x, d_w


@ow.op
def centred_rows(x: Tensor) -> Tensor:
    return x - x.mean(1, keepdims=True)


@ow.op
def neighbour_energy(x: Tensor) -> Tensor:
    return (x[:, 1:] * x[:, :-1]).sum()


@ow.op
def cut_sums(x: Tensor, radius: int) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for t in range(len(x)):
        for u in range(max(0, t - radius), min(len(x), t + radius + 1)):
            y[t] += x[u]
    return y


@ow.op
def squared_with_diagonal(x: Tensor, w: Tensor):
    N, K = w.shape
    y = zeros((N, N), x.dtype)
    for i in range(N):
        for j in range(N):
            y[i, j] = x[i] * x[j]
    for i in range(N):
        y[i, i] += w[i, int(x[i]) % K]
    return y * y


@ow.op
def refilled_and_lowered(x: Tensor, w: Tensor):
    N, K = w.shape
    y = x * 1
    for i in range(N):
        y[:] = w[:, -1]
        y[i] -= w[i, int(x[i]) % K]
    return y
