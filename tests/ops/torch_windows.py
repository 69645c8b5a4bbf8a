"""The layouts and paddings of the windowed ops, in PyTorch's terms."""

import numpy as np
import torch
import torch.nn.functional as F

from comparison import draw

FORMATS = ["channels_last", "channels_first"]


def spread(value, rank):
    return (value,) * rank if isinstance(value, int) else tuple(value)


def random_window(rng, rank):
    """An image's sizes, a kernel that fits in it, and the attributes of its windows."""
    kernel, stride, dilation = draw(rng, 1, 3, rank), draw(rng, 1, 3, rank), draw(rng, 1, 2, rank)
    pairs = tuple(draw(rng, 0, 3, 2) for _ in range(rank))
    padding = ["valid", "same", draw(rng, 0, 2, rank), pairs][rng.integers(4)]
    image = draw(rng, 5, {1: 70, 2: 24, 3: 10}[rank], rank)
    return image, kernel, dict(stride=stride, dilation=dilation, padding=padding)


def padding_pairs(padding, image, kernel, stride, dilation):
    rank = len(image)
    if not isinstance(padding, str):
        return [spread(pad, 2) for pad in spread(padding, rank)]
    if padding.lower() == "valid":
        return [(0, 0)] * rank
    axes = zip(image, kernel, spread(stride, rank), spread(dilation, rank), strict=True)
    totals = [max((k - 1) * d + 1 - (n % s or s), 0) for n, k, s, d in axes]
    return [(total // 2, total - total // 2) for total in totals]


def padded(x, kernel, stride=1, padding=0, dilation=1):
    """A channels-first batch with its padding written out."""
    pairs = padding_pairs(padding, x.shape[2:], kernel, stride, dilation)
    return F.pad(x, [pad for pair in reversed(pairs) for pad in pair])


def torch_conv(x, weight, bias=None, *, stride=1, padding=0, dilation=1):
    convolve = (F.conv1d, F.conv2d, F.conv3d)[x.ndim - 3]
    x = padded(x, weight.shape[2:], stride, padding, dilation)
    return convolve(x, weight, bias, stride, 0, dilation, x.shape[1] // weight.shape[1])


def our_image(x, data_format):
    """A dense copy of a channels-first array in `data_format`."""
    if x is None or data_format == "channels_first":
        return x
    return np.moveaxis(x, 1, -1).copy()


def our_weight(weight, data_format):
    if data_format == "channels_first":
        return weight
    return np.moveaxis(weight, (0, 1), (-1, -2)).copy()


def torch_image(x, data_format):
    return x if x is None or data_format == "channels_first" else torch.movedim(x, -1, 1)


def torch_weight(weight, data_format):
    return weight if data_format == "channels_first" else torch.movedim(weight, (-1, -2), (0, 1))


def from_torch_image(y, data_format):
    return y if data_format == "channels_first" else torch.movedim(y, 1, -1)
