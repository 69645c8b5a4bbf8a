"""Where C and NumPy agree on unsigned integers, so does the language. NumPy is the oracle."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from short_ops import in_both_styles, in_loop, op_of, repeated

WORDS = repeated([12345, 0, 1, 2**31, 2**32 - 1, 3_000_000_000], np.uint32)


@pytest.mark.parametrize(
    "expression",
    [
        "(a * 2654435761) >> 16",
        "(a + b - 3) % 1000",
        "(-a // 7) ^ (~b >> 3)",
        "((a << 13 | a >> 19) * 5 + 0xE6546B64) >> 1",
        "((a & (2**32 - 1)) ** 3) // 3",
        "(a - b > 5) * 1",
        "(maximum(a, b) * 3) >> 2",
    ],
)
def test_uint32_arithmetic_wraps(run, expression):
    a, b = WORDS, WORDS[::-1].copy()
    expected = eval(expression, {"a": a, "b": b, "maximum": np.maximum})
    for op in in_both_styles("a, b", expression, "int64"):
        assert_array_equal(run(op, a, b), expected)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint32, np.int8, np.int32])
def test_inversion_keeps_the_width(run, dtype):
    a = repeated([10, 0, 127], dtype)
    for op in in_both_styles("a", "~a / 255", "float32"):
        np.testing.assert_allclose(run(op, a), ~a / 255, rtol=1e-6)


@pytest.mark.parametrize(
    "expression", ["a * b >> 8", "int(a) * 65537 >> 8", "a * 2**32 >> 40", "a * -3 >> 8"]
)
def test_a_wider_operand_widens(run, expression):
    a, b = WORDS, repeated([65537, -3, 7], np.int32)[: len(WORDS)]
    a = a[: len(b)]
    expected = eval(expression, {"a": a.astype(np.int64), "b": b, "int": np.int64})
    assert_array_equal(run(in_loop("a, b", expression, "int64"), a, b), expected)


@pytest.mark.parametrize("choice", ["u[0] or s[0]", "s[0] and u[0]", "u[0] if s[0] else s[0]"])
def test_a_choice_has_the_width_of_both_sides(run, choice):
    assert run(op_of("u, s", f"return ~({choice})"), np.uint8([5]), np.int8([2])) == ~5


def test_an_accumulator_wraps_but_sum_does_not(run):
    body = """
        h = 0
        for i in range(a.shape[0]):
            if i != 2:
                h += a[i] * 31
        return h >> 4, sum(a[i] for i in range(a.shape[0])) >> 4, a.sum() >> 4
    """
    wrapped = (np.delete(WORDS, 2) * np.uint32(31)).sum(dtype=np.uint32) >> 4
    whole = WORDS.sum(dtype=np.int64) >> 4
    assert_array_equal(run(op_of("a", body), WORDS), (wrapped, whole, whole))


@pytest.mark.parametrize("count", [0, 1, len(WORDS)])
@pytest.mark.parametrize(
    ("start", "step"),
    [
        ("0", "h += a[i]; h += b[i]"),
        ("0", "h -= a[i]; h += b[i]"),
        ("a[4]", "h = h + a[i] + a[i] - b[i]"),
        ("a[5]", "h *= a[i] | 1; h *= b[i]"),
        ("a[4]", "h += a[i]; h += b[i] * 0.5"),
        ("a[3:6].copy()", "h = h + a[i] + b[:3]"),
    ],
)
def test_an_accumulator_wraps_until_a_signed_term_widens_it(run, start, step, count):
    a, b = WORDS, np.resize(np.int64([-7, 3, 2**40 + 1]), len(WORDS))
    loop = f"h = {start}\nfor i in range(n):\n    {step}"
    names = {"a": a, "b": b, "n": count}
    with np.errstate(over="ignore"):
        exec(loop, names)
    assert_array_equal(run(op_of("a, b, n: int", f"{loop}\nreturn h"), a, b, count), names["h"])


def test_an_inner_loop_wraps_only_before_the_outer_one_widens(run):
    body = """
        h = 0
        for i in range(b.shape[0]):
            for j in range(a.shape[0]):
                h += a[j]
            h += b[i]
        return h
    """
    expected = int(WORDS.sum(dtype=np.uint32)) + 2 * WORDS.sum(dtype=np.int64) - 6
    assert run(op_of("a, b", body), WORDS, np.int64([-1, -2, -3])) == expected


@pytest.mark.parametrize(
    "step",
    [
        "h = cast(h + a[i], uint32)",
        "for j in range(a.shape[0]): h = cast(h + a[j], uint32)",
        "t = zeros((), uint32); t[...] = h + a[i]; h = t[()]",
    ],
)
def test_a_cast_between_signed_terms_wraps_in_each_iteration(step):
    body = f"h = 0\nfor i in range(b.shape[0]):\n    {step}\n    h += b[i]\nreturn h"
    op, signed = op_of("a, b", body), np.int64([-1, -2, -3])
    assert op(WORDS, signed) == op.reference(WORDS, signed)


def test_an_element_wraps_by_its_own_dtype(run):
    body = """
        y = zeros((2,), int64)
        for i in range(a.shape[0]):
            y[0] -= a[i]
            y[1] = y[1] + a[i] + a[i] - a[i]
        return y
    """
    total = WORDS.sum(dtype=np.int64)
    assert_array_equal(run(op_of("a", body), WORDS), [-total, total])


def test_row_splits_that_fall_are_refused_though_unsigned():
    with pytest.raises((ValueError, IndexError)):
        ow.ops.embedding_bag(np.ones((4, 2)), np.uint32([0, 1, 2]), np.uint32([0, 2, 1, 3]))
