"""Forward mode, transposition and `vmap`. Each binds the primitive to a derived op.

JAX's reverse mode transposes the forward one. The transpose of an op's tangent is its adjoint, so
under `grad` the tangent is never compiled. It carries the forward pass's stash to the adjoint.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from opwright import _core
from opwright._outline import OperandType, stash_room
from opwright.jax._primitive import Call, primitive, result_types
from opwright.jax._sharding import may_be_split, resharded, result_avals, spec_of


def _is_float(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.floating))


def _present(derivatives: Sequence[Any]) -> list[int]:
    return [i for i, d in enumerate(derivatives) if type(d) is not ad.Zero and _is_float(d)]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    given = _present(tangents)
    types = call.operand_types([jax.typeof(primal) for primal in primals])
    floats = _float_results(call, types)
    if not given or not floats:
        results = call(*primals)
        return results, _zeros_for(results)
    unread = _unread(call, tuple(given), types)
    tangent, seeds = call.bound.tangent(call.operands(given), unread), [tangents[i] for i in given]
    if not may_be_split(primals) and (stashing := _stashing(call, tuple(given), types)):
        *results, stash = stashing(*primals)
        tangent, seeds = tangent.resuming(), [*seeds, stash]
    else:
        results = call(*primals)
    pushed = _zeros_for(results)
    kept = [
        _stand_in(primal) if operand in unread else primal
        for operand, primal in zip(call.operands(range(len(primals))), primals)
    ]
    for i, value in zip(floats, call.moved_to(tangent)(*kept, *seeds)):
        pushed[i] = resharded(value, spec_of(jax.typeof(results[i])))
    return results, pushed


def _stand_in(primal: Any) -> Any:
    """It is split as the primal is, so that the derivative is split as the op was."""
    if any(spec_of(jax.typeof(primal))):
        return jax.lax.broadcast(jax.lax.stop_gradient(primal), (0,))
    return jnp.zeros_like(primal, shape=(0, *jnp.shape(primal)))


def _zeros_for(results: Sequence[Any]) -> list[Any]:
    return [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]


def _float_results(call: Call, types: tuple[OperandType, ...]) -> list[int]:
    return [i for i, (dtype, _) in enumerate(result_types(call, types)) if "float" in dtype]


@functools.lru_cache(maxsize=1024)
def _unread(call: Call, arguments: tuple[int, ...], types: tuple[OperandType, ...]) -> list[int]:
    """The operands that need be no residuals, as these arguments' derivatives ignore them.

    An op's text may branch on a size or a scalar, so there are none unless all are known.
    """
    for (_, kind), (_, shape, value) in zip(call.bound.parameters, types):
        sizes = shape if kind is _core.ParameterKind.TENSOR else [value]
        if any(size is None or jax.export.is_symbolic_dim(size) for size in sizes):
            return []
    return call.bound.unread_by_derivatives(types, call.operands(arguments))


@functools.lru_cache(maxsize=1024)
def _stashing(
    call: Call, arguments: tuple[int, ...], types: tuple[OperandType, ...]
) -> Call | None:
    """The call that also gives a stash for these arguments' gradients, if one would help.

    In StableHLO none would, as XLA sees what the two passes share.
    """
    sizes = (size for _, shape, value in types for size in (*shape, value))
    is_native = call.route != "stablehlo" and jax.default_backend() == "cpu"
    if not is_native or any(map(jax.export.is_symbolic_dim, sizes)):
        return None
    bound = call.bound.stashing(call.operands(arguments))
    room = stash_room(bound, types)
    return room and Call(bound.text, (*call.constants, (len(types), room)), call.route, bound)


def _transpose(cotangents: Sequence[Any], *arguments: Any, call: Call) -> list[Any]:
    linear = [i for i, argument in enumerate(arguments) if ad.is_undefined_primal(argument)]
    given = _present(cotangents)
    transposed: list[Any] = [None] * len(arguments)
    if not given:
        return transposed
    seeds = {i: cotangents[i] for i in given}
    gradients = _transpose_tangent(call, arguments, linear, seeds)
    if gradients is None:
        _require_linear(call, arguments, linear)
        adjoint = call.moved_to(call.bound.adjoint(call.operands(linear), given))
        primals = [
            ad.zeros_like_aval(a.aval) if i in linear else a for i, a in enumerate(arguments)
        ]
        gradients = adjoint(*primals, *seeds.values())
    for i, gradient in zip(linear, gradients):
        transposed[i] = resharded(gradient, spec_of(arguments[i].aval))
    return transposed


def _require_linear(call: Call, arguments: Sequence[Any], linear: list[int]) -> None:
    """Else the adjoint at zero would pass for a transpose."""
    avals = [a.aval if i in linear else jax.typeof(a) for i, a in enumerate(arguments)]

    def example(size: Any) -> Any:
        return None if jax.export.is_symbolic_dim(size) else size

    types = [(d, [*map(example, shape)], example(v)) for d, shape, v in call.operand_types(avals)]
    operands = call.operands(linear)
    if not call.bound.is_linear(types, operands):
        names = " and ".join(f"`{call.bound.parameters[i][0]}`" for i in operands)
        raise TypeError(
            f"`{call}` is not linear in {names}, or has a `gradient=` function, so it has no "
            "transpose; use `jax.vjp` for its derivative at a point"
        )


def _transpose_tangent(
    call: Call, arguments: Sequence[Any], linear: list[int], seeds: dict[int, Any]
) -> list[Any] | None:
    """If `call` is the tangent of an op: what that op's adjoint gives."""
    tangent, stash = call.bound, []
    if _last_step(tangent) == "resume":
        tangent, arguments, stash = tangent.parent, arguments[:-1], [arguments[-1]]
    if tangent.derivation is None or tangent.derivation[0] != "tangent":
        return None
    sources = tangent.derivation[1]
    count = len(arguments) - len(sources)
    if linear[0] < count:
        return None
    parent, primals = call.moved_to(tangent.parent), arguments[:count]
    types = tuple(
        given._replace(shape=given.shape[1:]) if i in tangent.unread else given
        for i, given in enumerate(parent.operand_types([jax.typeof(p) for p in primals]))
    )
    floats = _float_results(parent, types)
    adjoint = parent.bound.adjoint(
        [sources[i - count] for i in linear], [floats[i] for i in seeds], unread=tangent.unread
    )
    return call.moved_to(adjoint.resuming() if stash else adjoint)(
        *primals, *seeds.values(), *stash
    )


def _last_step(bound: _core.BoundOp) -> str | None:
    return bound.derivation[0] if bound.derivation else None


def _batch(arguments: Sequence[Any], axes: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    if _last_step(call.bound) == "stash":
        # The samples' adjoints will run as one batch, which reads no stash.
        plain = Call(call.bound.parent.text, call.constants[:-1], call.route, call.bound.parent)
        results, result_axes = _batch(arguments, axes, call=plain)
        return [*results, jnp.zeros(call.constants[-1][1], jnp.uint8)], [*result_axes, None]
    mapped = [i for i, axis in enumerate(axes) if axis is not None]
    moved = [a if axis is None else jnp.moveaxis(a, axis, 0) for a, axis in zip(arguments, axes)]
    operands = call.operands(mapped)
    if all(call.bound.parameters[i][1] is _core.ParameterKind.TENSOR for i in operands):
        results = call.moved_to(call.bound.batched(operands))(*moved)
    else:  # A kernel takes one value of each run-time scalar.
        each = dataclasses.replace(call, is_sample=True)

        def one(sample: dict[int, Any]) -> list[Any]:
            return each(*(sample.get(i, whole) for i, whole in enumerate(moved)))

        whole = {i: resharded(moved[i], (None, *spec_of(jax.typeof(moved[i]))[1:])) for i in mapped}
        results = jax.lax.map(one, whole)
    return _split_as_samples(call, moved, mapped, results), [0] * len(results)


def _split_as_samples(
    call: Call, arguments: Sequence[Any], mapped: list[int], results: Sequence[Any]
) -> list[Any]:
    """Under explicit sharding, a batch's results must have the types that one sample's do."""
    avals = [jax.typeof(argument) for argument in arguments]
    if not any(any(spec_of(aval)) for aval in avals):
        return list(results)
    batch = spec_of(avals[mapped[0]])[0]
    for i in mapped:
        sharding = avals[i].sharding.update(spec=jax.P(*spec_of(avals[i])[1:]))
        avals[i] = avals[i].update(shape=avals[i].shape[1:], sharding=sharding)
    samples = result_avals(*avals, call=call)
    return [resharded(result, (batch, *spec_of(one))) for result, one in zip(results, samples)]


ad.primitive_jvps[primitive] = _jvp
ad.primitive_transposes[primitive] = _transpose
batching.primitive_batchers[primitive] = _batch
