import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from opwright import _core
from tensorflow_ops import dense_tanh, nodes_of, spec, stock_dense_tanh, wave


@pytest.fixture
def leaves(rng):
    return [tf.Variable(0.3 * rng.standard_normal(shape)) for shape in [(10, 9), (9, 11)]]


def assert_same(compute):
    """`compute(op)` must give the same tensors with our op as with stock ones."""
    ours, stock = (tf.nest.flatten(compute(op)) for op in (dense_tanh, stock_dense_tanh))
    for result, expected in zip(ours, stock, strict=True):
        assert_close(result.numpy(), expected.numpy())


def gradients_of(function, leaves):
    with tf.GradientTape() as tape:
        tape.watch(leaves)
        loss = sum(tf.reduce_sum(tf.sin(y)) for y in tf.nest.flatten(function(*leaves)))
    return tape.gradient(loss, leaves)


def test_first_order(leaves, mode):
    assert_same(lambda op: mode(lambda: gradients_of(op, leaves))())


def test_second_order(leaves, mode):
    assert_same(lambda op: mode(lambda: gradients_of(lambda *x: gradients_of(op, x), leaves))())


def test_second_order_from_outside_a_function_of_unknown_sizes(leaves):
    def compute(op):
        function = tf.function(op, input_signature=[spec(None, None, dtype=tf.float64)] * 2)
        return gradients_of(lambda *x: gradients_of(function, x), leaves)

    assert_same(compute)


def test_symbolic_gradients(leaves):
    x, w = (leaf.numpy() for leaf in leaves)

    @tf.function
    def compute(op):
        constants = [tf.constant(x), tf.constant(w)]
        return tf.gradients(op(*constants), constants)

    assert_same(compute)


def test_through_a_loop_and_a_condition(leaves):
    def compute(op):
        @tf.function
        def recur(x, w):
            for step in tf.range(3):
                if step != 1:
                    x = op(x, w[:, :9])
            return x

        return gradients_of(recur, leaves)

    assert_same(compute)


def test_forward_mode(leaves):
    def compute(op):
        tangents = [tf.cos(leaf) for leaf in leaves]
        with tf.autodiff.ForwardAccumulator(leaves, tangents) as accumulator:
            y = op(*leaves)
        return accumulator.jvp(y)

    assert_same(compute)


def test_a_jacobian(leaves):
    def compute(op):
        with tf.GradientTape() as tape:
            y = op(*leaves)[0]
        return tape.jacobian(y, leaves[1])

    assert_same(compute)


def test_a_cotangent_that_is_indexed_slices(leaves):
    assert_same(lambda op: gradients_of(lambda *x: tf.gather(op(*x), [3, 3, 0]), leaves))


def test_an_operand_that_is_passed_twice(leaves):
    assert_same(lambda op: gradients_of(lambda x: op(x, x), [leaves[0][:9]]))


def test_unused_and_integer_results(rng, mode):
    x = tf.constant(normal(rng, 9, 12))

    def compute(moments, top_k):
        return mode(lambda: gradients_of(lambda x: top_k(moments(x)[1], 3)[0], [x]))()[0].numpy()

    ours = compute(lambda x: ow.ops.moments(x, axis=0), ow.ops.top_k)
    assert_close(ours, compute(lambda x: tf.nn.moments(x, 0), tf.math.top_k))


def test_only_what_the_tape_needs_is_computed():
    w = tf.Variable(tf.ones((9, 11)))

    @tf.function(input_signature=[spec(None, 9)])
    def step(x):
        return gradients_of(lambda w: dense_tanh(x, w), [w])

    function = step.get_concrete_function()
    texts = {node.attr["op"].s for node in nodes_of(function) if node.op == "OpwrightCall"}
    derivations = [_core.BoundOp.load(text.decode()).derivation for text in texts]
    assert [derivation[1] for derivation in derivations if derivation] == [[1]]


def test_a_float_parameter_never_gives_a_partial_gradient():
    x, rate = tf.constant([1.0, 2.0]), tf.constant(0.5)
    with pytest.raises(TypeError, match=r"`rate` of wave\(\) is a `float`"):
        gradients_of(lambda rate: rate * wave(x, rate), [rate])

    by_x, by_rate = gradients_of(tf.function(lambda x, rate: rate * wave(x, rate)), [x, rate])
    assert np.isnan(by_rate)
    stopped = gradients_of(lambda x, rate: rate * wave(x, tf.stop_gradient(rate)), [x, rate])
    assert_array_equal(by_x, stopped[0])
    assert np.isfinite(stopped[1])
