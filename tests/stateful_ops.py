"""Algorithms with state, as textbooks write them, each with a call. Every route runs these."""

import numpy as np

import opwright as ow
from opwright.lang import (
    Tensor,
    exp,
    floor,
    full,
    grid,
    inf,
    int32,
    int64,
    log,
    maximum,
    sigmoid,
    sqrt,
    tanh,
    where,
    zeros,
    zeros_like,
)


def arguments_of(op, length=37, dtype=np.float64):
    given = CALLS[op](np.random.default_rng(length), length)
    return [x.astype(dtype) if getattr(x, "dtype", None) == np.float64 else x for x in given]


def normals(*shapes):
    """None in a shape stands for the length."""
    return lambda rng, n: [
        rng.normal(size=[n if s is None else s for s in shape]) for shape in shapes
    ]


def splits_of(rng, n, rows=11):
    return np.concatenate([[0], np.sort(rng.integers(0, n + 1, rows - 1)), [n]])


@ow.op
def running_sum(x: Tensor) -> Tensor:
    y = zeros_like(x)
    total = 0.0
    for t in range(len(x)):
        total += x[t]
        y[t] = total
    return y


@ow.op
def moving_average(x: Tensor, a: Tensor) -> Tensor:
    B, T = x.shape
    y = zeros_like(x)
    for b in range(B):
        h = 0.0
        for t in range(T):
            h = sigmoid(a[0]) * h + x[b, t]
            y[b, t] = h
    return y


@ow.op
def recursive_filter(x: Tensor, a: Tensor) -> Tensor:
    y = zeros_like(x)
    for t in range(len(x)):
        value = x[t]
        for k in range(len(a)):
            value -= 0.2 * a[k] * y.get((t - 1 - k,))
        y[t] = value
    return y


@ow.op
def elman(x: Tensor, u: Tensor, w: Tensor) -> Tensor:
    T, B, _ = x.shape
    y = zeros((T, B, len(w)), x.dtype)
    h = zeros((B, len(w)), x.dtype)
    for t in range(T):
        h = tanh(x[t] @ u + 0.2 * (h @ w))
        y[t] = h
    return y


@ow.op
def lstm(x: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
    H = len(w)
    state = zeros((x.shape[1], H), x.dtype), zeros((x.shape[1], H), x.dtype)
    for step in x:
        h, c = state
        gates = step + 0.3 * (h @ w)
        i, f, o = sigmoid(gates[:, :H]), sigmoid(gates[:, H : 2 * H]), sigmoid(gates[:, 3 * H :])
        c = f * c + i * tanh(gates[:, 2 * H : 3 * H])
        state = o * tanh(c), c
    return state


@ow.op
def state_space(x: Tensor, dt: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    y = zeros_like(x)
    for b in range(len(x)):
        h = zeros_like(A)
        for t in range(x.shape[1]):
            h = exp(-abs(dt[b, t, :, None] * A)) * h + (dt[b, t] * x[b, t])[:, None] * B[b, t]
            y[b, t] = h @ C[b, t]
    return y


def softmin(a, b, c):
    least = min(a, b, c)
    return least - log(exp(least - a) + exp(least - b) + exp(least - c))


@ow.op
def warping(cost: Tensor) -> Tensor:
    B, N, M = cost.shape
    R = full((B, N + 1, M + 1), 1e4, cost.dtype)
    R[:, 0, 0] = 0
    for b, i, j in grid(B, range(1, N + 1), range(1, M + 1)):
        R[b, i, j] = cost[b, i - 1, j - 1] + softmin(
            R[b, i - 1, j], R[b, i, j - 1], R[b, i - 1, j - 1]
        )
    return R[:, N, M]


@ow.op
def render(density: Tensor, rgb: Tensor, splits: Tensor) -> tuple[Tensor, Tensor]:
    colour = zeros((len(splits) - 1, 3), rgb.dtype)
    weights = zeros_like(density)
    for r in range(len(colour)):
        light = 1.0
        for s in range(splits[r], splits[r + 1]):
            alpha = sigmoid(density[s])
            weights[s] = light * alpha
            colour[r] += light * alpha * rgb[s]
            light *= 1 - alpha
            if light < 0.1:
                break
    return colour, weights


@ow.op
def segment_scan(x: Tensor, splits: Tensor) -> Tensor:
    y = zeros_like(x)
    for r in range(len(splits) - 1):
        h = 0.0
        for s in range(splits[r], splits[r + 1]):
            h = tanh(h + x[s])
            y[s] = h
    return y


@ow.op
def newton_root(x: Tensor) -> Tensor:
    y = zeros_like(x)
    for i in range(len(x)):
        target = 1 + 9 * x[i] * x[i]
        root = target
        while abs(root * root - target) > 1e-3:
            root = (root + target / root) / 2
        y[i] = root
    return y


@ow.op
def viterbi(emit: Tensor, move: Tensor) -> tuple[Tensor, Tensor]:
    T, S = emit.shape
    score = full((T + 1, S), -inf, emit.dtype)
    score[0] = 0
    back = zeros((T, S), int64)
    for t in range(T):
        for s in range(S):
            back[t, s] = (score[t] + move[:, s]).argmax()
            for k in range(S):
                score[t + 1, s] = max(score[t + 1, s], score[t, k] + move[k, s] + emit[t, s])
    path = zeros(T, int64)
    state = score[T].argmax()
    for t in reversed(range(T)):
        path[t] = state
        state = back[t, state]
    return score[T].max(), path


@ow.op
def cholesky(x: Tensor) -> Tensor:
    n = len(x)
    A = x @ x.T
    L = zeros_like(A)
    for i in range(n):
        for j in range(i + 1):
            s = sum(L[i, k] * L[j, k] for k in range(j))
            if i == j:
                L[i, j] = sqrt(A[i, i] + 1 - s)
            else:
                L[i, j] = (A[i, j] - s) / L[j, j]
    return L


@ow.op
def insertion_sort(x: Tensor) -> Tensor:
    a = x.copy()
    for i in range(1, len(a)):
        j = i
        while j > 0 and a[j - 1] > a[j]:
            a[j - 1], a[j] = a[j], a[j - 1]
            j -= 1
    return a


def find(parent, i):
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@ow.op
def components(edges: Tensor, count: int) -> Tensor:
    parent = zeros(count, int32)
    for i in range(count):
        parent[i] = i
    for a, b in edges:
        a, b = find(parent, a), find(parent, b)
        if a != b:
            parent[max(a, b)] = min(a, b)
    labels = zeros(count, int32)
    for i in range(count):
        labels[i] = find(parent, i)
    return labels


@ow.op
def greedy_points(x: Tensor) -> tuple[Tensor, Tensor]:
    keep = full(len(x), -1, int64)
    dropped = zeros(len(x), bool)
    count = 0
    for i in range(len(x)):
        if not dropped[i]:
            keep[count] = i
            count += 1
            dropped |= ((x - x[i]) ** 2).sum(1) < 0.5
    return keep, count


def search(table, value):
    low, high = 0, len(table)
    while True:
        if low >= high:
            return low
        middle = (low + high) // 2
        if table[middle] < value:
            low = middle + 1
        else:
            high = middle


@ow.op
def binary_search(table: Tensor, x: Tensor) -> Tensor:
    y = zeros(len(x), int64)
    for i in range(len(x)):
        y[i] = search(table, x[i])
    return y


@ow.op
def first_above(x: Tensor) -> Tensor:
    for i, j in grid(*x.shape):
        if x[i, j] > 1.5:
            return x[i, j] * x[i]
    return zeros(x.shape[1], x.dtype)


@ow.op
def relax(x: Tensor) -> tuple[Tensor, Tensor]:
    u, v = x.copy(), x.copy()
    rounds = 0
    for _ in range(len(x)):
        v[1:-1] = (u[:-2] + u[2:]) / 2
        rounds += 1
        if abs(u - v).sum() < 20:
            break
        u, v = v, u
    else:
        rounds = -1
    return u, rounds


@ow.op
def shortest_paths(x: Tensor) -> Tensor:
    d = abs(x)
    for k, i, j in grid(len(d), len(d), len(d)):
        d[i, j] = min(d[i, j], d[i, k] + d[k, j])
    return d


@ow.op
def edit_distance(a: Tensor, b: Tensor) -> Tensor:
    previous = zeros(len(b) + 1, int64)
    for j in range(len(b) + 1):
        previous[j] = j
    for i in range(len(a)):
        current = zeros_like(previous)
        current[0] = i + 1
        for j in range(len(b)):
            current[j + 1] = min(current[j] + 1, previous[j + 1] + 1, previous[j] + (a[i] != b[j]))
        previous = current
    return previous[-1]


@ow.op
def discounted_loss(reward: Tensor) -> Tensor:
    loss = 0.0
    for b in range(len(reward)):
        value = 0.0
        for t in range(reward.shape[1] - 1, -1, -1):
            value = reward[b, t] + 0.9 * value
            loss += value * value
    return loss


@ow.op
def symmetrise(x: Tensor) -> Tensor:
    d = x.copy()
    for i in range(len(d)):
        for j in range(i):
            d[j, i] = d[i, j]
    return d


@ow.op
def running_peak(x: Tensor) -> Tensor:
    y = zeros_like(x)
    peak = full(x.shape[1], -inf, x.dtype)
    for t in range(len(x)):
        peak = maximum(peak, x[t])
        y[t] = where(x[t] < 0, peak, x[t])
    return y


def surrogate(v, dy):
    return dy / (1 + v * v)


@ow.op(gradient=surrogate)
def spike(v: Tensor) -> Tensor:
    return floor(sigmoid(v) + 0.5)


@ow.op
def spiking(x: Tensor) -> Tensor:
    """Its gradient is not its slope."""
    y = zeros_like(x)
    v = zeros(x.shape[1], x.dtype)
    for t in range(len(x)):
        v = 0.9 * v + x[t]
        fired = spike(v - 1)
        v = v - fired
        y[t] = fired
    return y


def ragged(*shapes):
    return lambda rng, n: [*normals(*shapes)(rng, n), splits_of(rng, n)]


def small_square(rng, n):
    return [rng.normal(size=(min(n, 9), min(n, 9)))]


# For each op, a function from a generator and a length to its arguments, with float64 floats.
CALLS = {
    running_sum: normals([None]),
    moving_average: normals([19, None], [1]),
    recursive_filter: normals([None], [3]),
    elman: normals([None, 5, 6], [6, 9], [9, 9]),
    lstm: normals([None, 3, 20], [5, 20]),
    state_space: normals([2, None, 9], [2, None, 9], [9, 5], [2, None, 5], [2, None, 5]),
    warping: normals([10, None, 6]),
    render: ragged([None], [None, 3]),
    segment_scan: ragged([None]),
    newton_root: normals([None]),
    viterbi: normals([None, 5], [5, 5]),
    cholesky: small_square,
    insertion_sort: normals([None]),
    components: lambda rng, n: [rng.integers(0, 50, (n, 2)), 50],
    greedy_points: normals([None, 2]),
    binary_search: lambda rng, n: [np.sort(rng.normal(size=n)), rng.normal(size=21)],
    first_above: normals([None, 5]),
    relax: normals([None]),
    shortest_paths: small_square,
    edit_distance: lambda rng, n: [rng.integers(0, 3, n), rng.integers(0, 3, 11)],
    discounted_loss: normals([9, None]),
    symmetrise: small_square,
    running_peak: normals([None, 11]),
    spiking: normals([None, 7]),
}
