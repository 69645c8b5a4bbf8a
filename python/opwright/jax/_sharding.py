"""Where a call's arrays lie on a mesh, and where the op's loops let them stay.

JAX's types include a sharding, so the primitive's abstract evaluation is here too.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax

from opwright import _core
from opwright._dtypes import DTYPES
from opwright._outline import OperandType
from opwright.jax._primitive import Call, primitive, result_types

_REPORT_BYTES = 2048

Spec: TypeAlias = tuple[Any, ...]
"""For each axis of an array, the names of the mesh's axes that split it, as in a `jax.P`."""

Step: TypeAlias = tuple[Any, _core.Split]


@dataclass(frozen=True)
class Layout:
    """How a call is split over each of some axes of a mesh. Over the others it is replicated."""

    call: Call
    steps: tuple[Step, ...] = ()

    @property
    def names(self) -> tuple[Any, ...]:
        return tuple(name for name, _ in self.steps)

    def argument_specs(self, count: int) -> tuple[Any, ...]:
        return tuple(
            _spec([(name, split.operands[operand]) for name, split in self.steps])
            for operand in self.call.operands(range(count))
        )

    def result_spec(self, result: int) -> Any:
        """That of the result once it is summed. A report of failure is replicated."""
        return _spec(self._placements(result))

    def partial_over(self, result: int) -> tuple[Any, ...]:
        return tuple(name for name, placement in self._placements(result) if placement.is_partial)

    def _placements(self, result: int) -> list[tuple[Any, _core.Placement]]:
        return [(name, s.results[result]) for name, s in self.steps if result < len(s.results)]


def _spec(placements: Sequence[tuple[Any, _core.Placement]]) -> Any:
    rank = max((p.axis + 1 for _, p in placements if p.axis is not None), default=0)
    return jax.P(*(tuple(n for n, p in placements if p.axis == a) or None for a in range(rank)))


def _names_in(entry: Any) -> tuple[Any, ...]:
    return () if entry is None else entry if isinstance(entry, tuple) else (entry,)


def spec_of(aval: Any) -> Spec:
    """It names only explicit axes."""
    given = tuple(_names_in(entry) or None for entry in aval.sharding.spec)
    return (*given, *[None] * (aval.ndim - len(given)))


def known_types(call: Call, avals: Sequence[Any]) -> tuple[OperandType, ...]:
    """With None for what is symbolic."""

    def known(size: Any) -> Any:
        return None if jax.export.is_symbolic_dim(size) else size

    types = call.operand_types(avals)
    return tuple(OperandType(d, tuple(map(known, shape)), known(v)) for d, shape, v in types)


def layout_for(call: Call, avals: Sequence[Any], mesh: Any, specs: Sequence[Spec]) -> Layout:
    """For arguments that now lie on `mesh` as `specs` say."""
    axes = [{n: a for a, entry in enumerate(spec) for n in _names_in(entry)} for spec in specs]
    # In the order of the first array that has them, so that it keeps its shards.
    names = tuple(dict.fromkeys(name for own in axes for name in own))
    if not names:
        return Layout(call)
    given = tuple(
        (mesh.shape[name], tuple(call.with_constants([a.get(name) for a in axes], lambda _: None)))
        for name in names
    )
    plan = _plan(call, known_types(call, avals), given)
    layout = Layout(call, tuple((name, split) for name, split in zip(names, plan) if split))
    # Partial sums could each fit in 32 bits, and wrap when they are added.
    may_wrap = layout.steps and any(map(layout.partial_over, narrowed_results(call, avals)))
    return Layout(call) if may_wrap else layout


@functools.lru_cache(maxsize=1024)
def _plan(call: Call, types: tuple[OperandType, ...], mesh: Any) -> list[_core.Split | None]:
    return _core.plan_sharding(call.bound, types, mesh, may_be_uneven=False)


def narrowed_results(call: Call, avals: Sequence[Any]) -> list[int]:
    """The int64 results that JAX makes int32, which is checked."""
    if jax.dtypes.canonicalize_dtype(int).itemsize == 8:
        return []
    results = call.bound.result_types(known_types(call, avals))
    return [i for i, (dtype, _) in enumerate(results) if dtype == "int64"]


def explicit_layout(call: Call, avals: Sequence[Any]) -> Layout:
    specs = [spec_of(aval) for aval in avals]
    mesh = next((aval.sharding.mesh for aval, spec in zip(avals, specs) if any(spec)), None)
    return layout_for(call, avals, mesh, specs)


def result_avals(*avals: Any, call: Call) -> list[Any]:
    """Under explicit sharding, a result is split as the op's loops carry its operands' splits."""
    nowhere = jax.core.ShapedArray((), bool)
    like = next((aval for aval in avals if not aval.sharding.mesh.empty), nowhere)
    types = list(result_types(call, call.operand_types(avals)))
    types += [("bool", [])] if call.reports_failure else []
    types += [("uint8", [_REPORT_BYTES])] if call.defers_failure else []
    layout = explicit_layout(call, avals)
    return [
        like.update(
            shape=tuple(shape),
            dtype=jax.dtypes.canonicalize_dtype(DTYPES[dtype].dtype),
            weak_type=False,
            sharding=jax.sharding.NamedSharding(like.sharding.mesh, layout.result_spec(i)),
        )
        for i, (dtype, shape) in enumerate(types)
    ]


primitive.def_abstract_eval(result_avals)


def may_be_split(arrays: Sequence[Any]) -> bool:
    """Whether the arrays are on a mesh, and not already within a `shard_map` of all of it."""
    meshes = (jax.typeof(array).sharding.mesh for array in arrays)
    return any(
        size > 1 and name not in m.manual_axes for m in meshes for name, size in m.shape.items()
    )


def resharded(array: Any, spec: Spec) -> Any:
    aval = jax.typeof(array)
    if spec_of(aval) == spec:
        return array
    mesh = aval.sharding.mesh if isinstance(array, jax.core.Tracer) else array.sharding.mesh
    return jax.sharding.reshard(array, jax.sharding.NamedSharding(mesh, jax.P(*spec)))


def _varying_axes(array: Any) -> frozenset[Any]:
    """The axes of a `shard_map` over which the array differs from device to device."""
    aval = jax.typeof(array)
    return frozenset(aval.mat.varying if hasattr(aval, "mat") else getattr(aval, "vma", ()))


def _vary(array: Any, axes: frozenset[Any]) -> Any:
    if not axes:
        return array
    names = tuple(sorted(axes, key=str))
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, names, to="varying")
    return jax.lax.pvary(array, names)


def aligned(arrays: list[Any]) -> list[Any]:
    """The arrays, varying over the same axes of a `shard_map`, as a primitive must have them.

    The transpose of this step sums the gradient of an array that the shards share.
    """
    if all(jax.typeof(array).sharding.mesh.empty for array in arrays):
        return arrays
    varying = [_varying_axes(array) for array in arrays]
    union = frozenset[Any]().union(*varying)
    return [_vary(array, union - axes) for array, axes in zip(arrays, varying)]
