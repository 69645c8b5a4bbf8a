"""Twenty functions as their users write them for NumPy or for Numba, with no thought of opwright.

They have no annotations, since such functions seldom do. `ow.op` takes each as it is.
"""

# mypy: allow-untyped-defs, allow-untyped-calls

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import prange

# Images.


def sobel_magnitude(image):
    p = np.pad(image, 1, mode="edge")
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    return np.hypot(gx, gy), np.arctan2(gy, gx)


def gaussian_blur(image, sigma, radius=3):
    h, w = image.shape
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    taps /= taps.sum()
    out = np.zeros_like(image)
    for y in prange(h):
        for x in range(w):
            acc = 0.0
            for dy in range(-radius, radius + 1):
                for dx in range(-radius, radius + 1):
                    yy = min(max(y + dy, 0), h - 1)
                    xx = min(max(x + dx, 0), w - 1)
                    acc += taps[dy + radius] * taps[dx + radius] * image[yy, xx]
            out[y, x] = acc
    return out


def equalise_histogram(image):
    counts = np.bincount(image.ravel(), minlength=256)
    cdf = np.cumsum(counts) / image.size
    table = np.round(cdf * 255).astype(np.uint8)
    return table[image]


def rgb_to_hue(rgb):
    r, g, b = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    high = np.maximum(np.maximum(r, g), b)
    low = np.minimum(np.minimum(r, g), b)
    span = np.where(high > low, high - low, 1.0)
    hue = np.where(
        high == r, (g - b) / span, np.where(high == g, 2 + (b - r) / span, 4 + (r - g) / span)
    )
    return (hue / 6) % 1


def rotate_image(image, angle):
    h, w = image.shape
    out = np.zeros((h, w), dtype=image.dtype)
    c, s = math.cos(angle), math.sin(angle)
    for i in prange(h):
        for j in range(w):
            y = c * (i - h / 2) - s * (j - w / 2) + h / 2
            x = s * (i - h / 2) + c * (j - w / 2) + w / 2
            y0, x0 = int(np.floor(y)), int(np.floor(x))
            if y0 < 0 or x0 < 0 or y0 >= h - 1 or x0 >= w - 1:
                continue
            fy, fx = y - y0, x - x0
            top = image[y0, x0] * (1 - fx) + image[y0, x0 + 1] * fx
            bottom = image[y0 + 1, x0] * (1 - fx) + image[y0 + 1, x0 + 1] * fx
            out[i, j] = top * (1 - fy) + bottom * fy
    return out


# Audio.


def mu_law(signal, mu=255):
    clipped = np.clip(signal, -1.0, 1.0)
    return np.sign(clipped) * np.log1p(mu * np.abs(clipped)) / math.log1p(mu)


def frame_loudness(signal, size=400, hop=160):
    count = 1 + (len(signal) - size) // hop
    index = np.arange(size)[None, :] + hop * np.arange(count)[:, None]
    frames = signal[index] * np.hanning(size)
    return 10 * np.log10(np.mean(frames**2, axis=1) + 1e-10)


def envelope(signals, attack, release):
    out = np.empty_like(signals)
    for channel in prange(signals.shape[0]):
        level = 0.0
        for t in range(signals.shape[1]):
            size = abs(signals[channel, t])
            rate = attack if size > level else release
            level += rate * (size - level)
            out[channel, t] = level
    return out


def yin_difference(frames, max_lag):
    n, width = frames.shape
    d = np.zeros((n, max_lag), dtype=np.float32)
    for f in prange(n):
        for lag in range(1, max_lag):
            gap = frames[f, : width - max_lag] - frames[f, lag : lag + width - max_lag]
            d[f, lag] = np.sum(gap * gap)
    return d


# Points.


def chamfer_distance(a, b):
    d = np.sum((a[:, None, :] - b[None, :, :]) ** 2, axis=-1)
    return d.min(axis=1).mean() + d.min(axis=0).mean()


def gravity(positions, masses):
    n = len(positions)
    force = np.zeros((n, 3))
    for i in prange(n):
        for j in range(n):
            if i != j:
                dx = positions[j, 0] - positions[i, 0]
                dy = positions[j, 1] - positions[i, 1]
                dz = positions[j, 2] - positions[i, 2]
                pull = masses[j] / (dx * dx + dy * dy + dz * dz + 1e-3) ** 1.5
                force[i, 0] += pull * dx
                force[i, 1] += pull * dy
                force[i, 2] += pull * dz
    return force


def kmeans_step(points, centres):
    labels = np.argmin(np.linalg.norm(points[:, None] - centres[None], axis=2), axis=1)
    sums = np.zeros_like(centres)
    np.add.at(sums, labels, points)
    counts = np.bincount(labels, minlength=len(centres))
    return sums / np.maximum(counts, 1)[:, None], labels


def farthest_points(points, count):
    chosen = np.zeros(count, dtype=np.int64)
    nearest = np.full(len(points), np.inf, dtype=points.dtype)
    for k in range(1, count):
        gap = points - points[chosen[k - 1]]
        nearest = np.minimum(nearest, (gap * gap).sum(axis=1))
        chosen[k] = np.argmax(nearest)
    return chosen


def crop_to_range(points, low, high):
    distance = np.sqrt(points[:, 0] ** 2 + points[:, 1] ** 2)
    return points[(distance > low) & (distance < high)]


# Graphs.


def sparse_matmul(indptr, indices, data, x):
    out = np.zeros((len(indptr) - 1, x.shape[1]), x.dtype)
    for row in prange(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            out[row, :] += data[k] * x[indices[k], :]
    return out


def page_rank(source, target, n, iterations=10):
    degree = np.bincount(source, minlength=n)
    rank = np.ones(n) / n
    for _ in range(iterations):
        spread = np.bincount(target, weights=rank[source] / degree[source], minlength=n)
        rank = 0.15 / n + 0.85 * spread
    return rank


def edge_softmax(scores, target, n):
    peak = np.full(n, -np.inf, scores.dtype)
    np.maximum.at(peak, target, scores)
    weights = np.exp(scores - peak[target])
    total = np.zeros(n, scores.dtype)
    np.add.at(total, target, weights)
    return weights / total[target]


# Sequences.


def edit_distances(first, second):
    pairs, n = first.shape
    m = second.shape[1]
    out = np.empty(pairs, np.int64)
    for p in prange(pairs):
        previous = np.arange(m + 1)
        for i in range(1, n + 1):
            current = np.empty_like(previous)
            current[0] = i
            for j in range(1, m + 1):
                cost = 0 if first[p, i - 1] == second[p, j - 1] else 1
                current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + cost)
            previous = current
        out[p] = previous[-1]
    return out


def viterbi(emissions, transitions):
    steps, states = emissions.shape
    back = np.zeros((steps, states), dtype=np.int64)
    score = emissions[0].copy()
    for t in range(1, steps):
        candidates = score[:, None] + transitions
        back[t] = np.argmax(candidates, axis=0)
        score = np.max(candidates, axis=0) + emissions[t]
    path = np.zeros(steps, dtype=np.int64)
    path[-1] = np.argmax(score)
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path


def hash_ngrams(tokens, n, buckets):
    rows, length = tokens.shape
    out = np.zeros((rows, length - n + 1), dtype=np.int64)
    for r in prange(rows):
        for i in range(length - n + 1):
            h = np.uint64(0xCBF29CE484222325)
            for k in range(n):
                h = (h ^ np.uint64(tokens[r, i + k])) * np.uint64(0x100000001B3)
            out[r, i] = (h >> np.uint64(32)) % np.uint64(buckets)
    return out


def calls(is_small: bool) -> dict[Callable[..., Any], tuple[Any, ...]]:
    """Arguments for each function: a user's sizes, or ones that suit CPython's loops."""
    rng = np.random.default_rng(0)

    def size(small: int, large: int) -> int:
        return small if is_small else large

    def floats(*shape: int) -> Any:
        return rng.normal(size=shape).astype(np.float32)

    side, nodes, points = size(12, 768), size(9, 50_000), size(40, 2048)
    image, edges = floats(side, side), nodes * 12
    source, target = rng.integers(0, nodes, (2, edges))
    return {
        sobel_magnitude: (image,),
        gaussian_blur: (image, 1.5),
        equalise_histogram: (rng.integers(0, 200, (side, side), np.uint8),),
        rgb_to_hue: (abs(floats(side, side, 3)),),
        rotate_image: (image, 0.4),
        mu_law: (floats(size(50, 1_000_000)),),
        frame_loudness: (floats(size(900, 960_000)),),
        envelope: (floats(size(3, 32), size(40, 32_000)), 0.3, 0.01),
        yin_difference: (floats(size(3, 128), size(24, 1024)), size(8, 256)),
        chamfer_distance: (floats(points, 3), floats(points + 5, 3)),
        gravity: (rng.normal(size=(points, 3)), rng.random(points)),
        kmeans_step: (floats(points * 16, 8), floats(size(4, 32), 8)),
        farthest_points: (floats(points * 8, 3), size(6, 128)),
        crop_to_range: (floats(points * 256, 4), 0.5, 2.0),
        sparse_matmul: (np.arange(nodes + 1) * 12, target, floats(edges), floats(nodes, 32)),
        page_rank: (source, target, nodes),
        edge_softmax: (floats(edges), target, nodes),
        edit_distances: tuple(rng.integers(0, 4, (2, size(3, 256), size(7, 100)))),
        viterbi: (floats(size(6, 1000), size(4, 64)), floats(size(4, 64), size(4, 64))),
        hash_ngrams: (rng.integers(0, 50_000, (size(3, 256), size(9, 2048))), 4, 1 << 18),
    }
