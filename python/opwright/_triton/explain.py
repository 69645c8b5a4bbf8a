"""`op.triton` and `op.explain` for a GPU. Neither needs one, nor reads a tensor's elements."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opwright import _core
from opwright._outline import OperandType, stash_room
from opwright._triton.offline import Resources, has_tf32, is_amd, resources_of
from opwright._triton.plan import (
    Launch,
    Layout,
    Matmul,
    Plan,
    Settings,
    Sort,
    current_settings,
    plan_of,
    width_of,
)

Operand = Layout | int | float
Passes = list[tuple[str, Plan]]


def source_of(passes: Passes) -> str:
    if len(passes) == 1:
        return passes[0][1].source
    return "\n\n".join(f"# {title}\n{plan.source}" for title, plan in passes)


def explanation_of(passes: Passes, target: str) -> str:
    launches = [(plan, step) for _, plan in passes for step in plan.steps if type(step) is Launch]
    resources = iter(resources_of(launches, target))
    lines = []
    for title, plan in passes:
        scratch = f"{scratch_bytes(plan):,} bytes of scratch"
        lines.append(f"{title}, on {target}: {_counted(len(plan.steps), 'launch')}, {scratch}")
        lines += [f"  {line}" for step in plan.steps for line in _lines_of(plan, step, resources)]
    return "\n".join(lines) + "\n"


def passes_of(
    bound: _core.BoundOp,
    given: Sequence[Any],
    wrt: Sequence[str] | None,
    target: str,
    seeded: Sequence[int] | None = None,
) -> Passes:
    """The plans that PyTorch runs for the call, and for the gradients of `wrt`, when the results
    in `seeded` have cotangents: by default, all that are floats."""
    parameters = bound.parameters
    operands = [_operand(name, kind, value) for (name, kind), value in zip(parameters, given)]
    settings = current_settings(is_amd(target), has_tf32(target))
    passes = list(_measured("forward", bound, operands, settings))
    results = _results_of(passes[-1][1])
    wanted = _wanted(bound, operands, wrt)
    seeded = seeded or [i for i, (dtype, _, _) in enumerate(results) if "float" in dtype]
    if not wanted or not seeded:
        return passes
    seeds = [results[i] for i in seeded]
    adjoint, stashing, stamp = bound.adjoint(wanted, seeded), bound.stashing(wanted), None
    room = stash_room(stashing, [*map(_type_of, operands)])
    if room is not None:
        passes = list(_measured("forward", stashing, [*operands, room], settings))
        adjoint, stamp = adjoint.resuming(), passes[-1][1].stamp
        seeds.append(_results_of(passes[-1][1])[-1])
    return [*passes, *_measured("backward", adjoint, [*operands, *seeds], settings, stamp)]


def scratch_bytes(plan: Plan) -> int:
    """The most that its temporaries hold at once."""
    live: dict[int, int] = {}
    most = 0
    for step in plan.steps:
        for number in set(step.buffers) - set(plan.results):
            role, dtype, shape, _ = plan.buffers[number]
            if role in ("new", "copy"):
                live[number] = math.prod(shape) * width_of(dtype)
        most = max(most, sum(live.values()))
        live = {number: size for number, size in live.items() if number not in step.freed}
    return most


def _operand(name: str, kind: _core.ParameterKind, value: Any) -> Operand:
    if kind is not _core.ParameterKind.TENSOR:
        if kind is _core.ParameterKind.INT and not hasattr(value, "__index__"):
            raise TypeError(f"`{name}` must be an int, not {type(value).__name__}")
        return int(value) if kind is _core.ParameterKind.INT else float(value)
    tensor = value if hasattr(value, "shape") and hasattr(value, "dtype") else np.asarray(value)
    if not all(isinstance(size, int) for size in tensor.shape):
        raise ValueError(f"a kernel depends on its sizes, and `{name}` has shape {tensor.shape}")
    dtype = str(getattr(tensor.dtype, "name", tensor.dtype)).removeprefix("torch.")
    if isinstance(tensor, np.ndarray) and min(tensor.strides, default=0) >= 0:
        return dtype, tensor.shape, [stride // tensor.itemsize for stride in tensor.strides]
    if hasattr(tensor, "stride"):
        return dtype, tuple(tensor.shape), tensor.stride()
    return _dense(dtype, tuple(tensor.shape))


def _dense(dtype: str, shape: Sequence[int]) -> Layout:
    return dtype, shape, [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _type_of(operand: Operand) -> OperandType:
    if isinstance(operand, tuple):
        return OperandType(operand[0], tuple(operand[1]))
    return OperandType("int64" if isinstance(operand, int) else "float64", (), operand)


def _results_of(plan: Plan) -> list[Layout]:
    return [_dense(plan.buffers[i].dtype, plan.buffers[i].shape) for i in plan.results]


def _wanted(bound: _core.BoundOp, operands: list[Operand], wrt: Sequence[str] | None) -> list[int]:
    names = [name.partition("[")[0] for name, _ in bound.parameters]
    floats = [i for i, o in enumerate(operands) if isinstance(o, tuple) and "float" in o[0]]
    for name in wrt or ():
        if name not in [names[i] for i in floats]:
            raise ValueError(f"`{bound.name}` has no parameter `{name}` that is a float tensor")
    return [i for i in floats if wrt is None or names[i] in wrt]


def _measured(
    title: str,
    bound: _core.BoundOp,
    operands: list[Operand],
    settings: Settings,
    stamp: bytes | None = None,
) -> Iterator[tuple[str, Plan]]:
    numbers: list[int] = []
    while (plan := plan_of(bound, operands, settings, stamp, 0, numbers)).measures:
        yield f"{title}, measuring sizes that depend on data", plan
        numbers += [_core.EXAMPLE_SIZE] * len(plan.results)
    yield f"{title}, as if each were {_core.EXAMPLE_SIZE}" if numbers else title, plan


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('h') else 's'}"


def _lines_of(plan: Plan, step: Any, resources: Iterator[Resources]) -> Iterator[str]:
    match step:
        case Sort():
            yield f"torch.sort of {list(plan.buffers[step.buffers[0]].shape)}"
        case Matmul():
            yield f"torch.bmm of {list(step.views[0][0])} and {list(step.views[1][0])}"
        case Launch():
            used = next(resources)
            grid = f"a grid of {_counted(step.programs, 'program')}"
            yield f"kernel {step.name}: {grid}, each of {_counted(step.warps, 'warp')}"
            yield from textwrap.indent(step.description, "  ").splitlines()
            spills = f"{used.spilled_bytes} bytes spilled" if used.spilled_bytes else "no spills"
            yield f"  {used.registers} registers, {spills}, {used.shared_bytes:,} bytes shared"
            yield f"  tensor cores: {', '.join(used.tensor_cores) or 'none'}"
            yield f"  loads: {_accesses(used.loads)}; stores: {_accesses(used.stores)}"


def _accesses(widths: Sequence[tuple[int, int]]) -> str:
    return ", ".join(f"{count} of {_counted(width, 'byte')}" for width, count in widths) or "none"
