"""Ops that the back end was not written for, against their native kernels."""

import numpy as np
import pytest

import naive_ops
import xla
from sampling import quick_every

NAMES = [op.__name__ for op in naive_ops.calls_of(np.random.default_rng(0))]


def call_of(name, rng):
    op = getattr(naive_ops, name)
    return op, *naive_ops.calls_of(rng)[op]


@pytest.mark.parametrize("name", quick_every(4, NAMES))
def test_values_and_gradients(name, rng):
    op, arguments, _ = call_of(name, rng)
    xla.check_with_gradients(*xla.bind(op, *arguments))


@pytest.mark.parametrize(
    "name",
    quick_every(
        2,
        ["adaptive_pool", "causal_attention", "circular_conv", "experts", "grouped_conv"],
        first=1,
    ),
)
def test_with_every_size_unknown(name, rng):
    op, arguments, _ = call_of(name, rng)
    xla.check_with_gradients(*xla.bind(op, *arguments), unknown=lambda operand, axis: True)


@pytest.mark.parametrize("name", NAMES)
def test_no_tensor_is_larger_than_it_needs_to_be(name, rng):
    op, arguments, most = call_of(name, rng)
    assert max(map(xla.largest_tensor, xla.texts_of(op, *arguments))) <= most


@pytest.mark.parametrize(
    ("name", "convolutions"),
    [
        ("causal_conv", 3),
        ("grouped_conv", 3),
        ("correlation", 0),
        ("group_norm", 0),
        ("involution", 0),
        ("pixel_shuffle", 0),
        ("sliding_attention", 0),
    ],
)
def test_regular_indices_need_no_gather(name, convolutions, rng):
    op, arguments, _ = call_of(name, rng)
    used = [name for text in xla.texts_of(op, *arguments) for name in xla.ops_in(text)]
    assert "gather" not in used and "scatter" not in used
    assert used.count("convolution") == convolutions
