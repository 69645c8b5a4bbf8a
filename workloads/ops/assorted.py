"""Ops of ten kinds that the other workloads lack, each as it first came to mind."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, exp, grid, log, sqrt, tanh, zeros


@ow.op
def gated_mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    g = x @ gate
    return (g / (1 + exp(-g)) * (x @ up)) @ down


@ow.op
def rotary_embedding(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    """For [heads, time, channels], with the two numbers of a pair side by side."""
    y = zeros(x.shape, x.dtype)
    for h, t, p in grid(x.shape[0], *cosines.shape):
        a, b = x[h, t, 2 * p], x[h, t, 2 * p + 1]
        y[h, t, 2 * p] = a * cosines[t, p] - b * sines[t, p]
        y[h, t, 2 * p + 1] = a * sines[t, p] + b * cosines[t, p]
    return y


@ow.op
def contrastive_loss(a: Tensor, b: Tensor) -> Tensor:
    """Each row of `a` is to pick its own row of `b`, and the reverse."""
    logits = a @ b.T
    own = (a * b).sum(axis=1)
    return (log(exp(logits).sum(axis=1)) + log(exp(logits).sum(axis=0)) - 2 * own).mean()


@ow.op
def shared_key_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """Groups of heads share their keys, and each head has a bias for each distance."""
    H, T, D = q.shape
    y = zeros(q.shape, q.dtype)
    for h, i in grid(H, T):
        own = h // (H // len(k))
        scores = k[own] @ q[h, i] / sqrt(D) + bias[h, np.abs(np.arange(T) - i)]
        weights = exp(scores - scores.max())
        y[h, i] = weights @ v[own] / weights.sum()
    return y


@ow.op
def low_rank_linear(x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return x @ w + (x @ a) @ b


@ow.op
def bilinear(x: Tensor, y: Tensor, w: Tensor) -> Tensor:
    z = zeros((len(x), len(w)), x.dtype)
    for n, k, i, j in grid(len(x), *w.shape):
        z[n, k] += x[n, i] * w[k, i, j] * y[n, j]
    return z


@ow.op
def additive_scores(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return tanh(q[:, :, None, :] + k[:, None, :, :]) @ v


@ow.op
def triangle_update(a: Tensor, b: Tensor) -> Tensor:
    """For [residues, residues, channels]."""
    return np.einsum("ikc,jkc->ijc", a, b)


@ow.op
def transposed_conv(x: Tensor, w: Tensor) -> Tensor:
    """With a stride of 2, channels last."""
    (N, H, W, C), (R, S, _, K) = x.shape, w.shape
    y = zeros((N, 2 * H + R - 2, 2 * W + S - 2, K), x.dtype)
    for n, i, j, r, s, c, k in grid(N, H, W, R, S, C, K):
        y[n, 2 * i + r, 2 * j + s, k] += x[n, i, j, c] * w[r, s, c, k]
    return y


@ow.op
def mixture_likelihood(x: Tensor, means: Tensor, precisions: Tensor) -> Tensor:
    """The logarithm of a sum of Gaussians, for each point."""
    y = zeros(len(x), x.dtype)
    for n in range(len(x)):
        energies = -0.5 * ((x[n] - means) ** 2 * precisions**2).sum(axis=1)
        y[n] = log(exp(energies - energies.max()).sum()) + energies.max()
    return y
