"""The checks that `python -m bench.gpu` makes on a real GPU. They need no pytest."""

import sys
import zlib

import numpy as np
import torch

import opwright as ow
from library_calls import call_of
from opwright.torch import synchronize
from tests.random_programs.generator import corner_of, family_of, generate
from tests.torch_engine import TorchEngine

from . import programs
from .harness import assert_agrees, settings


class Waiting(TorchEngine):
    def finish(self, tensors):
        synchronize()
        return super().finish(tensors)


def check_library_op(name, device):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    arguments, attributes = call_of(name, rng, *((2, 5, 6) if device == "cpu" else (5, 19, 37)))
    assert_agrees(Waiting("TRITON", device), getattr(ow.ops, name), *arguments, **attributes)


def check_program(seed, device):
    """One case of it, as each costs compilations."""
    program = generate(seed, corner_of(seed // 2) if seed % 2 else family_of(seed // 2))
    if "bfloat16" in program.text and not hasattr(sys.modules["ml_dtypes"], "finfo"):
        return check_program(seed + 1000, device)
    case = programs.cases_for(program, ["small" if device == "cpu" else "large"])[0]
    with settings(**programs.turn_of(seed) | dict(minute=False)):
        programs.check_case(program, case, Waiting("TRITON", device))


def check_feature(name, device):
    table = torch.randn(100, 32, generator=torch.Generator().manual_seed(0)).to(device)
    ids = (torch.arange(120, device=device) * 7 % 100).view(15, 8)
    globals()[f"_{name}"](table.requires_grad_(), ids)


def _step(table, ids, bags=ow.ops.embedding_bag):
    sums = bags(table, ids)
    return sums, *torch.autograd.grad(sums.square().sum(), table)


def _assert_right(results, table, ids):
    expected = _step(table, ids, lambda table, ids: table[ids].sum(1))
    torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4)


def _errors(table, ids):
    try:
        ow.ops.embedding_bag(table, ids + 10**9)
        synchronize()
    except IndexError:
        _assert_right(_step(table, ids), table, ids)
    else:
        raise AssertionError("a bad index raised nothing")


def _compiler(table, ids):
    options = dict(mode="reduce-overhead") if table.is_cuda else dict(backend="aot_eager")
    bags = torch.compile(lambda t, i: ow.ops.embedding_bag(t, i), fullgraph=True, **options)
    for shift in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        _assert_right(_step(table, (ids + shift) % 100, bags), table, (ids + shift) % 100)


def _streams(table, ids):
    """A kernel on any other stream would read the ids before they are there."""
    late, stream = torch.zeros_like(ids), torch.cuda.Stream()
    _step(table, ids)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(10**8)
        results = _step(table, late.copy_(ids))
    stream.synchronize()
    _assert_right(results, table, ids)


def _graphs(table, ids):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        _step(table, ids)
    with torch.cuda.graph(graph):
        results = _step(table, ids)
    ids.copy_(99 - ids)
    graph.replay()
    _assert_right(results, table.detach().requires_grad_(), ids)


def _devices(table, ids):
    """The last one, while the first is current."""
    last = torch.device("cuda", torch.cuda.device_count() - 1)
    table, ids = table.detach().to(last).requires_grad_(), ids.to(last)
    _assert_right(_step(table, ids), table, ids)
