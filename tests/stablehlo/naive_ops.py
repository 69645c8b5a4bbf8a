"""Ops from outside the library, written as their papers would have them, channels first."""

import numpy as np

import opwright as ow
from comparison import normal
from opwright.lang import Tensor, bilinear, clamp, exp, floor, grid, inf, rsqrt, sqrt, zeros
from workloads.ops.windows import involution as involution


@ow.op
def grid_sample(x: Tensor, places: Tensor):
    N, C, H, W = x.shape
    _, P, Q, _ = places.shape
    y = zeros((N, C, P, Q), x.dtype)
    for n, c, i, j in grid(N, C, P, Q):
        row = (places[n, i, j, 1] + 1) * (H - 1) / 2
        col = (places[n, i, j, 0] + 1) * (W - 1) / 2
        y[n, c, i, j] = bilinear(x[n, c], row, col)
    return y


@ow.op
def roi_align(x: Tensor, boxes: Tensor, images: Tensor, *, size: int = 3, samples: int = 2):
    y = zeros((len(boxes), x.shape[1], size, size), x.dtype)
    for b, c, i, j, r, s in grid(*y.shape, samples, samples):
        row = boxes[b, 0] + (i + (r + 0.5) / samples) * (boxes[b, 2] - boxes[b, 0]) / size
        col = boxes[b, 1] + (j + (s + 0.5) / samples) * (boxes[b, 3] - boxes[b, 1]) / size
        y[b, c, i, j] += bilinear(x[images[b], c], row, col) / samples**2
    return y


@ow.op
def adaptive_pool(x: Tensor, *, size: int = 3):
    N, C, H, W = x.shape
    y = zeros((N, C, size, size), x.dtype)
    for n, c, i, j in grid(*y.shape):
        top, bottom = i * H // size, ((i + 1) * H + size - 1) // size
        left, right = j * W // size, ((j + 1) * W + size - 1) // size
        for r in range(top, bottom):
            for s in range(left, right):
                y[n, c, i, j] += x[n, c, r, s] / ((bottom - top) * (right - left))
    return y


@ow.op
def grouped_conv(x: Tensor, w: Tensor):
    N, C, H, W = x.shape
    K, Cg, R, S = w.shape
    y = zeros((N, K, H, W), x.dtype)
    for n, k, i, j, c, r, s in grid(N, K, H, W, Cg, R, S):
        group = k // (K // (C // Cg))
        row, col = i + r - R // 2, j + s - S // 2
        if 0 <= row < H and 0 <= col < W:
            y[n, k, i, j] += x[n, group * Cg + c, row, col] * w[k, c, r, s]
    return y


@ow.op
def causal_conv(x: Tensor, w: Tensor):
    N, C, T = x.shape
    K, _, R = w.shape
    y = zeros((N, K, T), x.dtype)
    for n, k, t, c, r in grid(N, K, T, C, R):
        if t >= 2 * r:
            y[n, k, t] += w[k, c, r] * x[n, c, t - 2 * r]
    return y


@ow.op
def circular_conv(x: Tensor, w: Tensor):
    N, C, H, W = x.shape
    K, _, R, S = w.shape
    y = zeros((N, K, H, W), x.dtype)
    for n, k, i, j, c, r, s in grid(N, K, H, W, C, R, S):
        y[n, k, i, j] += x[n, c, (i + r - 1) % H, clamp(j + s - 1, 0, W - 1)] * w[k, c, r, s]
    return y


@ow.op
def max_pool(x: Tensor):
    N, C, H, W = x.shape
    y = zeros((N, C, (H + 1) // 2, (W + 1) // 2), x.dtype)
    for n, c, i, j in grid(*y.shape):
        y[n, c, i, j] = max(
            x.get((n, c, 2 * i + r - 1, 2 * j + s - 1), -inf) for r, s in grid(3, 3)
        )
    return y


@ow.op
def correlation(a: Tensor, b: Tensor, *, reach: int = 1):
    N, C, H, W = a.shape
    D = 2 * reach + 1
    y = zeros((N, D * D, H, W), a.dtype)
    for n, d, i, j, c in grid(N, D * D, H, W, C):
        moved = b.get((n, c, i + d // D - reach, j + d % D - reach), 0)
        y[n, d, i, j] += a[n, c, i, j] * moved / C
    return y


@ow.op
def pixel_shuffle(x: Tensor, *, scale: int = 2):
    N, C, H, W = x.shape
    y = zeros((N, C // scale**2, H * scale, W * scale), x.dtype)
    for n, c, i, j in grid(*y.shape):
        y[n, c, i, j] = x[n, (c * scale + i % scale) * scale + j % scale, i // scale, j // scale]
    return y


@ow.op
def group_norm(x: Tensor, gain: Tensor, *, groups: int = 2):
    N, C, H, W = x.shape
    size = C // groups
    mean, variance = zeros((N, groups), x.dtype), zeros((N, groups), x.dtype)
    for n, c, i, j in grid(N, C, H, W):
        mean[n, c // size] += x[n, c, i, j] / (size * H * W)
    for n, c, i, j in grid(N, C, H, W):
        variance[n, c // size] += (x[n, c, i, j] - mean[n, c // size]) ** 2 / (size * H * W)
    y = zeros(x.shape, x.dtype)
    for n, c, i, j in grid(N, C, H, W):
        centred = x[n, c, i, j] - mean[n, c // size]
        y[n, c, i, j] = centred * rsqrt(variance[n, c // size] + 1e-5) * gain[c]
    return y


@ow.op
def neighbourhood_attention(q: Tensor, k: Tensor, v: Tensor, *, size: int = 3):
    N, D, H, W = q.shape
    y = zeros(v.shape, v.dtype)
    for n, i, j in grid(N, H, W):
        top, left = clamp(i - size // 2, 0, H - size), clamp(j - size // 2, 0, W - size)
        scores = zeros((size, size), q.dtype)
        for r, s, d in grid(size, size, D):
            scores[r, s] += q[n, d, i, j] * k[n, d, top + r, left + s] / sqrt(D)
        peak = max(scores[r, s] for r, s in grid(size, size))
        total = sum(exp(scores[r, s] - peak) for r, s in grid(size, size))
        for r, s, d in grid(size, size, v.shape[1]):
            y[n, d, i, j] += exp(scores[r, s] - peak) / total * v[n, d, top + r, left + s]
    return y


@ow.op
def sliding_attention(q: Tensor, k: Tensor, v: Tensor, *, reach: int = 2):
    N, T, D = q.shape
    y = zeros(v.shape, v.dtype)
    for n, i in grid(N, T):
        near = range(max(i - reach, 0), min(i + reach + 1, T))
        weights = [exp(sum(q[n, i, d] * k[n, j, d] for d in range(D)) / sqrt(D)) for j in near]
        total = sum(weights)
        for place, j in enumerate(near):
            for d in range(D):
                y[n, i, d] += weights[place] / total * v[n, j, d]
    return y


@ow.op
def causal_attention(q: Tensor, k: Tensor, v: Tensor):
    N, T, D = q.shape
    y = zeros(v.shape, v.dtype)
    for n, i in grid(N, T):
        total = sum(exp(sum(q[n, i, d] * k[n, j, d] for d in range(D)) / D) for j in range(i + 1))
        for j in range(i + 1):
            weight = exp(sum(q[n, i, d] * k[n, j, d] for d in range(D)) / D) / total
            for d in range(D):
                y[n, i, d] += weight * v[n, j, d]
    return y


@ow.op
def masked_product(a: Tensor, b: Tensor, mask: Tensor):
    y = zeros((a.shape[0], b.shape[1]), a.dtype)
    for i, j, k in grid(*a.shape, b.shape[1]):
        if mask[i, j]:
            y[i, k] += a[i, j] * b[j, k]
    return y


@ow.op
def chain(a: Tensor, b: Tensor, c: Tensor, d: Tensor):
    y = zeros((a.shape[0], d.shape[1]), a.dtype)
    for i, j, k, l, m in grid(*a.shape, *c.shape, d.shape[1]):
        y[i, m] += a[i, j] * b[j, k] * c[k, l] * d[l, m]
    return y


@ow.op
def bilinear_form(a: Tensor, b: Tensor, w: Tensor):
    y = zeros((len(a), len(w)), a.dtype)
    for n, k, i, j in grid(len(a), *w.shape):
        y[n, k] += a[n, i] * w[k, i, j] * b[n, j]
    return y


@ow.op
def complex_product(a: Tensor, b: Tensor):
    _, M, K = a.shape
    y = zeros((2, M, b.shape[2]), a.dtype)
    for i, j, k in grid(M, b.shape[2], K):
        y[0, i, j] += (a[0, i, k] * b[0, k, j] - a[1, i, k] * b[1, k, j]) / K
        y[1, i, j] += (a[0, i, k] * b[1, k, j] + a[1, i, k] * b[0, k, j]) / K
    return y


@ow.op
def scatter_max(x: Tensor, cells: Tensor, count: int):
    N, C, P = x.shape
    y = zeros((N, C, count), x.dtype)
    for n, c, p in grid(N, C, P):
        y[n, c, cells[n, p]] = max(y[n, c, cells[n, p]], x[n, c, p])
    return y


@ow.op
def splat(x: Tensor, flow: Tensor):
    N, C, H, W = x.shape
    y = zeros(x.shape, x.dtype)
    for n, c, i, j, r, s in grid(N, C, H, W, 2, 2):
        row, col = i + flow[n, 0, i, j], j + flow[n, 1, i, j]
        p, q = int(floor(row)) + r, int(floor(col)) + s
        if 0 <= p < H and 0 <= q < W:
            y[n, c, p, q] += x[n, c, i, j] * (1 - abs(row - p)) * (1 - abs(col - q))
    return y


@ow.op
def graph_conv(x: Tensor, w: Tensor, edges: Tensor):
    y = zeros((len(x), w.shape[1]), x.dtype)
    for e, c, k in grid(edges.shape[1], *w.shape):
        y[edges[1, e], k] += x[edges[0, e], c] * w[c, k]
    return y


@ow.op
def chamfer(a: Tensor, b: Tensor):
    N, D, P = a.shape
    y = zeros((N, P), a.dtype)
    for n, i in grid(N, P):
        y[n, i] = min(
            sum((a[n, d, i] - b[n, d, j]) ** 2 for d in range(D)) for j in range(b.shape[2])
        )
    return y


@ow.op
def kernel_sum(a: Tensor, b: Tensor, v: Tensor):
    y = zeros((len(a), v.shape[1]), a.dtype)
    for i, j, k in grid(len(a), *v.shape):
        y[i, k] += exp(-sum((a[i, d] - b[j, d]) ** 2 for d in range(a.shape[1]))) * v[j, k]
    return y


@ow.op
def segment_softmax(x: Tensor, splits: Tensor):
    y = zeros(x.shape, x.dtype)
    for b, h in grid(len(splits) - 1, x.shape[1]):
        peak = max(x[j, h] for j in range(splits[b], splits[b + 1]))
        total = sum(exp(x[j, h] - peak) for j in range(splits[b], splits[b + 1]))
        for j in range(splits[b], splits[b + 1]):
            y[j, h] = exp(x[j, h] - peak) / total
    return y


@ow.op
def segment_norms(x: Tensor, splits: Tensor):
    y = zeros((len(splits) - 1, x.shape[1]), x.dtype)
    for b, d in grid(*y.shape):
        rows = x[splits[b] : splits[b + 1], d]
        y[b, d] = sqrt((rows * rows).sum() + 1)
    return y


@ow.op
def experts(x: Tensor, w: Tensor, splits: Tensor):
    E, C, K = w.shape
    y = zeros((len(x), K), x.dtype)
    for e in range(E):
        for t in range(splits[e], splits[e + 1]):
            for c, k in grid(C, K):
                y[t, k] += x[t, c] * w[e, c, k]
    return y


@ow.op
def padded_gram(x: Tensor, lengths: Tensor):
    N, C, _ = x.shape
    y = zeros((N, C, C), x.dtype)
    for n, c, k in grid(N, C, C):
        for t in range(lengths[n]):
            y[n, c, k] += x[n, c, t] * x[n, k, t] / lengths[n]
    return y


@ow.op
def packed_attention(q: Tensor, v: Tensor, splits: Tensor):
    y = zeros(v.shape, v.dtype)
    for b in range(len(splits) - 1):
        for i in range(splits[b], splits[b + 1]):
            for j in range(splits[b], splits[b + 1]):
                score = sum(q[i, d] * q[j, d] for d in range(q.shape[1]))
                for d in range(v.shape[1]):
                    y[i, d] += score * v[j, d]
    return y


def calls_of(rng):
    """By op: its arguments, and the most elements that a tensor of its modules needs."""

    def floats(*shape):
        return normal(rng, *shape)

    def below(limit, *shape):
        return rng.integers(0, limit, shape)

    N, C, K, H, W, T, D = 2, 12, 10, 9, 11, 23, 8
    x, q = floats(N, C, H, W), floats(N, T, D)
    splits = np.array([0, 4, 4, 13, T])
    boxes = np.float32([[0.3, 1.1, 6.2, 7.7], [-1.2, 2.3, 4.1, 12.6]])
    return {
        grid_sample: ([x, floats(N, H, W, 2) / 2], x.size),
        roi_align: ([x, boxes, np.array([1, 1])], x.size),
        adaptive_pool: ([x], 2 * x.size),
        grouped_conv: ([x, floats(9, 4, 3, 3)], 2 * x.size),
        causal_conv: ([floats(N, C, T), floats(K, C, 4)], 2 * N * C * T),
        circular_conv: ([x, floats(K, C, 3, 3)], 2 * x.size),
        max_pool: ([x], 3 * x.size),
        correlation: ([x, floats(*x.shape)], 2 * x.size),
        involution: ([x, floats(N, 2, 3, 3, H, W)], 2 * x.size),
        pixel_shuffle: ([x], x.size),
        group_norm: ([x, floats(C)], x.size),
        neighbourhood_attention: ([x, floats(*x.shape), floats(*x.shape)], 9 * x.size),
        sliding_attention: ([q, floats(N, T, D), floats(N, T, D)], 2 * q.size),
        causal_attention: ([q, floats(N, T, D), floats(N, T, D)], N * T * T),
        masked_product: ([floats(T, C), floats(C, K), floats(T, C) > 0], T * C),
        chain: ([floats(H, W), floats(W, C), floats(C, K), floats(K, D)], W * C),
        bilinear_form: ([floats(T, H), floats(T, W), floats(K, H, W)], T * K * W),
        complex_product: ([floats(2, H, W), floats(2, W, K)], 2 * W * K),
        scatter_max: ([floats(N, C, T), below(5, N, T), 6], 3 * N * C * T),
        splat: ([x, floats(N, 2, H, W)], 4 * x.size),
        graph_conv: ([floats(H, C), floats(C, K), below(H, 2, T)], T * C),
        chamfer: ([floats(N, 3, T), floats(N, 3, W)], N * 3 * T * W),
        kernel_sum: ([floats(T, 3), floats(W, 3), floats(W, K)], T * W * 3),
        segment_softmax: ([floats(T, D), splits], T * D),
        segment_norms: ([floats(T, D), splits], T * D),
        experts: ([floats(T, C), floats(4, C, K), splits], T * 4 * C),
        padded_gram: ([floats(N, C, T), np.array([T, 5])], N * C * T),
        packed_attention: ([floats(T, D), floats(T, K), splits], T * T),
    }
