"""Algorithms with state, as their textbooks have them, against SciPy, NumPy or CPython."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse.csgraph

import opwright as ow
from comparison import as_tuple, assert_close
from opwright.lang import Tensor, arange, cos, full, grid, inf, int64, ones, sin, zeros, zeros_like

RNG = np.random.default_rng(0)


@ow.op
def thomas(a: Tensor, b: Tensor, c: Tensor, d: Tensor) -> Tensor:
    n = len(d)
    b, d = b.copy(), d.copy()
    for i in range(1, n):
        w = a[i - 1] / b[i - 1]
        b[i] = b[i] - w * c[i - 1]
        d[i] = d[i] - w * d[i - 1]
    x = b
    x[-1] = d[-1] / b[-1]
    for i in range(n - 2, -1, -1):
        x[i] = (d[i] - c[i] * x[i + 1]) / b[i]
    return x


def test_the_tridiagonal_algorithm():
    a, c, d = RNG.normal(size=39), RNG.normal(size=39), RNG.normal(size=40)
    b = 5 + RNG.random(40)
    assert_close(
        thomas(a, b, c, d), np.linalg.solve(np.diag(b) + np.diag(a, -1) + np.diag(c, 1), d)
    )
    ow.check_gradients(thomas, a, b, c, d)


@ow.op
def dijkstra(weights: Tensor, source: int) -> Tensor:
    n = len(weights)
    dist = full(n, inf, weights.dtype)
    done = zeros(n, bool)
    dist[source] = 0
    for _ in range(n):
        u, least = -1, inf
        for v in range(n):
            if not done[v] and dist[v] < least:
                u, least = v, dist[v]
        if u == -1:
            break
        done[u] = True
        for v in range(n):
            if weights[u, v] > 0 and dist[u] + weights[u, v] < dist[v]:
                dist[v] = dist[u] + weights[u, v]
    return dist


def test_dijkstras_algorithm():
    weights = RNG.random((40, 40)) * (RNG.random((40, 40)) < 0.06)
    np.testing.assert_allclose(dijkstra(weights, 3), scipy.sparse.csgraph.dijkstra(weights)[3])


@ow.op
def conjugate_gradients(A: Tensor, b: Tensor) -> Tensor:
    x = zeros_like(b)
    r = b - A @ x
    p = r
    old = r @ r
    for _ in range(len(b)):
        Ap = A @ p
        alpha = old / (p @ Ap)
        x = x + alpha * p
        r = r - alpha * Ap
        new = r @ r
        if math.sqrt(new) < 1e-13:
            break
        p = r + (new / old) * p
        old = new
    return x


def test_conjugate_gradients():
    root, b = RNG.normal(size=(40, 40)), RNG.normal(size=40)
    A = root @ root.T / 40 + 4 * np.eye(40)
    x, pullback = ow.vjp(conjugate_gradients, A, b, wrt=["b"])
    np.testing.assert_allclose(x, np.linalg.solve(A, b), atol=1e-10)
    np.testing.assert_allclose(pullback(b)["b"], np.linalg.solve(A, b), atol=1e-6)


@ow.op
def lu(A: Tensor) -> tuple[Tensor, Tensor]:
    A = A.copy()
    n = len(A)
    order = arange(n)
    for k in range(n - 1):
        pivot = k + abs(A[k:, k]).argmax()
        if pivot != k:
            row = A[k].copy()
            A[k] = A[pivot]
            A[pivot] = row
            order[k], order[pivot] = order[pivot], order[k]
        A[k + 1 :, k] /= A[k, k]
        A[k + 1 :, k + 1 :] -= A[k + 1 :, k, None] * A[k, k + 1 :]
    return A, order


def test_elimination_with_pivots():
    A = RNG.normal(size=(12, 12))
    assert_close(lu(A)[0], scipy.linalg.lu_factor(A)[0])
    ow.check_gradients(lu, A)


@ow.op
def fft(re: Tensor, im: Tensor) -> tuple[Tensor, Tensor]:
    re, im = re.copy(), im.copy()
    n, j = len(re), 0
    for i in range(1, n):
        bit = n >> 1
        while j & bit:
            j ^= bit
            bit >>= 1
        j ^= bit
        if i < j:
            re[i], re[j] = re[j], re[i]
            im[i], im[j] = im[j], im[i]
    size = 2
    while size <= n:
        half = size // 2
        for start in range(0, n, size):
            for k in range(half):
                c, s = cos(-2 * math.pi * k / size), sin(-2 * math.pi * k / size)
                a, b = start + k, start + k + half
                u, v = re[b] * c - im[b] * s, re[b] * s + im[b] * c
                re[b], im[b] = re[a] - u, im[a] - v
                re[a] += u
                im[a] += v
        size *= 2
    return re, im


def test_the_fast_fourier_transform():
    re, im = RNG.normal(size=(2, 64))
    expected = np.fft.fft(re + 1j * im)
    for ours, theirs in zip(fft(re, im), (expected.real, expected.imag), strict=True):
        assert_close(ours, theirs)


def sift_down(a, root, end):
    while 2 * root + 1 < end:
        child = 2 * root + 1
        if child + 1 < end and a[child] < a[child + 1]:
            child += 1
        if a[root] >= a[child]:
            return
        a[root], a[child] = a[child], a[root]
        root = child


@ow.op
def heapsort(x: Tensor) -> Tensor:
    y = x.copy()
    for a in y:
        n = len(a)
        for start in range(n // 2 - 1, -1, -1):
            sift_down(a, start, n)
        for end in range(n - 1, 0, -1):
            a[0], a[end] = a[end], a[0]
            sift_down(a, 0, end)
    return y


def test_heapsort():
    x = RNG.normal(size=(7, 41))
    assert np.array_equal(heapsort(x), np.sort(x))


@ow.op
def breadth_first(starts: Tensor, neighbours: Tensor) -> Tensor:
    depth = full(len(starts) - 1, -1, int64)
    queue = zeros(len(depth), int64)
    depth[0], head, tail = 0, 0, 1
    while head < tail:
        u = queue[head]
        head += 1
        for v in neighbours[starts[u] : starts[u + 1]]:
            if depth[v] < 0:
                depth[v] = depth[u] + 1
                queue[tail] = v
                tail += 1
    return depth


def test_breadth_first_search():
    graph = scipy.sparse.random_array((60, 60), density=0.05, format="csr", rng=RNG)
    expected = scipy.sparse.csgraph.shortest_path(graph, unweighted=True, indices=0)
    assert np.array_equal(
        breadth_first(graph.indptr, graph.indices), np.nan_to_num(expected, posinf=-1)
    )


@ow.op
def mandelbrot(xs: Tensor, ys: Tensor, most: int) -> Tensor:
    counts = zeros((len(ys), len(xs)), int64)
    for i, j in grid(len(ys), len(xs)):
        x = y = n = 0
        while x * x + y * y <= 4 and n < most:
            x, y = x * x - y * y + xs[j], 2 * x * y + ys[i]
            n += 1
        counts[i, j] = n
    return counts


@ow.op
def knapsack(weights: Tensor, values: Tensor, capacity: int) -> Tensor:
    best = zeros(capacity + 1, values.dtype)
    for weight, value in zip(weights, values):
        for c in range(capacity, weight - 1, -1):
            best[c] = max(best[c], best[c - weight] + value)
    return best[capacity]


@ow.op
def kalman(z: Tensor, F: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
    x, P = zeros_like(h), ones(F.shape, F.dtype)
    means, likelihood = zeros((len(z), len(h)), z.dtype), 0
    for t, observed in enumerate(z):
        x, P = F @ x, F @ P @ F.T + 0.1
        innovation, S = observed - h @ x, h @ P @ h + 1
        K = P @ h / S
        x += K * innovation
        P -= K[:, None] * (h @ P)
        means[t] = x
        likelihood -= (math.log(S) + innovation**2 / S) / 2
    return means, likelihood


@ow.op
def sinkhorn(K: Tensor) -> tuple[Tensor, Tensor]:
    u = ones(len(K), K.dtype)
    for rounds in range(1000):  # noqa: B007 (it is returned)
        v = 1 / (K.T @ u)
        previous, u = u, 1 / (K @ v)
        if abs(u - previous).max() < 1e-9:
            break
    return u[:, None] * K * v, rounds


@ow.op
def euclid(a: Tensor, b: Tensor) -> Tensor:
    y = zeros_like(a)
    for i in range(len(a)):
        m, n = a[i], b[i]
        while n:
            m, n = n, m % n
        y[i] = m
    return y


@pytest.mark.parametrize(
    ("op", "arguments"),
    [
        (mandelbrot, (np.linspace(-2, 0.5, 13), np.linspace(-1, 1, 9), 20)),
        (knapsack, (RNG.integers(1, 9, 12), RNG.random(12), 25)),
        (kalman, (RNG.normal(size=40), 0.4 * RNG.normal(size=(3, 3)), RNG.normal(size=3))),
        (sinkhorn, (RNG.random((6, 6)),)),
        (euclid, tuple(RNG.integers(0, 500, (2, 30)))),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_it_gives_what_cpython_does(op, arguments):
    results = zip(as_tuple(op(*arguments)), as_tuple(op.reference(*arguments)), strict=True)
    for ours, theirs in results:
        assert_close(ours, theirs)
