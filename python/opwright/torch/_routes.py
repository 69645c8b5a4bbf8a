"""The operator's kernel, which chooses how a call runs by its device and by OPWRIGHT_ROUTE."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from opwright._route import requested_route
from opwright.torch import _decomposed, _native, _triton, _wrappers
from opwright.torch._operator import LIBRARY, Callee, callee_of, device_of

# Devices whose tensors are nodes of a graph, which has no views.
_VIEWLESS = ("lazy", "xla")


def route_of(callee: Callee, device: torch.device) -> str:
    """One of "native", "decomposed" and "triton"."""
    route = requested_route()
    if route == "native" and device.type != "cpu":
        raise NotImplementedError(
            f"OPWRIGHT_ROUTE is native, and the native kernel of `{callee.bound.name}` runs only "
            f"on the CPU, not on {device}"
        )
    if callee.is_hooked:  # Only the native kernel calls a hook.
        return "native"
    if route in ("decomposed", "triton"):
        return route
    return {"cpu": "native", "cuda": "triton"}.get(device.type, "decomposed")


def _run(text: str, tensors: Sequence[Any], integers: list[int], reals: list[float]) -> list[Any]:
    callee = callee_of(text)
    if not torch.autograd.profiler._is_profiler_enabled:
        return _run_placed(callee, tensors, integers, reals)
    # Unlike `record_function`, this calls no operator that a dispatch mode would see.
    with torch._C._profiler._RecordFunctionFast(f"opwright::{callee.bound.name}"):
        return _run_placed(callee, tensors, integers, reals)


def _run_placed(
    callee: Callee, tensors: Sequence[Any], integers: list[int], reals: list[float]
) -> list[Any]:
    device = device_of(callee, tensors)
    if device.type == "cpu":
        return _run_on(device, callee, tensors, integers, reals)

    def run(tensors: Sequence[Any]) -> list[Any]:
        return _run_on(device, callee, [tensor.to(device) for tensor in tensors], integers, reals)

    return _wrappers.call_with_views(run, tensors) if device.type in _VIEWLESS else run(tensors)


def _run_on(
    device: torch.device, callee: Callee, tensors: Sequence[Any], *scalars: Any
) -> list[Any]:
    route = route_of(callee, device)
    if route == "triton":
        run = _triton.run if requested_route() == "triton" else _triton.run_or_fall_back
        return run(device, callee, tensors, *scalars)
    if route == "decomposed":
        return _decomposed.run(callee, tensors, *scalars)
    if device.type == "cpu":
        return _native.run(callee, tensors, *scalars)
    results = _native.run(callee, [tensor.cpu() for tensor in tensors], *scalars)
    return [result.to(device) for result in results]


LIBRARY.impl("call", _run, "CompositeExplicitAutograd")
