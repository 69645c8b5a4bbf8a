"""Products that are no plain dense ones, in several spellings."""

import opwright as ow
from opwright.lang import Tensor, grid, zeros


@ow.op
def experts(x: Tensor, w: Tensor, expert: Tensor) -> Tensor:
    """Each token times the matrix of its own expert."""
    y = zeros((len(x), w.shape[2]), x.dtype)
    for t in range(len(x)):
        y[t] = x[t] @ w[expert[t]]
    return y


@ow.op
def experts_by_numbers(x: Tensor, w: Tensor, expert: Tensor) -> Tensor:
    y = zeros((len(x), w.shape[2]), x.dtype)
    for t, n, k in grid(len(x), w.shape[2], w.shape[1]):
        y[t, n] += x[t, k] * w[expert[t], k, n]
    return y


@ow.op
def sparse_conv(x: Tensor, w: Tensor, neighbours: Tensor) -> Tensor:
    """A convolution over scattered points. A tap that has no point is -1."""
    y = zeros((len(neighbours), w.shape[2]), x.dtype)
    for n, k in grid(*neighbours.shape):
        j = neighbours[n, k]
        if j >= 0:
            y[n] += x[j] @ w[k]
    return y


@ow.op
def sparse_conv_by_numbers(x: Tensor, w: Tensor, neighbours: Tensor) -> Tensor:
    K, C, D = w.shape
    y = zeros((len(neighbours), D), x.dtype)
    for k, n, c, d in grid(K, len(neighbours), C, D):
        if neighbours[n, k] >= 0:
            y[n, d] += x[neighbours[n, k], c] * w[k, c, d]
    return y


@ow.op
def tiny_products(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@ow.op
def tiny_products_by_numbers(a: Tensor, b: Tensor) -> Tensor:
    (B, M, K), N = a.shape, b.shape[2]
    c = zeros((B, M, N), a.dtype)
    for i, j, k, n in grid(M, N, K, B):
        c[n, i, j] += a[n, i, k] * b[n, k, j]
    return c


@ow.op
def four_bit_linear(x: Tensor, packed: Tensor, scales: Tensor, *, group: int) -> Tensor:
    """One row times a weight that has two 4-bit numbers to a byte, and a scale to a group."""
    y = zeros(len(packed), x.dtype)
    for n, k in grid(len(packed), len(x)):
        code = (packed[n, k // 2] >> (4 * (k % 2))) & 15
        y[n] += x[k] * (code - 8) * scales[n, k // group]
    return y


@ow.op
def four_bit_linear_by_bytes(x: Tensor, packed: Tensor, scales: Tensor, *, group: int) -> Tensor:
    y = zeros(len(packed), x.dtype)
    for n, g, i in grid(len(packed), scales.shape[1], group // 2):
        k = g * (group // 2) + i
        low, high = packed[n, k] & 15, packed[n, k] >> 4
        y[n] += (x[2 * k] * (low - 8) + x[2 * k + 1] * (high - 8)) * scales[n, g]
    return y


@ow.op
def convolve(x: Tensor, w: Tensor) -> Tensor:
    y = zeros(len(x) + len(w) - 1, x.dtype)
    for i, r in grid(len(x), len(w)):
        y[i + r] += x[i] * w[r]
    return y


@ow.op
def convolve_by_taps(x: Tensor, w: Tensor) -> Tensor:
    y = zeros(len(x) + len(w) - 1, x.dtype)
    for r, i in grid(len(w), len(x)):
        y[i + r] += x[i] * w[r]
    return y
