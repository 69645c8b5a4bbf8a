"""Calls on DTensors: each rank runs the op on its shards, where the op's loops allow it.

This lies below autograd, so a derivative is a call on DTensors too, and is split by its own loops.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from opwright import _core
from opwright.torch import _operator
from opwright.torch._operator import Callee, Form, operand_types


def are_distributed(tensors: Sequence[Any]) -> bool:
    """Whether any is a DTensor. It imports nothing, as that takes long."""
    kind = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", None)
    return kind is not None and any(isinstance(tensor, kind) for tensor in tensors)


class _Plan(NamedTuple):
    """The placements of each tensor and of each result, and the results' whole forms."""

    operands: list[tuple[Any, ...]]
    results: list[tuple[Any, ...]]
    forms: list[Form]


def run_on_shards(
    callee: Callee, tensors: Sequence[Any], integers: Sequence[Any], reals: Sequence[float]
) -> tuple[Any, ...]:
    from torch.distributed.tensor import DTensor

    *_, sparse = callee.bound.derivation or [None]
    if sparse:
        raise NotImplementedError("a sparse gradient cannot be a DTensor; ask for a dense one")
    if callee.bound.hooks:
        raise NotImplementedError(
            f"`{callee.bound.name}` is given DTensors under `replace_matmul` or `override`, and no "
            "rank has the whole matrices for the hook; pass `full_tensor()` or `to_local()`"
        )
    mesh = _mesh_of(callee, tensors)
    forms = tuple(map(_fixed_form, tensors))
    integers = tuple(map(int, integers))
    given = tuple(tuple(getattr(tensor, "placements", ())) for tensor in tensors)
    plan = _plan(callee, forms, integers, tuple(reals), tuple(mesh.shape), given)

    local = [_shard_of(t, form, mesh, own) for t, form, own in zip(tensors, forms, plan.operands)]
    if any(map(functools.partial(_is_idle, mesh), forms, plan.operands)):
        results = [
            torch.zeros(_local_shape(shape, mesh, own), dtype=dtype, device=mesh.device_type)
            for (dtype, shape), own in zip(plan.forms, plan.results)
        ]
    else:
        with torch._C._AutoDispatchBelowAutograd():
            results = _operator.call(callee.text, local, integers, reals)
    return tuple(
        DTensor.from_local(result, mesh, own, shape=torch.Size(shape), stride=_strides(shape))
        for result, (_, shape), own in zip(results, plan.forms, plan.results)
    )


def _fixed_form(tensor: Any) -> Form:
    """Makes a graph that is being traced serve this shape only. It guards just the local one."""
    for size in getattr(tensor, "_local_tensor", tensor).shape:
        int(size)
    return tensor.dtype, tuple(map(int, tensor.shape))


def _mesh_of(callee: Callee, tensors: Sequence[Any]) -> Any:
    """A plain tensor may differ from rank to rank, so it is refused where PyTorch refuses it."""
    from torch.distributed.tensor import DTensor

    mesh = next(tensor.device_mesh for tensor in tensors if isinstance(tensor, DTensor))
    for position, tensor in zip(callee.tensors, tensors):
        place = f"`{callee.names[position]}` of `{callee.bound.name}`"
        if isinstance(tensor, DTensor):
            if tensor.device_mesh != mesh:
                raise ValueError(f"{place} is on {tensor.device_mesh}, and another is on {mesh}")
        elif (
            tensor.ndim
            and tensor.numel()
            and not DTensor._op_dispatcher._allow_implicit_replication
        ):
            raise TypeError(f"{place} is a plain tensor among DTensors; use `distribute_tensor`")
    return mesh


@functools.lru_cache(maxsize=1024)
def _plan(
    callee: Callee,
    forms: Sequence[Form],
    integers: Sequence[int],
    reals: Sequence[float],
    mesh: Sequence[int],
    given: Sequence[Sequence[Any]],
) -> _Plan:
    from torch.distributed.tensor import Partial, Replicate, Shard

    def split_axes(k: int) -> list[int | None]:
        # A strided shard is no run of samples.
        axes = [own[k].dim if own and type(own[k]) is Shard else None for own in given]
        return callee.merge(axes, [None] * len(integers), [None] * len(reals))

    def placement(own: _core.Placement) -> Any:
        if own.is_partial:
            return Partial()
        return Replicate() if own.axis is None else Shard(own.axis)

    types = operand_types(callee, forms, integers, reals)
    results = callee.bound.result_types(types)
    axes = [(devices, split_axes(k)) for k, devices in enumerate(mesh)]
    splits = _core.plan_sharding(callee.bound, types, axes, may_be_uneven=True)
    return _Plan(
        [
            tuple(placement(s.operands[i]) if s else Replicate() for s in splits)
            for i in callee.tensors
        ],
        [
            tuple(placement(s.results[i]) if s else Replicate() for s in splits)
            for i in range(len(results))
        ],
        [(getattr(torch, dtype), shape) for dtype, shape in results],
    )


def _shard_of(tensor: Any, form: Form, mesh: Any, placements: Sequence[Any]) -> Any:
    from torch.distributed.tensor import DTensor

    if not isinstance(tensor, DTensor):
        if tensor.numel() == 0:  # As a stand-in is.
            return tensor.new_empty(_local_shape(form[1], mesh, placements))
        tensor = DTensor.from_local(tensor, mesh)
    return tensor.redistribute(mesh, placements).to_local()


def _local_shape(shape: Sequence[int], mesh: Any, placements: Sequence[Any]) -> list[int]:
    """As `torch.chunk` deals it out, over each axis of the mesh in turn."""
    local = list(shape)
    for placement, ranks, rank in zip(placements, mesh.shape, mesh.get_coordinate() or ()):
        if placement.is_shard():
            most = -(-local[placement.dim] // ranks)
            local[placement.dim] = max(min(local[placement.dim] - rank * most, most), 0)
    return local


def _is_idle(mesh: Any, form: Form, placements: Sequence[Any]) -> bool:
    """Whether this rank has no sample of the tensor, or is not in the mesh."""
    local = _local_shape(form[1], mesh, placements)
    return mesh.get_coordinate() is None or any(
        local[p.dim] == 0 for p in placements if p.is_shard()
    )


def _strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(torch._prims_common.make_contiguous_strides_for(shape))
