"""What the optimiser must keep: empty sums, skipped terms, NaN, overflow, wrapping and rounding."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nested_sums
import opwright as ow
from comparison import normal
from language.short_ops import op_of
from opwright import _testing
from steps import forward_steps, written


def product_op(term, guard="True", extra=""):
    body = f"""
        c = zeros((a.shape[0], b.shape[1]), a.dtype)
        for i, j, k in grid(a.shape[0], b.shape[1], a.shape[1]):
            if {guard}:
                c[i, j] += {term}
        return c
    """
    return op_of(f"a, b{extra}", body)


@pytest.mark.parametrize("size", [5, 70])
def test_a_factor_is_not_applied_to_a_sum_with_no_terms(size):
    ones = np.ones((size, size), np.float32)
    op = product_op("a[i, k] * b[k, j] / (j - i)", "i <= k < j")
    c, pullback = ow.vjp(op, ones, ones)
    assert_allclose(c, np.triu(ones, 1), rtol=1e-6)
    i, j, k = np.ogrid[:size, :size, :size]
    shares = ((i <= k) & (k < j)) / np.maximum(j - i, 1)
    gradients = pullback(ones)
    assert_allclose(gradients["a"], shares.sum(1), rtol=1e-5)
    assert_allclose(gradients["b"], shares.sum(0).T, rtol=1e-5)


@pytest.mark.parametrize("last", ["s[k]", "s[i]", "s[i] + 0 * s[j]"])
@pytest.mark.parametrize("sign", [1, -1], ids=["overflow", "underflow"])
def test_factors_are_not_regrouped_out_of_range(last, sign):
    op = product_op(f"exp(a[i, k]) * exp(b[k, j]) * exp({last})", extra=", s")
    a, b, s = (np.full(n, sign * v, np.float32) for n, v in [((5, 5), 60), ((5, 5), -80), (5, 60)])
    assert_allclose(op(a, b, s), 5 * np.exp(sign * 40.0), rtol=1e-5)


def test_a_chain_in_an_odd_order_is_nested_and_stays_in_range():
    body = """
        n = a.shape[0]
        y = zeros((n, n), a.dtype)
        for i, j, k, l in grid(n, n, n, n):
            y[i, l] += a[i, j] * c[k, l] * b[j, k]
        return y
    """
    op, n = op_of("a, b, c", body), 24
    a, b, c = (np.full((n, n), v, np.float32) for v in (1e25, 1e25, 1e-35))
    assert_allclose(op(a, b, c), n * n * 1e15, rtol=1e-5)
    assert_allclose(op(c, b, a), n * n * 1e15, rtol=1e-5)
    assert _testing.arithmetic(op, a, b, c).forward < 8 * n**3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", nested_sums.FORMS)
def test_a_nested_sum_has_the_value_of_its_terms(name, dtype):
    op, calls = nested_sums.op_and_calls(name, dtype)
    for case, arguments in calls.items():
        with np.errstate(all="ignore"):
            expected = op.reference(*arguments)
        assert np.isnan(expected).any() == (case == "infinity") and not np.isinf(expected).any()
        assert_allclose(op(*arguments), expected, rtol=1e-4, err_msg=case)


def test_a_sum_that_is_computed_again_keeps_its_start_and_its_derivatives():
    body = """
        y = s * 1e38
        for i, k in grid(len(s), len(a)):
            y[i] += a[k] * s[i]
        return y * (y / 1e30)
    """
    op = op_of("a, s", body)
    a, s = np.full(40, 1e38, np.float32), np.full(3, 1e-10, np.float32)
    y, pullback = ow.vjp(op, a, s, wrt=["a"])
    assert_allclose(y, 4.1e29**2 / 1e30, rtol=1e-5)
    slope = 2 * 4.1e29 / 1e30 * 1e-10
    assert_allclose(pullback(np.ones(3, np.float32))["a"], 3 * slope, rtol=1e-5)
    _, tangent = ow.jvp(op, a, s, tangents={"a": np.ones(40, np.float32)})
    assert_allclose(tangent, 40 * slope, rtol=1e-5)


def test_a_mean_that_divides_each_term_does_not_overflow():
    op = op_of("x", "return sum(x[i] / x.shape[0] for i in range(x.shape[0]))")
    assert_allclose(op(np.full(1000, 3e38, np.float32)), 3e38, rtol=1e-5)


def test_a_zero_fill_times_an_infinity_is_nan(run):
    body = """
        y = zeros(x.shape, x.dtype)
        for i, r in grid(x.shape[0], w.shape[0]):
            y[i] += x.get(i + r) * w[r]
        return y
    """
    y = run(op_of("x, w", body), np.ones(40, np.float32), np.float32([1, 1, np.inf]))
    assert_array_equal(y, [np.inf] * 38 + [np.nan] * 2)


def test_a_separate_sum_is_added_whole_to_a_large_total():
    body = """
        t = zeros(total.shape, total.dtype)
        for j in range(ids.shape[0]):
            t[ids[j]] += 1.0
        return total + t
    """
    y = op_of("total, ids", body)(np.full(3, 2**24, np.float32), np.zeros(100, np.int64))
    assert y.tolist() == [2**24 + 100, 2**24, 2**24]


def test_a_scatter_that_never_collides_adds_to_the_total_in_place(rng):
    body = """
        t = zeros(total.shape, total.dtype)
        for i in range(len(ids)):
            t[i, ids[i]] += 0.5
        return total + t
    """
    op, total, ids = op_of("total, ids", body), normal(rng, 30, 20), rng.integers(0, 20, 30)
    assert_array_equal(op(total, ids), total + np.eye(20, dtype=np.float32)[ids] / 2)
    assert "t" not in written(forward_steps(op, total, ids))


def test_a_scattered_gradient_is_added_whole_to_a_large_one():
    op = op_of("x, ids", "return (x * 2**24).sum() + x[ids].sum()")
    _, pullback = ow.vjp(op, np.ones(3, np.float32), np.zeros(100, np.int64))
    assert pullback(np.float32(1))["x"].tolist() == [2**24 + 100, 2**24, 2**24]


@pytest.mark.parametrize(
    "expression",
    [
        "(h * h * 1664525 + 1013904223) % 5",
        "(h * h * 1664525 + 3) // 5",
        "1 * (h * h * 1664525 >= 0) + 2 * (h * h * 48271 + i * 2**60 >= h * h * 48271)",
        "maximum(h * h * h * h, 0) + abs(h * h * 1664525)",
    ],
)
@pytest.mark.parametrize("h", ["i * seed", "stored[i]", "(i + start[0]) * 1"])
def test_proofs_allow_for_integers_that_wrap(expression, h):
    body = f"""
        stored, y = arange(8) * seed, zeros((8,), int64)
        for i in range(8):
            h = {h}
            y[i] = {expression}
        return y
    """
    op, i = op_of("start, seed: int", body), np.arange(8)
    for seed in (3, 123456789, 3):
        names = {"i": i, "seed": seed, "stored": i * seed, "start": [seed], "maximum": np.maximum}
        expected = eval(expression, names | {"h": eval(h, names)})
        assert_array_equal(op(np.array([seed]), seed), expected)


@pytest.mark.parametrize(
    ("count", "wraps"), [("n * n * n", 2**21), ("len(x) * n * n", 2**31), ("n + n", 2**62)]
)
def test_a_count_is_taken_for_positive_only_where_it_cannot_wrap(count, wraps):
    op = op_of("x, n: int", f"assert n >= 0\nreturn x >> ({count})")
    x = np.int64([-1, 2**40])
    assert_array_equal(op(x, 2), x >> eval(count, {"x": x, "n": 2}))
    with pytest.raises(ValueError, match="negative count"):
        op(x, wraps)


def test_iterations_are_taken_apart_only_where_their_stride_cannot_wrap():
    body = """
        assert step > 0
        y = zeros((4,))
        for i in range(len(x)):
            if 0 <= i * step < 4:
                y[i * step] += x[i]
                y[i * step] *= 2
        return y
    """
    op, x = op_of("x, step: int", body), np.float32([1, 2, 3, 4, 5])
    assert op(x, 2).tolist() == [2, 0, 4, 0]
    assert "sequential" not in op.explain(x, 2)
    # 4 * step wraps to 0, so the last iteration meets the first.
    assert op(x, 2**62).tolist() == [14, 0, 0, 0]


def test_a_loop_that_starts_from_data_may_count_high():
    body = "return sum((j * j * 1664525 + 3) % 5 for j in range(s[0], s[0] + s[1]))"
    j = np.arange(2**40 + 1, 2**40 + 21)
    assert op_of("s", body)(np.array([j[0], 20])) == ((j * j * 1664525 + 3) % 5).sum()


def test_a_mask_that_vanishes_inside_does_not_change_the_rounding(rng):
    body = """
        n = x.shape[0]
        y = zeros((n,), x.dtype)
        for i, r in grid(n, w.shape[0]):
            y[i] += x.get(i + r) * w[r] * (i + r < n)
        return y
    """
    op, x, w = op_of("x, w", body), normal(rng, 100_003), normal(rng, 5)
    results = []
    for threads in (1, 2, 7):
        ow.set_num_threads(threads)
        results.append(op(x, w).tobytes())
    assert len(set(results)) == 1


DROPPING = {
    "where": "return where(keep[:, None], tanh(log(x) @ w), 0)",
    "ragged loop": """
        z, y = tanh(log(x) @ w), zeros((x.shape[0], w.shape[1]), x.dtype)
        for i, j in grid(*y.shape):
            for _ in range(int(keep[i])):
                y[i, j] += z[i, j]
        return y
    """,
}


@pytest.mark.parametrize("spelling", DROPPING)
def test_a_dropped_row_reaches_no_derivative(rng, spelling):
    op, keep = op_of("x, w, keep", DROPPING[spelling]), np.arange(9) % 3 > 0
    x, w, dy = np.exp(normal(rng, 9, 6)), normal(rng, 6, 7) / 4, normal(rng, 9, 7)

    def derivatives(x):
        first, pullback = ow.vjp(ow.adjoint(op), x, w, keep, [dy])
        second = pullback(*map(np.ones_like, first))
        return [*first, second["x"], second["w"]]

    spoiled = x.copy()
    spoiled[~keep] = [0, np.nan, np.inf, -1, 0, 1]
    for actual, expected in zip(derivatives(spoiled), derivatives(x), strict=True):
        assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, equal_nan=False)


def test_a_loop_that_never_runs_leaks_no_nan():
    body = """
        z, y = sqrt(x) * 2, zeros(x.shape, x.dtype)
        for i, _ in grid(x.shape[0], n):
            y[i] += z[i]
        return y
    """
    x = np.float32([0, -1, np.nan, 4])
    assert ow.vjp(op_of("x, n: int", body), x, 0)[1](np.ones_like(x))["x"].tolist() == [0] * 4


@pytest.mark.parametrize("size", [64, 203])
def test_a_store_whose_address_is_the_same_in_all_lanes(rng, size):
    body = """
        y = zeros(((x.shape[0] + 7) // 8,), x.dtype)
        for i in range(x.shape[0]):
            y[i // 8] = x[i]
        return y
    """
    x, last = normal(rng, size), np.minimum(np.arange(7, size + 7, 8), size - 1)
    y, pullback = ow.vjp(op_of("x", body), x)
    assert_array_equal(y, x[last])
    assert_array_equal(np.flatnonzero(pullback(np.ones_like(y))["x"]), last)


def test_the_gradient_of_a_ragged_minimum_over_quotients():
    body = """
        y = zeros((6, x.shape[1]), x.dtype)
        for i in range(6):
            for j in range(1, s[0]):
                y[i, j] = min(x[(i + k) // 3, j] for k in range(j))
        return y
    """
    x = -np.arange(9, dtype=np.float32).reshape(3, 3)
    y, pullback = ow.vjp(op_of("x, s", body), x, np.array([3]))
    assert pullback(np.ones_like(y))["x"].tolist() == [[0, 3, 2], [0, 3, 3], [0, 0, 1]]


def test_a_store_through_broadcast_indices(rng):
    body = """
        y, n = zeros((3,), x.dtype), zeros((3,), x.dtype)
        for i in range(x.shape[0]):
            y[ids[i]] = x[i]
            n[ids[i]] += 1
        return y, n
    """
    x = normal(rng, 100)
    y, n = op_of("x, ids", body)(x, np.broadcast_to(np.int64(1), 100))
    assert (y.tolist(), n.tolist()) == ([0, x[-1], 0], [0, 100, 0])


@pytest.mark.parametrize("shape", [(2**22,), (2**17, 24)])
@pytest.mark.parametrize("period", [1, 2, 256])
def test_the_error_of_a_scatter_does_not_grow(shape, period):
    data, ids = np.full(shape, 0.1, np.float32), np.arange(shape[0]) % period
    results = []
    for threads in (1, 3):
        ow.set_num_threads(threads)
        results.append(ow.ops.unsorted_segment_mean(data, ids, 100_000))
    assert_allclose(results[0][:period], 0.1, rtol=1e-5)
    assert_array_equal(*results)


def test_a_scatter_that_is_fused_by_chunks_is_accurate():
    body = """
        y = zeros((5000,), x.dtype)
        m = exp(x - x.mean(1, keepdims=True)).sum(1)
        for j in range(x.shape[0]):
            y[ids[j]] += m[j] * 0.01
        return y
    """
    y = op_of("x, ids", body)(np.ones((2**20, 9), np.float32), np.zeros(2**20, np.int32))
    assert_allclose(y[0], 2**20 * 0.09, rtol=1e-5)


def test_the_gradient_through_ragged_loops_is_accurate():
    body = """
        y = zeros((s.shape[0] - 1,), x.dtype)
        for b in range(y.shape[0]):
            for j in range(s[b], s[b + 1]):
                y[b] += x[j] * w[j - s[b]]
        return y
    """
    w, x = np.ones(50_000, np.float32), np.full(2**21, 0.1, np.float32)
    y, pullback = ow.vjp(op_of("w, x, s", body), w, x, np.arange(0, len(x) + 1, 2))
    assert_allclose(pullback(np.ones_like(y))["w"][:2], 2**20 * 0.1, rtol=1e-5)


@pytest.mark.parametrize("sparse", [(), ["table"]])
def test_the_gradient_of_a_hot_row_is_accurate(sparse):
    table, ids = np.ones((50_000, 8), np.float32), np.full(500_000, 7)
    splits = np.arange(0, len(ids) + 1, 5)
    y, pullback = ow.vjp(ow.ops.embedding_bag, table, ids, splits, sparse=sparse)
    gradient = pullback(np.full_like(y, 0.1))["table"]
    assert_allclose((gradient.to_dense() if sparse else gradient)[7], 50_000, rtol=1e-5)


def test_explain_gives_no_two_things_one_name():
    body = """
        y = zeros((x.shape[0],), x.dtype)
        for i in range(x.shape[0]):
            row = sum(x[i, k] for k in range(x.shape[1]))
            y[i] = sum(x[i, k] * row for k in range(x.shape[1])) + max(x[i, k] for k in range(9))
        for i in range(x.shape[0]):
            y[i] += sum(sum(x[k, j] for k in range(i)) for j, k in grid(9, 9))
        return y
    """
    lines = op_of("x", body).explain(np.ones((9, 9), np.float32)).splitlines()
    arrays = [line.split("| ")[1].split(":")[0] for line in lines if ": float32[" in line]
    assert len(arrays) == len(set(arrays)) > 2
    for line in lines:
        if line.lstrip().startswith("loops "):
            variables = line.split("loops ")[1].split(";")[0].split(", ")
            assert len(variables) == len(set(variables))


def test_an_infinity_meets_each_term_of_an_axis_that_one_operand_has():
    op = op_of("a, b", 'return einsum("a,az->a", a, b)')
    arguments = np.array([np.inf, np.inf]), np.array([[2.0, -1.0], [2.0, 1.0]])
    for run in (op, op.reference):
        assert_allclose(run(*arguments), [np.nan, np.inf])


def test_an_integer_is_known_to_equal_itself():
    op = op_of("x, n", "return max((x[i] if n[i] != n[i] else n[i]) for i in range(len(n)))")
    for n in (np.int32([1, 3]), np.float32([1, 3])):
        actual, expected = (run(np.zeros(2), n) for run in (op, op.reference))
        assert actual == expected == 3 and actual.dtype == expected.dtype


@pytest.mark.parametrize("shape", [(35, 3, 2), (500, 8, 30)])
def test_a_chunks_own_sum_starts_afresh_beside_one_that_runs_across_chunks(shape, rng):
    body = """
        N, C, K = x.shape
        rows, flipped = zeros((N, C), x.dtype), zeros((N, C), x.dtype)
        for i, c, k in grid(N, C, K):
            v = exp(x[i, c, k])
            rows[i, c] += v
            flipped[N - 1 - i, c] += v * x[i, c, k]
        return rows / rows.sum(1, keepdims=True), flipped
    """
    op = op_of("x", body)
    # The second call finds the first one's sums in its scratch memory.
    for x in rng.random((2, *shape), np.float32):
        shares, flipped = op(x)
        assert_allclose(shares, np.exp(x).sum(2) / np.exp(x).sum((1, 2))[:, None], rtol=1e-5)
        assert_allclose(flipped, (np.exp(x) * x).sum(2)[::-1], rtol=1e-5)


def test_a_thread_leaves_alone_the_elements_of_another_threads_band():
    body = """
        N, K = x.shape
        y = zeros((M, K), x.dtype)
        for i, k in grid(N, K):
            y[ids[i], k] += x[i, k]
            y[ids[N - 1 - i], 0] += x[i, k]
        return y
    """
    op = op_of("x, ids, M: int", body)
    # The result is too large for a copy per thread.
    x, ids = np.ones((20000, 16), np.float32), np.arange(20000) % 2 * 49999
    expected = np.zeros((50000, 16), np.float32)
    expected[[0, -1]] = 10000 + 160000 * (np.arange(16) == 0)
    ow.set_num_threads(7)
    for _ in range(10):
        assert_array_equal(op(x, ids, 50000), expected)
