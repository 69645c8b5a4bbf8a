"""Local response normalisation: each channel is damped by the energy of its neighbours."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, grid, zeros


@ow.op
def local_response_norm(
    x: Tensor, *, size: int = 5, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """For `x` of [N, H, W, C], over a window of `size` channels."""
    y = zeros(x.shape, x.dtype)
    for n, i, j, c in grid(*x.shape):
        energy = sum(x.get((n, i, j, c + r - size // 2), 0) ** 2 for r in range(size))
        y[n, i, j, c] = x[n, i, j, c] / (k + alpha / size * energy) ** beta
    return y


if __name__ == "__main__":
    features = np.random.default_rng(0).standard_normal((8, 55, 55, 96), np.float32)
    ow.check_gradients(local_response_norm, features[:1, :2, :2], alpha=1.0)
    print(local_response_norm.explain(features))
