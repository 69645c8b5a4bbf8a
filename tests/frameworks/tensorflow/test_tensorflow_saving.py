import copy
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import opwright as ow
import opwright.tensorflow
from comparison import assert_close, normal
from tensorflow_ops import dense_tanh, spec

SAMPLES = Path(__file__).with_name("samples")


class Classifier(tf.Module):
    def __init__(self, rng):
        self.op = dense_tanh
        self.table = tf.Variable(normal(rng, 30, 9))
        self.w = tf.Variable(normal(rng, 9, 11))

    def scores(self, ids):
        return self.op(ow.ops.embedding_bag(self.table, ids, mode="mean"), self.w)


def derivatives(model, scores):
    ids = tf.ragged.constant([[3], [], [7, 3, 20]])
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            y = scores(ids)
        first = [tf.convert_to_tensor(g) for g in inner.gradient(y, [model.table, model.w])]
        penalty = tf.nn.l2_loss(first[0]) + tf.nn.l2_loss(first[1])
    return [y, *first, *map(tf.convert_to_tensor, outer.gradient(penalty, [model.table, model.w]))]


def test_a_saved_model_trains_in_a_process_without_the_source(rng, tmp_path, run_script):
    model = Classifier(rng)
    signature = [tf.RaggedTensorSpec([None, None], tf.int32)]
    model.serve = tf.function(model.scores, input_signature=signature)
    tf.saved_model.save(model, str(tmp_path / "model"))
    run_script(f"""
        import importlib.util
        import numpy as np
        import tensorflow as tf

        assert importlib.util.find_spec("tensorflow_ops") is None
        try:
            tf.saved_model.load({str(tmp_path / "model")!r})
        except Exception as error:
            assert "OpwrightCall" in str(error)
        else:
            raise AssertionError("it loaded without the op")

        import opwright.tensorflow

        exec({inspect.getsource(derivatives)!r})
        model = tf.saved_model.load({str(tmp_path / "model")!r})
        np.savez({str(tmp_path / "results")!r}, *derivatives(model, model.serve))
    """)
    loaded = np.load(tmp_path / "results.npz").values()
    for result, expected in zip(loaded, derivatives(model, model.scores), strict=True):
        assert_close(result, expected.numpy())


def test_a_loaded_function_keeps_its_shapes(tmp_path):
    module = tf.Module()
    module.serve = tf.function(dense_tanh, input_signature=[spec(None, 9), spec(9, 11)])
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    outer = tf.function(lambda x, w: loaded.serve(x, w))
    assert outer.get_concrete_function(spec(None, 9), spec(9, 11)).output_shapes.as_list()[1] == 11


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_that_was_saved_in_each_format(rng, version):
    model = tf.saved_model.load(str(SAMPLES / f"format_{version}"))
    table, ids = normal(rng, 30, 9), np.array([7, 2, 7], np.int32)
    y, gradient = model.serve(table, ids, 0.5)
    assert_close(y.numpy(), 0.5 * table[ids] ** 3)
    expected = np.zeros_like(table)
    np.add.at(expected, ids, 1.5 * table[ids] ** 2)
    assert_close(gradient.numpy(), expected)


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_saved_step_with_a_stash_runs_and_has_gradients(rng, jit_compile):
    model, x = tf.saved_model.load(str(SAMPLES / "format_2")), tf.constant(normal(rng, 7, 9))

    def outputs(step):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y, gradient = step(x)
            loss = tf.reduce_sum(y) + tf.reduce_sum(tf.sin(gradient))
        return y, gradient, tape.gradient(loss, x)

    def stock_step(x):
        total = tf.reduce_sum(x * x, 1)
        return tf.math.log(total), 2 * x / total[:, None]

    ours = outputs(tf.function(lambda x: model.step(x), jit_compile=jit_compile))
    for result, expected in zip(ours, outputs(stock_step), strict=True):
        assert_close(result.numpy(), expected.numpy())


def test_copies_of_a_model(rng):
    model = Classifier(rng)
    ids = tf.ragged.constant([[1, 2], [29]])
    early = [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]
    expected = model.scores(ids)
    for twin in [*early, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]:
        assert_array_equal(twin.scores(ids), expected)
