"""PyTorch with torchvision, eager and under torch.compile."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench.runners import (
    Entry,
    Formula,
    in_layout,
    torch_assorted,
    torch_recurrences,
    torch_spelled,
    torch_user_ops,
)
from workloads.problem import Array, Problem, Workload


def nchw(x: Tensor) -> Tensor:
    return x.movedim(-1, 1)


def nhwc(x: Tensor) -> Tensor:
    return x.movedim(1, -1)


def deform_by_torchvision(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    import torchvision  # The other formulas serve without it.

    filters = weight.permute(3, 2, 0, 1)
    gains = None if mask is None else nchw(mask)
    offset = nchw(offset.flatten(3))
    return nhwc(
        torchvision.ops.deform_conv2d(nchw(x), offset, filters, bias, padding=1, mask=gains)
    )


def deform_by_grid_sample(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    N, H, W, C = x.shape
    offset = offset.reshape(N, H, W, 9, 2).movedim(3, 1)
    taps = torch.arange(9)[:, None, None]
    row = offset[..., 0] + (torch.arange(H)[:, None] + taps // 3 - 1)
    col = offset[..., 1] + (torch.arange(W) + taps % 3 - 1)
    points = torch.stack([(2 * col + 1) / W - 1, (2 * row + 1) / H - 1], -1)
    samples = functional.grid_sample(nchw(x), points.reshape(N, 9, H * W, 2), align_corners=False)
    if mask is not None:
        samples = samples * nchw(mask).reshape(N, 1, 9, H * W)
    filters = weight.permute(3, 2, 0, 1).reshape(1, -1, C * 9).expand(N, -1, -1)
    y = nhwc(torch.bmm(filters, samples.reshape(N, C * 9, H * W)).reshape(N, -1, H, W))
    return y if bias is None else y + bias


def embedding_bag(
    table: Tensor, ids: Tensor, splits: Tensor, weights: Tensor, sparse: bool = False
) -> Tensor:
    return functional.embedding_bag(
        ids, table, splits[:-1], mode="sum", sparse=sparse, per_sample_weights=weights
    )


def sparse_bag(table: Tensor, ids: Tensor, splits: Tensor, weights: Tensor) -> Tensor:
    return embedding_bag(table, ids, splits, weights, sparse=True)


def depthwise_conv3d(x: Tensor, weight: Tensor) -> Tensor:
    filters = weight.permute(3, 4, 0, 1, 2).contiguous()
    return nhwc(functional.conv3d(nchw(x), filters, padding=1, groups=x.shape[-1]))


def owa_pool(x: Tensor, weights: Tensor) -> Tensor:
    windows = x.unfold(1, 3, 2).unfold(2, 3, 2).flatten(-2)
    return windows.sort(descending=True).values @ weights


def strip_pool_combine(v: Tensor, h: Tensor) -> Tensor:
    H, n, W = v.shape[1], v.shape[2], h.shape[2]
    return v.index_select(2, n * torch.arange(W) // W) + h.index_select(1, n * torch.arange(H) // H)


def batch_norm(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return nhwc(functional.batch_norm(nchw(x), None, None, scale, offset, training=True, eps=1e-3))


def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, reduction="none")


def conv(x: Tensor, weight: Tensor) -> Tensor:
    return nhwc(functional.conv2d(nchw(x), weight.permute(3, 2, 0, 1), padding=1))


FORMULAS: dict[str, list[Formula]] = {
    "deform_conv2d": [deform_by_torchvision, deform_by_grid_sample],
    "deform_conv": [deform_by_torchvision, deform_by_grid_sample],
    "embedding_bag": [embedding_bag],
    "sparse_bag": [sparse_bag],
    "depthwise_conv3d": [depthwise_conv3d],
    "owa_pool": [owa_pool],
    "strip_pool_combine": [strip_pool_combine],
    "batch_norm": [batch_norm],
    "cross_entropy": [cross_entropy],
    "conv": [conv],
    "matmul": [torch.matmul],
}


def entry(function: Formula, inputs: list[Tensor], cotangent: Tensor) -> Entry:
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    trained = [x for x in leaves if x.requires_grad]

    def training() -> list[Any]:
        result = function(*leaves)
        gradients = torch.autograd.grad(result, trained, cotangent)
        return [result, *(g.coalesce() if g.is_sparse else g for g in gradients)]

    calls = {"forward": lambda: [function(*inputs)], "training": training}
    return Entry(calls, lambda tensor: tensor.detach().to_dense().numpy())


def formulas(workload: Workload, problem: Problem) -> list[Formula]:
    if workload.group == "recurrence":
        return [torch_recurrences.FORMULAS[workload.formula]]
    if workload.group in ("user", "spelled", "assorted"):
        ways = (torch_user_ops.FORMULAS | torch_spelled.FORMULAS | torch_assorted.FORMULAS)[
            workload.formula
        ]
        return [partial(f, **problem.numbers, **workload.attributes) for f in ways]
    names = list(problem.inputs)
    return [in_layout(f, workload, names, torch.permute) for f in FORMULAS[workload.formula]]


def inputs_of(workload: Workload, problem: Problem, device: str = "cpu") -> list[Tensor]:
    inputs = {name: torch.tensor(array, device=device) for name, array in problem.inputs.items()}
    if workload.formula == "conv" and not workload.layout:
        # A channels-last model keeps its filters in this order, and so copies none.
        inputs["weight"] = inputs["weight"].movedim(3, 0).contiguous().movedim(0, 3)
    return list(inputs.values())


def entries(workload: Workload, peer: str) -> list[Entry]:
    if peer == "torch.compile" and workload.group == "recurrence":
        return []  # It would unroll every step.
    is_eager = workload.group == "spelled" and workload.formula not in torch_spelled.COMPILED
    if peer == "torch.compile" and is_eager:
        return []
    if workload.formula == "lfilter" and workload.sizes["T"] > 100_000:
        return []  # Its Python loop would take many seconds.
    problem, cotangent = workload.build()
    inputs, functions = inputs_of(workload, problem), formulas(workload, problem)
    if peer == "torch.compile":
        # Past a few recompilations of one function it would quietly run eagerly.
        torch.compiler.reset()
        functions = [] if workload.sparse else [torch.compile(f, dynamic=False) for f in functions]
    return [entry(f, inputs, torch.tensor(cotangent)) for f in functions]


def entry_for(function: Formula, arrays: list[Array], cotangent: Array, peer: str) -> Entry:
    if peer == "torch.compile":
        function = torch.compile(function, dynamic=False, fullgraph=True)
    return entry(function, [torch.tensor(x) for x in arrays], torch.tensor(cotangent))
