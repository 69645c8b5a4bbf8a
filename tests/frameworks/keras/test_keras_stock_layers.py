"""Layers' paths, weights, `only` and `skip`, and the members of a replaced Keras model."""

import importlib

import keras
import numpy as np
import pytest
from keras import layers

import keras_releases
from comparison import normal
from releases import needs
from stock_models import Multiplier, Witness, assert_all_close

replace_matmul = importlib.import_module(f"opwright.{keras.backend.backend()}").replace_matmul
pytestmark = needs(
    "torch", "2.14", "as for any model of PyTorch's", when=keras.backend.backend() == "torch"
)
to_numpy = keras.ops.convert_to_numpy


class Network(keras.Model):
    """It calls `dense` twice, and TensorFlow would name the second call as it does `dense_1`."""

    def __init__(self):
        super().__init__()
        self.stem = layers.Conv1DTranspose(5, 2, name="stem")
        self.attention = layers.MultiHeadAttention(1, 3, name="attention")
        self.dense = layers.Dense(5, name="dense")
        self.head = layers.Dense(5, name="dense_1")
        self.steps = 2

    def call(self, x):
        x = self.dense(self.dense(self.stem(x)))
        return self.head(self.attention(x, x))

    def generate(self, x):
        for _ in range(self.steps):
            x = self.head(x)
        return x


def built(x):
    model = Network()
    model(x)
    return model


@pytest.fixture
def x(rng):
    keras.utils.set_random_seed(0)
    return normal(rng, 2, 3, 5)


@keras_releases.trains
def test_fn_is_told_the_layer_and_the_weight_in_both_passes(x):
    model, fn = built(x), Witness()
    replaced = replace_matmul(model, fn)
    replaced.compile(keras.optimizers.SGD(0.0), "mse")
    replaced.train_on_batch(x, np.ones((2, 4, 5), "float32"))
    parts = [f"attention/{name}" for name in ("query", "key", "value", "attention_output")]
    weighted = {(path, "b") for path in ("stem", "dense", "dense_1", *parts)}
    assert fn.told() == weighted | {("attention", None)}
    assert fn.told(backward=True) >= weighted - {("stem", "b")} | {("stem", None)}
    kernels = [weight for weight in model.weights if weight.name == "kernel"]
    fn.check_weights({"/".join(k.path.split("/")[1:-1]): to_numpy(k) for k in kernels})


def test_only_and_skip(x):
    model = built(x)
    replaced = replace_matmul(model, Witness(), only=["dense", "attention"], skip="*/[qk]*")
    y = to_numpy(replaced(x))
    for layer in (model.dense, model.attention.value_dense, model.attention.output_dense):
        layer.kernel.assign(2 * layer.kernel)
    assert_all_close([y], [to_numpy(model(x))])
    with pytest.raises(ValueError, match=r"'stme'.*matches no layer.*\['stem'"):
        replace_matmul(model, np.matmul, skip="stme")


def test_a_recurrent_layer_under_mixed_precision(x):
    model = keras.Sequential(
        [keras.Input((3, 5)), layers.SimpleRNN(4, name="rnn", dtype="mixed_float16")]
    )
    fn = Witness()
    to_numpy(replace_matmul(model, fn)(x))
    assert fn.told() == {("rnn/simple_rnn_cell", "b")}


def test_members_are_the_original_s_and_go_through_fn(x, tmp_path):
    model = built(x)
    replaced = replace_matmul(model, Multiplier(2.0))
    replaced.steps = 3
    assert model.steps == 3 and replaced.layers == model.layers
    assert replaced.head.kernel is model.head.kernel and not hasattr(replaced, "tail")
    assert_all_close([to_numpy(replaced.generate(x))], [8 * to_numpy(model.generate(x))])
    for dense in (replaced.dense, replaced.get_layer("dense")):
        assert_all_close([to_numpy(dense(x))], [2 * to_numpy(model.dense(x))])
    assert list(replaced.report.layers) == ["dense_1", "dense"]

    assert [weight.path for weight in replaced.weights] == [weight.path for weight in model.weights]
    first, second = built(x), built(x)
    first.save_weights(tmp_path / "first.weights.h5")
    replaced.load_weights(tmp_path / "first.weights.h5")
    replaced.save_weights(tmp_path / "replaced.weights.h5")
    second.load_weights(tmp_path / "replaced.weights.h5")
    np.testing.assert_equal(second.get_weights(), first.get_weights())
