"""Loop style and compile-time Python mean what they do in CPython."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow
from short_ops import op_of

X = np.array([[3, -1, 4, 1.5], [-5, 9, 2, -6], [0.5, 5, -3, 7]])


def per_row(statements):
    """An op in which the statements work out `result` for each row `r`."""
    loop = "\n    ".join(["for r in range(M):", *statements, "y[r] = result"])
    return f"M, N = x.shape\ny = zeros((M,), x.dtype)\n{loop}\nreturn y"


def softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


LOOPS = {
    "a filtered generator": (
        per_row(["result = sum(x[r, c] for c in range(N) if x[r, c] > 0 if c != 2)"]),
        [4.5, 9, 12.5],
    ),
    "a generator of two clauses": (
        per_row(["result = sum(x[r, a] * x[r, b] for a in range(N) for b in range(a))"]),
        (X.sum(1) ** 2 - (X**2).sum(1)) / 2,
    ),
    "a range with a step": (
        per_row(["result = sum(c * x[r, c] for c in range(N - 1, r - 1, -2))"]),
        [3.5, -9, 21],
    ),
    "iterating over a view": (per_row(["result = sum(v * v for v in x[r])"]), (X**2).sum(1)),
    "two accumulators": (
        per_row(
            [
                "total, count = 0.0, 0",
                "for c in range(N):",
                "    if x[r, c] <= 0:",
                "        continue",
                "    total += x[r, c]",
                "    count += 1",
                "result = total / count",
            ]
        ),
        [8.5 / 3, 5.5, 12.5 / 3],
    ),
    "branches that assign": (
        per_row(
            [
                "if x[r, 0] > 1:",
                "    result = x[r, 1]",
                "elif -1 < x[r, 0] < 1:",
                "    result = x[r, 2] * 2",
                "else:",
                "    result = 0",
            ]
        ),
        [-1, 0, -6],
    ),
    "any and all": (
        per_row(
            [
                "large = any(x[r, c] > 6 for c in range(N))",
                "bounded = all(abs(x[r, c]) < 8 for c in range(N))",
                "result = x[r, 0] * (large + 2 * bounded)",
            ]
        ),
        [6, -5, 1.5],
    ),
    "an argmax as an index": (
        per_row(["result = x[0, argmax(x[r, c] for c in range(N))]"]),
        [4, -1, 1.5],
    ),
    "a local list": (
        per_row(
            [
                "items = [x[r, 0]]",
                "for c in (1, 2):",
                "    items.append(items[-1] * x[r, c])",
                "result = items[-1] + len(items)",
            ]
        ),
        X[:, :3].prod(1) + 3,
    ),
    "a median": (per_row(["result = sorted(x[r, c] for c in range(N))[N // 2]"]), [3, 2, 5]),
    "a scratch array starts afresh": (
        per_row(
            [
                "bins = zeros((2,), x.dtype)",
                "for c in range(N):",
                "    bins[int(x[r, c] > 0)] += x[r, c]",
                "result = bins[0] * bins[1]",
            ]
        ),
        [-8.5, -121, -37.5],
    ),
    "a row is read once its sum is complete": (
        """
        y = zeros((x.shape[0],), x.dtype)
        for r in range(x.shape[0]):
            for c in range(x.shape[1]):
                y[r] -= x[r, c]
            y[r] /= r + 1
        return y
        """,
        -X.sum(1) / [1, 2, 3],
    ),
    "a softmax by rows": (
        """
        M, N = x.shape
        y = zeros((M, N), x.dtype)
        for r in range(M):
            largest = max(x[r, c] for c in range(N))
            for c in range(N):
                y[r, c] = exp(x[r, c] - largest)
            total = sum(y[r, c] for c in range(N))
            for c in range(N):
                y[r, c] /= total
        return y
        """,
        softmax(X),
    ),
    "a value is read before its array changes": (
        """
        y = x * 1
        before = y[0, 0]
        copy = y + 0
        y[0, 0] = 100
        return copy + before + y[0, 0]
        """,
        X + 103,
    ),
    "a view sees a later store": (
        """
        y = zeros(x.shape, x.dtype)
        row, column = y[1], y[:, 2]
        for c in range(x.shape[1]):
            row[c] = x[0, c]
        return column
        """,
        [0, 4, 0],
    ),
}

COMPILE_TIME = {
    "tuples": (
        """
        *batch, N = x.shape
        y = zeros((*batch, 2) + (1,) * (x.ndim - 1), x.dtype)
        for b in grid(*y.shape[:-2]):
            for k, c in enumerate((0, N - 1)):
                y[*b, k, 0] = x[*b, c]
        return y
        """,
        X[:, [0, 3], None],
    ),
    "zip and comprehensions": (
        """
        pairs = [(i, w * 2) for i, w in zip((2, 0, 1), (1, 10, 100)) if i in (0, 2)]
        return sum(x[i] * w for i, w in pairs)
        """,
        2 * X[2] + 20 * X[0],
    ),
    "an untaken branch is not compiled": (
        """
        axis = None
        if axis is not None or not isinstance(x.ndim, int) or len(x.shape) != 2:
            return x[0, 0, 0]
        return x if 1 < x.ndim <= 2 else x.no_such_method()
        """,
        X,
    ),
    "a loop over a tuple may carry state": (
        """
        y = zeros(x.shape, x.dtype)
        for coefficient in (2, -3, 1):
            y = y * x + coefficient
        return y
        """,
        2 * X**2 - 3 * X + 1,
    ),
    "a helper stores through a view": (
        """
        def add(target, source, scale=2):
            for i in range(source.shape[0]):
                target[i] += scale * source[i]

        y = zeros(x.shape[::-1], x.dtype)
        for r in range(x.shape[0]):
            add(y[:, r], x[r])
        return y
        """,
        2 * X.T,
    ),
    "a helper returns early": (
        "def leaky(v):\n    if v > 0:\n        return v\n    return v / 2\n"
        + per_row(["result = leaky(x[r, 0])"]),
        [3, -2.5, 0.5],
    ),
}
CASES = LOOPS | COMPILE_TIME


@pytest.mark.parametrize("case", CASES)
def test_the_value(run, case):
    body, expected = CASES[case]
    assert_allclose(run(op_of("x", body), X), expected, rtol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_the_gradient(case):
    ow.check_gradients(op_of("x", CASES[case][0]), X)


REBOUND = """
    y = x * 1
    view = y
    for i in range(n):
        {}
    {}[0] = 7
    return y, view
"""


@pytest.mark.parametrize("stored", ["y", "view"])
def test_a_name_that_an_empty_loop_would_rebind_still_shares_its_array(run, stored):
    op = op_of("x, n: int", REBOUND.format("view = view + 1", stored))
    x = np.zeros(2, np.float32)
    assert [result.tolist() for result in run(op, x, 0)] == [[7, 0], [7, 0]]
    expected = [[7, 0], [2, 2]] if stored == "y" else [[0, 0], [7, 2]]
    assert [result.tolist() for result in run(op, x, 2)] == expected


@pytest.mark.parametrize("stored", ["y", "view"])
def test_a_store_is_refused_if_data_says_whether_two_names_share_an_array(stored):
    op = op_of("x, n: int", REBOUND.format("if x[i] > 0: view = y.copy()", stored))
    with pytest.raises(ow.CompileError, match="two names for it"):
        op(np.zeros(20, np.float32), 20)


def test_an_empty_loop_leaves_a_name_sharing_its_array_with_a_list(run):
    body = """
        items = [x * 1]
        view = items[0]
        for i in range(n):
            view = view + 1
        items[0][0] = 7
        return view
    """
    op, x = op_of("x, n: int", body), np.zeros(2, np.float32)
    assert [run(op, x, n).tolist() for n in (0, 2)] == [[7, 0], [2, 2]]
