"""TensorFlow's results and gradients as an oracle."""

from functools import partial

import numpy as np
import tensorflow as tf

from comparison import as_tuple, assert_matches, is_float


def assert_matches_tensorflow(op, oracle, *arguments, **attributes):
    """`oracle` takes the positional arguments alone, as TensorFlow's tensors."""
    assert_matches(op, partial(_differentiate, oracle), *arguments, **attributes)


def assert_same_call(op, oracle, *arguments, **attributes):
    """For an oracle that also takes the op's attributes, by the same names."""
    assert_matches_tensorflow(op, partial(oracle, **attributes), *arguments, **attributes)


def _differentiate(oracle, arguments, cotangents):
    leaves = tf.nest.map_structure(_leaf, arguments)
    with tf.GradientTape(persistent=True) as tape:
        results = as_tuple(oracle(*leaves))
        pairs = zip(results, cotangents, strict=True)
        loss = sum(tf.reduce_sum(r * c) for r, c in pairs if c is not None)

    def gradient(leaf):
        found = tape.gradient(loss, leaf) if isinstance(leaf, tf.Variable) else None
        return None if found is None else tf.convert_to_tensor(found).numpy()

    return [r.numpy() for r in results], tf.nest.map_structure(gradient, leaves)


def _leaf(value):
    if is_float(value):
        return tf.Variable(value)
    return tf.constant(value) if isinstance(value, np.ndarray) else value
