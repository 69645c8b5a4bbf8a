"""Max pooling that remembers its winners, and the unpooling that puts them back."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, argmax, grid, int64, zeros


@ow.op
def max_pool_with_indices(x: Tensor, *, size: int = 2) -> tuple[Tensor, Tensor]:
    """For `x` of [N, H, W, C]. An index is `row * W + col`."""
    N, H, W, C = x.shape
    shape = (N, H // size, W // size, C)
    pooled, indices = zeros(shape, x.dtype), zeros(shape, int64)
    for n, p, q, c in grid(*shape):
        winner = argmax(x[n, p * size + r, q * size + s, c] for r, s in grid(size, size))
        row, col = p * size + winner // size, q * size + winner % size
        pooled[n, p, q, c] = x[n, row, col, c]
        indices[n, p, q, c] = row * W + col
    return pooled, indices


@ow.op
def max_unpool(pooled: Tensor, indices: Tensor, height: int, width: int) -> Tensor:
    """An image of zeros, with each pooled value at its index."""
    N, P, Q, C = pooled.shape
    assert indices.shape == pooled.shape
    y = zeros((N, height, width, C), pooled.dtype)
    for n, p, q, c in grid(N, P, Q, C):
        index = indices[n, p, q, c]
        y[n, index // width, index % width, c] = pooled[n, p, q, c]
    return y


if __name__ == "__main__":
    image = np.random.default_rng(0).integers(1, 100, (1, 4, 6, 1)).astype(np.float32)
    print(image[0, :, :, 0])
    print(max_unpool(*max_pool_with_indices(image), 4, 6)[0, :, :, 0])
