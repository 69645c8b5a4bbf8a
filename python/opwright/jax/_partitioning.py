"""Lowers a call on a mesh to a call on each device's shards.

Under explicit sharding the types say how the arrays lie, and the call becomes a `shard_map`. Under
automatic sharding only XLA knows, so it is given the op's splits, and calls back as it compiles.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.custom_partitioning import (
    ArrayMapping,
    CompoundFactor,
    SdyShardingRule,
    custom_partitioning,
)
from jax.experimental.xla_metadata import set_xla_metadata
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, NamedSharding

import opwright as ow
from opwright import _core
from opwright.jax._primitive import CUSTOM_CALL_TARGET, Call
from opwright.jax._sharding import (
    Layout,
    Spec,
    explicit_layout,
    known_types,
    layout_for,
    narrowed_results,
)


def lower_on_shards(
    ctx: Any, arguments: Sequence[Any], call: Call, is_native: bool
) -> list[Any] | None:
    """None if the call is to be lowered whole."""
    if call.is_shard:
        return None
    layout = explicit_layout(call, ctx.avals_in)
    if layout.steps:
        return _lower_explicit(ctx, arguments, layout, is_native)
    # Within a `shard_map`, the context counts no devices.
    if getattr(ctx.module_context.axis_context, "num_devices", 1) == 1:
        return None
    if call.bound.hooks:
        raise NotImplementedError(
            f"`{call}` is under `replace_matmul` or `override` in a program for several devices, "
            "where XLA cannot call the hook once on whole arrays; put the arrays on one device, or "
            "use `jax.shard_map`, in which the hook is called for each shard"
        )
    if not _may_call_back(ctx):
        return None
    if _last_step(call) in ("stash", "resume"):
        return _lowered(functools.partial(_without_stash, call), ctx, arguments)
    splits = _core.splits_of(call.bound, known_types(call, ctx.avals_in))
    return _lower_automatic(ctx, arguments, call, splits, is_native) if splits else None


def _may_call_back(ctx: Any) -> bool:
    """An export cannot hold a callback, and XLA's threads see no `with jax.enable_x64()`."""
    return not (
        ctx.module_context.lowering_parameters.for_export
        or jax.enable_x64.value != jax.enable_x64.get_global()
        or any(aval.sharding.mesh.explicit_axes for aval in ctx.avals_in)
    )


def _lowered(function: Callable[..., Any], ctx: Any, arguments: Sequence[Any]) -> list[Any]:
    return list(mlir.lower_fun(function, multiple_results=True)(ctx, *arguments))


def _last_step(call: Call) -> str | None:
    return call.bound.derivation[0] if call.bound.derivation else None


def _without_stash(call: Call, *arguments: Any) -> list[Any]:
    """A stash serves only the shards that filled it, and the adjoint may be given others."""
    parent = call.bound.parent
    plain = dataclasses.replace(call, text=parent.text, bound=parent)
    if _last_step(call) == "resume":
        return plain(*arguments[:-1])
    *constants, (_, capacity) = call.constants
    results = dataclasses.replace(plain, constants=tuple(constants))(*arguments)
    return [*results, jnp.zeros(capacity, jnp.uint8)]


def _on_shards(layout: Layout, is_native: bool, *shards: Any) -> list[Any]:
    """What each device runs."""
    call = layout.call
    may_fail_alone = (
        is_native
        and bool(layout.steps)
        and (
            any(split.checks_shards for _, split in layout.steps)
            or bool(narrowed_results(call, [jax.typeof(shard) for shard in shards]))
        )
    )
    results = dataclasses.replace(call, is_shard=True, defers_failure=may_fail_alone)(*shards)
    if may_fail_alone:
        results = _raised_together(results[:-1], results[-1], layout.names)
    if call.reports_failure and layout.steps:
        results[-1] = jax.lax.pmax(results[-1].astype(np.int32), layout.names) > 0
    return [_summed(result, layout.partial_over(i)) for i, result in enumerate(results)]


def _summed(term: Any, names: tuple[Any, ...]) -> Any:
    if not names:
        return term
    is_narrow = jnp.issubdtype(term.dtype, jnp.floating) and term.dtype.itemsize < 4
    return jax.lax.psum(term.astype(np.float32) if is_narrow else term, names).astype(term.dtype)


def _raised_together(results: list[Any], report: Any, names: tuple[Any, ...]) -> list[Any]:
    """Raises the error of the first shard that failed, on every device.

    One that raised alone would leave the others waiting for it, until XLA ends the process.
    """
    rank = jnp.where(report[0] != 0, jax.lax.axis_size(names) - jax.lax.axis_index(names), 0)
    first = jax.lax.pmax(rank.astype(np.int32) * 256 + report.astype(np.int32), names)
    check = jax.ffi.ffi_call(
        CUSTOM_CALL_TARGET,
        [jax.ShapeDtypeStruct(result.shape, result.dtype) for result in results],
        input_output_aliases={i: i for i in range(len(results))},
    )
    return list(check(*results, first.astype(np.uint8), failure="raise"))


def _lower_explicit(
    ctx: Any, arguments: Sequence[Any], layout: Layout, is_native: bool
) -> list[Any]:
    mesh = ctx.avals_out[0].sharding.mesh
    specs = layout.argument_specs(len(arguments))
    mapped = jax.shard_map(
        functools.partial(_on_shards, layout, is_native),
        mesh=mesh,
        in_specs=specs,
        out_specs=[layout.result_spec(i) for i in range(len(ctx.avals_out))],
        axis_names=frozenset(mesh.explicit_axes),
        check_vma=False,
    )

    def run(*arrays: Any) -> Any:
        return mapped(
            *(jax.sharding.reshard(a, NamedSharding(mesh, s)) for a, s in zip(arrays, specs))
        )

    with jax.sharding.use_abstract_mesh(mesh):
        return _lowered(run, ctx, arguments)


def _lower_automatic(
    ctx: Any, arguments: Sequence[Any], call: Call, splits: list[_core.Split], is_native: bool
) -> list[Any]:
    avals = tuple(ctx.avals_in)

    def partition(mesh: Any, given: Any, _: Any) -> tuple[Any, ...]:
        layout = layout_for(call, avals, mesh, [_spec_on(mesh, array) for array in given])
        results = [NamedSharding(mesh, layout.result_spec(i)) for i in range(result_count)]
        operands = tuple(NamedSharding(mesh, spec) for spec in layout.argument_specs(len(avals)))
        return mesh, functools.partial(_on_shards, layout, is_native), results, operands

    result_count = len(ctx.avals_out)
    whole = dataclasses.replace(call, is_shard=True)
    partitioned = custom_partitioning(lambda *arrays: whole(*arrays))
    partitioned.def_partition(
        partition,
        infer_sharding_from_operands=lambda *given: partition(*given)[2],
        decode_shardings=False,
        sharding_rule=_rule_of(call, splits, avals, ctx.avals_out),
    )

    # XLA's cache of compiled programs does not see what the callback will say.
    identity = repr((ow.__version__, jax.config.jax_enable_x64, call.identity))
    with set_xla_metadata(opwright=hashlib.sha256(identity.encode()).hexdigest()):
        return _lowered(partitioned, _with_mesh(ctx), arguments)


def _with_mesh(ctx: Any) -> Any:
    """A callback needs a mesh, which JAX gives only to primitives that `jax.export` refuses.

    It only numbers the partitions, so any devices will do. If no array names a mesh, that of the
    count's prime factors can express most others.
    """
    context = ctx.module_context
    count = context.axis_context.num_devices
    meshes = [aval.sharding.mesh for aval in ctx.avals_in if aval.sharding.mesh.size == count]
    sizes = meshes[0].axis_sizes if meshes else _prime_factors(count)
    mesh = AbstractMesh(tuple(sizes), tuple(f"axis{i}" for i in range(len(sizes))))
    devices = tuple(jax.devices(context.backend)[:count])
    axes = dataclasses.replace(context.axis_context, device_assignment=devices, abstract_mesh=mesh)
    return ctx.replace(module_context=context.replace(axis_context=axes))


def _prime_factors(count: int) -> list[int]:
    least = next((factor for factor in range(2, count + 1) if count % factor == 0), None)
    return [] if least is None else [least, *_prime_factors(count // least)]


def _spec_on(mesh: Any, array: Any) -> Spec:
    """The nearest to how XLA has tiled an array. Where it differs, XLA moves the array."""
    # Sizes that every tiling divides, as XLA may have padded the real ones.
    tiles = array.sharding.devices_indices_map((mesh.size,) * array.ndim)
    starts = np.array([[piece.start or 0 for piece in tiles[d]] for d in mesh.devices.flat], int)
    starts = starts.reshape(*mesh.axis_sizes, array.ndim)
    steps = {
        name: starts.take(1, i).reshape(mesh.size // size, -1)[0]
        for i, (name, size) in enumerate(mesh.shape.items())
        if size > 1 and array.ndim
    }
    return tuple(
        tuple(sorted((n for n in steps if steps[n][axis]), key=lambda n: -steps[n][axis])) or None
        for axis in range(array.ndim)
    )


def _rule_of(
    call: Call, splits: list[_core.Split], arguments: Sequence[Any], results: Sequence[Any]
) -> SdyShardingRule:
    """A factor for each split, by which Shardy carries shardings through the call."""
    ranks = [aval.ndim for aval in (*arguments, *results)]
    factors: list[list[Any]] = [[None] * rank for rank in ranks]
    sizes: dict[str, int] = {}
    summed = []
    for number, split in enumerate(splits):
        operands = [split.operands[i] for i in call.operands(range(len(arguments)))]
        axes = [
            (i, p.axis, p.scale)
            for i, p in enumerate([*operands, *split.results])
            if p.axis is not None
        ]
        if any(factors[i][axis] for i, axis, _ in axes):
            continue
        name = f"split{number}"
        for i, axis, scale in axes:
            factors[i][axis] = name if scale == 1 else CompoundFactor(name, f"{name}_{i}")
            sizes |= {} if scale == 1 else {f"{name}_{i}": scale}
        if all(scale > 1 for _, _, scale in axes):
            sizes[name] = split.samples
        if all(p.axis is None for p in split.results):
            summed.append(name)
    mappings = [
        ArrayMapping(*(factor or f"whole{i}_{axis}" for axis, factor in enumerate(own)))
        for i, own in enumerate(factors)
    ]
    count = len(arguments)
    return SdyShardingRule(
        tuple(mappings[:count]), tuple(mappings[count:]), reduction_factors=tuple(summed), **sizes
    )
