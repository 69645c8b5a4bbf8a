"""The bilateral filter, a blur that keeps edges, with gradients for its two widths too."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, exp, grid, zeros


@ow.op
def bilateral_filter(
    x: Tensor, sigma_space: Tensor, sigma_colour: Tensor, *, radius: int = 2
) -> Tensor:
    """Averages each pixel of [N, H, W, C] with those that are near it in place and in colour."""
    N, H, W, C = x.shape
    y = zeros(x.shape, x.dtype)
    for n, i, j in grid(N, H, W):
        total = 0.0
        for r, s in grid(range(-radius, radius + 1), range(-radius, radius + 1)):
            if 0 <= i + r < H and 0 <= j + s < W:
                place = (r * r + s * s) / sigma_space**2
                colour = sum((x[n, i + r, j + s, c] - x[n, i, j, c]) ** 2 for c in range(C))
                weight = exp(-(place + colour / sigma_colour**2) / 2)
                total += weight
                for c in range(C):
                    y[n, i, j, c] += weight * x[n, i + r, j + s, c]
        for c in range(C):
            y[n, i, j, c] /= total
    return y


if __name__ == "__main__":
    clean = np.zeros((1, 64, 64, 3), np.float32)
    clean[:, :, 32:] = 1
    noisy = clean + 0.1 * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    filtered = bilateral_filter(noisy, np.float32(2), np.float32(0.4))
    print(f"noise before: {(noisy - clean).std():.3f}, after: {(filtered - clean).std():.3f}")
