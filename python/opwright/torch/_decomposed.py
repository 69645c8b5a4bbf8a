"""Runs an op as PyTorch's own ops, on whatever device its tensors are."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NoReturn

import torch

from opwright._decomposition import Check, Decomposition, Outcome, Region, Target, decompose
from opwright._variants import Variants
from opwright.torch import _native
from opwright.torch._operator import Callee, Form, forms_of, operand_types
from opwright.torch._primitives import IN_PLACE, table_for

# Devices that run each op as it comes, into memory that it is given.
_EAGER = ("cpu", "cuda", "mps", "xpu")


@functools.cache
def target_for(device: torch.device) -> Target:
    """Only on the CPU does a branch cost nothing: elsewhere the host would wait for the device."""
    is_reference = device.type in ("cpu", "cuda")
    return Target(
        float64=is_reference,
        control_flow=device.type == "cpu",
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
    target: Target | None = None,
) -> list[Any]:
    """The results of a call whose tensors are all on one device. It raises the usual errors.

    The host reads one bool, and only if the op has a check on data or a form that assumes ordinary
    data. For other data the call runs again, with the branches that serve it.
    """
    device = tensors[0].device if tensors else torch.device("cpu")
    target = target or target_for(device)
    # The sign of a zero would be lost in a key.
    key = callee, forms_of(tensors), tuple(integers), tuple(map(float.hex, reals))
    operands = callee.merge(list(tensors), integers, reals)
    with torch._C._AutoDispatchBelowADInplaceOrView(), torch._C._DisableAutocast():
        program, outcome = _replayed(key, target, operands, device)
        if _is_any_set([*outcome.failures, outcome.doubt]):
            if outcome.doubt is not None and outcome.doubt:
                careful = target._replace(control_flow=True)
                program, outcome = _replayed(key, careful, operands, device)
            for check, has_failed in zip(program.checks, outcome.failures):
                if has_failed:
                    _raise(check, callee, tensors, integers, reals)
        return owned(program, outcome.results)


def owned(program: Decomposition, results: Sequence[Any]) -> list[Any]:
    """Row-major tensors, each with memory of its own."""
    return [
        result.clone(memory_format=torch.contiguous_format) if is_shared else result.contiguous()
        for result, is_shared in zip(results, program.body.shared)
    ]


def _replayed(
    key: Any, target: Target, operands: list[Any], device: torch.device
) -> tuple[Decomposition, Outcome]:
    program, body = _planned(target, *key)
    in_place = IN_PLACE if device.type in _EAGER else None
    return program, program.replay(body, table_for(device), operands, in_place)


@functools.lru_cache(maxsize=1024)
def _planned(
    target: Target,
    callee: Callee,
    forms: Sequence[Form],
    integers: Sequence[int],
    reals: Sequence[str],
) -> tuple[Decomposition, Region]:
    types = operand_types(callee, forms, integers, list(map(float.fromhex, reals)))
    kinds = tuple((dtype, len(shape)) for dtype, shape in forms)
    program = _variants(callee, target, kinds).serving(types)
    return program, program.resolved([t.value for t in types], [t.shape for t in types])


@functools.lru_cache(maxsize=1024)
def _variants(callee: Callee, target: Target, kinds: Any) -> Variants:
    return Variants(lambda types, examples: decompose(callee.bound, types, target, examples))


def _is_any_set(flags: Sequence[Any]) -> bool:
    present = [flag for flag in flags if flag is not None]
    return bool(present) and bool(functools.reduce(torch.bitwise_or, present))


def _raise(check: Check, callee: Callee, tensors: Sequence[Any], *scalars: Any) -> NoReturn:
    """The native kernel finds the first iteration that fails, and the values for its message."""
    _native.run(callee, [tensor.cpu() for tensor in tensors], *scalars)
    raise check.error(check.message)
