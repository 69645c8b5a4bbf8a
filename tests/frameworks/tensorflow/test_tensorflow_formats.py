"""LiteRT's converter and tf2onnx, and their runtimes."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tf2onnx
from numpy.testing import assert_array_equal

import opwright as ow
import opwright.tensorflow
from comparison import assert_close, normal
from exported import AnyOpExported, Exported, op_with_no_decomposition, run_elsewhere
from sampling import quick_every
from stablehlo_edge_cases import floats, op_of

Converter = tf.lite.TFLiteConverter


def specs_of(arrays, shapes):
    return [tf.TensorSpec(s, a.dtype, f"x{i}") for i, (a, s) in enumerate(zip(arrays, shapes))]


def to_litert(function, *specs):
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    return Converter.from_concrete_functions([concrete]).convert()


def to_onnx(function, *specs):
    model, _ = tf2onnx.convert.from_function(tf.function(function, autograph=False), specs)
    return model.SerializeToString()


CONVERTERS = {"litert": to_litert, "onnx": to_onnx}


@pytest.mark.soak
class TestTf2Onnx(Exported):
    def export(self, function, arrays, shapes):
        return CONVERTERS[self.kind](function, *specs_of(arrays, shapes))

    def size_of(self, vector):
        return tf.shape(vector)[0]


class TestLiteRT(AnyOpExported, TestTf2Onnx):
    kind = "litert"
    broken_rule = "GATHER"


def test_litert_takes_a_branch_for_a_size_of_one(rng):
    data = normal(rng, 5, 3)
    calls = [(data, rng.integers(0, 5, n), np.sort(rng.integers(0, 2, n)), 2) for n in (4, 1, 0)]
    TestLiteRT().check(ow.ops.sparse_segment_sum, *calls)


def test_litert_takes_a_branch_for_a_running_sum_of_nothing(rng):
    TestLiteRT().check(ow.ops.cumsum, *([normal(rng, n)] for n in (200, 0)))


@pytest.mark.parametrize("kind", CONVERTERS)
def test_sines_of_huge_angles(kind):
    x = floats(0.5, -1e4, 1e7, 1e10, -1e15, 1e30).reshape(2, 3)
    op = op_of("x: Tensor", "return sin(x), 2 * cos(x[0]), sin(x[1, 0])")
    model = CONVERTERS[kind](lambda x: op(x), *specs_of([x], [(None, 3)]))
    (results,) = run_elsewhere(kind, model, [x])
    wide = x.astype(np.float64)
    expected = np.sin(wide), 2 * np.cos(wide[0]), np.sin(wide[1, 0])
    for ours, theirs in zip(sorted(results, key=np.ndim, reverse=True), expected, strict=True):
        assert_close(np.asarray(ours), theirs)


class Ranking(tf.Module):
    def __init__(self):
        self.table = tf.Variable(np.arange(12, dtype=np.float32).reshape(4, 3))

    @tf.function(input_signature=[tf.TensorSpec([None, 2], tf.int32, "x0")])
    def serve(self, ids):
        return ow.ops.top_k(ow.ops.embedding_bag(self.table, ids, mode="max"), 2)[0]


def assert_ranks(model):
    good, bad = run_elsewhere("litert", model, [np.int32([[0, 1], [3, 2]])], [np.int32([[0, 4]])])
    assert_array_equal(good, [[[5, 4], [11, 10]]])
    assert np.isnan(bad).all()


def test_litert_from_a_function_that_was_traced_and_run_before():
    model = Ranking()
    before = model.serve([[0, 1]])
    assert_ranks(
        Converter.from_concrete_functions([model.serve.get_concrete_function()], model).convert()
    )
    assert_array_equal(model.serve([[0, 1]]), before)


@pytest.mark.parametrize("save", [tf.saved_model.save, opwright.tensorflow.export_stablehlo])
def test_litert_from_a_saved_model_leaves_it_as_it_was(save, tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    model = Ranking()
    # It is no signature, so it need not be converted.
    other = op_with_no_decomposition()
    if save is tf.saved_model.save:
        model.other = tf.function(lambda x: other(x), [tf.TensorSpec([2])])
    save(model, tmp_path, model.serve)
    before = contents()
    assert_ranks(Converter.from_saved_model(str(tmp_path)).convert())
    assert contents() == before


@pytest.mark.soak
@pytest.mark.parametrize("version", [1, 2])
def test_litert_from_a_model_that_an_earlier_release_saved(version, rng):
    model = tf.saved_model.load(str(Path(__file__).with_name("samples") / f"format_{version}"))
    table, ids = normal(rng, 30, 9), np.int32([7, 2, 7])
    specs = specs_of([table, ids], [[30, 9], [None]])
    converted = to_litert(lambda table, ids: model.serve(table, ids, 0.5)[0], *specs)
    assert_close(run_elsewhere("litert", converted, [table, ids])[0][0], 0.5 * table[ids] ** 3)


@pytest.mark.parametrize("kind", CONVERTERS)
@pytest.mark.parametrize("route", quick_every(4, ["auto", "native", "stablehlo", "decomposed"]))
def test_a_call_in_a_loop_and_a_gradient_on_any_route(kind, route, monkeypatch):
    def function(x):
        _, y = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, op(y)), (0, x))
        with tf.GradientTape() as tape:
            tape.watch(x)
            z = op(x)
        return y, tape.gradient(z, x)

    monkeypatch.setenv("OPWRIGHT_ROUTE", route)
    op = op_of("x: Tensor", "return x * x[::-1]")
    model = CONVERTERS[kind](function, tf.TensorSpec([None], name="x0"))
    assert_array_equal(run_elsewhere(kind, model, [floats(1, 2)]), [[[16, 16], [4, 2]]])


@pytest.mark.parametrize("kind", CONVERTERS)
def test_an_op_with_no_decomposition_is_refused_by_its_line(kind):
    op = op_with_no_decomposition()
    with pytest.raises(ow.CompileError, match=rf"(?i)op.py:6:.*cannot be lowered to {kind}"):
        CONVERTERS[kind](lambda x: op(x), tf.TensorSpec([2]))


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_litert_refuses_a_float_that_it_lacks(dtype):
    op = op_of("x: Tensor", f"return cast(x * 2, {dtype})")
    with pytest.raises(
        ow.CompileError, match=rf"op.py:\d.*`f` cannot be exported to LiteRT.*{dtype}"
    ):
        to_litert(lambda x: tf.cast(op(x), tf.float32), tf.TensorSpec([2]))


@pytest.mark.parametrize("kind", CONVERTERS)
def test_a_hooked_call_is_refused(kind):
    def function(x):
        with ow.replace_matmul(lambda a, b: a @ b):
            return ow.ops.matmul(x, x)

    with pytest.raises(ValueError, match="is called under `replace_matmul`"):
        CONVERTERS[kind](function, tf.TensorSpec([2, 2]))
