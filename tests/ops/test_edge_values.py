"""What the ops give at zero, infinity, NaN, ties and empty inputs, and what they refuse."""

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal

import opwright as ow
from opwright import ops


def f32(*values):
    return np.array(values, np.float32)


def i32(*values):
    return np.array(values, np.int32)


def value_and_gradient(op, x, *arguments, **attributes):
    y, pullback = ow.vjp(op, x, *arguments, **attributes)
    (gradient,) = pullback(np.ones_like(y)).values()
    return y, gradient


@pytest.mark.parametrize("shift", range(3))
@pytest.mark.parametrize("width", [1, 19])
def test_segment_max_propagates_nan_from_any_position(shift, width):
    data = np.roll(f32(7, nan, 2), shift)[:, None].repeat(width, 1)
    assert np.isnan(ops.unsorted_segment_max(data, i32(0, 0, 0), 1)).all()
    assert np.isnan(ops.sparse_segment_max(data, i32(0, 1, 2), i32(0, 0, 0), 1)).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_empty_segments(dtype):
    data, ids = np.array([-3], dtype), i32(1)
    lowest = np.iinfo(dtype).min if dtype == np.int32 else np.finfo(dtype).min
    expected = np.array([lowest, -3, lowest], dtype)
    assert_array_equal(ops.unsorted_segment_max(data, ids, 3), expected, strict=True)
    expected = np.array([0, -3, 0], dtype)
    assert_array_equal(ops.sparse_segment_max(data, i32(0), ids, 3), expected, strict=True)


def test_sparse_segment_max_keeps_minus_infinity():
    assert ops.sparse_segment_max(f32(-inf), i32(0), i32(1), 3).tolist() == [0, -inf, 0]


@pytest.mark.parametrize("reduction", ["sum", "mean", "sqrt_n", "max"])
def test_bad_segments(reduction):
    unsorted = getattr(ops, f"unsorted_segment_{reduction}")
    sparse = getattr(ops, f"sparse_segment_{reduction}")
    data = f32(1, 2)
    with pytest.raises(IndexError, match="index 2 "):
        unsorted(data, i32(0, 2), 2)
    with pytest.raises(ValueError, match="must start with"):
        unsorted(data, i32(0, 0, 0), 2)
    with pytest.raises(ValueError, match="num_segments must not be negative"):
        unsorted(data, i32(0, 0), -1)
    with pytest.raises(TypeError, match="integers"):
        unsorted(data, data, 2)
    for indices, segment_ids in [((0, 2), (0, 0)), ((-1, 0), (0, 0)), ((0, 0), (0, 2))]:
        with pytest.raises(IndexError):
            sparse(data, i32(*indices), i32(*segment_ids), 2)
    for segment_ids, message in [((1, 0), "decrease"), ((-1, 0), "negative"), ((0,), "shape")]:
        with pytest.raises(ValueError, match=message):
            sparse(data, i32(0, 0), i32(*segment_ids), 2)


@pytest.mark.parametrize("shift", range(4))
def test_top_k_puts_nan_first(shift):
    x = np.roll(f32(1, 2, 3, nan), shift)
    values, indices = ops.top_k(x, 3)
    assert_array_equal(values, [nan, 3, 2])
    assert_array_equal(x[indices], values)


def test_top_k_at_ties_and_at_its_limits():
    x = f32(0.0, 2, -0.0, 2, 0.0)
    assert_array_equal(ops.top_k(x, 5)[1], i32(1, 3, 0, 2, 4), strict=True)
    assert [result.shape for result in ops.top_k(x, 0)] == [(0,), (0,)]
    for k in (-1, 6):
        with pytest.raises(ValueError, match=f"the 5 elements .* it is {k}"):
            ops.top_k(x, k)


@pytest.mark.parametrize(
    ("x", "non_decreasing", "increasing"),
    [([], True, True), ([nan], True, True), ([1, nan, 2], False, False), ([inf, inf], True, False)],
)
def test_order_of_few_elements_and_nan(x, non_decreasing, increasing):
    assert ops.is_non_decreasing(f32(*x)).item() is non_decreasing
    assert ops.is_strictly_increasing(f32(*x)).item() is increasing


def test_lbeta():
    assert ops.lbeta(np.ones((2, 0), np.float32)).tolist() == [-inf, -inf]
    assert ops.lbeta(f32(2, 3)) == pytest.approx(-2.484907)


def test_zero_fraction():
    assert np.isnan(ops.zero_fraction(f32()))
    assert_array_equal(ops.zero_fraction(f32(0, -0.0, nan, 1)), np.float32(0.5), strict=True)


@pytest.mark.parametrize(
    ("op", "value"),
    [
        (ops.reduce_euclidean_norm, 0),
        (ops.reduce_std, 0.1),
        (ops.reduce_std, 0),
        (ops.reduce_variance, 0.1),
    ],
)
@pytest.mark.parametrize("length", [1, 7, 1001])
def test_no_spread_has_no_gradient(op, value, length):
    y, gradient = value_and_gradient(op, np.full(length, value, np.float32))
    assert y == 0 and not gradient.any()


@pytest.mark.parametrize("op", [ops.reduce_std, ops.reduce_variance])
def test_the_spread_of_nothing_is_nan(op):
    assert_array_equal(op(np.ones((2, 0), np.float32), axis=-1), f32(nan, nan), strict=True)
    assert op(np.ones((0, 2), np.float32), axis=-1).shape == (0,)


@pytest.mark.parametrize("x", [[], [-inf], [-inf] * 20])
def test_logsumexp_of_nothing(x):
    y, gradient = value_and_gradient(ops.reduce_logsumexp, f32(*x))
    assert y == -inf and not gradient.any()


def test_logsumexp_of_extremes():
    assert ops.reduce_logsumexp(f32(inf, 1)) == inf
    assert np.isnan(ops.reduce_logsumexp(f32(nan, 1)))
    y, gradient = value_and_gradient(ops.reduce_logsumexp, f32(-inf, -1e4))
    assert y == -1e4 and gradient.tolist() == [0, 1]


def test_moments_are_centred_and_do_not_drift():
    mean, variance = ops.moments(np.tile(f32(9999, 10001), 500), axis=0)
    assert (mean, variance) == (10000, 1)
    mean, _ = ops.moments(np.full(10**7, 0.1, np.float32), axis=0)
    assert mean == pytest.approx(0.1, rel=1e-6)


def test_l2_normalize_at_zero():
    y, gradient = value_and_gradient(ops.l2_normalize, f32(0, 0))
    assert y.tolist() == [0, 0] and gradient == pytest.approx([1e6, 1e6])


def test_cross_entropy_of_extreme_logits():
    logits = f32([1e4, -1e4, -inf], [1e4, -1e4, -inf])
    y, pullback = ow.vjp(ops.sparse_softmax_cross_entropy_with_logits, i32(0, 1), logits)
    assert y.tolist() == [0, 2e4]
    assert pullback(np.ones_like(y))["logits"].tolist() == [[0, 0, 0], [1, -1, 0]]


@pytest.mark.parametrize("label", [-1, 3])
def test_a_bad_label(label):
    with pytest.raises(IndexError, match=f"index {label} .* of `logits`"):
        ops.sparse_softmax_cross_entropy_with_logits(i32(0, label), np.ones((2, 3), np.float32))
    with pytest.raises(IndexError, match=f"index {label} "):
        ops.confusion_matrix(i32(0, label), i32(0, 0), 3)
    with pytest.raises(IndexError, match=f"index {label} "):
        ops.confusion_matrix(i32(0, 0), i32(0, label), 3)


def test_polyval_of_no_coefficients():
    assert_array_equal(ops.polyval([], f32(1, 2)), f32(0, 0), strict=True)


def test_polyval_takes_python_numbers():
    assert_array_equal(ops.polyval([2.0, 1], f32(1, 2)), f32(3, 5), strict=True)


def test_scalar_mul_takes_a_python_number():
    assert_array_equal(ops.scalar_mul(2.5, f32(1, 2)), f32(2.5, 5), strict=True)
    assert_array_equal(ops.scalar_mul(0.1, np.ones(1)), np.array([0.1]), strict=True)
    assert_array_equal(ops.scalar_mul(2, i32(1, 2)), i32(2, 4), strict=True)


@pytest.mark.parametrize(
    ("op", "arguments", "attributes", "error", "message"),
    [
        (ops.moments, [i32(1)], dict(axis=0), TypeError, "floating point"),
        (ops.moments, [f32(1)], dict(axis=1), ValueError, "axis"),
        (ops.batch_norm_training, [f32([1, 2]), f32(1), f32(1, 2)], {}, ValueError, "scale"),
        (ops.batch_norm_training, [f32([1, 2]), f32(1, 2), f32(1)], {}, ValueError, "offset"),
        (ops.batch_norm_training, [f32(1), f32(1), f32(1)], dict(axis=1), ValueError, "axis 1"),
        (ops.batch_normalization, [f32(1, 2, 3), f32(1, 2), f32(1)], {}, ValueError, "broadcast"),
        (
            ops.sparse_softmax_cross_entropy_with_logits,
            [i32(0, 0), f32([1])],
            {},
            ValueError,
            "row",
        ),
        (ops.confusion_matrix, [i32(0, 0), i32(0), 2], {}, ValueError, "predictions"),
        (ops.confusion_matrix, [i32(0), i32(0), 2, f32(1, 2)], {}, ValueError, "weights"),
        (ops.logical_xor, [i32(0), i32(1)], {}, TypeError, "must be bool"),
        (ops.scalar_mul, [f32(1), f32(1)], {}, ValueError, "no axes"),
        (ops.scalar_mul, [np.array(0.5), i32(1)], {}, TypeError, "integers"),
        (ops.lbeta, [np.array(1.0)], {}, ValueError, "at least one axis"),
    ],
)
def test_bad_arguments(op, arguments, attributes, error, message):
    with pytest.raises(error, match=message):
        op(*arguments, **attributes)
