import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import normal
from opwright.lang import Tensor, floor, log, maximum, sqrt, stop_gradient
from sample_ops import bag_arguments, bag_sum, ranked_pool, softmax_parts, sum_of_squares


@ow.op
def leaking(x: Tensor, y: Tensor, lost: Tensor) -> Tensor:
    """x * y, whose gradient for `y` falls short by the share `lost`."""
    return x * (y * (1 - lost) + stop_gradient(y) * lost)


def test_right_gradients_pass(rng):
    ow.check_gradients(bag_sum, *bag_arguments(rng, 5, 9, 3))
    ow.check_gradients(softmax_parts, normal(rng, 3, 4))
    ow.check_gradients(ranked_pool, normal(rng, 1, 3, 6, 2), normal(rng, 9), size=3)
    ow.check_gradients(sum_of_squares, [normal(rng, 2), np.arange(2), normal(rng)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("share", [1, 2, 1e-3, -1e-3])
def test_a_wrong_gradient_fails_and_is_named(rng, dtype, share):
    x, y = normal(rng, 2, 3, 4, dtype=dtype)
    lost = np.zeros((3, 4))
    lost[2, 1] = share
    with pytest.raises(AssertionError, match=r"leaking .* at 1 of 36 entries.* y\[2, 1\]"):
        ow.check_gradients(leaking, x, y, lost)


def test_the_worst_entry_is_the_one_named():
    with pytest.raises(AssertionError, match=r"at 3 of .* y\[1\]"):
        ow.check_gradients(leaking, np.ones(3), np.ones(3), np.array([0.01, 0.9, 0.1]))


def test_wrt_and_the_tolerances_are_honoured():
    arguments = np.ones(3), np.ones(3), np.full(3, 1e-3)
    ow.check_gradients(leaking, *arguments, wrt="x")
    ow.check_gradients(leaking, *arguments, rtol=2e-3)
    ow.check_gradients(leaking, *arguments, atol=0.01)


def test_a_large_tensor_is_sampled(rng):
    x, y = normal(rng, 2, 5000)
    ow.check_gradients(leaking, x, y, np.zeros(5000), wrt="y")
    with pytest.raises(AssertionError, match=r"y\["):
        ow.check_gradients(leaking, x, y, 1.0 * (np.arange(5000) % 50 == 7), wrt="y")


@pytest.mark.parametrize("x", [0.5, 1.5, 1.0, -1.5])
def test_kinks_jumps_and_results_that_are_nan_pass(x):
    @ow.op
    def rough(x: Tensor):
        return abs(x - 0.5), maximum(x, 1.5), floor(x) + x, log(x + 1)

    ow.check_gradients(rough, np.array([x]))


def test_a_wrong_gradient_of_a_scalar_result_fails():
    @ow.op
    def lopsided(x: Tensor) -> Tensor:
        return (x * stop_gradient(x)).sum()

    with pytest.raises(AssertionError, match="at 2 of 2 entries"):
        ow.check_gradients(lopsided, np.ones(2))


def test_a_wrong_slope_at_a_kink_fails():
    @ow.op
    def steep(x: Tensor) -> Tensor:
        return abs(x) + 2 * (x - stop_gradient(x))

    with pytest.raises(AssertionError):
        ow.check_gradients(steep, np.zeros(1))


def test_a_nan_gradient_of_a_smooth_function_fails():
    @ow.op
    def square(x: Tensor) -> Tensor:
        return sqrt(x * x) ** 2

    with pytest.raises(AssertionError, match="which is nan"):
        ow.check_gradients(square, np.zeros(1))


def test_arguments_are_left_alone(rng):
    x = rng.normal(size=(3, 4))
    before = x.copy()
    x.flags.writeable = False
    ow.check_gradients(softmax_parts, x)
    assert_array_equal(x, before)


def test_with_nothing_to_check_it_does_not_pass():
    @ow.op
    def logarithm(x: Tensor) -> Tensor:
        return log(x)

    with pytest.raises(ValueError, match="no gradient to check"):
        ow.check_gradients(logarithm, np.arange(3))
    with pytest.raises(ValueError, match="no gradient to check"):
        ow.check_gradients(logarithm, -np.ones(3))
