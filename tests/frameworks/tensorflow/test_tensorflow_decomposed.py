"""`OPWRIGHT_ROUTE=decomposed`: every op and gradient as TensorFlow's own ops."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import opwright as ow
import test_tensorflow_conformance
from comparison import assert_close, normal
from stablehlo_conformance import StableHLOConformance
from stablehlo_edge_cases import StableHLOEdgeCases, floats, op_of
from stateful_conformance import StatefulConformance

CLIPPED = """
import opwright as ow
from opwright.lang import Tensor, clamp

def backward(x, d_y):
    return clamp(d_y, -1, 1)

@ow.op(gradient=backward)
def tripled(x: Tensor) -> Tensor:
    return x * 3
"""


@pytest.fixture(autouse=True)
def _decomposed(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "decomposed")


@pytest.mark.soak
class TestEagerly(
    StableHLOConformance,
    StableHLOEdgeCases,
    StatefulConformance,
    test_tensorflow_conformance.TestTensorFlow,
):
    # A failed check raises here.
    test_a_failed_check_fills_every_result = test_integer_sums_over_splits_that_fall_or_fail = None
    _force_stablehlo = None

    def array(self, tensor):
        return np.asarray(tensor.numpy())

    def traced(self, function):
        return function


@pytest.mark.soak
class TestInAGraph(test_tensorflow_conformance.TestTensorFlow):
    test_values = test_gradients = None

    def traced(self, function):
        def with_unknown_lengths(*tensors):
            shapes = [[None, *t.shape[1:]] if t.ndim and len(t) > 3 else t.shape for t in tensors]
            specs = [*map(tf.TensorSpec, shapes, [t.dtype for t in tensors])]
            return tf.function(function, input_signature=specs, autograph=False)(*tensors)

        return with_unknown_lengths


def op_types(function):
    graph = function.graph.as_graph_def()
    return {n.op for n in [*graph.node, *(n for f in graph.library.function for n in f.node_def)]}


@pytest.mark.soak
def test_a_training_step_holds_no_call_of_ours(rng):
    x, offset, w = normal(rng, 3, 5, 5, 2), normal(rng, 3, 4, 4, 8), normal(rng, 2, 2, 2, 3)

    @tf.function(input_signature=[tf.TensorSpec([None, *a.shape[1:]]) for a in (x, offset)])
    def step(x, offset):
        sources = [x, offset, tf.constant(w)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            y = ow.ops.deform_conv2d(*sources)
        return [y, *tape.gradient(y, sources)]

    assert not {"OpwrightCall", "XlaCallModule"} & op_types(step.get_concrete_function())
    for n in (3, 0):
        y, pullback = ow.vjp(ow.ops.deform_conv2d, x[:n], offset[:n], w)
        expected = [y, *pullback(np.ones_like(y)).values()]
        for ours, native in zip(step(x[:n], offset[:n]), expected, strict=True):
            assert_close(ours.numpy(), native)


def test_a_graph_has_the_ops_own_gradient_and_keeps_it_when_saved(tmp_path):
    op, model = ow.parse(CLIPPED).tripled, tf.Module()
    model.f = tf.function(lambda x: op(x) * [0.5, 7], [tf.TensorSpec([2])])
    tf.saved_model.save(model, tmp_path)
    for function in (model.f, tf.saved_model.load(tmp_path).f):
        x = tf.ones(2)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)
        assert_array_equal([y, tape.gradient(y, x)], [[1.5, 21], [0.5, 1]])


def test_a_failed_check_raises_where_it_can_and_else_fills():
    op = op_of("x: Tensor, ids: Tensor", "return x[ids]")
    arguments = tf.constant(floats(0, 1)), tf.constant([0, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"op.py:5:\d+: index 2 is out of"):
        op(*arguments)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"op.py:5:\d+: index \? is out of"):
        tf.function(op)(*arguments)
    assert np.isnan(tf.function(op, jit_compile=True)(*arguments)).all()


def test_sizes_that_break_a_rule_raise():
    op = op_of("x: Tensor", "assert len(x) % 2 == 0\nreturn x + 1")
    function = tf.function(lambda x: op(x), [tf.TensorSpec([None])])
    assert function([1, 2]).numpy().tolist() == [2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError, match="the sizes given to `f` must satisfy"):
        function([1, 2, 3])


def test_a_result_that_equals_an_operand_or_another_result_has_its_own_gradient():
    x = tf.constant([1.0, 2.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        same, first, second = op_of("x: Tensor", "return x.copy(), x * 2, x * 2")(x)
        total = same + 10 * first + 100 * second
    assert_array_equal(tape.gradient(total, x), [221, 221])
