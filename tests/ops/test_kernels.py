"""How the ops that carry a network's weight are compiled and run, at realistic sizes."""

import numpy as np
import pytest

import opwright as ow
from comparison import assert_fast
from library_calls import arrays_in, call_of
from opwright import ops

SIZES = {
    "conv": (2, 64, 64),
    "deform_conv2d": (2, 64, 64),
    "depthwise_conv3d": (2, 60, 40),
    "embedding_bag": (50, 900, 64),
    "matmul": (2, 300, 400),
    "owa_pool": (4, 57, 64),
    "strip_pool_combine": (4, 200, 16),
}


def train(name, arguments, attributes):
    """The result and every gradient."""
    y, pullback = ow.vjp(getattr(ops, name), *arguments, **attributes)
    return arrays_in([y, pullback(y)])


@pytest.mark.parametrize("name", SIZES)
def test_vectorised_and_threaded(rng, name):
    arguments, attributes = call_of(name, rng, *SIZES[name])
    assert_fast(getattr(ops, name), *arguments, **attributes)


@pytest.mark.parametrize("name", SIZES)
def test_the_same_bits_on_any_number_of_threads(rng, name):
    def bits(threads):
        ow.set_num_threads(threads)
        return [array.tobytes() for array in train(name, *call)]

    call = call_of(name, rng, *SIZES[name])
    assert bits(1) == bits(2) == bits(7)


@pytest.mark.parametrize("name", SIZES)
def test_a_new_batch_or_image_size_in_a_known_class_compiles_nothing(rng, name):
    _, _, channels = SIZES[name]
    for batch in (2, 6):
        train(name, *call_of(name, rng, batch, 40, channels))
    train(name, *call_of(name, rng, 1, 8, channels))
    before = ow.stats().compilations
    for batch, rows in [(3, 34), (2, 45), (17, 33), (5, 64)]:
        train(name, *call_of(name, rng, batch, rows, channels))
        assert ow.stats().compilations == before, (batch, rows)


@pytest.mark.parametrize("name", ["deform_conv2d", "owa_pool"])
def test_scratch_memory_is_no_patch_buffer(rng, name):
    ow.set_num_threads(2)
    call = call_of(name, rng, 8, 64, 64)
    ow.stats(reset_peak=True)
    outputs = train(name, *call)
    data = np.sum([array.nbytes for array in arrays_in([call, outputs])])
    assert ow.stats().peak_scratch_bytes <= 3 * data
