"""Operations that have a fast form for the usual case, at the edges of that case."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from opwright.lang import Tensor


@ow.op
def power(x: Tensor, *, exponent: float) -> Tensor:
    return x**exponent


@ow.op
def divide(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return x // y, x % y, x // 7


@pytest.mark.parametrize("exponent", [0.75, -0.25, 1 / 3, 1.9, -2.0, -1.0, 2.1, 1e-3])
def test_a_constant_power_is_within_three_ulps(rng, exponent):
    x = rng.integers(0, 0x7F800000, 20_000).astype(np.uint32).view(np.float32)
    x = np.concatenate([x, np.float32([0, -0.0, 1, -1, -3, np.inf, -np.inf, np.nan, 1e-45])])
    with np.errstate(all="ignore"):
        expected = (x.astype(np.float64) ** np.float64(np.float32(exponent))).astype(np.float32)
    actual = power(x, exponent=exponent)
    is_finite = np.isfinite(expected)
    assert_array_equal(actual[~is_finite], expected[~is_finite])
    np.testing.assert_array_max_ulp(actual[is_finite], expected[is_finite], 3)


@pytest.mark.parametrize("bits", [5, 31, 49, 50, 51, 53, 62])
def test_integer_division_in_vectors(rng, bits):
    y = rng.integers(1, 1 << rng.integers(1, bits + 1, 4000))
    # Next to a multiple, a rounded quotient would fall on the wrong side.
    x = rng.integers(-(1 << bits), 1 << bits, len(y)) // y * y + rng.integers(-1, 2, len(y))
    y[3000:] *= rng.choice([1, -1], 1000)
    for actual, expected in zip(divide(x, y), (x // y, x % y, x // 7), strict=True):
        assert_array_equal(actual, expected)
