"""Bias, GELU, dropout and a residual in one pass. The gradient draws the mask again."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, erf, grid, random_uniform, zeros_like


@ow.op
def fused_dropout(x: Tensor, bias: Tensor, residual: Tensor, rate: float, seed: int) -> Tensor:
    y = zeros_like(x)
    for n, c in grid(*x.shape):
        v = x[n, c] + bias[c]
        kept = v * (1 + erf(v * 0.5**0.5)) / 2 / (1 - rate)
        y[n, c] = residual[n, c] + (kept if random_uniform(seed, n, c) >= rate else 0)
    return y


if __name__ == "__main__":
    x = np.ones((1000, 256), np.float32)
    for step in range(3):
        y = fused_dropout(x, x[0], 0 * x, 0.25, step)
        print(f"step {step}: {np.mean(y == 0):.2f} are dropped")
