"""Reductions into places that the data chooses."""

import opwright as ow
from opwright.lang import Tensor, exp, floor, full, grid, inf, zeros


@ow.op
def segment_mean(x: Tensor, ids: Tensor, segments: int) -> Tensor:
    E, D = x.shape
    y, counts = zeros((segments, D), x.dtype), zeros((segments,), x.dtype)
    for e in range(E):
        counts[ids[e]] += 1
        for d in range(D):
            y[ids[e], d] += x[e, d]
    for s, d in grid(segments, D):
        y[s, d] /= max(counts[s], 1)
    return y


@ow.op
def segment_max(x: Tensor, ids: Tensor, segments: int) -> Tensor:
    """For features that are not negative, so that an empty segment gives 0."""
    y = zeros((segments, x.shape[1]), x.dtype)
    for e, d in grid(*x.shape):
        y[ids[e], d] = max(y[ids[e], d], x[e, d])
    return y


@ow.op
def splat(x: Tensor, flow: Tensor) -> Tensor:
    """Moves each pixel by its flow, and shares it among the four around where it lands."""
    N, C, H, W = x.shape
    y = zeros(x.shape, x.dtype)
    for n, c, i, j in grid(N, C, H, W):
        row, col = i + flow[n, 1, i, j], j + flow[n, 0, i, j]
        for a, b in grid(2, 2):
            p, q = int(floor(row)) + a, int(floor(col)) + b
            if 0 <= p < H and 0 <= q < W:
                y[n, c, p, q] += x[n, c, i, j] * (1 - abs(row - p)) * (1 - abs(col - q))
    return y


@ow.op
def pillar_pool(x: Tensor, cells: Tensor, count: int) -> Tensor:
    """Sums the features of points, [batch, channels, points], into the cells that hold them."""
    N, C, P = x.shape
    y = zeros((N, C, count), x.dtype)
    for n, c, p in grid(N, C, P):
        y[n, c, cells[n, p]] += x[n, c, p]
    return y


@ow.op
def message_passing(x: Tensor, source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for e, d in grid(len(source), x.shape[1]):
        y[target[e], d] += weights[e] * x[source[e], d]
    return y


@ow.op
def graph_attention(x: Tensor, source: Tensor, target: Tensor, scores: Tensor) -> Tensor:
    """Each head of each node takes a softmax over the edges that arrive there."""
    V, M, D = x.shape
    E = len(source)
    top, total = full((V, M), -inf, x.dtype), zeros((V, M), x.dtype)
    for e, m in grid(E, M):
        top[target[e], m] = max(top[target[e], m], scores[e, m])
    for e, m in grid(E, M):
        total[target[e], m] += exp(scores[e, m] - top[target[e], m])
    y = zeros(x.shape, x.dtype)
    for e, m, d in grid(E, M, D):
        t = target[e]
        y[t, m, d] += exp(scores[e, m] - top[t, m]) / total[t, m] * x[source[e], m, d]
    return y
