"""Deformable convolution over volumes or video."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, floor, grid, zeros


def trilinear(volume: Tensor, depth: float, row: float, col: float) -> float:
    """Samples a volume between its voxels. Each corner outside it counts as zero."""
    d, i, j = int(floor(depth)), int(floor(row)), int(floor(col))
    total = 0.0
    for a, b, c in grid(2, 2, 2):
        share = (
            (depth - d if a else 1 - (depth - d))
            * (row - i if b else 1 - (row - i))
            * (col - j if c else 1 - (col - j))
        )
        total += share * volume.get((d + a, i + b, j + c), 0)
    return total


@ow.op
def deform_conv3d(x: Tensor, offset: Tensor, w: Tensor) -> Tensor:
    """For `x` of [N, D, H, W, C], `offset` of [N, D, H, W, T, R, S, 3], `w` of [T, R, S, C, K]."""
    N, D, H, W, C = x.shape
    T, R, S, _, K = w.shape
    assert w.shape[3] == C and offset.shape == (N, D, H, W, T, R, S, 3)
    y = zeros((N, D, H, W, K), x.dtype)
    for n, d, i, j, t, r, s, c, k in grid(N, D, H, W, T, R, S, C, K):
        depth = d + t - T // 2 + offset[n, d, i, j, t, r, s, 0]
        row = i + r - R // 2 + offset[n, d, i, j, t, r, s, 1]
        col = j + s - S // 2 + offset[n, d, i, j, t, r, s, 2]
        y[n, d, i, j, k] += trilinear(x[n, :, :, :, c], depth, row, col) * w[t, r, s, c, k]
    return y


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    shapes = (1, 8, 16, 16, 32), (1, 8, 16, 16, 3, 3, 3, 3), (3, 3, 3, 32, 32)
    print(deform_conv3d.explain(*(rng.standard_normal(s, np.float32) for s in shapes)))
