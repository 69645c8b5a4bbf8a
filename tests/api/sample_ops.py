"""Small ops for the tests of the API, with calls of them that are large enough to be threaded."""

import numpy as np

import opwright as ow
from comparison import as_tuple, is_float, normal
from opwright.lang import Tensor, exp, grid, zeros
from workloads.ops.deform_conv import deform_conv as deform_conv


@ow.op
def identity(x: Tensor) -> Tensor:
    return x


@ow.op
def affine(x: Tensor, bias: Tensor | None = None, scale: float = 2.0, *, negate: bool = False):
    """Scales, and then shifts."""
    y = x * scale if bias is None else x * scale + bias
    return -y if negate else y


@ow.op
def product(a: Tensor, b: Tensor) -> Tensor:
    M, K = a.shape
    assert b.shape[0] == K, "the inner sizes differ"
    y = zeros((M, b.shape[1]), a.dtype)
    for i, j, k in grid(M, b.shape[1], K):
        y[i, j] += a[i, k] * b[k, j]
    return y


@ow.op
def bag_sum(table: Tensor, ids: Tensor, row_splits: Tensor) -> Tensor:
    B, D = row_splits.shape[0] - 1, table.shape[1]
    y = zeros((B, D), table.dtype)
    for b in range(B):
        assert row_splits[b] <= row_splits[b + 1], "row_splits must not decrease"
        for j in range(row_splits[b], row_splits[b + 1]):
            for d in range(D):
                y[b, d] += table[ids[j], d]
    return y


@ow.op
def ranked_pool(x: Tensor, w: Tensor, *, size: int = 2) -> Tensor:
    N, H, W, C = x.shape
    y = zeros((N, H // size, W // size, C), x.dtype)
    for n, p, q, c in grid(*y.shape):
        window = (x[n, p * size + r, q * size + s, c] for r, s in grid(size, size))
        ranked = sorted(window, reverse=True)
        y[n, p, q, c] = sum(w[k] * ranked[k] for k in range(size * size))
    return y


@ow.op
def softmax_parts(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's softmax, its normaliser, and where its largest element is."""
    weights = exp(x)
    total = weights.sum(-1)
    return weights / total[..., None], total, x.argmax(-1)


@ow.op
def total(x: Tensor) -> Tensor:
    return x.sum()


@ow.op
def histogram(values: Tensor, ids: Tensor, bins: int) -> Tensor:
    y = zeros((bins,), values.dtype)
    for i in range(values.shape[0]):
        y[ids[i]] += values[i]
    return y


@ow.op
def sum_of_squares(xs: list[Tensor]) -> Tensor:
    return sum((x * x).sum() for x in xs)


def deform_arguments(rng, N, H, W, C=8, K=8):
    return normal(rng, N, H, W, C), normal(rng, N, H, W, 3, 3, 2), normal(rng, 3, 3, C, K)


def bag_arguments(rng, rows, ids, bags, D=8):
    row_splits = np.concatenate([[0], np.sort(rng.integers(0, ids + 1, bags - 1)), [ids]])
    return normal(rng, rows, D), rng.integers(0, rows, ids), row_splits


def large_call(rng, name):
    arguments = {
        "product": lambda: (normal(rng, 70, 900), normal(rng, 900, 50)),
        "bag_sum": lambda: bag_arguments(rng, 50, 20_000, 300, D=40),
        "deform_conv": lambda: deform_arguments(rng, 2, 21, 19),
        "ranked_pool": lambda: (normal(rng, 3, 60, 50, 19), normal(rng, 4)),
        "softmax_parts": lambda: (normal(rng, 700, 301),),
        "total": lambda: (normal(rng, 1_000_003),),
        "histogram": lambda: (normal(rng, 500_000), rng.integers(0, 11, 500_000), 11),
    }
    return globals()[name], arguments[name]()


LARGE_CALLS = [
    "product",
    "bag_sum",
    "deform_conv",
    "ranked_pool",
    "softmax_parts",
    "total",
    "histogram",
]


def train(op, *arguments, **attributes):
    """A plain call's results, and the gradients of half their sum of squares."""
    results, pullback = ow.vjp(op, *arguments, **attributes)
    gradients = pullback(*(r if is_float(r) else None for r in as_tuple(results)))
    return [*as_tuple(op(*arguments, **attributes)), *gradients.values()]


def bits_of(arrays):
    return [array.tobytes() for array in arrays]
