"""Runs an op as PyTorch's own ops, on whatever device its tensors are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from opwright._decomposition import (
    Decomposition,
    Outcome,
    Region,
    Target,
    decompose,
    decompose_sparse,
)
from opwright._errors import CompileError
from opwright._variants import Programs, Variants
from opwright.torch import _native
from opwright.torch._operator import Callee, Form, forms_of, operand_types
from opwright.torch._primitives import EAGER_DEVICES, in_place_for, table_for

_FIRST_CAPACITY, _GROWTH = 16, 4


@functools.cache
def target_for(device: torch.device) -> Target:
    """Only on the CPU does a branch cost nothing: elsewhere the host would wait for the device."""
    is_reference = device.type in ("cpu", "cuda")
    return Target(
        float64=is_reference,
        control_flow=device.type == "cpu",
        capacity=_FIRST_CAPACITY,
        fills=False,
        keeps_nan=is_reference,
        special_functions=is_reference,
        knows_scalars=True,
        fused_ops=True,
        sparse_products=is_reference,
    )


def run(
    callee: Callee,
    tensors: Sequence[Any],
    integers: Sequence[int],
    reals: Sequence[float],
) -> list[Any]:
    """The results of a call whose tensors are all on one device. It raises the usual errors.

    The host reads one bool, and only if the op has a check on data or a form that assumes ordinary
    data. For other data the call runs again, with the branches that serve it. It also does, with
    more room, if a loop has taken more steps than its history holds.
    """
    device = tensors[0].device if tensors else torch.device("cpu")
    if device.type in EAGER_DEVICES:
        _require_storage(callee, tensors)
    call = _Call(callee, tensors, integers, reals, device)
    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
        if callee.sparse:
            return _run_sparse(call)
        target = target_for(device)
        program, outcome = call.replayed(target)
        while _is_any_set([*outcome.failures, outcome.doubt]):
            if outcome.doubt is not None and outcome.doubt:
                target = _careful(target)
            elif program.may_overflow and outcome.failures[-1]:
                if _is_any_set(outcome.failures[:-1]):
                    call.run_natively()
                target = target._replace(capacity=target.capacity * _GROWTH)
            else:
                call.raise_failure(program, outcome)
            program, outcome = call.replayed(target)
        return owned(program, outcome.results)


def owned(program: Decomposition, results: Sequence[Any]) -> list[Any]:
    """Row-major tensors, each with memory of its own."""
    return [
        result.clone(memory_format=torch.contiguous_format) if is_shared else result.contiguous()
        for result, is_shared in zip(results, program.body.shared)
    ]


class _Call(NamedTuple):
    callee: Callee
    tensors: Sequence[Any]
    integers: Sequence[int]
    reals: Sequence[float]
    device: torch.device

    @property
    def operands(self) -> list[Any]:
        return self.callee.merge(list(self.tensors), self.integers, self.reals)

    def planned(self, target: Target) -> tuple[Programs, Region]:
        """Its programs, and the resolved body of the first."""
        reals = tuple(map(float.hex, self.reals))  # A key would lose the sign of a zero.
        return _planned(self.callee, target, forms_of(self.tensors), tuple(self.integers), reals)

    def replayed(self, target: Target) -> tuple[Decomposition, Outcome]:
        (program, *_), body = self.planned(target)
        return program, self.replay(program, body, self.operands)

    def replay(self, program: Decomposition, body: Region, operands: Sequence[Any]) -> Outcome:
        return program.replay(body, table_for(self.device), operands, in_place_for(self.device))

    def run_natively(self) -> None:
        """The native kernel finds the first iteration that fails, and its message's values."""
        _native.run(self.callee, [t.cpu() for t in self.tensors], self.integers, self.reals)

    def raise_failure(self, program: Decomposition, outcome: Outcome) -> None:
        for check, has_failed in zip(program.checks, outcome.failures):
            if has_failed:
                self.run_natively()
                raise check.error(check.message)


def _require_storage(callee: Callee, tensors: Sequence[Any]) -> None:
    """Sharded training frees storage, which PyTorch's own ops would read all the same."""
    for position, tensor in zip(callee.tensors, tensors):
        if tensor.numel() and not tensor._is_zerotensor() and not tensor.untyped_storage().nbytes():
            raise ValueError(f"`{callee.names[position]}` has elements, but its storage was freed")


def _careful(target: Target) -> Target:
    return target._replace(control_flow=True)


@functools.lru_cache(maxsize=1024)
def _planned(
    callee: Callee,
    target: Target,
    forms: Sequence[Form],
    integers: Sequence[int],
    reals: Sequence[str],
) -> tuple[Programs, Region]:
    types = operand_types(callee, forms, integers, list(map(float.fromhex, reals)))
    kinds = tuple((dtype, len(shape)) for dtype, shape in forms)
    try:
        programs = _variants(callee, target, kinds).serving(types)
    except CompileError:
        if target.control_flow:
            raise
        return _planned(callee, _careful(target), forms, integers, reals)  # A loop may need it.
    return programs, programs[0].resolved([t.value for t in types], [t.shape for t in types])


@functools.lru_cache(maxsize=1024)
def _variants(callee: Callee, target: Target, kinds: Any) -> Variants:
    if callee.sparse:
        return Variants(lambda types, real: decompose_sparse(callee.bound, types, target, real))
    return Variants(lambda types, real: [decompose(callee.bound, types, target, real)])


def _is_any_set(flags: Sequence[Any]) -> bool:
    present = [flag for flag in flags if flag is not None]
    return bool(present) and bool(functools.reduce(torch.bitwise_or, present))


def _run_sparse(call: _Call) -> list[Any]:
    """The sizes of its results depend on data, so the host reads them."""

    def run(program: Decomposition, *more: Any) -> list[Any]:
        operands = [*call.operands, *more]
        body = program.resolved(operands, [getattr(x, "shape", ()) for x in operands])
        outcome = call.replay(program, body, operands)
        call.raise_failure(program, outcome)
        return owned(program, outcome.results)

    target = _careful(target_for(call.device))._replace(capacity=0)
    (measure, list_rows, compute), _ = call.planned(target)
    bounds = list(map(int, run(measure)))
    listed = iter(run(list_rows, *bounds))
    numbered = [number_rows([next(listed) for _ in range(int(n))], call.device) for n in listed]
    counts = [max(len(rows), 1) for rows, _ in numbered]
    results = run(compute, *bounds, *counts, *(slot for _, slots in numbered for slot in slots))
    for position, (rows, _) in reversed(list(zip(call.callee.sparse, numbered))):
        results[position : position + 1] = rows, results[position][: len(rows)]
    return results


def number_rows(lists: Sequence[Any], device: torch.device) -> tuple[Any, list[Any]]:
    """The distinct rows in ascending order, and the lists with their numbers. No row is -1."""
    none = torch.full((1,), -1, device=device)
    rows, slots = torch.cat([none, *(each.flatten() for each in lists)]).unique(return_inverse=True)
    parts = (slots[1:] - 1).split([each.numel() for each in lists]) if lists else []
    return rows[1:].clone(), [part.reshape(each.shape) for part, each in zip(parts, lists)]
