"""The compiled ops against the interpreter, at awkward sizes and on awkward memory."""

import ctypes
import mmap

import numpy as np
import pytest

import opwright as ow
from comparison import as_tuple, assert_close, normal
from library_calls import arrays_in, call_of, map_arrays
from opwright import ops
from opwright._testing import Engine, vjp
from sampling import quick_every

STRUCTURES = [
    "batch_norm_training",
    "conv",
    "deform_conv2d",
    "depthwise_conv3d",
    "embedding_bag",
    "matmul",
    "owa_pool",
    "sparse_segment_max",
    "sparse_softmax_cross_entropy_with_logits",
    "strip_pool_combine",
    "top_k",
]
"""One op for each shape of loop nest in the library."""


def assert_as_interpreted(rng, name, arguments, attributes, relocate):
    """The compiled op reads its arguments and cotangents from where `relocate` puts them."""
    op = getattr(ops, name)
    expected, expected_pullback = vjp(Engine.INTERPRETER, op, *arguments, **attributes)
    cotangents = [normal(rng, *result.shape) for result in as_tuple(expected)]
    actual, pullback = ow.vjp(op, *map_arrays(relocate, arguments), **attributes)
    actual = arrays_in([actual, pullback(*map(relocate, cotangents))])
    expected = arrays_in([expected, expected_pullback(*cotangents)])
    for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert_close(ours, theirs, f"output {position}, of shape {ours.shape}")


def fenced(array):
    """A copy that ends where an unreadable page starts."""
    usable = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(memory.ctypes.data + usable)
    assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    copy = memory[usable - array.nbytes : usable].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def transposed(array):
    return array.T.copy().T


def reversed_with_gaps(array):
    view = np.zeros([2 * size for size in array.shape], array.dtype)
    view = view[(slice(None, None, -2),) * array.ndim]
    view[...] = array
    view.flags.writeable = False
    return view


def unaligned(array):
    copy = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def wild_unit_strides(array):
    strides = [-12345 if size <= 1 else step for size, step in zip(array.shape, array.strides)]
    return np.lib.stride_tricks.as_strided(array, strides=strides)


@pytest.mark.parametrize("first", quick_every(3, range(3), first=1))
@pytest.mark.parametrize("name", STRUCTURES)
def test_every_channel_count_to_past_two_vectors(rng, name, first):
    for channels in range(first, 34, 3):
        assert_as_interpreted(rng, name, *call_of(name, rng, 1, 3, channels), fenced)


@pytest.mark.parametrize("name", ["conv", "deform_conv2d", "owa_pool", "strip_pool_combine"])
def test_every_width_to_past_two_vectors_with_one_channel(rng, name):
    for width in range(34):
        assert_as_interpreted(rng, name, *call_of(name, rng, 1, width, 1), fenced)


@pytest.mark.parametrize("relocate", [transposed, reversed_with_gaps, unaligned, wild_unit_strides])
@pytest.mark.parametrize("name", STRUCTURES)
def test_odd_strides_act_as_a_dense_copy(rng, name, relocate):
    assert_as_interpreted(rng, name, *call_of(name, rng, 1, 3, 19), relocate)


def test_the_order_of_a_transposed_array_is_still_row_major():
    x = np.arange(12.0).reshape(3, 4)
    assert ops.is_strictly_increasing(transposed(x)) and not ops.is_strictly_increasing(x.T)


def test_more_than_two_to_the_31_iterations():
    ones = np.broadcast_to(np.int64(1), (2**31 + 1,))
    assert ops.matmul(ones, ones) == 2**31 + 1
