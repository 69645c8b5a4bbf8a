"""Multi-scale deformable attention: each query samples a few points of each feature map."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, bilinear, grid, zeros


@ow.op
def deformable_attention(values: list[Tensor], locations: Tensor, weights: Tensor) -> Tensor:
    """Attends with M heads of D channels to P points on each of L levels, for Q queries.

    Level `l` of `values` is [N, H_l, W_l, M, D]. `locations` is [N, Q, M, L, P, 2], as (x, y) from
    0 to 1 across the image, and `weights` is [N, Q, M, L, P]. The result is [N, Q, M, D].
    """
    N, Q, M, L, P = weights.shape
    D = values[0].shape[4]
    assert len(values) == L and locations.shape == (N, Q, M, L, P, 2)
    y = zeros((N, Q, M, D), weights.dtype)
    for l, value in enumerate(values):
        _, H, W, _, _ = value.shape
        assert value.shape == (N, H, W, M, D)
        for n, q, m, p, d in grid(N, Q, M, P, D):
            col = locations[n, q, m, l, p, 0] * W - 0.5
            row = locations[n, q, m, l, p, 1] * H - 0.5
            y[n, q, m, d] += weights[n, q, m, l, p] * bilinear(value[n, :, :, m, d], row, col)
    return y


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    levels = [rng.standard_normal((2, size, size, 8, 32), np.float32) for size in (64, 32, 16)]
    points = rng.random((2, 900, 8, 3, 4, 2), np.float32)
    print(deformable_attention.explain(levels, points, rng.random((2, 900, 8, 3, 4), np.float32)))
