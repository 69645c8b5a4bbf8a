"""Ops in NumPy's spellings, which every framework and route must run as the CPU's kernels do."""

import numpy as np

import opwright as ow
from opwright.lang import random_bits, random_normal, random_uniform


@ow.op
def draws(x):
    i, j = np.indices(x.shape)
    kept = np.where(random_uniform(12, i, j) < 0.5, x, 0)
    return kept + random_normal(-3, j), random_bits(2**40 + 1, 7, i, j).view(np.int32)


@ow.op
def hashes(x):
    h = x.view(np.uint32).astype(np.uint64) * 0x9E3779B97F4A7C15
    h ^= h >> 29
    return x * (h > 2**63), (h % 1000003).astype(np.int32)


@ow.op
def angles(x, shift=1, side=2.0, order="C"):
    assert order == "C"
    return (np.arctan2(x, np.roll(x, shift, 0)) + np.sinh(x) * np.log2(np.hypot(x, side)),)


@ow.op
def masked(x):
    """Only a temporary has a size that comes from data."""
    y = x.copy()
    y[x < 0] = 0
    return (y + np.sum(x[x > 0.5] ** 2),)


@ow.op
def positives(x, w):
    """Its result has such a size."""
    return np.tanh(x[x[:, 0] > 0] * w)


@ow.op
def appended(x, w):
    """The same values, by a list."""
    rows = []
    for row in x:
        if row[0] > 0:
            rows.append(np.tanh(row * w))
    return np.array(rows)


WITH_STATIC_RESULTS = [draws, hashes, angles, masked]


def check_training(gradient_of):
    """`gradient_of(x, w)` is that by `w`, of the sum of the squares of `positives(x, w)`."""
    rng, w = np.random.default_rng(0), np.float32([1, -2, 0.5])
    for rows in (9, 14, 2, 5):
        x = rng.normal(size=(rows, 3)).astype(np.float32)
        x[:, 0] *= rows != 5  # None is left.
        kept = x[x[:, 0] > 0]
        y = np.tanh(kept * w)
        gradient = np.asarray(gradient_of(x, w))
        np.testing.assert_allclose(gradient, (2 * y * (1 - y * y) * kept).sum(0), 1e-4, 1e-6)
        w = w - np.float32(0.1) * gradient
