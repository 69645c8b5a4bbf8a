"""Normalisation and the high-level maths against tf.math and tf.nn."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from comparison import normal, random_shapes
from opwright import ops
from tensorflow_oracle import assert_matches_tensorflow, assert_same_call

(SHAPE,) = random_shapes(13, 2)
REDUCED = [
    ((5, 37), -1, False),
    ((6, 3, 19), (0, 1), True),
    ((300, 517), 0, False),
    *zip(random_shapes(7, 2, 4), [None, (1, 3)], [False, False]),
]


@pytest.mark.parametrize(("shape", "axis", "keepdims"), REDUCED)
@pytest.mark.parametrize(
    "name", ["reduce_euclidean_norm", "reduce_logsumexp", "reduce_std", "reduce_variance"]
)
def test_reductions(rng, name, shape, axis, keepdims):
    op, oracle = getattr(ops, name), getattr(tf.math, name)
    assert_same_call(op, oracle, normal(rng, *shape), axis=axis, keepdims=keepdims)


@pytest.mark.parametrize(("shape", "axis", "keepdims"), REDUCED)
def test_moments(rng, shape, axis, keepdims):
    def oracle(x):
        return tf.nn.moments(x, axis, keepdims=keepdims)

    x = normal(rng, *shape) + 3
    assert_matches_tensorflow(ops.moments, oracle, x, axis=axis, keepdims=keepdims)


@pytest.mark.parametrize(("shape", "axis"), [case[:2] for case in REDUCED])
def test_l2_normalize(rng, shape, axis):
    assert_same_call(ops.l2_normalize, tf.math.l2_normalize, normal(rng, *shape), axis=axis)


def test_l2_normalize_below_epsilon(rng):
    x = normal(rng, 9, 3)
    assert_same_call(ops.l2_normalize, tf.math.l2_normalize, x, axis=1, epsilon=2.0)


@pytest.mark.parametrize(
    ("x", "moments", "affine"),
    [
        *((x, x[-1:], True) for x in random_shapes(8, 3)),
        ((2, 3, 4, 21), (3, 1, 1), True),
        ((4, 6), (4, 1), False),
    ],
)
def test_batch_normalization(rng, x, moments, affine):
    def oracle(*tensors):
        return tf.nn.batch_normalization(*tensors, variance_epsilon=1e-3)

    mean, variance, offset, scale = (normal(rng, *moments) for _ in range(4))
    rest = (offset, scale) if affine else (None, None)
    arguments = normal(rng, *x), mean, np.abs(variance), *rest
    assert_matches_tensorflow(ops.batch_normalization, oracle, *arguments)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [(*random_shapes(9, 2), -1), ((3, 5, 4, 21), 1), ((4, 6, 7, 3), -1), ((4, 28, 29, 40), 3)],
)
def test_batch_norm_training(rng, shape, axis):
    others = [a for a in range(len(shape)) if a != axis % len(shape)]

    def oracle(x, scale, offset):
        mean, variance = tf.nn.moments(x, others, keepdims=True)
        scale, offset = tf.reshape(scale, mean.shape), tf.reshape(offset, mean.shape)
        y = tf.nn.batch_normalization(x, mean, variance, offset, scale, 1e-3)
        return y, tf.squeeze(mean), tf.squeeze(variance)

    arguments = normal(rng, *shape) + 2, normal(rng, shape[axis]), normal(rng, shape[axis])
    assert_matches_tensorflow(ops.batch_norm_training, oracle, *arguments, axis=axis)


@pytest.mark.parametrize("shape", [(5,), (19, 3), (70, 2001), *random_shapes(10, 3)])
def test_sparse_softmax_cross_entropy(rng, shape):
    labels, logits = np.asarray(rng.integers(0, shape[-1], shape[:-1])), normal(rng, *shape) * 3
    name = "sparse_softmax_cross_entropy_with_logits"
    assert_same_call(getattr(ops, name), getattr(tf.nn, name), labels, logits)


@pytest.mark.parametrize("count", [0, 50, 100000])
def test_confusion_matrix(rng, count):
    labels, predictions = rng.integers(0, 7, (2, count))
    expected = tf.math.confusion_matrix(labels, predictions, 8).numpy()
    assert_array_equal(ops.confusion_matrix(labels, predictions, 8), expected, strict=True)

    def oracle(*arguments):
        return tf.math.confusion_matrix(*arguments, dtype=tf.float64)

    weights = normal(rng, count)
    assert ops.confusion_matrix(labels, predictions, 8, weights).dtype == np.float32
    assert_matches_tensorflow(ops.confusion_matrix, oracle, labels, predictions, 8, weights)


@pytest.mark.parametrize("name", ["is_non_decreasing", "is_strictly_increasing"])
def test_order(name):
    op, oracle = getattr(ops, name), getattr(tf.math, name)
    for position in range(35):
        for step in (0, -1, -2):
            x = np.arange(35)
            x[position] += step
            assert_array_equal(op(x.reshape(5, 7)), oracle(x.reshape(5, 7)).numpy(), strict=True)


@pytest.mark.parametrize("shape", [(4,), (19, 3), *random_shapes(11, 2, 3)])
def test_lbeta(rng, shape):
    assert_same_call(ops.lbeta, tf.math.lbeta, rng.uniform(0.1, 5, shape).astype(np.float32))


def test_logical_xor(rng):
    x, y = normal(rng, 5, 1, SHAPE[1]) > 0, normal(rng, *SHAPE) > 0
    assert_array_equal(ops.logical_xor(x, y), tf.math.logical_xor(x, y).numpy(), strict=True)


def test_scalar_mul(rng):
    assert_same_call(ops.scalar_mul, tf.math.scalar_mul, normal(rng), normal(rng, *SHAPE))


@pytest.mark.parametrize("coeffs", [[()], [(), (), (), ()], [SHAPE[1:], (SHAPE[0], 1), ()]])
def test_polyval(rng, coeffs):
    def oracle(coeffs, x):
        return tf.math.polyval([tf.identity(c) for c in coeffs], x)

    coeffs = [normal(rng, *shape) for shape in coeffs]
    assert_matches_tensorflow(ops.polyval, oracle, coeffs, normal(rng, *SHAPE))


@pytest.mark.parametrize(
    ("shape", "k"), [((5,), 5), (*random_shapes(12, 3), 2), ((40, 3000), 17), ((3, 900), 700)]
)
def test_top_k(rng, shape, k):
    assert_same_call(ops.top_k, tf.math.top_k, normal(rng, *shape).round(1), k)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, bool])
def test_zero_fraction(rng, dtype):
    x = normal(rng, *SHAPE).round().astype(dtype)
    np.testing.assert_allclose(ops.zero_fraction(x), tf.math.zero_fraction(x), 1e-6, strict=True)
