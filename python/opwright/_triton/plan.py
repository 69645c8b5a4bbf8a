"""A call on a GPU as plain data: a module of Triton kernels, buffers, and the steps in order."""

from __future__ import annotations

import os
import string
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from opwright import _core

Layout = tuple[str, Sequence[int], Sequence[int]]
"""A tensor's dtype, shape, and strides in elements."""


class Settings(NamedTuple):
    is_amd: bool = False
    allows_tf32: bool = False
    is_deterministic: bool = False
    has_minute_grains: bool = False


class Buffer(NamedTuple):
    role: str
    dtype: str
    shape: tuple[int, ...]
    detail: Any


class Launch(NamedTuple):
    buffers: Sequence[int]
    freed: Sequence[int]
    name: str
    programs: int
    scalars: Sequence[int]
    warps: int
    stages: int
    description: str


class Sort(NamedTuple):
    buffers: Sequence[int]
    freed: Sequence[int]
    is_descending: bool


class Matmul(NamedTuple):
    buffers: Sequence[int]
    freed: Sequence[int]
    views: Sequence[tuple[Sequence[int], Sequence[int]]]


class Plan(NamedTuple):
    source: str
    buffers: Sequence[Buffer]
    steps: Sequence[Launch | Sort | Matmul]
    results: Sequence[int]
    stamp: bytes | None = None
    measures: bool = False


_IS_MINUTE = "OPWRIGHT_MINUTE_GRAINS" in os.environ
_STEPS = {"launch": Launch, "sort": Sort, "matmul": Matmul}


def width_of(dtype: str) -> int:
    """In bytes."""
    return int(dtype.lstrip(string.ascii_letters) or 8) // 8


def current_settings(is_amd: bool, has_tf32: bool) -> Settings:
    """Those for tf32 and determinism are PyTorch's, if it is in use."""
    if (torch := sys.modules.get("torch")) is None:
        return Settings(is_amd, has_minute_grains=_IS_MINUTE)
    # The older ways to allow tf32 set this too, and reading theirs raises once this is set.
    precision = getattr(torch.backends.cuda.matmul, "fp32_precision", None)
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    return Settings(is_amd, has_tf32 and precision == "tf32", is_deterministic, _IS_MINUTE)


def plan_of(
    bound: _core.BoundOp,
    operands: Sequence[Layout | int | float],
    settings: Settings,
    stamp: bytes | None = None,
    phase: int = 0,
    numbers: Sequence[int] = (),
) -> Plan:
    chosen = _core.GpuSettings(**settings._asdict())
    plan = _core.gpu_plan(bound, operands, chosen, stamp=stamp, phase=phase, numbers=numbers)
    buffers = [Buffer(role, dtype, tuple(shape), more) for role, dtype, shape, more in plan.buffers]
    steps = [_STEPS[kind](*fields) for kind, *fields in plan.steps]
    return Plan(plan.source, buffers, steps, plan.results, plan.stamp, plan.measures)
