"""uint64 and bit casts, against Python's integers and NumPy."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from short_ops import in_both_styles, op_of

EDGES = [0, 1, 2, 7, 63, 2**31, 2**32 + 5, 2**53 + 1, 2**63 - 1, 2**63, 2**63 + 1025, 2**64 - 1]
A, B = np.array([*itertools.product(EDGES, EDGES[1:])], np.uint64).T


@pytest.mark.parametrize(
    "expression",
    [
        "a * b - a + b",
        "a // b",
        "a % b",
        "(a >> (b & 63)) ^ (~a << (b & 7))",
        "(a < b) * a + (a >= b) * b",
        "a * 0x9E3779B97F4A7C15",
    ],
)
def test_arithmetic_is_numpys(run, expression):
    for op in in_both_styles("a, b", expression, "uint64"):
        assert_array_equal(run(op, A, B), eval(expression, {"a": A, "b": B}), strict=True)


def test_order_and_totals(run):
    op = op_of("a, b", "return sort(a), maximum(a, b), a.argmax(), a[None].max(1), a[None].sum(1)")
    expected = np.sort(A), np.maximum(A, B), A.argmax(), A[None].max(1), A[None].sum(1)
    for pair in zip(run(op, A, B), expected, strict=True):
        assert_array_equal(*pair, strict=True)


def test_conversions_round_once_and_saturate(run):
    op = op_of("a, x", 'return a.astype(float32), a.astype(float64), x.astype("uint64")')
    single, double, whole = run(op, A, np.array([-1, np.nan, 2.5, 2.0**63, 1.5 * 2**63, 1e30]))
    assert_array_equal(single, A.astype(np.float32))
    assert_array_equal(double, A.astype(np.float64))
    assert whole.tolist() == [0, 0, 2, 2**63, 3 * 2**62, 2**64 - 1]


def test_every_float16_has_its_bits(run):
    bits = np.arange(2**16, dtype=np.uint16)
    bits = bits[~np.isnan(bits.view(np.float16))]
    halves, again = run(op_of("b", "return b.view(float16), b.view(float16).view(uint16)"), bits)
    assert_array_equal(halves, bits.view(np.float16), strict=True)
    assert_array_equal(again, bits, strict=True)


def test_a_view_keeps_the_size(run):
    with pytest.raises(TypeError, match="size"):
        run(op_of("x", "return x.view(int64)"), np.ones(2, np.float32))
