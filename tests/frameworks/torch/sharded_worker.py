"""Checks of DTensors and FSDP2, which `main` runs in each of some processes on loopback."""

import contextlib
import copy
import datetime
import os

import pytest
import torch
import torch.distributed as dist
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import (
    DTensor,
    Partial,
    Replicate,
    Shard,
    distribute_tensor,
    init_device_mesh,
)
from torch.distributed.tensor.debug import CommDebugMode
from torch.testing import assert_close

import opwright as ow
from host_ops import energy, layer, lookup, peak, ramp
from opwright.torch import DeformConv2d, deform_conv2d, replace_matmul, with_sparse_gradient
from stock_models import Multiplier

ROWS, COLUMNS, WHOLE = Shard(0), Shard(1), Replicate()


def compare(mesh, function, stock, tensors, placements, counts=True):
    """Holds values and gradients to those of one process.

    Gives the placements of the result and the gradients, and the number of collectives.
    """
    tensors = [t.requires_grad_(t.is_floating_point()) for t in tensors]
    placed = [distribute_tensor(t, mesh, own) for t, own in zip(tensors, placements, strict=True)]

    def train(function, given):
        y = function(*given)
        return [y, *torch.autograd.grad(y, [t for t in given if t.requires_grad], y.detach().cos())]

    with CommDebugMode() if counts else contextlib.nullcontext() as traffic:
        actual = train(function, placed)
    assert_close([t.full_tensor() for t in actual], train(stock, tensors))
    return [[*t.placements] for t in actual], traffic and traffic.get_total_counts()


def stock_layer(x, w):
    return torch.tanh(x @ w)


def batches(mesh):
    """Even, uneven, of one sample each, and with none for the last rank."""
    for rows in {2 * mesh.size(), 2 * mesh.size() - 1, mesh.size(), max(mesh.size() - 1, 2)}:
        tensors = torch.randn(rows, 3), torch.randn(3, 2)
        seen = compare(mesh, layer, stock_layer, tensors, [[ROWS], [WHOLE]])
        assert seen == ([[ROWS], [ROWS], [Partial()]], 0)
    tensors = torch.randn(1, 3), torch.randn(3, 2)
    compare(mesh, layer, stock_layer, tensors, [[ROWS], [WHOLE]])


def deformable_convolution(mesh):
    tensors = torch.randn(3, 2, 4, 4), torch.randn(3, 18, 2, 2), torch.randn(2, 2, 3, 3)
    seen = compare(mesh, deform_conv2d, deform_conv2d, tensors, [[ROWS], [ROWS], [WHOLE]])
    assert seen == ([[ROWS], [ROWS], [ROWS], [Partial()]], 0)


def sums_stashes_and_stand_ins(mesh):
    x, w = torch.randn(4, 5), torch.randn(5, 2)
    seen = compare(mesh, ow.ops.matmul, torch.matmul, [x, w], [[COLUMNS], [ROWS]])
    assert seen[0] == [[Partial()], [COLUMNS], [ROWS]]
    seen = compare(mesh, energy, lambda x: (x * x).sum(1).log(), [x], [[ROWS]])
    assert seen == ([[ROWS], [ROWS]], 0)
    ids = torch.tensor([3, 0, 3, 1, 2])
    seen = compare(mesh, lookup, lambda x, i: x[i], [x, ids], [[WHOLE], [ROWS]])
    assert seen == ([[ROWS], [Partial()]], 0)
    seen = compare(mesh, lookup, lambda x, i: x[i], [x, ids], [[COLUMNS], [WHOLE]])
    assert seen == ([[COLUMNS], [COLUMNS]], 0)
    results = peak(distribute_tensor(x.detach(), mesh, [ROWS]))
    assert_close([r.full_tensor() for r in results], [x.argmax(1), x.amax(1), (x * x).sum(1)])


def what_must_be_gathered(mesh):
    def normalised(x, scale):
        return ow.ops.batch_norm_training(x, scale, scale)[0]

    def stock(x, scale):
        return torch.nn.functional.batch_norm(x, None, None, scale, scale, True, eps=1e-3)

    compare(mesh, normalised, stock, [torch.randn(5, 3), torch.randn(3)], [[ROWS], [WHOLE]])
    slopes = torch.arange(4.0) / 2
    compare(mesh, lambda x: ramp(x, 4, 0.5), lambda x: x * slopes, [torch.randn(4)], [[ROWS]])
    x, w = torch.randn(4, 3), torch.randn(3, 2)
    compare(mesh, layer, stock_layer, [x, w], [[ROWS], [ROWS]])
    terms = DTensor.from_local(x.detach() / mesh.size(), mesh, [Partial()])
    assert_close(layer(terms, distribute_tensor(w, mesh, [WHOLE])).full_tensor(), stock_layer(x, w))


def second_order(mesh):
    def penalty(function):
        def of(x, w):
            (dx,) = torch.autograd.grad(function(x, w).square().sum(), x, create_graph=True)
            return dx

        return of

    tensors = torch.randn(5, 3), torch.randn(3, 2)
    compare(mesh, penalty(layer), penalty(stock_layer), tensors, [[ROWS], [WHOLE]])


def refusals(mesh):
    table, ids = torch.randn(4, 3, requires_grad=True), torch.tensor([0, 1, 2, 3])
    placed = distribute_tensor(table, mesh, [WHOLE]), distribute_tensor(ids, mesh, [ROWS])
    with pytest.raises(TypeError, match="`ids` of `lookup` is a plain tensor"):
        lookup(placed[0], ids)
    with pytest.raises(ValueError, match=r"\(4, 3\)"):
        layer(placed[0], placed[0])
    with pytest.raises(NotImplementedError, match="sparse gradient cannot be a DTensor"):
        with_sparse_gradient(lookup, "table")(*placed).sum().backward()
    with ow.replace_matmul(lambda a, b: a @ b), pytest.raises(NotImplementedError, match="hook"):
        layer(placed[0], placed[0].T)


def compiled(mesh):
    """Nothing is compiled while collectives are counted, so they are looked for in the graphs."""

    def keep(graph, _):
        targets.extend(str(node.target) for node in graph.graph.nodes)
        return make_boxed_func(graph)

    targets, backend = [], aot_autograd(fw_compiler=keep)
    function = torch.compile(lambda x, w: layer(x, w), backend=backend, fullgraph=True)
    for rows in (mesh.size(), 2 * mesh.size(), 4 * mesh.size() - 1):
        tensors = torch.randn(rows, 3), torch.randn(3, 2)
        placements, _ = compare(mesh, function, stock_layer, tensors, [[ROWS], [WHOLE]], False)
        assert placements == [[ROWS], [ROWS], [Partial()]]
    assert "opwright.call.default" in targets and not any("c10d" in name for name in targets)


def inductor(mesh):
    function = torch.compile(lambda x, w: layer(x, w), fullgraph=True)
    compare(
        mesh, function, stock_layer, [torch.randn(5, 4), torch.randn(4, 2)], [[ROWS], [ROWS]], False
    )


def replaced_products(mesh):
    """Under FSDP2 a rank has whole weights and its own samples. A DTensor has no whole matrix."""
    model, x, fn = torch.nn.Linear(3, 2, bias=False), torch.randn(4, 3), Multiplier(2.0)
    expected = 2 * model(x)
    replaced = replace_matmul(fully_shard(model, mesh=mesh), fn)
    y = replaced(x)
    y.sum().backward()
    assert_close([y, model.weight.grad.full_tensor()], [expected, 2 * x.sum(0).expand(2, 3)])
    placed = distribute_tensor(x, mesh, [ROWS])
    with pytest.raises(ow.UnreplacedProductError, match="DTensor"):
        replace_matmul(lambda a: a @ a.T, fn)(placed)


def two_axes(mesh):
    grid = init_device_mesh("cpu", (2, mesh.size() // 2))
    tensors = torch.randn(5, 3), torch.randn(3, 3)
    seen = compare(grid, layer, stock_layer, tensors, [[ROWS, WHOLE], [WHOLE, COLUMNS]])
    assert seen == ([[ROWS, COLUMNS], [ROWS, Partial()], [Partial(), COLUMNS]], 0)
    seen = compare(grid, layer, stock_layer, tensors, [[ROWS, ROWS], [WHOLE, WHOLE]])
    assert seen == ([[ROWS, ROWS], [ROWS, ROWS], [Partial(), Partial()]], 0)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = DeformConv2d(1, 3, 3, padding=1)
        self.offsets = torch.nn.Conv2d(1, 18, 1)
        self.w = torch.nn.Parameter(torch.randn(3, 2))

    def forward(self, x):
        return layer(self.conv(x, self.offsets(x)).mean((2, 3)), self.w)


def trained(model, x):
    optimiser = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        (model(x) - 1).square().mean().backward()
        optimiser.step()
    return list(model.parameters())


def fully_sharded(mesh):
    model, x = Model(), torch.randn(2 * mesh.size(), 1, 5, 5)
    expected = trained(copy.deepcopy(model), x)
    assert not any(map(torch.allclose, expected, model.parameters()))
    fully_shard(model.conv, mesh=mesh)
    fully_shard(model, mesh=mesh)
    weights = trained(model, x.chunk(mesh.size())[mesh.get_local_rank()])
    assert all(weight.placements == (ROWS,) for weight in weights)
    assert_close([weight.full_tensor() for weight in weights], expected)


def _work(rank, ranks, store, names):
    dist.init_process_group("gloo", store, datetime.timedelta(seconds=200), ranks, rank)
    mesh = init_device_mesh("cpu", (ranks,))
    for name in names:
        torch.manual_seed(0)
        globals()[name](mesh)
    dist.destroy_process_group()


def main(ranks, store, names):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    torch.multiprocessing.start_processes(_work, (ranks, store, names), ranks, start_method="fork")
