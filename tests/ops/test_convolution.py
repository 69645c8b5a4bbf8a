"""The convolutions with fixed taps, against PyTorch."""

from functools import partial

import numpy as np
import pytest
import torch.nn.functional as F

import opwright as ow
from comparison import assert_close, draw, normal
from opwright import ops
from torch_oracle import assert_matches_torch
from torch_windows import (
    FORMATS,
    from_torch_image,
    our_image,
    our_weight,
    random_window,
    torch_conv,
    torch_image,
    torch_weight,
)

LAST, FIRST = FORMATS


def check(op, oracle, x_shape, weight_shape, bias_size, data_format, **attributes):
    """The shapes, and the oracle's arguments, are in PyTorch's layouts."""
    rng = np.random.default_rng(1)
    x = our_image(normal(rng, *x_shape), data_format)
    weight = our_weight(normal(rng, *weight_shape), data_format)
    bias = normal(rng, bias_size) if bias_size else None

    def in_our_format(x, weight, bias):
        y = oracle(torch_image(x, data_format), torch_weight(weight, data_format), bias)
        return from_torch_image(y, data_format)

    assert_matches_torch(op, in_our_format, x, weight, bias, data_format=data_format, **attributes)


@pytest.mark.parametrize(
    ("x", "weight", "bias", "data_format", "attributes"),
    [
        ((2, 5, 37), (7, 5, 3), 7, LAST, {}),
        ((2, 6, 20), (9, 2, 4), 0, FIRST, dict(stride=3, padding="SAME", dilation=2)),
        ((1, 3, 19, 35), (18, 3, 3, 3), 18, LAST, dict(padding="same", stride=2)),
        ((2, 34, 6, 7), (38, 17, 2, 3), 38, LAST, dict(padding=((0, 2), (3, 1)), stride=(1, 2))),
        ((2, 17, 9, 18), (19, 17, 3, 2), 19, FIRST, dict(padding=(2, 1), dilation=(2, 1))),
        ((2, 4, 5, 6, 7), (6, 2, 2, 3, 1), 0, LAST, dict(padding=1, stride=(2, 1, 3))),
        ((3, 40, 29, 31), (70, 40, 3, 3), 70, LAST, dict(padding="same")),
    ],
)
def test_conv(x, weight, bias, data_format, attributes):
    check(ops.conv, partial(torch_conv, **attributes), x, weight, bias, data_format, **attributes)


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv_at_random(rng, rank, data_format):
    image, kernel, attributes = random_window(rng, rank)
    (N, G), (Cg, Kg) = draw(rng, 1, 3, 2), draw(rng, 1, 20, 2)
    shapes = (N, G * Cg, *image), (G * Kg, Cg, *kernel), G * Kg
    check(ops.conv, partial(torch_conv, **attributes), *shapes, data_format, **attributes)


@pytest.mark.parametrize(
    ("x", "weight", "bias", "data_format", "attributes"),
    [
        ((2, 5, 19), (5, 18, 3), 18, LAST, dict(stride=2, padding=1, output_padding=1)),
        ((2, 6, 5, 7), (6, 4, 3, 2), 0, FIRST, dict(stride=(2, 3), dilation=(2, 1), groups=3)),
        ((1, 3, 3, 4, 5), (3, 2, 2, 3, 1), 2, LAST, dict(stride=2, padding=(1, 2, 0))),
        ((2, 33, 15, 17), (33, 35, 4, 4), 35, LAST, dict(stride=2, padding=1)),
    ],
)
def test_conv_transpose(x, weight, bias, data_format, attributes):
    oracle = partial(getattr(F, f"conv_transpose{len(x) - 2}d"), **attributes)
    check(ops.conv_transpose, oracle, x, weight, bias, data_format, **attributes)


@pytest.mark.parametrize(("rank", "data_format"), [(1, FIRST), (2, LAST), (3, FIRST)])
def test_conv_transpose_at_random(rng, rank, data_format):
    image, kernel, attributes = random_window(rng, rank)
    (N, G), (Cg, Kg) = draw(rng, 1, 3, 2), draw(rng, 1, 20, 2)
    extra = tuple(int(rng.integers(step)) for step in attributes["stride"])
    attributes |= dict(padding=draw(rng, 0, 2, rank), output_padding=extra, groups=G)
    oracle = partial(getattr(F, f"conv_transpose{rank}d"), **attributes)
    shapes = (N, G * Cg, *image), (G * Cg, Kg, *kernel), G * Kg
    check(ops.conv_transpose, oracle, *shapes, data_format, **attributes)


def test_conv_transpose_takes_its_groups_from_the_bias():
    def oracle(*tensors):
        return F.conv_transpose1d(*tensors, groups=2)

    check(ops.conv_transpose, oracle, (2, 4, 7), (4, 3, 2), 6, FIRST)


@pytest.mark.parametrize("padding", ["same", ((0, 2),)])
@pytest.mark.parametrize("taps", [2, 5])
def test_conv_transpose_is_the_gradient_of_conv(rng, padding, taps):
    x, weight = normal(rng, 2, 7, 3), normal(rng, taps, 4, 3)
    y = ops.conv_transpose(x, weight, stride=3, padding=padding)
    assert y.shape[1] == (21 if padding == "same" else 16 + taps)
    _, pullback = ow.vjp(ops.conv, y, weight, wrt="x", stride=3, padding=padding)
    assert_close(y, pullback(x)["x"])


def depthwise_weight(rng, C, M, kernel, data_format):
    return normal(rng, *kernel, C, M) if data_format == LAST else normal(rng, C * M, 1, *kernel)


def torch_depthwise(x, weight, bias, data_format, attributes):
    if data_format == LAST:
        weight = weight.flatten(3).permute(3, 0, 1, 2)[:, None]
    return torch_conv(torch_image(x, data_format), weight, bias, **attributes)


@pytest.mark.parametrize(
    ("x", "M", "kernel", "data_format", "attributes"),
    [
        ((2, 19, 4, 5, 6), 1, (3, 3, 3), LAST, dict(padding="same")),
        ((1, 3, 7, 6, 20), 2, (2, 3, 1), LAST, dict(stride=(2, 1, 2), dilation=(1, 2, 1))),
        ((2, 5, 4, 5, 21), 3, (1, 2, 3), FIRST, dict(stride=2, padding=((0, 1), (2, 0), (1, 1)))),
        ((2, 44, 9, 20, 21), 1, (3, 3, 3), LAST, dict(padding="same")),
        ((2, 12, 6, 20, 37), 1, (3, 3, 3), FIRST, dict(padding=1)),
    ],
)
def test_depthwise_conv3d(rng, x, M, kernel, data_format, attributes):
    weight, bias = depthwise_weight(rng, x[1], M, kernel, data_format), normal(rng, x[1] * M)

    def oracle(*tensors):
        return from_torch_image(torch_depthwise(*tensors, data_format, attributes), data_format)

    tensors = our_image(normal(rng, *x), data_format), weight, bias
    assert_matches_torch(
        ops.depthwise_conv3d, oracle, *tensors, data_format=data_format, **attributes
    )


@pytest.mark.parametrize("data_format", FORMATS)
def test_depthwise_conv3d_at_random(rng, data_format):
    image, kernel, attributes = random_window(rng, 3)
    (N, M), (C,) = draw(rng, 1, 3, 2), draw(rng, 1, 40, 1)
    test_depthwise_conv3d(rng, (N, C, *image), M, kernel, data_format, attributes)


@pytest.mark.parametrize(("data_format", "M"), [(LAST, 2), (FIRST, 1)])
def test_separable_conv3d_at_random(rng, data_format, M):
    image, kernel, attributes = random_window(rng, 3)
    C, K = draw(rng, 2, 20, 2)
    x = our_image(normal(rng, 2, C, *image), data_format)
    depthwise = depthwise_weight(rng, C, M, kernel, data_format)
    pointwise = our_weight(normal(rng, K, C * M, 1, 1, 1), data_format)

    def oracle(x, depthwise, pointwise, bias):
        filtered = torch_depthwise(x, depthwise, None, data_format, attributes)
        y = F.conv3d(filtered, torch_weight(pointwise, data_format), bias)
        return from_torch_image(y, data_format)

    tensors = x, depthwise, pointwise, normal(rng, K)
    assert_matches_torch(
        ops.separable_conv3d, oracle, *tensors, data_format=data_format, **attributes
    )


@pytest.mark.parametrize(
    ("x", "weight", "result"),
    [
        ((0, 5, 2), (3, 2, 4), (0, 3, 4)),
        ((2, 2, 2), (3, 2, 4), (2, 0, 4)),
        ((2, 5, 0), (3, 0, 4), (2, 3, 4)),
        ((2, 5, 2), (3, 2, 0), (2, 3, 0)),
    ],
)
def test_conv_with_nothing_to_sum(x, weight, result):
    y, pullback = ow.vjp(ops.conv, np.ones(x), np.ones(weight))
    assert_close(y, np.zeros(result))
    gradients = pullback(np.ones(result))
    assert_close(gradients["x"], np.zeros(x))
    assert_close(gradients["weight"], np.zeros(weight))


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        (ops.conv, [(2, 3), (3, 3)], {}, "1 to 3 spatial axes"),
        (ops.conv, [(1, 5, 4), (3, 3, 4, 2)], {}, "as many axes"),
        (ops.conv, [(1, 5, 4), (3, 3, 2)], {}, "3 input channels must divide the 4"),
        (ops.conv, [(1, 5, 4), (3, 8, 2)], {}, "8 input channels must divide the 4"),
        (ops.conv, [(1, 5, 4), (3, 2, 3)], {}, "3 filters must divide evenly among the 2"),
        (ops.conv, [(1, 5, 4), (3, 4, 2), (3,)], {}, "bias"),
        (ops.conv, [(1, 5, 4), (3, 4, 2), (2, 1)], {}, "bias"),
        (ops.conv, [(1, 5, 4), (0, 4, 2)], {}, "at least 1"),
        (ops.conv, [(1, 5, 4), (3, 4, 2)], dict(stride=0), "stride"),
        (ops.conv, [(1, 5, 4), (3, 4, 2)], dict(dilation=(1, 1)), "dilation"),
        (ops.conv, [(1, 5, 4), (3, 4, 2)], dict(padding="full"), "padding"),
        (ops.conv, [(1, 5, 4), (3, 4, 2)], dict(padding=-1), "padding"),
        (ops.conv, [(1, 5, 4), (3, 4, 2)], dict(data_format="NHWC"), "data_format"),
        (ops.conv_transpose, [(1, 5, 4), (3, 2, 3)], {}, "input channels"),
        (ops.conv_transpose, [(1, 5, 4), (3, 2, 4)], dict(groups=3), "groups"),
        (ops.conv_transpose, [(1, 5, 4), (3, 2, 4)], dict(output_padding=1), "output_padding"),
        (ops.depthwise_conv3d, [(1, 3, 3, 4), (1, 1, 4, 1)], {}, "five axes"),
        (ops.depthwise_conv3d, [(1, 3, 3, 3, 4), (1, 1, 1, 3, 1)], {}, "weight must be"),
        (
            ops.depthwise_conv3d,
            [(1, 4, 3, 3, 3), (6, 1, 1, 1, 1)],
            dict(data_format=FIRST),
            "weight",
        ),
        (
            ops.separable_conv3d,
            [(1, 3, 3, 3, 4), (1, 1, 1, 4, 1), (1, 1, 1, 2, 2)],
            {},
            "pointwise",
        ),
    ],
)
def test_bad_arguments(op, shapes, attributes, message):
    with pytest.raises(ValueError, match=message):
        op(*map(np.ones, shapes), **attributes)
