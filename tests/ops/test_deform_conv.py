"""Deformable convolution against torchvision: the library op, and a user's own loops."""

import numpy as np
import pytest
import torchvision

import opwright as ow
from comparison import assert_close, assert_fast, draw, normal
from opwright import ops
from torch_oracle import assert_matches_torch
from torch_windows import (
    FORMATS,
    from_torch_image,
    our_image,
    our_weight,
    padded,
    padding_pairs,
    random_window,
    spread,
    torch_image,
    torch_weight,
)

LAST, FIRST = FORMATS


def oracle_for(data_format, stride=1, padding=0, dilation=1):
    def oracle(x, offset, weight, bias=None, mask=None):
        x, offset, mask = (torch_image(t, data_format) for t in (x, offset, mask))
        weight = torch_weight(weight, data_format)
        # torchvision can only pad both sides alike.
        x = padded(x, weight.shape[2:], stride, padding, dilation)
        y = torchvision.ops.deform_conv2d(x, offset, weight, bias, stride, 0, dilation, mask)
        return from_torch_image(y, data_format)

    return oracle


def tensors(x, K, kernel, groups=1, offset_groups=1, data_format=LAST, **window):
    """x, offset, weight, bias and mask, for an `x` whose shape is given channels first."""
    rng = np.random.default_rng(5)
    stride, dilation = (spread(window.get(name, 1), 2) for name in ("stride", "dilation"))
    pads = padding_pairs(window.get("padding", 0), x[2:], kernel, stride, dilation)
    axes = zip(x[2:], pads, kernel, stride, dilation, strict=True)
    out = [(n + sum(pad) - (k - 1) * d - 1) // s + 1 for n, pad, k, s, d in axes]
    taps = offset_groups * kernel[0] * kernel[1]
    # Odd multiples of 1/512 stay off the kinks, whichever precision a position is computed in.
    offset = (np.round(normal(rng, x[0], 2 * taps, *out) * 512) + np.float32(0.5)) / 256
    return (
        our_image(normal(rng, *x), data_format),
        our_image(offset, data_format),
        our_weight(normal(rng, K, x[1] // groups, *kernel), data_format),
        normal(rng, K),
        our_image(normal(rng, x[0], taps, *out), data_format),
    )


@pytest.mark.parametrize(
    ("x", "K", "kernel", "groups", "offset_groups", "data_format", "window"),
    [
        ((2, 19, 7, 9), 21, (3, 3), 1, 1, LAST, dict(padding=1)),
        ((2, 19, 7, 18), 21, (3, 3), 1, 1, FIRST, dict(padding=1)),
        (
            (2, 12, 8, 7),
            6,
            (3, 2),
            2,
            3,
            LAST,
            dict(stride=(2, 1), padding=(1, 2), dilation=(2, 1)),
        ),
        ((2, 12, 8, 7), 6, (2, 3), 3, 2, FIRST, dict(stride=(1, 2), padding=((0, 2), (3, 1)))),
        ((1, 3, 20, 37), 5, (3, 3), 1, 1, LAST, dict(stride=2, padding="same")),
        ((1, 68, 6, 5), 36, (1, 2), 2, 4, LAST, {}),
        ((3, 40, 23, 29), 70, (3, 3), 1, 1, LAST, dict(padding=1)),
    ],
)
def test_value_and_five_gradients(x, K, kernel, groups, offset_groups, data_format, window):
    arguments = tensors(x, K, kernel, groups, offset_groups, data_format, **window)
    oracle = oracle_for(data_format, **window)
    assert_matches_torch(ops.deform_conv2d, oracle, *arguments, data_format=data_format, **window)


@pytest.mark.parametrize("data_format", FORMATS)
@pytest.mark.parametrize("case", range(2))
def test_at_random(rng, case, data_format):
    image, kernel, window = random_window(rng, 2)
    (N, groups, offset_groups), (c, k) = draw(rng, 1, 3, 3), draw(rng, 1, 9, 2)
    x, K = (N, c * groups * offset_groups, *image), k * groups
    test_value_and_five_gradients(x, K, kernel, groups, offset_groups, data_format, window)


def test_without_bias_or_mask():
    assert_matches_torch(ops.deform_conv2d, oracle_for(LAST), *tensors((2, 5, 6, 7), 4, (3, 3))[:3])


@pytest.mark.parametrize(("data_format", "width"), [(LAST, 9), (FIRST, 18)])
def test_at_zero_offsets(data_format, width):
    x, offset, weight, bias, mask = tensors(
        (2, 19, 7, width), 21, (3, 3), 1, 1, data_format, padding=1
    )
    arguments = x, np.zeros_like(offset), weight, bias, mask
    oracle = oracle_for(data_format, padding=1)
    assert_matches_torch(ops.deform_conv2d, oracle, *arguments, padding=1, data_format=data_format)


@pytest.mark.parametrize("axis", [0, 1])
def test_the_derivative_at_whole_positions_is_the_right_hand_one(axis):
    positions = [-1.5, -1, -0.5, 0, 1, 2, 2.5, 3]
    x = np.tile([10.0, 20.0, 50.0], (8, 1)).reshape((8, 3, 1, 1) if axis == 0 else (8, 1, 3, 1))
    offset = np.zeros((8, 1, 1, 2))
    offset[:, 0, 0, axis] = positions
    y, pullback = ow.vjp(ops.deform_conv2d, x, offset, np.ones((1, 1, 1, 1)), stride=3)
    assert y.ravel().tolist() == [0, 0, 5, 10, 20, 50, 25, 0]
    slopes = pullback(np.ones_like(y))["offset"][:, 0, 0, axis]
    assert slopes.tolist() == [0, 10, 10, 10, 30, -50, -50, 0]


def test_a_diverged_offset_samples_nothing():
    offset = np.zeros((1, 1, 5, 2), np.float32)
    offset[0, 0, :, 1] = [1e30, -1e30, np.inf, 2.0**32, np.nan]
    y = ops.deform_conv2d(np.ones((1, 1, 5, 1), np.float32), offset, np.ones((1, 1, 1, 1), "f"))
    np.testing.assert_array_equal(y.ravel(), [0, 0, 0, 0, np.nan])


@pytest.mark.parametrize("batch", [0, 1, 33, 80])
def test_any_batch_equals_sample_by_sample(batch):
    x, offset, weight, bias, mask = tensors((batch, 19, 7, 9), 21, (3, 3), padding=1)
    y = ops.deform_conv2d(x, offset, weight, bias, mask, padding=1)
    assert y.shape == (batch, 7, 9, 21)
    for n in range(batch):
        one = slice(n, n + 1)
        assert_close(
            y[one], ops.deform_conv2d(x[one], offset[one], weight, bias, mask[one], padding=1)
        )


def test_half_precision_finds_the_right_pixel_past_column_2048():
    x = (np.arange(4100) % 7).astype(np.float16).reshape(1, 1, -1, 1)
    offset = np.ones((1, 1, 4100, 2), np.float16) * np.float16([0, 1.5])
    y = ops.deform_conv2d(x, offset, np.ones((1, 1, 1, 1), np.float16))
    assert y.dtype == np.float16
    np.testing.assert_array_equal(y[0, 0, :-2], (x[0, 0, 1:-1] + x[0, 0, 2:]) / 2)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("x", (1, 4, 4), "four axes"),
        ("offset", (1, 3, 3, 7), "2 channels"),
        ("offset", (1, 3, 3, 0), "2 channels"),
        ("offset", (1, 4, 4, 8), "result's batch and image sizes"),
        ("offset", (2, 3, 3, 8), "result's batch and image sizes"),
        ("offset", (1, 3, 3, 24), "3 offset groups"),
        ("weight", (2, 2, 3, 2), "input channels"),
        ("bias", (3,), "bias"),
        ("mask", (1, 3, 3, 8), "mask"),
        ("mask", (3, 3, 4), "mask"),
    ],
)
def test_bad_shapes(name, shape, message):
    shapes = dict(x=(1, 4, 4, 4), offset=(1, 3, 3, 8), weight=(2, 2, 4, 2)) | {name: shape}
    with pytest.raises(ValueError, match=message):
        ops.deform_conv2d(**{key: np.ones(value) for key, value in shapes.items()})


LOOPS = """
import opwright as ow
from opwright.lang import Tensor, bilinear, grid, zeros

@ow.op
def deform_conv(x: Tensor, offset: Tensor, w: Tensor) -> Tensor:
    N, H, W, C = x.shape
    R, S, _, K = w.shape
    y = zeros((N, H, W, K), x.dtype)
    for {variables} in grid({extents}):
        row = i + r - R // 2 + offset[n, i, j, r, s, 0]
        col = j + s - S // 2 + offset[n, i, j, r, s, 1]
        y[n, i, j, k] += bilinear(x[n, :, :, c], row, col) * w[r, s, c, k]
    return y
"""


@pytest.mark.parametrize("order", ["nijrsck", "kcsrjin", "nkijcrs", "rcknsij"])
def test_a_users_loops_in_any_order(order):
    extents = ", ".join(order.translate(str.maketrans("nijrsck", "NHWRSCK")))
    op = ow.parse(LOOPS.format(variables=", ".join(order), extents=extents)).deform_conv
    x, offset, weight, _, _ = tensors((2, 35, 17, 19), 37, (3, 3), padding=1)
    offset = offset.reshape(2, 17, 19, 3, 3, 2)

    def oracle(x, offset, weight):
        return oracle_for(LAST, padding=1)(x, offset.flatten(3), weight)

    assert_matches_torch(op, oracle, x, offset, weight)
    assert_fast(op, x, offset, weight)
