"""Ops that reduce a row, and then go over it again."""

import opwright as ow
from opwright.lang import Tensor, exp, grid, rsqrt, sqrt, zeros


@ow.op
def rms_norm(x: Tensor, gain: Tensor) -> Tensor:
    T, D = x.shape
    y = zeros(x.shape, x.dtype)
    for t in range(T):
        scale = rsqrt(sum(x[t, d] ** 2 for d in range(D)) / D + 1e-5)
        for d in range(D):
            y[t, d] = x[t, d] * scale * gain[d]
    return y


@ow.op
def channel_norm(x: Tensor, gain: Tensor, bias: Tensor) -> Tensor:
    """Layer normalisation over the channels of each pixel, channels first."""
    N, C, H, W = x.shape
    y = zeros(x.shape, x.dtype)
    for n, i, j in grid(N, H, W):
        mean = sum(x[n, c, i, j] for c in range(C)) / C
        variance = sum((x[n, c, i, j] - mean) ** 2 for c in range(C)) / C
        for c in range(C):
            y[n, c, i, j] = (x[n, c, i, j] - mean) / sqrt(variance + 1e-5) * gain[c] + bias[c]
    return y


@ow.op
def group_norm(x: Tensor, gain: Tensor, bias: Tensor, *, groups: int) -> Tensor:
    N, C, H, W = x.shape
    grouped = x.reshape(N, groups, C // groups, H, W)
    centred = grouped - grouped.mean((2, 3, 4), keepdims=True)
    normal = centred / sqrt((centred**2).mean((2, 3, 4), keepdims=True) + 1e-5)
    y: Tensor = normal.reshape(N, C, H, W) * gain[:, None, None] + bias[:, None, None]
    return y


@ow.op
def softmax(x: Tensor) -> Tensor:
    weights = exp(x - x.max(-1, keepdims=True))
    y: Tensor = weights / weights.sum(-1, keepdims=True)
    return y
