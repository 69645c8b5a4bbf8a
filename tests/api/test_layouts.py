"""However an array lies in memory, an op treats it as it would a dense copy."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from sample_ops import (
    affine,
    bag_arguments,
    bag_sum,
    deform_arguments,
    deform_conv,
    identity,
    product,
    ranked_pool,
    total,
    train,
)


def unaligned(array):
    view = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    view[...] = array
    assert not view.flags.aligned
    return view


def record_field(array):
    """Its strides are no multiple of its item size."""
    records = np.zeros(array.shape, [("pad", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


LAYOUTS = {
    "column-major": np.asfortranarray,
    "reversed": lambda a: np.flip(np.flip(a).copy()),
    "every other": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "padded": lambda a: np.pad(a, 1)[(slice(1, -1),) * a.ndim],
    "read-only": read_only,
    "unaligned": unaligned,
    "record field": record_field,
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
}


def assert_acts_as_dense(op, *arguments):
    before = [argument.copy() for argument in arguments]
    dense = [argument.astype(argument.dtype.newbyteorder("="), "C") for argument in arguments]
    for actual, expected in zip(train(op, *arguments), train(op, *dense), strict=True):
        assert actual.dtype == expected.dtype and actual.flags.c_contiguous
        assert_close(actual, expected)
    for argument, copy in zip(arguments, before, strict=True):
        assert_array_equal(argument, copy)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_arguments(rng, layout):
    calls = [
        (product, (normal(rng, 19, 11), normal(rng, 11, 21))),
        (bag_sum, bag_arguments(rng, 9, 30, 5, D=11)),
        (deform_conv, deform_arguments(rng, 2, 5, 6)),
    ]
    for op, arguments in calls:
        assert_acts_as_dense(op, *map(LAYOUTS[layout], arguments))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cotangents_tangents_and_the_reference(rng, layout):
    a, b, square = normal(rng, 9, 9), normal(rng, 9, 9), normal(rng, 9, 9)
    odd = LAYOUTS[layout](square)
    assert_close(ow.vjp(product, a, b)[1](odd)["b"], a.T @ square)
    assert_close(ow.jvp(product, a, b, tangents={"a": odd})[1], square @ b)
    assert_close(product.reference(odd, b), square @ b)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_every_order_of_axes(rng, order):
    x = normal(rng, 5, 18, 11).transpose(order)
    assert_acts_as_dense(affine, x, normal(rng, x.shape[-1]))


@pytest.mark.parametrize("shape", [(1, 1), (1, 11), (11, 1)], ids=str)
def test_broadcast_arguments_have_full_gradients(rng, shape):
    spread = np.broadcast_to(normal(rng, *shape), (11, 11))
    assert_acts_as_dense(product, spread, normal(rng, 11, 11))
    assert_acts_as_dense(product, normal(rng, 11, 11), spread)


def test_a_broadcast_cotangent(rng):
    a, b = normal(rng, 9, 10), normal(rng, 10, 11)
    ones = np.broadcast_to(np.float32(1), (9, 11))
    assert_close(ow.vjp(product, a, b)[1](ones)["a"], ones @ b.T)


def test_overlapping_rows(rng):
    assert_acts_as_dense(product, sliding_window_view(normal(rng, 20), 6), normal(rng, 6, 9))


def test_one_array_for_two_parameters(rng):
    a = normal(rng, 9, 9)
    assert_acts_as_dense(product, a, a)


@pytest.mark.parametrize("stride", [0, 3, -8, 1 << 40])
@pytest.mark.parametrize("size", [0, 1])
def test_any_stride_on_an_axis_of_at_most_one(rng, size, stride):
    line = normal(rng, 9)
    assert_acts_as_dense(product, as_strided(line, (size, 9), (stride, 4)), normal(rng, 9, 9))
    assert_acts_as_dense(product, as_strided(line, (9, size), (4, stride)), normal(rng, size, 9))


@pytest.mark.parametrize("sizes", sorted(set(itertools.product([0, 9], repeat=3)))[:-1], ids=str)
def test_empty_arrays(rng, sizes):
    M, K, N = sizes
    arrays = train(product, normal(rng, M, K), normal(rng, K, N))
    for actual, shape in zip(arrays, [(M, N), (M, K), (K, N)], strict=True):
        assert_array_equal(actual, np.zeros(shape, np.float32), strict=True)


def test_an_image_smaller_than_its_window(rng):
    y, d_x, d_w = train(ranked_pool, normal(rng, 2, 1, 4, 3), normal(rng, 4))
    assert y.shape == (2, 0, 2, 3) and d_x.shape == (2, 1, 4, 3)
    assert not d_x.any() and not d_w.any()


def test_a_bool_that_is_stored_as_another_byte():
    assert total(np.array([0, 1, 2, 255] * 9, np.uint8).view(bool)) == 27


def test_many_axes(rng):
    x = normal(rng, 2, *[1] * 20, 3)
    assert_array_equal(identity(x), x)
