"""A workload on PyTorch's tensors: by our op, and by each peer."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from bench.runners import Entry, on_torch, torch_user_ops
from opwright.torch import with_sparse_gradient
from workloads import ops
from workloads.problem import Array, Problem, Workload


def our_entry(workload: Workload, problem: Problem, cotangent: Array, device: str) -> Entry:
    op = ops.find(workload.op)
    call = with_sparse_gradient(op, workload.sparse) if workload.sparse else op
    attributes = {**problem.numbers, **workload.attributes}

    def first_result(*tensors: Any) -> Any:
        results = call(*tensors, **attributes)
        return results[0] if isinstance(results, tuple) else results

    inputs = [torch.tensor(array, device=device) for array in problem.inputs.values()]
    return on_torch.entry(first_result, inputs, torch.tensor(cotangent, device=device))


def peer_entries(
    workload: Workload, problem: Problem, cotangent: Array, device: str, compiles: bool
) -> Iterator[tuple[str, Entry]]:
    """A peer may have several formulas."""
    inputs = on_torch.inputs_of(workload, problem, device)
    make = partial(on_torch.entry, inputs=inputs, cotangent=torch.tensor(cotangent, device=device))
    formulas = on_torch.formulas(workload, problem)
    ways = torch_user_ops.FORMULAS if workload.group == "user" else on_torch.FORMULAS
    for formula, way in zip(formulas, ways[workload.formula], strict=True):
        is_torchvision = (
            "torchvision" in way.__code__.co_names if hasattr(way, "__code__") else False
        )
        yield "torchvision" if is_torchvision else "PyTorch", make(formula)
    torch.compiler.reset()
    for formula in formulas if compiles and not workload.sparse else ():
        yield "torch.compile", make(torch.compile(formula, dynamic=False))
