"""Integers, conversions from floats, and promotion."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16
from numpy import float16, float32, float64, inf, int8, int16, int32, int64, nan, uint8, uint32
from numpy.testing import assert_array_equal

from short_ops import LENGTH, floats, in_both_styles, in_loop, op_of, repeated
from signed_zeros import assert_zeros_keep_their_signs

INTEGERS = [int8, int16, int32, int64, uint8, uint32]
LOWEST, HIGHEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize("dtype", [int8, int16, int32, uint8])
def test_loads_widen(run, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a = repeated([low, high, 1], dtype)
    y = run(in_loop("a", "a + a - 3", "int64"), a)
    assert_array_equal(y, repeated([2 * low - 3, 2 * high - 3, -1], int64), strict=True)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_stores_narrow(run, dtype):
    a = repeated([-1, 128, 300, 2**31, 2**40 + 5], int64)
    assert_array_equal(run(in_loop("a", "a", dtype.__name__), a), a.astype(dtype), strict=True)


def test_a_stored_maximum_compares_what_would_be_stored(run):
    body = """
        y = zeros((2,), int8)
        for i in range(a.shape[0]):
            y[i % 2] = max(y[i % 2], a[i])
        return y
    """
    assert_array_equal(run(op_of("a", body), np.array([3, 100, 200, 300])), [3, 100])


def test_a_narrowed_value_is_what_a_later_loop_reads(run):
    body = """
        small = zeros((1,), int8)
        for i in range(a.shape[0]):
            small[0] += a[i]
        return full((), small[0] * 2, int64)
    """
    assert run(op_of("a", body), np.array([100, 100])) == -112


@pytest.mark.parametrize("operator", ["//", "%"])
def test_division_is_pythons(run, operator):
    pairs = list(itertools.product([-7, -6, -1, 0, 1, 6, 7, 2**62 + 1], [-3, -2, -1, 1, 2, 3]))
    expected = [eval(f"({a}) {operator} ({b})") for a, b in pairs]
    for op in in_both_styles("a, b", f"a {operator} b", "int64"):
        assert_array_equal(run(op, *np.array(pairs).T.copy()), expected)


@pytest.mark.parametrize("divisor", [1, 3, 4, -1, -3, -4])
def test_division_of_an_index_by_a_constant_is_pythons(run, divisor):
    body = f"""
        y = zeros((2, n), int64)
        for i in range(n):
            y[0, i] = (i - 20) // {divisor}
            y[1, i] = (i - 20) % {divisor}
        return y
    """
    assert_array_equal(run(op_of("n: int", body), LENGTH), divmod(np.arange(LENGTH) - 20, divisor))


def test_float_division_is_pythons(run):
    a, b = repeated([7.5, -7.5, 7.5, -7.5, 6]), repeated([2, 2, -2, -2, -3])
    assert_array_equal(run(in_loop("a, b", "a // b", "float32"), a, b), a // b)
    assert_array_equal(run(in_loop("a, b", "a % b", "float32"), a, b), a % b)


def test_zeros_keep_their_signs(run):
    assert_zeros_keep_their_signs(run)


def test_the_lowest_integer_over_minus_one_wraps(run):
    a, b = repeated([LOWEST], int64), repeated([-1], int64)
    assert_array_equal(run(in_loop("a, b", "a // b + a % b", "int64"), a, b), a)


@pytest.mark.parametrize("operator", ["//", "%", "/"])
def test_an_integer_divided_by_zero_raises(run, operator):
    a = np.arange(LENGTH)
    for op in in_both_styles("a, b", f"a {operator} b", "float64"):
        with pytest.raises(ZeroDivisionError):
            run(op, a, a - 20)
    with pytest.raises(ZeroDivisionError):
        run(op_of("a, n: int", f"return a * (7 {operator} n)"), a, 0)


def test_a_float_divided_by_zero_does_not(run):
    y = run(in_loop("a", "a / 0", "float32"), repeated([1, -1, 0]))
    assert_array_equal(y, repeated([inf, -inf, nan]))


def test_int_over_int_is_float64_until_it_meets_a_tensor_value(run):
    op = op_of(
        "x, m: int, n: int", "return full((), int(m / n)), x * (1 / n), full((), m / n, float64)"
    )
    whole, scaled, exact = run(op, floats(1), 3 * (2**24 + 1), 3)
    assert whole == exact == 2**24 + 1
    assert_array_equal(scaled, floats(1 / 3), strict=True)


@pytest.mark.parametrize(
    "expression", ["a & b", "a | b", "a ^ b", "~a", "a << b", "a >> b", "a ** b", "abs(a)", "-a"]
)
def test_integer_operators(run, expression):
    a, b = repeated([-9, -1, 0, 5, 1000, 7], int64), repeated([0, 1, 2, 3, 5, 20], int64)
    expected = [eval(expression, {"a": int(p), "b": int(q)}) for p, q in zip(a, b)]
    for op in in_both_styles("a, b", expression, "int64"):
        assert_array_equal(run(op, a, b), expected)


@pytest.mark.parametrize("expression", ["a << b", "a >> b", "a ** b"])
def test_a_negative_count_or_integer_power_raises(run, expression):
    with pytest.raises(ValueError, match="negative"):
        run(in_loop("a, b", expression, "int64"), np.array([2, 2]), np.array([1, -1]))


def test_shifts_past_the_width(run):
    a, b = repeated([5, -5, 5], int64), repeated([64, 64, 1000], int64)
    assert_array_equal(run(in_loop("a, b", "a << b", "int64"), a, b), 0)
    assert_array_equal(run(in_loop("a, b", "a >> b", "int64"), a, b), -1 * (a < 0))


def test_index_arithmetic_holds_past_32_bits(run):
    body = """
        y = zeros(x.shape, x.dtype)
        for i in range(x.shape[0]):
            y[i] = x[i * big // (big + 1)] + x[(i * 2**31 + 5) % x.shape[0]]
        return y
    """
    x, i = np.arange(LENGTH, dtype=float32), np.arange(LENGTH)
    for big in (2**31 - 2, 2**40):
        expected = x[i * big // (big + 1)] + x[(i * 2**31 + 5) % LENGTH]
        assert_array_equal(run(op_of("x, big: int", body), x, big), expected)


def test_an_element_past_2_to_the_31(run):
    x = np.zeros((2**16 + 1, 2**15), uint8)  # Pages that nothing touches take no memory.
    x[-1, 3] = 7
    rows = np.array([2**16, 0] * 20, int32)
    y = run(op_of("x, rows", "return x[rows, 3]"), x, rows)
    assert_array_equal(y, [7, 0] * 20)


def test_a_loop_of_more_than_2_to_the_31_iterations():
    op = op_of("x", "return sum(x[i] * (i >> 31) + x[i] for i in range(x.shape[0]))")
    assert "vector" in op.explain(np.ones(1 << 20, int8)), "this would take minutes"
    assert op(np.broadcast_to(int8(1), 2**31 + 1)) == 2**31 + 2


@pytest.mark.parametrize("dtype", [float32, float64])
def test_int_truncates_and_saturates(run, dtype):
    a = repeated([2.9, -2.9, -0.5, nan, inf, -inf, 1e30, -1e30, 2.0**63, 2.0**40], dtype)
    expected = repeated([2, -2, 0, 0, HIGHEST, LOWEST, HIGHEST, LOWEST, HIGHEST, 2**40], int64)
    assert_array_equal(run(in_loop("a", "int(a)", "int64"), a), expected)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_cast_saturates_at_the_limits_of_its_dtype(run, dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    a, name = repeated([2.9, nan, inf, -inf, 1e20, -1e20]), dtype.__name__
    for op in in_both_styles("a", f"cast(a, {name})", name):
        assert_array_equal(run(op, a), repeated([2, 0, high, low, high, low], dtype), strict=True)


def test_round_goes_to_even(run):
    y = run(in_loop("a", "round(a)", "int64"), repeated([0.5, 1.5, 2.5, -0.5, -1.5, 2.6, nan]))
    assert_array_equal(y, repeated([0, 2, 2, 0, -2, 3, 0], int64))


def test_a_diverged_offset_never_becomes_an_address(run):
    body = """
        y = zeros((2, offset.shape[0]), x.dtype)
        for i in range(offset.shape[0]):
            y[0, i] = bilinear(x, offset[i], 1 + offset[i])
            y[1, i] = x.get((int(offset[i]) + 1, 0), 0)
        return y
    """
    offset = repeated([inf, -inf, 1e30, -1e30, 2.0**32, 2.0**63, -(2.0**31)])
    assert_array_equal(run(op_of("x, offset", body), np.ones((9, 9), float32), offset), 0)


def test_storing_a_float_in_an_integer_array_needs_cast(run):
    with pytest.raises(TypeError, match="cast"):
        run(in_loop("a", "a", "int32"), floats(1))


@pytest.mark.parametrize("dtype", [float16, bfloat16, float32, float64])
def test_integers_and_literals_never_widen_a_float(run, dtype):
    op = op_of("x, k, n: int, s: float", "return x * 0.5, x + k, x * n, x * s, x / x.shape[0]")
    results = run(op, np.array([2, 4]).astype(dtype), np.array([1, 2]), 3, 0.25)
    assert [r.dtype for r in results] == [dtype] * 5
    assert_array_equal(np.array(results, float64), [[1, 2], [3, 6], [6, 12], [0.5, 1], [1, 2]])


def test_a_literal_is_rounded_to_the_tensors_precision(run):
    op = in_loop("a", "a == 0.1", "bool_")
    assert run(op, repeated([0.1], float32)).all() and run(op, repeated([0.1], float64)).all()
    assert_array_equal(run(in_loop("a", "(a + 1e-9) - a", "float64"), repeated([1])), 0)


@pytest.mark.parametrize(
    ("first", "second", "wider"),
    [
        (float16, float32, float32),
        (bfloat16, float32, float32),
        (float32, float64, float64),
        (float16, float64, float64),
        (float16, bfloat16, float32),
    ],
)
def test_two_floats_take_the_wider(run, first, second, wider):
    a, b = np.array([1.0]).astype(first), np.array([2.0**-12]).astype(second)
    for y in run(op_of("a, b", "return a + b, b + a"), a, b):
        assert_array_equal(y, np.array([1 + 2.0**-12], wider), strict=True)


@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_16_bit_floats_compute_in_float32(run, dtype):
    a = repeated([4096, 16384], dtype)
    for op in in_both_styles("x", "x * x / x + 1 - x", "x_all.dtype"):
        assert_array_equal(run(op, a), np.ones_like(a), strict=True)


@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_16_bit_floats_accumulate_in_float32(run, dtype):
    body = """
        y = zeros((2,), x.dtype)
        for i in range(x.shape[0]):
            y[ids[i]] += x[i]
        return y[0], x.sum(), sum(x[i] for i in range(x.shape[0])), x @ x
    """
    results = run(op_of("x, ids", body), np.ones(4096, dtype), np.zeros(4096, int))
    assert [(r.dtype, float(r)) for r in results] == [(dtype, 4096)] * 4


@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_16_bit_coordinates_are_float32(run, dtype):
    image = (np.arange(4100) % 7).astype(dtype)[None]
    op = op_of("x, offset, column: int", "return bilinear(x, 0, column + offset[0])")
    assert run(op, image, np.array([0.5], dtype), 4097) == 2.5


@pytest.mark.parametrize("dtype", [float16, bfloat16])
def test_16_bit_results_round_to_nearest_even(run, rng, dtype):
    ties = [1 + 2.0**-11, 1 + 3 * 2.0**-11, 1 + 2.0**-8, 1 + 3 * 2.0**-8]
    x = floats(*ties, 65520, 3.4e38, 6e-8, 1e-8, -0.0, inf, nan, *rng.normal(size=LENGTH))
    with np.errstate(over="ignore"):
        expected = x.astype(dtype).astype(float32)
    for op in in_both_styles("x", f"cast(x, {dtype.__name__})", dtype.__name__):
        assert_array_equal(run(op, x).astype(float32), expected)


def test_a_choice_by_membership_has_the_type_of_both_sides(run):
    result = run(op_of("a", "return True if a[0] in (0, 1) else 2"), np.array([1]))
    assert_array_equal(result, int64(1), strict=True)


@pytest.mark.parametrize(
    "body",
    [
        "return x[0] if cast(0.0, float32) else 1",
        "return x[0] if not abs(cast(2, int8)) + 1 > 0 else 1",
        "return x[0] if x[0] < 0 and False else 1",
        "return 1 if x[0] > 0 or True else x[0]",
        "return int(cast(0.5, float32)) and x[0] or 1",
        "y = 1\nif cast(0.0, float32) > 0:\n    y = x[0]\nreturn y",
    ],
)
def test_a_condition_that_constants_decide_gives_the_dtype_of_its_side(run, body):
    assert_array_equal(run(op_of("x", body), np.ones(2)), np.int64(1), strict=True)
