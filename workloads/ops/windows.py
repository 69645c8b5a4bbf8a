"""Ops over a window or a group of a channels-first tensor."""

import opwright as ow
from opwright.lang import Tensor, grid, inf, zeros


@ow.op
def correlation(a: Tensor, b: Tensor, *, radius: int) -> Tensor:
    """The cost volume of optical flow: how well `a` matches `b` at each displacement."""
    N, C, H, W = a.shape
    size = 2 * radius + 1
    y = zeros((N, size * size, H, W), a.dtype)
    for n, r, s, i, j, c in grid(N, size, size, H, W, C):
        shifted = b.get((n, c, i + r - radius, j + s - radius), 0)
        y[n, r * size + s, i, j] += a[n, c, i, j] * shifted / C
    return y


@ow.op
def involution(x: Tensor, kernels: Tensor) -> Tensor:
    """Each pixel has a filter of its own for each group of channels."""
    N, C, H, W = x.shape
    _, G, R, S, _, _ = kernels.shape
    y = zeros(x.shape, x.dtype)
    for n, c, i, j, r, s in grid(N, C, H, W, R, S):
        neighbour = x.get((n, c, i + r - R // 2, j + s - S // 2), 0)
        y[n, c, i, j] += kernels[n, c // (C // G), r, s, i, j] * neighbour
    return y


@ow.op
def grouped_conv(x: Tensor, w: Tensor) -> Tensor:
    N, C, H, W = x.shape
    K, width, R, S = w.shape
    groups = C // width
    y = zeros((N, K, H, W), x.dtype)
    for n, k, i, j, c, r, s in grid(N, K, H, W, width, R, S):
        g = k // (K // groups)
        y[n, k, i, j] += w[k, c, r, s] * x.get(
            (n, g * width + c, i + r - R // 2, j + s - S // 2), 0
        )
    return y


@ow.op
def causal_conv(x: Tensor, w: Tensor) -> Tensor:
    """Depthwise along time, as in state-space models."""
    K = w.shape[1]
    y = zeros(x.shape, x.dtype)
    for n, c, t, k in grid(*x.shape, K):
        if t - k >= 0:
            y[n, c, t] += w[c, K - 1 - k] * x[n, c, t - k]
    return y


@ow.op
def channel_response_norm(x: Tensor, *, size: int, alpha: float) -> Tensor:
    C = x.shape[1]
    y = zeros(x.shape, x.dtype)
    for n, c, i, j in grid(*x.shape):
        near = range(max(0, c - size // 2), min(C, c + size // 2 + 1))
        energy = sum(x[n, k, i, j] ** 2 for k in near)
        y[n, c, i, j] = x[n, c, i, j] / (1 + alpha / size * energy) ** 0.75
    return y


@ow.op
def max_pool(x: Tensor, *, size: int, stride: int) -> Tensor:
    N, C, H, W = x.shape
    y = zeros((N, C, (H - 1) // stride + 1, (W - 1) // stride + 1), x.dtype)
    for n, c, p, q in grid(*y.shape):
        top, left = p * stride - size // 2, q * stride - size // 2
        y[n, c, p, q] = max(x.get((n, c, top + r, left + s), -inf) for r, s in grid(size, size))
    return y
