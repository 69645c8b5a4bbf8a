"""Runs a bound op's plans on a device: it allocates, and launches on the current stream."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any

import torch

from opwright import _core
from opwright._triton.plan import Launch, Matmul, Plan, Settings, Sort, plan_of
from opwright.torch._decomposed import number_rows
from opwright.torch._triton.device import Device, Unavailable


def run(device: Device, bound: _core.BoundOp, operands: Sequence[Any]) -> list[Any]:
    """An operand is a tensor on the device, or a number."""
    forms = tuple([_form_of(operand) for operand in operands])
    is_resuming, sparse = _nature_of(bound)
    call = _Call(device, bound, operands, forms, _stamp_of(operands[-1]) if is_resuming else None)
    return call.run_sparse(sparse) if sparse else call.run_phase(0, ())


def _form_of(operand: Any) -> Any:
    """A key. A float is given by its bits, since 0.0 equals -0.0 and NaN equals nothing."""
    if isinstance(operand, torch.Tensor):
        return operand.dtype, operand.shape, operand.stride()
    return struct.pack("d", operand) if isinstance(operand, float) else operand


@functools.lru_cache(maxsize=4096)
def _plan(bound: _core.BoundOp, forms: tuple[Any, ...], settings: Settings, *more: Any) -> Plan:
    def described(form: Any) -> Any:
        if isinstance(form, tuple):
            return str(form[0]).removeprefix("torch."), tuple(form[1]), form[2]
        return struct.unpack("d", form)[0] if isinstance(form, bytes) else form

    try:
        return plan_of(bound, [described(form) for form in forms], settings, *more)
    except RuntimeError as error:
        raise Unavailable(f"no kernels could be made: {error}") from error


@functools.lru_cache(maxsize=1024)
def _nature_of(bound: _core.BoundOp) -> tuple[bool, list[int]]:
    """Whether the op resumes from a stash, and which of its gradients are sparse."""
    kind, wanted, _, sparse = bound.derivation or ("", [], [], [])
    return kind == "resume", [i for i, operand in enumerate(wanted) if operand in sparse]


def _stamp_of(stash: Any) -> bytes | None:
    """The host keeps it on the storage, so a copy of a stash has none, and is ignored."""
    is_whole = stash.storage_offset() == 0 and stash.is_contiguous()
    return getattr(stash.untyped_storage(), "_opwright_stamp", None) if is_whole else None


class _Call:
    def __init__(
        self, device: Device, bound: _core.BoundOp, operands: Sequence[Any], forms: Any, stamp: Any
    ) -> None:
        self.device, self.operands = device, operands
        self.key = bound, forms, device.settings(), stamp

    def run_phase(self, phase: int, numbers: tuple[int, ...], slots: Sequence[Any] = ()) -> Any:
        while (plan := _plan(*self.key, phase, numbers)).measures:
            numbers += self.read(execute(self.device, plan, self.operands, slots))
        return execute(self.device, plan, self.operands, slots)

    def read(self, scalars: Sequence[Any]) -> tuple[int, ...]:
        numbers = tuple(torch.stack(list(scalars)).tolist()) if scalars else ()
        self.device.errors.raise_pending()
        return numbers

    def run_sparse(self, sparse: Sequence[int]) -> list[Any]:
        """Each sparse gradient is two results: its distinct rows, and then their values."""
        bounds = self.read(self.run_phase(0, ()))
        listed, rows, slots = self.run_phase(1, bounds), [], []
        while listed:
            (count,) = self.read(listed[:1])
            distinct, numbered = number_rows(listed[1 : 1 + count], self.device.place)
            rows.append(distinct)
            slots += numbered
            listed = listed[1 + count :]
        gradients: list[Any] = self.run_phase(2, (*bounds, *map(len, rows)), slots)
        for position, distinct in reversed(list(zip(sparse, rows, strict=True))):
            gradients.insert(position, distinct)
        return gradients


def execute(
    device: Device, plan: Plan, operands: Sequence[Any], slots: Sequence[Any] = ()
) -> list[Any]:
    held = _Buffers(device, plan, operands, slots)
    for step in plan.steps:
        tensors = [held[number] for number in step.buffers]
        match step:
            case Launch():
                if step.programs:
                    device.launch(plan.source, step, tensors)
            case Sort():
                keys, order = tensors
                _sort(keys.reshape(plan.buffers[step.buffers[0]].shape), order, step.is_descending)
            case Matmul():
                a, b, out = (t.as_strided(*view) for t, view in zip(tensors, step.views))
                torch.bmm(a, b, out=out)  # Autocast leaves a call with `out` alone.
        del tensors
        for number in step.freed:
            held.pop(number, None)
    results = [held[number] for number in plan.results]
    if plan.stamp is not None:
        results[-1].untyped_storage()._opwright_stamp = plan.stamp
    return results


def _sort(keys: Any, order: Any, is_descending: bool) -> None:
    if keys.is_floating_point():  # A radix sort would tell the signs of zeros and of NaNs apart.
        keys = torch.where(keys.isnan(), math.nan, keys + 0.0)
    elif keys.dtype in (torch.bool, torch.uint16, torch.uint32, torch.uint64):
        keys = keys.long()
    ranked = torch.argsort(keys, dim=-1, descending=is_descending, stable=True)
    order.copy_(ranked[..., : order.shape[-1]])


class _Buffers(dict[int, Any]):
    """Each is made when it is first asked for."""

    def __init__(
        self, device: Device, plan: Plan, operands: Sequence[Any], slots: Sequence[Any]
    ) -> None:
        self.device, self.plan, self.operands, self.slots = device, plan, operands, slots

    def __missing__(self, number: int) -> Any:
        role, name, shape, detail = self.plan.buffers[number]
        dtype = getattr(torch, name)
        match role:
            case "operand":
                tensor = self.operands[detail]
            case "new":
                tensor = self.device.empty(shape, dtype)
            case "copy":
                tensor = self.operands[detail].contiguous()
            case "table":
                tensor = _view(self.device.table(detail), 0, shape, dtype)
            case "stash":
                is_result = self.plan.stamp is not None
                stash = self[self.plan.results[-1]] if is_result else self.operands[-1]
                tensor = _view(stash, detail, shape, dtype)
            case "errors":
                tensor = self.device.errors.record(dtype)
            case "slots":
                tensor = self.slots[detail]
            case _:
                raise AssertionError(f"a buffer has the role {role}")
        self[number] = tensor
        return tensor


def _view(memory: Any, offset: int, shape: Sequence[int], dtype: Any) -> Any:
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return memory.new_empty(shape, dtype=dtype)
    return memory[offset : offset + size].view(dtype).view(shape)
