import pytest
import tensorflow as tf

import opwright as ow
from numpy_style_ops import check_training, positives


def gradient_of(x, w):
    with tf.GradientTape() as tape:
        tape.watch(w)
        loss = tf.reduce_sum(positives(x, w) ** 2)
    return tape.gradient(loss, w)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "graph"])
def test_a_result_sized_by_data_trains(wrap):
    function = wrap(gradient_of)
    check_training(lambda x, w: function(tf.constant(x), tf.constant(w)))


def test_xla_is_given_the_remedy():
    with pytest.raises(ow.CompileError, match="Return a buffer"):
        tf.function(positives, jit_compile=True)(tf.ones((3, 2)), tf.ones(2))
