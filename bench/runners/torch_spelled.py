"""The ops that have several spellings, as an expert in PyTorch would write them."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from bench.runners import Formula


def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def ragged_attention(q: Tensor, k: Tensor, v: Tensor, starts: Tensor) -> Tensor:
    lengths = starts.diff()
    places = torch.arange(int(lengths.max()))
    is_real = places < lengths[:, None]
    rows = (starts[:-1, None] + places).clamp(max=len(q) - 1)
    q, k, v = [
        x.index_select(0, rows.flatten()).view(len(rows), 1, len(places), -1) for x in (q, k, v)
    ]
    return functional.scaled_dot_product_attention(q, k, v, is_real[:, None, None])[:, 0][is_real]


def linear_cross_entropy(x: Tensor, w: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(functional.linear(x, w), labels, reduction="sum")


def nearest(x: Tensor, y: Tensor, count: int) -> Tensor:
    with torch.no_grad():
        found = torch.cdist(x, y).topk(count, largest=False).indices
    return (x[:, None] - y[found]).square().sum(2)


def gated_norm(x: Tensor, gate: Tensor, gain: Tensor) -> Tensor:
    return functional.rms_norm(x * functional.silu(gate), gain.shape, gain, eps=1e-5)


def experts(x: Tensor, w: Tensor, expert: Tensor) -> Tensor:
    order = expert.argsort(stable=True)
    groups = x.index_select(0, order).split(expert.bincount(minlength=len(w)).tolist())
    products = torch.cat([group @ matrix for group, matrix in zip(groups, w.unbind())])
    return products.index_select(0, order.argsort())


def sparse_conv(x: Tensor, w: Tensor, neighbours: Tensor) -> Tensor:
    y = x.new_zeros(len(neighbours), w.shape[2])
    for sources, matrix in zip(neighbours.T, w.unbind()):
        (targets,) = (sources >= 0).nonzero(as_tuple=True)
        y.index_add_(0, targets, x.index_select(0, sources[targets]) @ matrix)
    return y


def tiny_products_by_broadcasting(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., None] * b[:, None]).sum(2)


@cache
def unpacked(packed: Tensor, scales: Tensor, group: int) -> Tensor:
    codes = torch.stack([packed & 15, packed >> 4], 2).flatten(1)
    return (codes.float() - 8) * scales.repeat_interleave(group, 1)


def four_bit_linear(x: Tensor, packed: Tensor, scales: Tensor, group: int) -> Tensor:
    """The float32 product, with a weight that was unpacked beforehand."""
    return unpacked(packed, scales, group) @ x


def convolve(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv1d(x[None], w.flip(0)[None, None], padding=len(w) - 1)[0]


FORMULAS: dict[str, list[Formula]] = {
    "causal_attention": [causal_attention],
    "ragged_attention": [ragged_attention],
    "linear_cross_entropy": [linear_cross_entropy],
    "nearest": [nearest],
    "gated_norm": [gated_norm],
    "experts": [experts],
    "sparse_conv": [sparse_conv],
    "tiny_products": [torch.bmm, tiny_products_by_broadcasting],
    "four_bit_linear": [four_bit_linear],
    "convolve": [convolve],
}
# The others are one kernel of PyTorch's, or have sizes from data, at which a graph would break.
COMPILED = {"linear_cross_entropy", "nearest", "gated_norm", "tiny_products"}
