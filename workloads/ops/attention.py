"""Attention in which a query sees only the keys that are near it."""

import opwright as ow
from opwright.lang import Tensor, exp, grid, sqrt, zeros


@ow.op
def sliding_attention(q: Tensor, k: Tensor, v: Tensor, *, radius: int) -> Tensor:
    """For [batch, heads, time, channels]."""
    N, M, T, D = q.shape
    y = zeros(v.shape, v.dtype)
    for n, m, t in grid(N, M, T):
        near = range(max(0, t - radius), min(T, t + radius + 1))
        scores = [sum(q[n, m, t, d] * k[n, m, u, d] for d in range(D)) / sqrt(D) for u in near]
        top = max(scores)
        total = sum(exp(score - top) for score in scores)
        for i, u in enumerate(near):
            for d in range(D):
                y[n, m, t, d] += exp(scores[i] - top) / total * v[n, m, u, d]
    return y


@ow.op
def neighbourhood_attention(q: Tensor, k: Tensor, v: Tensor, *, size: int) -> Tensor:
    """For [batch, heads, channels, height, width]. At an edge, the window moves inwards."""
    N, M, D, H, W = q.shape
    y = zeros(v.shape, v.dtype)
    for n, m, i, j in grid(N, M, H, W):
        top = min(max(i - size // 2, 0), H - size)
        left = min(max(j - size // 2, 0), W - size)
        scores = zeros((size, size), q.dtype)
        for r, s, d in grid(size, size, D):
            scores[r, s] += q[n, m, d, i, j] * k[n, m, d, top + r, left + s] / sqrt(D)
        weights = exp(scores - scores.max())
        weights = weights / weights.sum()
        for d, r, s in grid(D, size, size):
            y[n, m, d, i, j] += weights[r, s] * v[n, m, d, top + r, left + s]
    return y
