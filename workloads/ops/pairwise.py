"""Reductions over every pair of points from two sets."""

import opwright as ow
from opwright.lang import Tensor, exp, grid, sqrt, zeros


@ow.op
def manhattan_distances(a: Tensor, b: Tensor) -> Tensor:
    y = zeros((len(a), len(b)), a.dtype)
    for i, j, d in grid(len(a), len(b), a.shape[1]):
        y[i, j] += abs(a[i, d] - b[j, d])
    return y


@ow.op
def euclidean_distances(a: Tensor, b: Tensor) -> Tensor:
    y = zeros((len(a), len(b)), a.dtype)
    for i, j in grid(len(a), len(b)):
        y[i, j] = sqrt(sum((a[i, d] - b[j, d]) ** 2 for d in range(a.shape[1])))
    return y


def squared_distance(a: Tensor, b: Tensor) -> float:
    total: float = sum((a[d] - b[d]) ** 2 for d in range(len(a)))
    return total


@ow.op
def chamfer(a: Tensor, b: Tensor) -> Tensor:
    """For two batches of clouds, the mean squared distance to the other's nearest point."""
    N, P, Q = len(a), a.shape[1], b.shape[1]
    y = zeros((N,), a.dtype)
    for n in range(N):
        for i in range(P):
            y[n] += min(squared_distance(a[n, i], b[n, j]) for j in range(Q)) / P
        for j in range(Q):
            y[n] += min(squared_distance(a[n, i], b[n, j]) for i in range(P)) / Q
    return y


@ow.op
def kernel_sum(a: Tensor, b: Tensor, values: Tensor) -> Tensor:
    """The product of the Gaussian kernel matrix of `a` and `b` with `values`."""
    y = zeros((len(a), values.shape[1]), a.dtype)
    for i, j, k in grid(len(a), len(b), values.shape[1]):
        y[i, k] += exp(-squared_distance(a[i], b[j]) / 2) * values[j, k]
    return y
