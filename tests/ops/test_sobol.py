"""Sobol's sequence against SciPy's."""

import numpy as np
import pytest
from scipy.stats import qmc

from opwright import ops

pytestmark = pytest.mark.filterwarnings("ignore:The balance properties")


def scipy_points(dim, count, skip):
    return qmc.Sobol(dim, scramble=False, bits=32).random(1 + skip + count)[1 + skip :]


@pytest.mark.parametrize(
    ("dim", "count", "skip"), [(1, 5, 0), (19, 300, 0), (40, 7, 70000), (21200, 9, 3), (3, 0, 0)]
)
def test_equals_scipy_from_its_second_point(dim, count, skip):
    points = ops.sobol_sample(dim, count, skip)
    assert points.dtype == np.float32
    np.testing.assert_array_equal(points, scipy_points(dim, count, skip).astype(np.float32))


def test_every_direction_number():
    """Point 2**(k + 1) - 1 has one bit in its Gray code, so it is direction number k."""
    directions = qmc.Sobol(21200, scramble=False, bits=32)._sv
    for k in range(32):
        point = ops.sobol_sample(21200, 1, 2 ** (k + 1) - 2, dtype=np.float64)[0]
        np.testing.assert_array_equal(point * 2**32, directions[:, k])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_stays_below_one(dtype):
    # The Gray code of 0xAAAAAAAA is all ones, which puts the first dimension at 1 - 2**-32.
    for skip in (2**30, 0xAAAAAAAA - 50, 2**32 - 101):
        points = ops.sobol_sample(20, 100, skip, dtype=dtype)
        assert points.dtype == dtype and (points >= 0).all() and (points < 1).all()
    assert ops.sobol_sample(20, 100, 0xAAAAAAAA - 1, dtype=dtype)[0, 0] == np.nextafter(
        dtype(1), dtype(0)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((21201, 1), "21200"),
        ((-1, 1), "dim must"),
        ((1, -1), "negative"),
        ((1, 1, -1), "negative"),
        ((1, 2, 2**32 - 2), "sequence ends"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        ops.sobol_sample(*arguments)


def test_an_integer_dtype_is_refused():
    with pytest.raises(TypeError, match="floating point"):
        ops.sobol_sample(1, 1, dtype=np.int32)
