"""The ops of `workloads/ops/assorted.py`, as an expert in PyTorch would write them."""

import torch
from torch import Tensor
from torch.nn import functional

from bench.runners import Formula


def gated_mlp(x: Tensor, gate: Tensor, up: Tensor, down: Tensor) -> Tensor:
    return (functional.silu(x @ gate) * (x @ up)) @ down


def rotary_embedding(x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    pairs = torch.view_as_complex(x.unflatten(2, (-1, 2)))
    return torch.view_as_real(pairs * torch.complex(cosines, sines)).flatten(2)


def contrastive_loss(a: Tensor, b: Tensor) -> Tensor:
    weights = (a @ b.T).exp()
    return (weights.sum(1).log() + weights.sum(0).log() - 2 * (a * b).sum(1)).mean()


def shared_key_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    places = torch.arange(q.shape[1])
    mask = bias.index_select(1, (places - places[:, None]).abs().flatten()).view(
        len(q), len(places), -1
    )
    return functional.scaled_dot_product_attention(
        q[None], k[None], v[None], mask[None], enable_gqa=True
    )[0]


def low_rank_linear(x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
    return torch.addmm(x @ w, x @ a, b)


def bilinear(x: Tensor, y: Tensor, w: Tensor) -> Tensor:
    return (x[:, :, None] * y[:, None]).flatten(1) @ w.flatten(1).T


def additive_scores(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return ((q[:, :, None] + k[:, None]).tanh() * v).sum(3)


def triangle_update(a: Tensor, b: Tensor) -> Tensor:
    return (a.permute(2, 0, 1).contiguous() @ b.permute(2, 1, 0).contiguous()).permute(1, 2, 0)


def transposed_conv(x: Tensor, w: Tensor) -> Tensor:
    return functional.conv_transpose2d(x.movedim(3, 1), w.permute(2, 3, 0, 1), stride=2).movedim(
        1, 3
    )


def mixture_likelihood(x: Tensor, means: Tensor, precisions: Tensor) -> Tensor:
    return (-0.5 * ((x[:, None] - means).square() * precisions.square()).sum(2)).logsumexp(1)


def mixture_by_products(x: Tensor, means: Tensor, precisions: Tensor) -> Tensor:
    weights = precisions.square()
    squares = (
        x.square() @ weights.T - 2 * x @ (means * weights).T + (means.square() * weights).sum(1)
    )
    return (-0.5 * squares).logsumexp(1)


FORMULAS: dict[str, list[Formula]] = {
    "gated_mlp": [gated_mlp],
    "rotary_embedding": [rotary_embedding],
    "contrastive_loss": [contrastive_loss],
    "shared_key_attention": [shared_key_attention],
    "low_rank_linear": [low_rank_linear],
    "bilinear": [bilinear],
    "additive_scores": [additive_scores],
    "triangle_update": [triangle_update],
    "transposed_conv": [transposed_conv],
    "mixture_likelihood": [mixture_by_products, mixture_likelihood],
}
