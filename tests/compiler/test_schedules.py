"""Each test shows that a transformation is applied, at sizes that need it, and that it is right."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
import scheduled_ops as ops
from comparison import assert_close, normal
from opwright import _testing
from steps import forward_steps, kinds, leaves, nests


def on_threads(op, *arguments):
    """The result, which must have the same bits on any number of threads."""
    results = []
    for count in (1, 2, 7):
        ow.set_num_threads(count)
        results.append(op(*arguments))
        assert_array_equal(results[-1], results[0])
    return results[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(5, 5, 5), (701, 389, 411), (17, 40_001, 19), (3001, 7, 33)])
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
def test_products_by_tiles_and_parts(rng, sizes, orders, dtype):
    M, K, N = sizes
    a = np.asarray(normal(rng, M, K, dtype=dtype), order=orders[0])
    b = np.asarray(normal(rng, K, N, dtype=dtype), order=orders[1])
    assert kinds(forward_steps(ops.product, a, b)) == ["product"], (
        "an operand needs no transposed copy"
    )
    assert_close(on_threads(ops.product, a, b), a.astype(np.float64) @ b)


@pytest.mark.parametrize("K", [40, 20_000])
def test_a_skipped_term_of_a_product_makes_no_nan(rng, K):
    a, b, keep = normal(rng, 300, K), normal(rng, K, 50), rng.random((300, K)) < 0.5
    keep[:, 7] = False
    expected = np.where(keep, a, 0).astype(np.float64) @ b
    b[7, 3] = np.inf
    assert "product" in kinds(forward_steps(ops.masked_product, a, b, keep))
    assert_close(on_threads(ops.masked_product, a, b, keep), expected)


def test_a_scattered_product_is_made_a_chunk_at_a_time(rng):
    x, w = normal(rng, 3, 40_001, 24), normal(rng, 7, 24, 9)
    _, backward = _testing.schedules(ops.strided_filter, x, w)
    assert any("product" in kinds(step.steps) for step in backward if step.kind == "chunked")
    y, pullback = ow.vjp(ops.strided_filter, x, w)
    d_y = normal(rng, *y.shape)
    ow.stats(reset_peak=True)
    gradients = pullback(d_y)
    assert ow.stats().peak_scratch_bytes < x.nbytes, "whole, the product is 3.5 times as large as x"
    for name, expected in zip("xw", ops.strided_filter_gradients(x, w, d_y), strict=True):
        assert_close(gradients[name], expected, name)
    on_threads(lambda: pullback(d_y)["x"])


@pytest.mark.parametrize("length", [1, 3, 4, 9, 1003])
@pytest.mark.parametrize("channels", [5, 16, 108])
def test_jammed_windows_at_their_borders(rng, length, channels):
    x, w = normal(rng, length, channels), normal(rng, 5, channels)
    assert any(nest.jam > 1 for nest in nests(forward_steps(ops.channel_filter, x, w)))
    padded = np.pad(x.astype(np.float64), ((2, 2), (0, 0)))
    expected = sum(padded[r : r + length] * w[r] for r in range(5))
    assert_close(on_threads(ops.channel_filter, x, w), expected)


def test_siblings_share_one_pass(rng):
    x, w = normal(rng, 9001, 70), normal(rng, 70)
    (step,) = forward_steps(ops.two_sums, x, w)
    assert len(step.writes) == 2 and [nest.lanes > 1 for nest in step.nests] == [True]
    total, weighted = on_threads(ops.two_sums, x, w)
    assert_close(total, x.sum(0, np.float64))
    assert_close(weighted, np.abs(x * w).sum(0, np.float64))


def test_a_long_product_keeps_its_accuracy():
    count = 30_000_000
    a, b = np.broadcast_to(np.float32(0.1), (5, count)), np.broadcast_to(np.float32(1), (count, 5))
    assert "product" in kinds(forward_steps(ops.product, a, b))
    np.testing.assert_allclose(ops.product(a, b), 0.1 * count, rtol=1e-5)


def test_a_crowded_scatter_keeps_its_accuracy():
    count = 3_000_000
    y = on_threads(ops.scatter_sum, np.full(count, 0.1, np.float32), np.arange(count) % 3, 3)
    np.testing.assert_allclose(y, 0.1 * count / 3, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.float32])
def test_partial_maxima_start_from_the_lowest_of_their_dtype(rng, dtype):
    x = rng.integers(-120, -3, 400_000).astype(dtype)
    ids, start = rng.integers(0, 40, len(x)), np.full(50, -125).astype(dtype)
    expected = start.copy()
    np.maximum.at(expected, ids, x)
    assert_array_equal(on_threads(ops.scatter_max, x, ids, start), expected)


def test_bands_keep_the_last_of_colliding_assignments(rng):
    x, ids = normal(rng, 300_000), rng.integers(0, 50_000, 300_000)
    assert leaves(forward_steps(ops.scatter_last, x, ids, 50_000))[-1].band_axis == 0
    last = np.full(50_000, -1)
    np.maximum.at(last, ids, np.arange(len(ids)))
    assert_array_equal(on_threads(ops.scatter_last, x, ids, 50_000), np.where(last < 0, 0, x[last]))


def test_explain_gives_the_reason_and_line_of_a_slow_stage(rng):
    x = normal(rng, 1000)
    text = ops.last_positive.explain(x, wrt=())
    for word in ("scalar, as", "serial, as"):
        assert any(word in line and "scheduled_ops.py:" in line for line in text.splitlines())
    assert ops.last_positive(x) == x[x > 0][-1]


def test_explain_names_each_decision(rng):
    x, w, ids = normal(rng, 20, 20), normal(rng, 5, 20), np.arange(20)
    for words, op, *arguments in [
        ("matrix product", ops.product, x, x),
        ("at once", ops.channel_filter, x, w),
        ("by bands", ops.scatter_last, x[0], ids, 20),
        ("transposed in registers", ops.rows_as_columns, x, ids, x[0]),
        ("with chunks in parallel; never whole", ops.centred_rows, x),
    ]:
        assert words in op.explain(*arguments, wrt=())


@pytest.mark.parametrize("width", [1, 5, 16, 37])
def test_runs_of_a_quotient_fill_vectors(rng, width):
    x, gains = normal(rng, 900, 6 * width), normal(rng, 6)
    assert nests(forward_steps(ops.scale_groups, x, gains))[-1].lanes > 1
    assert_array_equal(on_threads(ops.scale_groups, x, gains), x * np.repeat(gains, width))


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(5, 1), (16, 16), (37, 1003), (300, 45)])
def test_square_blocks_are_transposed_in_registers(rng, sizes, dtype):
    C, count = sizes
    x, shift = (rng.integers(-50, 50, shape).astype(dtype) for shape in ((20, C), (C,)))
    ids = rng.integers(0, 21, count)
    assert nests(forward_steps(ops.rows_as_columns, x, ids, shift))[-1].transposes_reads
    expected = np.pad(x, (0, 1), constant_values=7)[ids, 1:] + shift
    assert_array_equal(on_threads(ops.rows_as_columns, x, ids, shift), expected.T)


@pytest.mark.parametrize("shape", [(3, 300_000), (1, 2_000_003), (70, 9001), (50_001, 9)])
def test_rows_pass_through_all_their_steps_at_once(rng, shape):
    x = normal(rng, *shape)
    (step,) = forward_steps(ops.centred_rows, x)
    assert step.kind == "chunked" and step.is_parallel
    assert_close(on_threads(ops.centred_rows, x), x - x.mean(1, np.float64, keepdims=True))


@pytest.mark.parametrize("shape", [(1, 10_000_000), (2_000_000, 5), (3001, 3001)])
def test_a_sum_of_products_across_lanes_keeps_its_accuracy(shape):
    x = np.full((shape[0], shape[1] + 1), 0.1, np.float32)
    np.testing.assert_allclose(on_threads(ops.neighbour_energy, x), np.prod(shape) / 100, rtol=2e-6)


@pytest.mark.parametrize("radius", [0, 2, 500, 2**62])
def test_a_window_may_be_longer_than_its_axis(rng, radius):
    x = normal(rng, 40)
    expected = [x[max(0, t - radius) : t + radius + 1].sum(dtype=np.float64) for t in range(40)]
    assert_close(ops.cut_sums(x, radius), expected)


@pytest.mark.parametrize("count", [1, 4, 700])
def test_a_loop_along_a_diagonal_is_no_sum_across_chunks(rng, count):
    x, w = rng.integers(0, 3, count).astype(np.float64), normal(rng, count, 3, dtype=np.float64)
    picked = w[np.arange(count), x.astype(int)]
    assert_close(
        on_threads(ops.squared_with_diagonal, x, w), (np.outer(x, x) + np.diag(picked)) ** 2
    )
    expected = w[:, -1].copy()
    expected[-1] -= picked[-1]
    assert_close(on_threads(ops.refilled_and_lowered, x, w), expected)
