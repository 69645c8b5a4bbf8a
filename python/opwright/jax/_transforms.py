"""Forward mode, transposition and `vmap`. Each binds the primitive to a derived op.

JAX's reverse mode transposes the forward one. The transpose of an op's tangent is its adjoint, so
under `grad` the tangent is never compiled.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.interpreters import ad, batching

from opwright import _core
from opwright.jax._primitive import Call, primitive, result_types


def _is_float(value: Any) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.floating))


def _present(derivatives: Sequence[Any]) -> list[int]:
    return [i for i, d in enumerate(derivatives) if type(d) is not ad.Zero and _is_float(d)]


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    results = call(*primals)
    pushed = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    given = _present(tangents)
    floats = [i for i, result in enumerate(results) if _is_float(result)]
    if given and floats:
        tangent = call.moved_to(call.bound.tangent(call.operands(given)))
        for i, value in zip(floats, tangent(*primals, *(tangents[i] for i in given))):
            pushed[i] = value
    return results, pushed


def _transpose(cotangents: Sequence[Any], *arguments: Any, call: Call) -> list[Any]:
    linear = [i for i, argument in enumerate(arguments) if ad.is_undefined_primal(argument)]
    given = _present(cotangents)
    transposed: list[Any] = [None] * len(arguments)
    if not given:
        return transposed
    adjoint, primals = _adjoint_of_tangent(call, arguments, linear, given) or (
        call.bound.adjoint(call.operands(linear), given),
        [ad.zeros_like_aval(a.aval) if i in linear else a for i, a in enumerate(arguments)],
    )
    gradients = call.moved_to(adjoint)(*primals, *(cotangents[i] for i in given))
    for i, gradient in zip(linear, gradients):
        transposed[i] = gradient
    return transposed


def _adjoint_of_tangent(
    call: Call, arguments: Sequence[Any], linear: list[int], given: list[int]
) -> tuple[_core.BoundOp, Sequence[Any]] | None:
    """If `call` is the tangent of an op: that op's adjoint, and its arguments."""
    derivation = call.bound.derivation
    if derivation is None or derivation[0] != "tangent":
        return None
    sources = derivation[1]
    count = len(arguments) - len(sources)
    if linear[0] < count:
        return None
    parent, primals = call.moved_to(call.bound.parent), arguments[:count]
    types = result_types(parent, parent.operand_types([jax.typeof(p) for p in primals]))
    floats = [i for i, (dtype, _) in enumerate(types) if "float" in dtype]
    wanted = [sources[i - count] for i in linear]
    return parent.bound.adjoint(wanted, [floats[i] for i in given]), primals


def _batch(arguments: Sequence[Any], axes: Sequence[Any], *, call: Call) -> tuple[Any, Any]:
    mapped = [i for i, axis in enumerate(axes) if axis is not None]
    moved = [a if axis is None else jnp.moveaxis(a, axis, 0) for a, axis in zip(arguments, axes)]
    operands = call.operands(mapped)
    if all(call.bound.parameters[i][1] is _core.ParameterKind.TENSOR for i in operands):
        results = call.moved_to(call.bound.batched(operands))(*moved)
    else:  # A kernel takes one value of each run-time scalar.

        def one(sample: dict[int, Any]) -> list[Any]:
            return call(*(sample.get(i, whole) for i, whole in enumerate(moved)))

        results = jax.lax.map(one, {i: moved[i] for i in mapped})
    return results, [0] * len(results)


ad.primitive_jvps[primitive] = _jvp
ad.primitive_transposes[primitive] = _transpose
batching.primitive_batchers[primitive] = _batch
