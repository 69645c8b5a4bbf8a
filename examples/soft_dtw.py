"""Soft dynamic time warping (Cuturi and Blondel, 2017): a table that reads itself."""

from typing import Any

import numpy as np

import opwright as ow
from opwright.lang import Tensor, exp, full, grid, inf, log, stop_gradient


def softmin(a: Any, b: Any, c: Any, gamma: float) -> Any:
    least = stop_gradient(min(a, b, c))
    return least - gamma * log(sum(exp((least - v) / gamma) for v in (a, b, c)))


@ow.op
def soft_dtw(x: Tensor, y: Tensor, *, gamma: float = 1.0) -> Tensor:
    """For `x` of [B, N, D] and `y` of [B, M, D], the discrepancy of each of the B pairs."""
    (B, N, _), M = x.shape, y.shape[1]
    assert len(y) == B, "x and y must have the same batch size"
    R = full((B, N + 1, M + 1), inf, x.dtype)
    R[:, 0, 0] = 0
    for b, i, j in grid(B, N, M):
        cost = ((x[b, i] - y[b, j]) ** 2).sum()
        R[b, i + 1, j + 1] = cost + softmin(R[b, i, j], R[b, i, j + 1], R[b, i + 1, j], gamma)
    discrepancy: Tensor = R[:, N, M]
    return discrepancy


if __name__ == "__main__":
    # The mean of shifted bumps is flat, but their barycentre under soft-DTW is a bump.
    times, centres = np.arange(60.0), np.linspace(15, 45, 8)
    bumps = np.exp(-((times - centres[:, None]) ** 2) / 8)[:, :, None]
    average = bumps.mean(0)
    print(f"height of the mean: {average.max():.1f}")
    for _ in range(100):
        copies = np.broadcast_to(average, bumps.shape)
        _, pullback = ow.vjp(soft_dtw, copies, bumps, gamma=0.1, wrt="x")
        average = average - 0.05 * pullback(np.ones(8))["x"].mean(0)
    print(f"height of the barycentre: {average.max():.1f}")
