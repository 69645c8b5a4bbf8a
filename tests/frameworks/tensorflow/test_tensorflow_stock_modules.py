"""Layers' paths, weights, `only` and `skip`, and the members of a replaced `tf.Module`."""

import numpy as np
import pytest
import tensorflow as tf

from comparison import normal
from opwright.tensorflow import replace_matmul
from stock_models import Multiplier, Witness, assert_all_close


class Linear(tf.Module):
    def __init__(self, rng):
        self.w = tf.Variable(normal(rng, 5, 5))

    def __call__(self, x):
        return tf.transpose(tf.einsum("ij,kj->ik", self.w, x))


class Network(tf.Module):
    def __init__(self, rng):
        self.blocks, self.head, self.steps = [Linear(rng), Linear(rng)], Linear(rng), 2

    @tf.function(input_signature=[tf.TensorSpec((None, 5))])
    def __call__(self, x):
        for block in self.blocks:
            x = block(x)
        with tf.name_scope("scores"):
            x = tf.matmul(x, x, transpose_b=True) @ x
        return self.head(x)

    def generate(self, x):
        for _ in tf.range(self.steps):
            x = self.head(x)
        return x


def value_and_gradient(model, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    return y, tape.gradient(y, x)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_layers_are_named_by_attributes_or_else_by_scopes(rng, tmp_path, is_loaded):
    model, fn = Network(rng), Witness()
    if is_loaded:
        tf.saved_model.save(model, tmp_path)
        model = tf.saved_model.load(tmp_path)
    value_and_gradient(replace_matmul(model, fn), tf.constant(normal(rng, 3, 5)))
    weighted = {("blocks/0", "a"), ("blocks/1", "a"), ("head", "a")}
    assert fn.told() == weighted | {("scores", None)}
    assert fn.told(backward=True) > weighted
    layers = {"blocks/0": model.blocks[0], "blocks/1": model.blocks[1], "head": model.head}
    fn.check_weights({path: layer.w.numpy() for path, layer in layers.items()})


def test_a_mirrored_variable_is_a_weight(rng):
    strategy, fn = tf.distribute.MirroredStrategy(["CPU:0"]), Witness()
    with strategy.scope():
        model = Network(rng)
    strategy.run(replace_matmul(model, fn).head, [tf.ones((3, 5))])
    assert fn.told() == {("head", "a")}


def test_only_and_skip(rng):
    model, x = Network(rng), tf.constant(normal(rng, 3, 5))
    actual = value_and_gradient(
        replace_matmul(model, Multiplier(2.0), only="blocks", skip="*/0"), x
    )
    model.blocks[1].w.assign(2 * model.blocks[1].w)
    assert_all_close(actual, value_and_gradient(model, x))
    with pytest.warns(UserWarning, match=r"'haed'.*matches no layer.*\['head'"):
        replace_matmul(model, np.matmul, skip="haed")(x)


def test_members_are_the_original_s_and_go_through_fn(rng, tmp_path):
    model, x = Network(rng), tf.constant(normal(rng, 3, 5))
    replaced = replace_matmul(model, Multiplier(2.0))
    replaced.steps = 3
    assert isinstance(replaced, tf.Module) and replaced.module is model and model.steps == 3
    assert_all_close([replaced.generate(x)], [8 * model.generate(x)])
    assert_all_close([replaced.blocks[1](x)], [2 * model.blocks[1](x)])
    assert [(p.layer, p.weight) for p in replaced.report.products] == [
        ("head", "a"),
        ("blocks/1", "a"),
    ]
    assert [v.ref() for v in replaced.variables] == [v.ref() for v in model.variables]

    first, second = Network(rng), Network(rng)
    path = tf.train.Checkpoint(model=first).write(str(tmp_path / "first"))
    tf.train.Checkpoint(model=replaced).read(path).assert_consumed()
    path = tf.train.Checkpoint(model=replaced).write(str(tmp_path / "replaced"))
    tf.train.Checkpoint(model=second).read(path).assert_consumed()
    assert_all_close(second.variables, first.variables)
    with pytest.raises(TypeError, match="save its weights"):
        tf.saved_model.save(replaced, tmp_path / "saved")
