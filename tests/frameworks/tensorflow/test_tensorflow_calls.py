import threading

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import opwright as ow
import opwright.tensorflow as owtf
from comparison import assert_close, normal
from opwright._dtypes import DTYPES
from tensorflow_ops import copy, dense_tanh, nodes_of, spec, stock_dense_tanh, wave


def test_tensors_variables_and_arrays_mix(rng, mode):
    x, w = normal(rng, 5, 9), tf.Variable(normal(rng, 9, 7))
    y = mode(lambda: dense_tanh(x, w))()
    assert isinstance(y, tf.Tensor)
    assert_close(y.numpy(), stock_dense_tanh(x, w).numpy())


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    x = tf.cast([0, 1, 100, 3, 0, 7, 9, 11, 13], dtype)
    assert_array_equal(copy(x).numpy(), x.numpy(), strict=True)


def test_empty_and_unaligned_tensors(rng):
    x, w = tf.constant(normal(rng, 6, 9)), tf.constant(normal(rng, 9, 7))
    assert dense_tanh(x[:0], w).shape == (0, 7)
    assert_close(dense_tanh(x[1:], w).numpy(), stock_dense_tanh(x[1:], w).numpy())


def test_lists_tuples_and_integer_results(rng, mode):
    a, b = tf.constant(normal(rng, 3, 9)), tf.constant(normal(rng, 3, 11))
    results = mode(lambda: ow.ops.top_k(ow.ops.concat([a, b], axis=1), 4))()
    assert isinstance(results, tuple)
    for result, expected in zip(results, tf.math.top_k(tf.concat([a, b], 1), 4), strict=True):
        assert_array_equal(result, expected)


@pytest.mark.parametrize("dtype", [tf.float16, tf.float32, tf.float64])
def test_a_python_float_takes_the_dtype_of_the_call(dtype):
    x = tf.constant([1, 2, 4], dtype)
    assert_array_equal(ow.ops.scalar_mul(0.1, x).numpy(), (0.1 * x).numpy(), strict=True)


def test_a_call_with_no_tensor_and_a_dtype_of_tensorflows(mode):
    points = mode(lambda: owtf.apply(ow.ops.sobol_sample, 3, 5, dtype=tf.float64))()
    expected = tf.math.sobol_sample(3, 5, dtype=tf.float64)
    assert_array_equal(points.numpy(), expected.numpy(), strict=True)


def test_one_trace_serves_unknown_sizes(rng):
    function = tf.function(dense_tanh).get_concrete_function(spec(None, None), spec(None, 7))
    assert function.output_shapes.as_list() == [None, 7]
    kinds = {node.op for node in nodes_of(function)}
    assert "OpwrightCall" in kinds and not any("PyFunc" in kind for kind in kinds)
    for rows, columns in [(0, 3), (1, 1), (33, 20)]:
        x, w = normal(rng, rows, columns), normal(rng, columns, 7)
        assert_close(function(tf.constant(x), tf.constant(w)).numpy(), np.tanh(x @ w))


def test_a_scalar_may_be_a_tensor(rng):
    @tf.function(input_signature=[spec(None, 20), spec()])
    def function(x, rate):
        known = ow.ops.top_k(x, 3)[0]
        computed = ow.ops.top_k(x, tf.shape(x)[0])[0]
        assert (known.shape.as_list(), computed.shape.as_list()) == ([None, 3], [None, None])
        return wave(computed, rate, power=2)

    for rows in (2, 11):
        x = normal(rng, rows, 20)
        assert_close(function(x, 0.5).numpy(), np.sin(0.5 * -np.sort(-x)[:, :rows]) ** 2)


def test_a_new_batch_size_compiles_nothing(rng):
    w = tf.constant(normal(rng, 20, 20))
    function = tf.function(lambda x: dense_tanh(x, w), input_signature=[spec(None, 20)])
    function(normal(rng, 40, 20))
    before = ow.stats().compilations
    function(normal(rng, 41, 20))
    dense_tanh(normal(rng, 42, 20), w)
    assert ow.stats().compilations == before


def test_in_a_parallel_dataset(rng):
    x, w = normal(rng, 203, 20), normal(rng, 20, 20)
    dataset = tf.data.Dataset.from_tensor_slices(x).batch(20)
    dataset = dataset.map(lambda batch: dense_tanh(batch, w), num_parallel_calls=4)
    assert dataset.element_spec == spec(None, 20)
    assert_close(np.concatenate(list(dataset)), np.tanh(x @ w))


def test_threads_call_at_once(rng):
    xs, w = normal(rng, 4, 30, 20), tf.constant(normal(rng, 20, 20))
    results = [None] * len(xs)

    def work(i):
        results[i] = [dense_tanh(xs[i], w) for _ in range(20)][-1]

    threads = [threading.Thread(target=work, args=(i,)) for i in range(len(xs))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_close(np.stack(results), np.tanh(xs @ w.numpy()))


def test_subnormal_numbers_are_kept_as_with_numpy(mode):
    x = np.full(100, 1e-30, np.float32)
    expected = x * np.float32(1e-10)
    assert expected.all()
    assert_array_equal(mode(ow.ops.scalar_mul)(tf.constant(1e-10), tf.constant(x)), expected)


def test_a_name_that_no_node_can_have():
    module = ow.parse("""
        import opwright as ow
        from opwright.lang import Tensor

        @ow.op
        def _größe(x: Tensor) -> Tensor:
            return x + 1
    """)
    [op] = module
    assert_array_equal(tf.function(op)(tf.constant([1.0])), [2.0])


def test_a_dataset_can_be_checkpointed(tmp_path):
    rows = iter(tf.data.Dataset.from_tensor_slices(tf.eye(9)).batch(2).map(copy))
    checkpoint = tf.train.Checkpoint(rows=rows)
    next(rows)
    path = checkpoint.save(str(tmp_path / "rows"))
    expected = next(rows)
    checkpoint.restore(path)
    assert_array_equal(next(rows), expected)


def test_vectorized_map(rng):
    xs, w = normal(rng, 5, 10, 9), normal(rng, 9, 11)
    assert_close(tf.vectorized_map(lambda x: dense_tanh(x, w), xs).numpy(), np.tanh(xs @ w))
    rates = np.arange(5, dtype=np.float32)
    waves = tf.vectorized_map(lambda rate: wave(w, rate), rates)
    assert_close(waves.numpy(), np.sin(rates[:, None, None] * w))
