"""A user's own deformable convolution, in three loop orders that should all be as fast."""

import opwright as ow
from opwright.lang import Tensor, bilinear, grid, zeros


@ow.op
def deform_conv(x: Tensor, offset: Tensor, w: Tensor) -> Tensor:
    N, H, W, C = x.shape
    R, S, _, K = w.shape
    y = zeros((N, H, W, K), x.dtype)
    for n, i, j, r, s, c, k in grid(N, H, W, R, S, C, K):
        row = i + r - R // 2 + offset[n, i, j, r, s, 0]
        col = j + s - S // 2 + offset[n, i, j, r, s, 1]
        y[n, i, j, k] += bilinear(x[n, :, :, c], row, col) * w[r, s, c, k]
    return y


@ow.op
def deform_conv_reversed(x: Tensor, offset: Tensor, w: Tensor) -> Tensor:
    N, H, W, C = x.shape
    R, S, _, K = w.shape
    y = zeros((N, H, W, K), x.dtype)
    for k, c, s, r, j, i, n in grid(K, C, S, R, W, H, N):
        row = i + r - R // 2 + offset[n, i, j, r, s, 0]
        col = j + s - S // 2 + offset[n, i, j, r, s, 1]
        y[n, i, j, k] += w[r, s, c, k] * bilinear(x[n, :, :, c], row, col)
    return y


@ow.op
def deform_conv_nested(x: Tensor, offset: Tensor, w: Tensor) -> Tensor:
    N, H, W, C = x.shape
    R, S, _, K = w.shape
    y = zeros((N, H, W, K), x.dtype)
    for n, k, i, j in grid(N, K, H, W):
        total = 0.0
        for r, s in grid(R, S):
            row = i + r - R // 2 + offset[n, i, j, r, s, 0]
            col = j + s - S // 2 + offset[n, i, j, r, s, 1]
            for c in range(C):
                total += bilinear(x[n, :, :, c], row, col) * w[r, s, c, k]
        y[n, i, j, k] = total
    return y
