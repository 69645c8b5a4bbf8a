"""The primitives of a decomposition that sum products, in PyTorch's own ops."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

from opwright._decomposition import Table

Sizes = Sequence[Any]

# So many products stay in a core's cache between being made and being summed.
_CHUNK = 1 << 17


def _matmul(a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> Any:
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    if a.ndim == 2:
        return torch.mm(a, b)
    return torch.bmm(a.flatten(0, -3), b.flatten(0, -3)).reshape(*a.shape[:-1], b.shape[-1])


def _sum_of_products(a: Any, b: Any, axes: Sequence[int]) -> Any:
    """On the CPU, the products never exist all at once."""
    if not a.is_cpu or type(a) is not torch.Tensor:
        return (a * b).sum(axes)
    a, b = torch.broadcast_tensors(a, b)
    count = a.numel() // (_CHUNK * torch.get_num_threads())
    if count < 2:
        return (a * b).sum(axes)
    outermost_first = sorted(range(a.ndim), key=lambda k: -max(a.stride(k), b.stride(k)))
    axis = max(outermost_first, key=lambda k: min(a.shape[k], count // 2))
    pairs = zip(a.chunk(count, axis), b.chunk(count, axis))
    sums = torch.cat([(x * y).sum(axes, keepdim=True) for x, y in pairs], axis)
    return sums.sum(axes)


def _padded(image: Any, low: Sizes, high: Sizes) -> tuple[Any, Sizes]:
    """The image with its channels first, and the padding that is left for both ends alike."""
    if low != high:
        widths = [n for pair in zip(low[::-1], high[::-1]) for n in pair]
        image, low = functional.pad(image, (0, 0, *widths)), (0,) * len(low)
    return image.movedim(-1, 1), low


def _convolution(
    image: Any, kernel: Any, strides: Sizes, dilations: Sizes, low: Sizes, high: Sizes, groups: int
) -> Any:
    image, padding = _padded(image, low, high)
    filters, none = kernel.movedim((-1, -2), (0, 1)), (0,) * len(low)
    result = torch.convolution(
        image, filters, None, strides, padding, dilations, False, none, groups
    )
    return result.movedim(1, -1)


def _transposed_convolution(
    image: Any, kernel: Any, strides: Sizes, dilations: Sizes, low: Sizes, high: Sizes, groups: int
) -> Any:
    filters = kernel.unflatten(-1, (groups, -1)).movedim((-2, -3, -1), (0, 1, 2)).flatten(0, 1)
    padding, none = tuple(map(min, low, high)), (0,) * len(low)
    result = torch.convolution(
        image.movedim(-1, 1), filters, None, strides, padding, dilations, True, none, groups
    ).movedim(1, -1)
    for axis, (before, after, cropped) in enumerate(zip(low, high, padding), 1):
        if before != after:
            result = result.narrow(axis, before - cropped, result.shape[axis] - abs(before - after))
    return result if low == high else result.clone()


def _filter_gradient(
    image: Any,
    result: Any,
    strides: Sizes,
    dilations: Sizes,
    low: Sizes,
    high: Sizes,
    groups: int,
    taps: Sizes,
) -> Any:
    filters = image.new_empty((result.shape[-1], *taps, image.shape[-1] // groups)).movedim(-1, 1)
    image, padding = _padded(image, low, high)
    geometry = strides, padding, dilations, False, (0,) * len(low), groups
    # The lazy device gives all three gradients or none, and computes only those that are used.
    is_lazy = image.device.type == "lazy"
    _, gradient, _ = torch.ops.aten.convolution_backward(
        result.movedim(-1, 1),
        image,
        filters,
        result.shape[-1:],
        *geometry,
        (is_lazy, True, is_lazy),
    )
    return gradient.movedim((0, 1), (-1, -2))


def _sparse_product(
    matrix: Any, rows: Any, columns: Any, weights: Any, count: int, is_sorted: bool
) -> Any:
    if not is_sorted:
        rows, order = rows.sort(stable=True)
        columns, weights = columns.index_select(0, order), weights.index_select(0, order)
    if not matrix.is_contiguous() and len(matrix) > len(columns):  # It would be copied whole.
        matrix = matrix.index_select(0, columns)
        columns = torch.arange(len(matrix), dtype=columns.dtype, device=columns.device)
    numbers = torch.arange(count, dtype=rows.dtype, device=rows.device)
    offsets = torch.searchsorted(rows.contiguous(), numbers, out_int32=rows.dtype is torch.int32)
    # The op that autograd would take also prepares for a backward pass.
    return torch._embedding_bag_forward_only(
        matrix, columns.contiguous(), offsets, per_sample_weights=weights.contiguous()
    )[0]


def _sampled_product(a: Any, rows: Any, b: Any, columns: Any) -> Any:
    """It is the gradient of an embedding bag by its weights."""
    rows, columns = rows.contiguous(), columns.contiguous()
    return torch.ops.aten._embedding_bag_per_sample_weights_backward(
        a, b, columns, rows[:1], rows, 0
    )


TABLE: Table = {
    "matmul": _matmul,
    "sum_of_products": _sum_of_products,
    "convolution": _convolution,
    "transposed_convolution": _transposed_convolution,
    "filter_gradient": _filter_gradient,
    "sparse_product": _sparse_product,
    "sampled_product": _sampled_product,
}
