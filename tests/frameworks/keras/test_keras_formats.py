"""Keras's exports to ONNX and LiteRT, run in a process that has neither Keras nor opwright."""

import importlib.util
import runpy

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits

from comparison import normal
from exported import EXAMPLES, run_elsewhere
from opwright.keras import EmbeddingBag
from releases import needs
from sampling import quick_if

BACKEND = keras.backend.backend()
on_tensorflow = pytest.mark.skipif(BACKEND != "tensorflow", reason="it is TensorFlow's converter")
exports_onnx = pytest.mark.skipif(
    BACKEND == "jax" and not importlib.util.find_spec("jax2onnx"), reason="it needs jax2onnx"
)
recent = needs("keras", "3.16", "only its exporter is tested", when=BACKEND != "tensorflow")
# jax2onnx takes long to import its plugins.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def digits(rng):
    """The example's network, with weights that give offsets of a few pixels, and some batches."""
    model = runpy.run_path(str(EXAMPLES / "digits_deformable.py"))["network"]()
    model.set_weights([normal(rng, *w.shape) * 0.2 for w in model.get_weights()])
    images = (load_digits().images[:40, ..., None] / 16).astype(np.float32)
    return model, [[images[:1]], [images[1:]]]


def assert_runs_alike(model, calls, kind, export):
    """`export` gives the bytes. Keras exports only a model that has been called."""
    expected = [model(call if len(call) > 1 else call[0]) for call in calls]
    for (actual,), wanted in zip(run_elsewhere(kind, export(), *calls), expected, strict=True):
        assert_allclose(actual, keras.ops.convert_to_numpy(wanted), rtol=1e-4, atol=1e-6)


def exporter(model, path, kind, **options):
    def export():
        model.export(str(path), format=kind, verbose=False, **options)
        return path.read_bytes()

    return export


@exports_onnx
@recent
@quick_if(BACKEND != "jax")
def test_the_digits_network_in_onnx_runtime(digits, tmp_path):
    model, calls = digits
    assert_runs_alike(model, calls, "onnx", exporter(model, tmp_path / "digits.onnx", "onnx"))


@recent
@pytest.mark.soak
@pytest.mark.skipif(BACKEND == "jax", reason="Keras gives all first axes one size there")
def test_ragged_bags_in_onnx_runtime(tmp_path):
    inputs = [keras.Input(batch_shape=(None,), dtype="int32", name=name) for name in ("x0", "x1")]
    model = keras.Model(inputs, EmbeddingBag(9, 4, "mean")(*inputs))
    calls = [[np.int32([3, 8, 0, 3]), np.int32([0, 1, 1, 4])], [np.int32([]), np.int32([0, 0])]]
    assert_runs_alike(model, calls, "onnx", exporter(model, tmp_path / "bags.onnx", "onnx"))


@on_tensorflow
def test_the_digits_network_in_litert(digits):
    import tensorflow as tf

    model, calls = digits
    assert_runs_alike(
        model, calls, "litert", tf.lite.TFLiteConverter.from_keras_model(model).convert
    )


@on_tensorflow
@needs("keras", "3.16", "3.9 has no export to LiteRT")
@pytest.mark.soak
def test_keras_own_export_to_litert(digits, tmp_path):
    model, calls = digits
    assert_runs_alike(model, calls, "litert", exporter(model, tmp_path / "digits.tflite", "litert"))
