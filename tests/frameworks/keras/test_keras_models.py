"""Models that hold the layers: training, mixed precision, saving and copying."""

import copy
import pickle
import runpy
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_releases
import opwright as ow
import opwright.keras as layers
from comparison import assert_close, normal
from opwright import ops
from opwright.lang import DType, Tensor, cast, float16, float32, grid, zeros
from sampling import quick_if

EXAMPLES = Path(__file__).parents[3] / "examples"
SAMPLES = Path(__file__).with_name("samples")
numpy_of = keras.ops.convert_to_numpy


@ow.op
def polynomial(x: Tensor, w: Tensor, shift: float, *, powers: tuple[int, ...] = (1,)) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for *b, c in grid(*x.shape):
        y[*b, c] = shift + sum(w[k, c] * x[*b, c] ** p for k, p in enumerate(powers))
    return y


@ow.op
def converted(x: Tensor, *, dtype: DType = float32) -> Tensor:
    return cast(x, dtype)


def polynomial_layer(**options):
    weight = dict(shape=(2, -1), initializer="ones", **options)
    return layers.OpLayer(polynomial, dict(shift=0.5, powers=(1, 2)), dict(w=weight))


def model_of_every_layer():
    keras.utils.set_random_seed(0)
    volume, ids = keras.Input((3, 6, 6, 2)), keras.Input((4,), dtype="int32")
    x = layers.DepthwiseConv3D(2, padding="same", depthwise_regularizer="l2")(volume)
    x = layers.SeparableConv3D(4, (3, 1, 1), activation="tanh", pointwise_constraint="max_norm")(x)
    x = keras.layers.Reshape((6, 6, 4))(x)
    x = layers.DeformableConv2D(4, 3, padding=((1, 1), (2, 0)), modulated=True)(x)
    strips = [layers.OWAPooling2D(size, per_channel=True)(x) for size in [(1, 3), (3, 1)]]
    x = layers.GlobalOWAPooling2D()(layers.StripPoolingCombine()(strips))
    # The "l1" of an older Keras takes no 16-bit tensor.
    l1 = keras.regularizers.L1L2(l1=0.01)
    bags = layers.EmbeddingBag(9, 4, "sqrtn", padding_idx=8, activity_regularizer=l1)(ids)
    return keras.Model([volume, ids], polynomial_layer(regularizer="l2")(x + bags))


@pytest.fixture
def data(rng):
    return [normal(rng, 8, 3, 6, 6, 2), rng.integers(0, 9, (8, 4), np.int32)], normal(rng, 8, 4)


@keras_releases.trains
def test_training_moves_every_weight_and_keeps_the_constraints(data):
    model = model_of_every_layer()
    before = model.get_weights()
    model.compile(keras.optimizers.Adam(0.02), "mse")
    losses = model.fit(*data, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    assert len(before) == 16
    for weight, old in zip(model.weights, before, strict=True):
        assert not np.array_equal(numpy_of(weight), old), weight.path
        if "owa" in weight.path:
            assert (numpy_of(weight) >= 0).all()
            np.testing.assert_allclose(numpy_of(weight).sum(0), 1, 1e-5)


def test_a_step_follows_the_gradient_of_the_op(rng):
    x, target = normal(rng, 8, 5), normal(rng, 8, 5)
    model = keras.Sequential(
        [keras.Input((5,)), polynomial_layer(regularizer=keras.regularizers.L2(1))]
    )
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.train_on_batch(x, target)

    w = np.ones((2, 5), np.float32)
    y, pullback = ow.vjp(polynomial, x, w, 0.5, powers=(1, 2))
    gradient = pullback(2 * (y - target) / y.size)["w"] + 2 * w
    assert_close(model.get_weights()[0], w - 0.1 * gradient)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision(data, policy):
    exact = model_of_every_layer()
    keras.config.set_dtype_policy(policy)
    try:
        model = model_of_every_layer()
    finally:
        keras.config.set_dtype_policy("float32")
    model.set_weights(exact.get_weights())
    y = model(data[0])
    assert keras.backend.standardize_dtype(y.dtype) == model.output.dtype == policy[6:]
    assert {weight.dtype for weight in model.weights} == {"float32"}
    y = numpy_of(keras.ops.cast(y, "float32"))
    np.testing.assert_allclose(y, numpy_of(exact(data[0])), atol=0.03)


@quick_if(keras.backend.backend() == "tensorflow")
def test_a_saved_model_loads_where_the_op_has_no_file(rng, data, tmp_path, run_script):
    model = model_of_every_layer()
    model.set_weights([weight + normal(rng, *weight.shape) / 9 for weight in model.get_weights()])
    model.save(tmp_path / "model.keras")
    np.savez(tmp_path / "inputs.npz", *data[0])
    run_script(f"""
        import os, keras, numpy as np, opwright.keras
        os.chdir({str(tmp_path)!r})
        model = keras.saving.load_model("model.keras")
        y = model(list(np.load("inputs.npz").values()))
        np.savez("outputs.npz", *map(keras.ops.convert_to_numpy, [y, sum(model.losses)]))
    """)
    y, penalty = np.load(tmp_path / "outputs.npz").values()
    np.testing.assert_array_equal(y, numpy_of(model(data[0])))
    assert penalty == pytest.approx(numpy_of(sum(model.losses)))


@keras_releases.opens_a_sample
@pytest.mark.parametrize("release", ["0.1"])
def test_a_model_that_an_earlier_release_saved(release):
    model = keras.saving.load_model(SAMPLES / f"{release}.keras")
    *inputs, y, penalty = np.load(SAMPLES / f"{release}.npz").values()
    assert_close(numpy_of(model(inputs)), y)
    assert numpy_of(sum(model.losses)) == pytest.approx(penalty, rel=1e-5)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_has_the_same_config_and_results(data, clone):
    model = model_of_every_layer()
    early = clone(model)
    expected = numpy_of(model(data[0]))
    copied = clone(model)
    for twin in (early, copied):
        np.testing.assert_array_equal(numpy_of(twin(data[0])), expected)
    for ours, theirs in zip(copied.layers, model.layers, strict=True):
        assert ours.get_config() == theirs.get_config()


def test_op_layer_with_several_results_and_a_run_time_size(rng):
    layer, x = layers.OpLayer(ops.top_k, dict(k=2)), normal(rng, 3, 7)
    specs = [(result.shape, result.dtype) for result in layer(keras.Input((7,)))]
    assert specs == [((None, 2), "float32"), ((None, 2), "int32")]
    assert_close(numpy_of(layer(x)[1]), np.argsort(-x)[:, :2])


def test_op_layer_with_a_list_of_tensors(rng):
    layer, values = layers.OpLayer(ops.concat, dict(axis=1)), [normal(rng, 3, 2), normal(rng, 3, 5)]
    assert layer([keras.Input((2,)), keras.Input((5,))]).shape == (None, 7)
    assert_close(numpy_of(layer(values)), np.concatenate(values, 1))


@pytest.mark.parametrize("dtype", [float16, np.float16])
def test_op_layer_stores_a_dtype(dtype, tmp_path):
    model = keras.Sequential([keras.Input((2,)), layers.OpLayer(converted, dict(dtype=dtype))])
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").outputs[0].dtype == "float16"


def test_op_layer_refuses_a_later_format():
    config = polynomial_layer().get_config()
    config["op"]["format"] += 1
    with pytest.raises(ValueError, match="newer opwright"):
        layers.OpLayer.from_config(config)


@pytest.mark.parametrize(
    ("arguments", "weights", "inputs", "message"),
    [
        (dict(power=2), {}, 1, "no parameter `power`"),
        ({}, dict(shift=dict(shape=())), 1, "`shift` .* cannot be a weight"),
        ({}, dict(w=(2, 3)), 1, "a dict with a shape"),
        ({}, dict(w=dict(shape=(2, None))), 1, "a tuple of ints"),
        ({}, dict(w=dict(shape=(-2,))), 1, "needs axis -2"),
        (dict(shift=0), {}, 3, "3 inputs"),
    ],
)
def test_op_layer_with_bad_arguments(arguments, weights, inputs, message):
    with pytest.raises(ValueError, match=message):
        layers.OpLayer(polynomial, arguments, weights)([keras.Input((3,)) for _ in range(inputs)])


@keras_releases.trains
@pytest.mark.soak
@pytest.mark.parametrize("example", ["digits_deformable", "digits_bags"])
def test_the_example_learns_the_digits(example):
    assert runpy.run_path(str(EXAMPLES / f"{example}.py"))["train"]() > 0.95
