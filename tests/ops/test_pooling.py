"""OWA pooling against PyTorch's sort, and strip pooling against its gather."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opwright as ow
from comparison import draw, normal, random_shapes
from opwright import ops
from torch_oracle import assert_matches_torch
from torch_windows import (
    FORMATS,
    from_torch_image,
    our_image,
    padded,
    random_window,
    spread,
    torch_image,
)

LAST, FIRST = FORMATS


def weighted(windows, weights, sort=True):
    """For windows of [..., C, length]."""
    if sort:
        windows = windows.sort(descending=True, stable=True).values
    return (windows * (weights if weights.ndim == 1 else weights.T)).sum(-1)


def owa_oracle(size=2, stride=None, padding="valid", sort=True, data_format=LAST):
    size, stride = spread(size, 2), spread(stride or size, 2)

    def oracle(x, weights):
        x = padded(torch_image(x, data_format), size, stride, padding)
        windows = x.unfold(2, size[0], stride[0]).unfold(3, size[1], stride[1]).flatten(4)
        y = weighted(windows.movedim(1, 3), weights, sort)
        return from_torch_image(y.movedim(3, 1), data_format)

    return oracle


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(
    ("x", "weights", "attributes"),
    [
        ((2, 19, 7, 9), (4,), {}),
        ((2, 3, 9, 37), (9, 3), dict(size=3, stride=2, padding="same")),
        ((2, 5, 8, 21), (6, 5), dict(size=(2, 3), stride=(1, 2), padding=1, data_format=FIRST)),
        ((1, 17, 6, 5), (4, 17), dict(stride=1, sort=False)),
        ((1, 4, 11, 10), (25,), dict(size=5, stride=3)),
        ((4, 40, 33, 35), (9, 40), dict(size=3, stride=2)),
    ],
)
def test_owa_pool(rng, x, weights, attributes, ties):
    x = our_image(normal(rng, *x), attributes.get("data_format", LAST))
    arguments = x.round() if ties else x, normal(rng, *weights)
    assert_matches_torch(ops.owa_pool, owa_oracle(**attributes), *arguments, **attributes)


@pytest.mark.parametrize("data_format", FORMATS)
def test_owa_pool_at_random(rng, data_format):
    image, size, window = random_window(rng, 2)
    (C,) = draw(rng, 1, 40, 1)
    attributes = dict(size=size, stride=window["stride"], padding=window["padding"])
    attributes["data_format"] = data_format
    test_owa_pool(rng, (2, C, *image), (size[0] * size[1], C), attributes, ties=True)


def test_owa_pool_with_one_weight_is_max_pooling():
    x = np.arange(16.0).reshape(1, 4, 4, 1)
    assert ops.owa_pool(x, np.eye(4)[0])[0, :, :, 0].tolist() == [[5, 7], [13, 15]]

    x = np.random.default_rng(7).normal(size=(2, 6, 7, 3))
    expected = F.max_pool2d(torch.tensor(x).movedim(-1, 1), 2).movedim(1, -1)
    np.testing.assert_array_equal(ops.owa_pool(x, np.eye(4)[0]), expected)


def test_owa_pool_sorts_the_padding_in():
    x = np.full((1, 1, 1, 1), -5.0)
    assert ops.owa_pool(x, np.array([1.0, 10, 100, 1000]), padding="SAME").item() == -5000


def test_the_gradient_of_large_patches_compiles_once_for_all_sizes():
    def gradient(size):
        x = normal(np.random.default_rng(8), 1, size, size, 1)
        y, pullback = ow.vjp(ops.owa_pool, x, np.ones(25, "f"), size=5, stride=1, sort=False)
        return pullback(np.ones_like(y))["x"][0, :, :, 0]

    gradient(100)
    before = ow.stats().compilations
    covers = np.convolve(np.ones(1020), np.ones(5))
    np.testing.assert_array_equal(gradient(1024), np.outer(covers, covers))
    assert ow.stats().compilations == before


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize(
    ("x", "weights", "data_format"),
    [
        ((2, 19, 3, 2), (6,), LAST),
        ((2, 5, 9, 13), (117, 5), FIRST),
        ((5, 33, 20, 21), (420,), LAST),
        *((x, (x[2] * x[3], x[1]), LAST) for x in random_shapes(2, 4)),
    ],
)
def test_global_owa_pool(rng, x, weights, data_format, ties):
    x = our_image(normal(rng, *x), data_format)

    def oracle(x, weights):
        return weighted(torch_image(x, data_format).flatten(2), weights)

    arguments = x.round() if ties else x, normal(rng, *weights)
    assert_matches_torch(ops.global_owa_pool, oracle, *arguments, data_format=data_format)


@pytest.mark.parametrize(
    ("B", "H", "W", "n", "C"),
    [
        (2, 17, 123, 3, 19),
        (1, 4, 5, 7, 3),
        (2, 9, 9, 1, 1),
        (0, 5, 6, 2, 4),
        (3, 100, 131, 7, 16),
        *random_shapes(1, 5),
    ],
)
def test_strip_pool_combine(rng, B, H, W, n, C):
    def oracle(v, h):
        return v[:, :, n * torch.arange(W) // W] + h[:, n * torch.arange(H) // H]

    v, h = normal(rng, B, H, n, C), normal(rng, B, n, W, C)
    assert_matches_torch(ops.strip_pool_combine, oracle, v, h)


def test_the_widths_of_seven_strips():
    y, pullback = ow.vjp(ops.strip_pool_combine, np.zeros((1, 1, 7, 1)), np.zeros((1, 7, 256, 1)))
    assert pullback(np.ones_like(y))["v"].ravel().tolist() == [37, 37, 36, 37, 36, 37, 36]


@pytest.mark.parametrize(
    ("op", "shapes", "attributes", "message"),
    [
        (ops.owa_pool, [(4, 4, 2), (4,)], {}, "two spatial axes"),
        (ops.owa_pool, [(1, 4, 4, 2), (5,)], {}, "a row for each"),
        (ops.owa_pool, [(1, 4, 4, 2), (4, 3)], {}, "a column for each"),
        (ops.owa_pool, [(1, 4, 4, 2), (2, 2, 2)], {}, "weights must be"),
        (ops.owa_pool, [(1, 4, 4, 2), (4,)], dict(size=0), "size"),
        (ops.owa_pool, [(1, 4, 4, 2), (4,)], dict(stride=0), "stride"),
        (ops.global_owa_pool, [(1, 4, 4, 2), (4,)], {}, "a row for each"),
        (ops.strip_pool_combine, [(1, 4, 2, 3), (1, 3, 4, 3)], {}, "h must be"),
        (ops.strip_pool_combine, [(1, 4, 0, 3), (1, 0, 4, 3)], {}, "at least one strip"),
    ],
)
def test_bad_arguments(op, shapes, attributes, message):
    with pytest.raises(ValueError, match=message):
        op(*map(np.ones, shapes), **attributes)
