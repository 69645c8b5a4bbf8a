"""Sums, determinism, NaN, empty reductions and colliding stores."""

import numpy as np
import pytest
from numpy import float32, inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from short_ops import LENGTH, floats, in_both_styles, op_of, repeated

SUMS = {
    "array": "return x.sum()",
    "mean": "return x.mean() * x.shape[0]",
    "generator": "return sum(x[i] for i in range(x.shape[0]))",
    "accumulator": """
        total = 0.0
        for i in range(x.shape[0]):
            total += x[i]
        return total
    """,
    "element": """
        y = zeros((1,), x.dtype)
        for i in range(x.shape[0]):
            y[0] += x[i]
        return y[0]
    """,
    "scatter": """
        y = zeros((2,), x.dtype)
        for i in range(x.shape[0]):
            y[int(x[i] > 5)] += x[i]
        return y[0]
    """,
    "columns": "return x.reshape(-1, 20).sum(0).sum()",
    "rows": "return x.reshape(2, -1).sum(1).sum()",
    "product": "return (x.reshape(2, -1) @ ones((x.shape[0] // 2, 2)) + 0)[:, 0].sum()",
}


@pytest.mark.parametrize("form", SUMS)
def test_the_error_of_a_sum_does_not_grow_with_its_length(run, form):
    # Added one by one in float32, these are off by 1.3e-4 of the total.
    total = run(op_of("x", SUMS[form]), np.full(20_000, 0.1, float32))
    assert total.dtype == float32
    assert_allclose(total, 2000, rtol=1e-5)


@pytest.mark.parametrize("form", SUMS)
def test_a_sum_of_ten_million(form):
    assert_allclose(op_of("x", SUMS[form])(np.full(10**7, 0.1, float32)), 10**6, rtol=1e-5)


def test_the_mean_of_ten_million_tenths(run):
    assert_allclose(run(op_of("x", "return x.mean()"), np.full(10**7, 0.1, float32)), 0.1, 1e-6)


@pytest.mark.parametrize("form", SUMS)
def test_the_same_bits_at_any_thread_count(rng, form):
    op, x = op_of("x", SUMS[form]), rng.normal(size=10**6).astype(float32)
    outcomes = set()
    for count in (1, 2, 7):
        ow.set_num_threads(count)
        outcomes.add(op(x).tobytes())
    assert len(outcomes) == 1


@pytest.mark.parametrize("form", SUMS)
def test_a_sum_keeps_nan_and_inf(run, form):
    x = np.ones(40, float32)
    x[37] = -inf
    assert run(op_of("x", SUMS[form]), x) == -inf
    x[2] = nan
    assert np.isnan(run(op_of("x", SUMS[form]), x))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("x * 0", [0, nan, nan]),
        ("x - x", [0, nan, nan]),
        ("x / x", [1, nan, nan]),
        ("1.0 * (x == x)", [1, 1, 0]),
        ("1.0 * (x != x)", [0, 0, 1]),
        ("where(x < 3, 1.0, 0.0) + where(x >= 3, 1.0, 0.0)", [1, 1, 0]),
        ("where(~(x < 3), 1.0, 0.0)", [0, 1, 1]),
        ("isnan(x) + 2.0 * isfinite(x)", [2, 0, 1]),
    ],
)
def test_nothing_assumes_that_values_are_finite(run, expression, expected):
    for op in in_both_styles("x", expression, "float32"):
        assert_array_equal(run(op, repeated([2, inf, nan])), repeated(expected))


EXTREMES = {
    "array": "return x.max()",
    "generator": "return max(x[i] for i in range(x.shape[0]))",
    "accumulator": """
        best = x[0]
        for i in range(x.shape[0]):
            best = max(best, x[i])
        return best
    """,
    "scatter": """
        y = full((2,), x[0])
        for i in range(x.shape[0]):
            y[int(x[i] > 99)] = max(y[int(x[i] > 99)], x[i])
        return y[0]
    """,
    "columns": "return (x[:, None] + zeros(20)).max(0)[19]",
}


@pytest.mark.parametrize("form", EXTREMES)
@pytest.mark.parametrize("function", ["max", "min"])
def test_max_and_min_propagate_nan_from_any_position(run, rng, form, function):
    op, x = op_of("x", EXTREMES[form].replace("max", function)), floats(*rng.normal(size=LENGTH))
    assert run(op, x) == getattr(x, function)()
    for position in range(LENGTH):
        assert np.isnan(run(op, np.where(np.arange(LENGTH) == position, float32(nan), x)))


@pytest.mark.parametrize("function", ["maximum", "minimum"])
def test_nan_wins_on_either_side(run, function):
    a, b = repeated([nan, 1, nan, inf]), repeated([1, nan, nan, nan])
    for op in in_both_styles("a, b", f"{function}(a, b)", "float32"):
        assert np.isnan(run(op, a, b)).all()


def test_argmax_gives_the_first_best_or_the_first_nan(run):
    items = "(x[i] for i in range(x.shape[0]))"
    op = op_of("x", f"return x.argmax(), argmax{items}, x.argmin(), argmin{items}")
    assert run(op, repeated([2, 1, 3, 3, 1])) == (2, 2, 1, 1)
    assert run(op, repeated([2, inf, -inf, nan, nan])) == (3, 3, 3, 3)
    assert run(op, repeated([-inf])) == (0, 0, 0, 0)


@pytest.mark.parametrize("length", ["2", "5", "9", "40", "x.shape[1]"])
@pytest.mark.parametrize("reverse", [False, True])
def test_sorting_is_stable_with_nan_largest(run, rng, length, reverse):
    body = f"""
        values, order = zeros(x.shape, x.dtype), zeros(x.shape, int64)
        for r in range(x.shape[0]):
            ranked = sorted((x[r, i] for i in range({length})), reverse={reverse})
            places = argsort((x[r, i] for i in range({length})), reverse={reverse})
            for i in range({length}):
                values[r, i], order[r, i] = ranked[i], places[i]
        return values, order, sort(x, reverse={reverse}), argsort(x, reverse={reverse})
    """
    count = int(length) if length.isdigit() else 70
    x = rng.choice(floats(nan, -nan, inf, -inf, 0.0, -0.0, 1, -1), (19, count))
    keys = np.nan_to_num(x, nan=3, posinf=2, neginf=-2)
    expected = np.argsort(-keys if reverse else keys, kind="stable")
    values, order, array_values, array_order = run(op_of("x", body), x)
    assert_array_equal([order, array_order], [expected] * 2)
    assert_array_equal([values, array_values], [np.take_along_axis(x, expected, 1)] * 2)


@pytest.mark.parametrize(
    ("reduction", "identity"),
    [("sum", 0), ("prod", 1), ("max", -inf), ("min", inf), ("any", False), ("all", True)],
)
def test_an_empty_reduction_gives_its_identity(run, reduction, identity):
    item = "x[i] > 0" if isinstance(identity, bool) else "x[i]"
    clauses = f"{item} for i in range(x.shape[0])"
    expected = np.array(identity, bool if isinstance(identity, bool) else float32)
    for body, x in [
        (f"return x.{reduction}()", floats()),
        (f"return {reduction}({clauses})", floats()),
        (f"return {reduction}({clauses} if x[i] > 9)", floats(1, 2)),
    ]:
        assert_array_equal(run(op_of("x", body), x), expected, strict=True)


def test_an_empty_reduction_of_integers(run):
    op = op_of("x", "return x.sum(), x.max(), x.min()")
    assert run(op, np.zeros(0, np.int16)) == (0, -(2**15), 2**15 - 1)


def test_default_counts_only_where_there_is_no_item(run):
    op = op_of("x", "return max((x[i] for i in range(x.shape[0]) if x[i] < 0), default=7)")
    found = [run(op, x) for x in (floats(), floats(1), floats(1, -3), floats(-inf))]
    assert found == [7, 7, -3, -inf]


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)], ids=str)
def test_size_zero_works_everywhere(run, shape):
    op = op_of("x", "return exp(x), x.sum(0), x.T @ x, sort(x), x.max(1), x[1:, ::-1], x.mean()")
    x = np.zeros(shape, float32)
    expected = [x, x.sum(0), x.T @ x, x, x.max(1, initial=-inf), x[1:], float32(nan)]
    for actual, wanted in zip(run(op, x), expected, strict=True):
        assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("length", range(34))
def test_every_vector_tail(run, length):
    op = op_of("x", "return x * 2, x.sum(1), x.sum(0), x.max(1), x[:, ::-1] + 0")
    x = -np.arange(1, 9 * length + 1, dtype=float32).reshape(9, length)
    expected = [x * 2, x.sum(1), x.sum(0), x.max(1, initial=-inf), x[:, ::-1]]
    for actual, wanted in zip(run(op, x), expected, strict=True):
        assert_array_equal(actual, wanted)


COLLISIONS = {
    "from data": ("i, j in grid(M, N)", "ids[i, j]"),
    "columns first": ("j, i in grid(N, M)", "i + j"),
    "rows first": ("i, j in grid(M, N)", "i + j"),
    "an ignored loop": ("i, j in grid(M, N)", "j"),
    "floor division": ("i, j in grid(M, N)", "j // 3"),
    "backwards": ("i, j in grid(range(M - 1, -1, -1), N)", "ids[i, j]"),
}


@pytest.mark.parametrize("collision", COLLISIONS)
def test_the_last_write_wins_and_alone_gets_the_gradient(run, rng, collision):
    loops, index = COLLISIONS[collision]
    body = f"""
        M, N = x.shape
        y = full((M + N,), -1.0)
        for {loops}:
            if x[i, j] % 5 != 0:
                y[{index}] = x[i, j]
        return y
    """
    op, (M, N) = op_of("x, ids", body), (11, LENGTH)
    x, ids = np.arange(M * N, dtype=float32).reshape(M, N), rng.integers(0, 9, (M, N))
    rows = range(M - 1, -1, -1) if collision == "backwards" else range(M)
    visits = [(i, j) for i in rows for j in range(N)]
    expected = np.full(M + N, -1)
    for i, j in sorted(visits, key=lambda v: v[1]) if loops[0] == "j" else visits:
        if x[i, j] % 5:
            expected[eval(index)] = x[i, j]
    y = run(op, x, ids)
    assert_array_equal(y, expected)
    assert_array_equal(ow.vjp(op, x, ids)[1](y)["x"], x * np.isin(x, expected))


def test_two_statements_collide_in_loop_order(run):
    body = """
        y = zeros((x.shape[0] + 1,), x.dtype)
        for i in range(x.shape[0]):
            y[i] = x[i]
            y[i + 1] = -x[i]
        return y
    """
    op, x = op_of("x", body), floats(1, 2, 3)
    assert_array_equal(run(op, x), [1, 2, 3, -3])
    assert_array_equal(ow.vjp(op, x)[1](floats(1, 2, 4, 8))["x"], [1, 2, -4])


def test_the_last_write_wins_across_threads(rng):
    body = """
        y = zeros((9,), x.dtype)
        for i in range(x.shape[0]):
            y[ids[i]] = x[i]
        return y
    """
    x, ids = np.arange(10**6, dtype=float32), np.sort(rng.integers(0, 9, 10**6))
    ow.set_num_threads(7)
    assert_array_equal(op_of("x, ids", body)(x, ids), np.bincount(ids).cumsum() - 1)


@pytest.mark.parametrize("items", ["(x.max() for _ in range(1))", "[cast(x[0], int32)]", "x[:1]"])
def test_the_max_of_one_integer_is_as_wide_as_that_of_two(run, items):
    result = run(op_of("x", f"return max({items})"), np.array([3, 2], np.int32))
    assert (result, result.dtype) == (3, np.int64)


@pytest.mark.parametrize("method", ["max", "min"])
@pytest.mark.parametrize(
    "shifts", [[1, 2], [0, 31, 32, 33], [40, 63], [3, 64, 2**32 - 1], [2] * 99]
)
def test_an_extreme_of_small_integers_is_found_before_they_wrap(run, method, shifts):
    wide = [-1 << shift if shift < 64 else 0 for shift in shifts]
    expected = {"max": max, "min": min}[method](wide) % 2**32
    result = run(op_of("x", f"return (-1 << x).{method}()"), np.array(shifts, np.uint32))
    assert (result, result.dtype) == (expected, np.uint32)
