"""Every access is in range or raises, and the untaken side of a condition does neither."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from short_ops import FIRST_LINE, LENGTH, floats, op_of, repeated

X = np.arange(LENGTH, dtype=np.float32)


def indexed(statement):
    body = f"""
        n = x.shape[0]
        y = zeros((n,), x.dtype)
        for i in range(n):
            {statement}
        return y
    """
    return op_of("x, ids", body)


def ids_with(stray, position=LENGTH - 1):
    ids = np.arange(LENGTH)
    ids[position] = stray
    return ids


ACCESSES = {
    "y[i] = x[ids[i]]": "`x`",
    "y[ids[i]] = x[i]": "`y`",
    "y[ids[i]] += x[i]": "`y`",
    "y[ids[i]] = max(y[ids[i]], x[i])": "`y`",
}


@pytest.mark.parametrize("statement", ACCESSES)
@pytest.mark.parametrize("stray", [-1, LENGTH, 2**32, -(2**63), 2**63 - 1])
def test_an_index_from_data_is_checked(run, statement, stray):
    message = f"index {stray} is out of range for axis 0 of {ACCESSES[statement]}.* size {LENGTH}"
    assert_array_equal(run(indexed(statement), X, np.arange(LENGTH)), X)
    for position in (0, 20, LENGTH - 1):
        with pytest.raises(IndexError, match=message):
            run(indexed(statement), X, ids_with(stray, position))


def test_the_error_names_the_source_line():
    with pytest.raises(IndexError, match=rf"(?s)^rule\.py:{FIRST_LINE + 3}:.*y\[i\] = x\[ids"):
        indexed("y[i] = x[ids[i]]")(X, ids_with(-1))


@pytest.mark.parametrize(
    ("index", "stray"),
    [("i + 1", LENGTH), ("i - 1", -1), ("2 * i", r"\d+"), ("n", LENGTH), ("n - n - 1", -1)],
)
def test_a_computed_index_never_wraps(run, index, stray):
    with pytest.raises(IndexError, match=f"index {stray} is out of range"):
        run(indexed(f"y[i] = x[{index}]"), X, X)


def test_a_negative_constant_wraps(run):
    assert_array_equal(run(indexed("y[-2] = x[-1]"), X, X)[-2:], [LENGTH - 1, 0])
    with pytest.raises(IndexError, match="out of range"):
        run(indexed("y[i] = x[-3]"), X[:2], X)


def test_each_axis_is_checked_apart(run):
    op = op_of("x, i: int, j: int", "return x[i, j]")
    assert run(op, np.eye(3), 1, 1) == 1
    with pytest.raises(IndexError, match="index 3 is out of range for axis 1 of `x`"):
        run(op, np.eye(3), 0, 3)


def test_a_view_has_its_own_bounds(run):
    op = op_of("x, i: int", "return x[2:5][i]")
    assert run(op, X, 2) == 4
    for stray in (-1, 3):
        with pytest.raises(IndexError, match=f"index {stray} is out of range"):
            run(op, X, stray)


def test_an_array_of_indices_is_checked(run):
    with pytest.raises(IndexError, match="index -1 is out of range"):
        run(op_of("x, ids", "return x[ids]"), X, ids_with(-1))


def test_a_local_list_is_checked(run):
    op = indexed("y[i] = sorted(x[k] for k in range(3))[ids[i]]")
    assert_array_equal(run(op, X, np.arange(LENGTH) % 3), X % 3)
    with pytest.raises(IndexError):
        run(op, X, np.full(LENGTH, 3))


def test_an_access_is_checked_though_its_value_is_not_needed(run):
    with pytest.raises(IndexError):
        run(indexed("y[i] = x[ids[i]] * 0"), X, ids_with(LENGTH))


def test_derivatives_check_too():
    op = indexed("y[i] = x[ids[i]]")
    with pytest.raises(IndexError, match="index -1"):
        ow.vjp(op, X, ids_with(-1))
    with pytest.raises(IndexError, match="index -1"):
        ow.jvp(op, X, ids_with(-1), tangents={"x": X})
    with pytest.raises(IndexError, match="index -1"):
        ow.adjoint(op)(X, ids_with(-1), [X])


@pytest.mark.parametrize(
    "statement",
    [
        "y[i] = x[ids[i]] if 0 <= ids[i] < n else 0",
        "y[i] = x.get(ids[i], 0)",
        "if ids[i] >= 0 and ids[i] < n and x[ids[i]] > 0: y[i] = x[i]",
        "if not (ids[i] < 0 or ids[i] >= n or x[ids[i]] <= 0): y[i] = x[i]",
        "if 0 <= ids[i] < n: y[ids[i]] += x[i]",
        "y[i] = sum(x[ids[i]] for _ in range(1) if 0 <= ids[i] < n)",
        "y[i] = sum(x[ids[i]] for _ in range(int(ids[i] == i)))",
    ],
)
def test_the_untaken_side_never_raises(run, statement):
    for stray in (-1, LENGTH, 2**61, -(2**63)):
        assert_array_equal(run(indexed(statement), X, ids_with(stray, 20)), X * (X != 20))


@pytest.mark.parametrize("fault", ["y[i] = x.shape[5]", "raise IndexError('no')"])
def test_a_loop_that_always_raises_does_so_only_if_it_runs(run, fault):
    body = f"""
        y, total = x.copy(), 1
        for i in range(n):
            total += 1
            {fault}
        return y + total
    """
    op = op_of("x, n: int", body)
    assert_array_equal(run(op, X, 0), X + 1)
    with pytest.raises(IndexError):
        run(op, X, 2)


def test_the_untaken_side_neither_divides_nor_asserts(run):
    body = """
        y = zeros(d.shape, int64)
        for i in range(d.shape[0]):
            if d[i] != 0:
                assert d[i] > 0, "negative"
                y[i] = 12 // d[i] + 12 % d[i]
        return y
    """
    assert_array_equal(run(op_of("d", body), repeated([0, 5], int)), repeated([0, 4], int))


def test_a_loop_that_does_not_run_reads_nothing(run):
    op = op_of("x, count: int", "return sum(x[5] * (1 // count) for _ in range(count))")
    assert run(op, floats(), 0) == 0
    with pytest.raises(IndexError):
        run(op, floats(), 1)


def test_get_fills_outside_every_axis(run):
    body = """
        y = zeros((4, 4), x.dtype)
        for i, j in grid(4, 4):
            y[i, j] = x.get((i - 1, j - 1), 7)
        return y
    """
    x = floats([1, 2], [3, 4])
    assert_array_equal(run(op_of("x", body), x), np.pad(x, 1, constant_values=7))
    assert_array_equal(run(op_of("x", body), x[:0]), np.full((4, 4), 7))


def test_bounds_from_data(run):
    body = """
        y = zeros((splits.shape[0] - 1,), x.dtype)
        for b in range(y.shape[0]):
            assert splits[b] <= splits[b + 1], f"bag {b} ends at {splits[b + 1]}"
            for j in range(splits[b], splits[b + 1]):
                y[b] += x[j]
        return y
    """
    op, x = op_of("x, splits", body), floats(1, 2, 4, 8, 16)
    assert_array_equal(run(op, x, np.array([0, 1, 1, 3, 3, 5, 5])), [1, 0, 6, 0, 24, 0])
    assert_array_equal(run(op, x, np.array([9, 9])), [0])
    with pytest.raises(ValueError, match="bag 1 ends at 2"):
        run(op, x, np.array([0, 3, 2, 5]))
    with pytest.raises(IndexError, match="index 5 is out of range"):
        run(op, x, np.array([0, 6]))
    with pytest.raises(IndexError, match="index -1 is out of range"):
        run(op, x, np.array([-1, 2]))
