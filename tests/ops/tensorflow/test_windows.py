"""The channels-last layouts and the "same" rule against TensorFlow's own."""

import pytest
import tensorflow as tf

from comparison import normal
from opwright import ops
from tensorflow_oracle import assert_matches_tensorflow


@pytest.mark.parametrize("image", [(8, 9), (11, 10)])
def test_conv(rng, image):
    def oracle(x, weight):
        return tf.nn.conv2d(x, weight, (2, 3), "SAME")

    arguments = normal(rng, 2, *image, 3), normal(rng, 3, 2, 3, 5)
    assert_matches_tensorflow(ops.conv, oracle, *arguments, stride=(2, 3), padding="SAME")


def test_conv_transpose(rng):
    def oracle(x, weight):
        return tf.nn.conv2d_transpose(x, weight, (2, 8, 15, 5), (2, 3), "SAME")

    arguments = normal(rng, 2, 4, 5, 3), normal(rng, 5, 2, 5, 3)
    assert_matches_tensorflow(ops.conv_transpose, oracle, *arguments, stride=(2, 3), padding="SAME")


@pytest.mark.parametrize(("size", "stride", "padding"), [(2, 2, "VALID"), (3, 2, "SAME")])
def test_owa_pool(rng, size, stride, padding):
    def oracle(x, weights):
        sizes, strides = (1, size, size, 1), (1, stride, stride, 1)
        patches = tf.image.extract_patches(x, sizes, strides, (1, 1, 1, 1), padding)
        windows = tf.reshape(patches, (*patches.shape[:3], size * size, 19))
        return tf.reduce_sum(tf.sort(windows, 3, "DESCENDING") * weights, 3)

    arguments = normal(rng, 2, 8, 9, 19), normal(rng, size * size, 19)
    attributes = dict(size=size, stride=stride, padding=padding)
    assert_matches_tensorflow(ops.owa_pool, oracle, *arguments, **attributes)
