"""Ops that pass through something larger than their inputs and results, in several spellings."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, exp, grid, log, sqrt, zeros


@ow.op
def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """For [heads, time, channels]."""
    _, T, D = q.shape
    scores = q @ k.transpose(0, 2, 1) / sqrt(D)
    scores = np.where(np.arange(T)[None, :] <= np.arange(T)[:, None], scores, -np.inf)
    weights = exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ v


@ow.op
def causal_attention_by_rows(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    H, T, D = q.shape
    y = zeros(v.shape, v.dtype)
    for h, i in grid(H, T):
        scores = k[h, : i + 1] @ q[h, i] / sqrt(D)
        weights = exp(scores - scores.max())
        y[h, i] = (weights / weights.sum()) @ v[h, : i + 1]
    return y


@ow.op
def causal_attention_by_numbers(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    H, T, D = q.shape
    y = zeros(v.shape, v.dtype)
    for h, i in grid(H, T):
        scores = [sum(q[h, i, d] * k[h, j, d] for d in range(D)) / sqrt(D) for j in range(i + 1)]
        top = max(scores)
        total = sum(exp(score - top) for score in scores)
        for j in range(i + 1):
            for d in range(v.shape[2]):
                y[h, i, d] += exp(scores[j] - top) / total * v[h, j, d]
    return y


@ow.op
def ragged_attention(q: Tensor, k: Tensor, v: Tensor, starts: Tensor) -> Tensor:
    """For [tokens, channels], where a token sees those of its own segment."""
    y = zeros(v.shape, v.dtype)
    for b in range(len(starts) - 1):
        first, stop = starts[b], starts[b + 1]
        for i in range(first, stop):
            scores = k[first:stop] @ q[i] / sqrt(q.shape[1])
            weights = exp(scores - scores.max())
            y[i] += (weights / weights.sum()) @ v[first:stop]
    return y


@ow.op
def linear_cross_entropy(x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
    logits = x @ w.T
    top = logits.max(axis=1, keepdims=True)
    spread = log(exp(logits - top).sum(axis=1)) + top[:, 0]
    return (spread - logits[np.arange(len(labels)), labels]).sum()


@ow.op
def linear_cross_entropy_by_rows(x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
    loss = zeros((), x.dtype)
    for n in range(len(labels)):
        logits = w @ x[n]
        top = logits.max()
        loss += log(exp(logits - top).sum()) + top - logits[labels[n]]
    return loss


@ow.op
def nearest(x: Tensor, y: Tensor, *, count: int) -> Tensor:
    """The squared distances from each point of `x` to the nearest of `y`."""
    distances = ((x[:, None, :] - y[None, :, :]) ** 2).sum(axis=2)
    return np.sort(distances, axis=1)[:, :count]  # type: ignore[return-value]


@ow.op
def nearest_by_rows(x: Tensor, y: Tensor, *, count: int) -> Tensor:
    found = zeros((len(x), count), x.dtype)
    for p in range(len(x)):
        distances = ((y - x[p]) ** 2).sum(axis=1)
        found[p] = distances[distances.argsort()[:count]]
    return found


@ow.op
def gated_norm(x: Tensor, gate: Tensor, gain: Tensor) -> Tensor:
    h = x * gate / (1 + exp(-gate))
    return h / sqrt((h * h).mean(axis=1, keepdims=True) + 1e-5) * gain


@ow.op
def gated_norm_by_numbers(x: Tensor, gate: Tensor, gain: Tensor) -> Tensor:
    T, D = x.shape
    y = zeros(x.shape, x.dtype)
    for t in range(T):
        h = [x[t, d] * gate[t, d] / (1 + exp(-gate[t, d])) for d in range(D)]
        size = sqrt(sum(value * value for value in h) / D + 1e-5)
        for d in range(D):
            y[t, d] = h[d] / size * gain[d]
    return y
