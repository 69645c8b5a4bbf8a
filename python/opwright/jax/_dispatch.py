"""Turns a Python call of an op into a use of the primitive."""

from __future__ import annotations

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import opwright.jax._eager
import opwright.jax._transforms  # noqa: F401
from opwright import _core
from opwright._op import Op
from opwright._outline import OperandType
from opwright._route import current_route
from opwright.jax._primitive import Call
from opwright.jax._sharding import aligned


def call(op: Op, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    keywords = {name: _translated(value) for name, value in keywords.items()}
    bound, operands = op._operator.bind_operands(positional, keywords)
    arrays, constants = [], []
    for position, ((name, kind), operand) in enumerate(zip(bound.parameters, operands)):
        if kind is _core.ParameterKind.TENSOR or isinstance(operand, jax.core.Tracer):
            arrays.append(_array(name, operand, operands))
        else:
            constants.append((position, _constant(name, kind, operand)))
    site = Call(bound.text, tuple(constants), current_route(), bound)
    results = site(*aligned(arrays))
    if len(results) != 1 or _returns_tuple(site, site.operand_types(arrays)):
        return tuple(results)
    return results[0]


def to_numpy(value: Any) -> Any:
    if isinstance(value, jax.core.Tracer | jax.ShapeDtypeStruct):
        raise TypeError("a traced array has no values; pass a concrete one, outside any transform")
    return np.asarray(value) if isinstance(value, jax.Array) else _translated(value)


@functools.lru_cache(maxsize=1024)
def _returns_tuple(site: Call, types: tuple[OperandType, ...]) -> bool:
    def known(size: Any) -> Any:
        return None if jax.export.is_symbolic_dim(size) else size

    return site.bound.returns_tuple([(d, [*map(known, shape)], known(v)) for d, shape, v in types])


def _translated(value: Any) -> Any:
    """An attribute as the core takes it: `jnp.float32` is not one of NumPy's scalar types."""
    if isinstance(value, type(jnp.float32)):
        return value.dtype
    if isinstance(value, tuple | list):
        return [_translated(item) for item in value]
    return value


def _is_weak_float(value: Any) -> bool:
    return type(value) is float or (getattr(value, "weak_type", False) and value.dtype.kind == "f")


def _array(name: str, value: Any, operands: list[Any]) -> Any:
    if _is_weak_float(value):  # As in JAX's own ops, it widens nothing.
        arrays = [a for a in operands if isinstance(a, jax.Array | np.ndarray)]
        floats = [a for a in arrays if jnp.issubdtype(a.dtype, jnp.floating)]
        return jnp.asarray(value, jnp.result_type(value, *floats))
    if isinstance(value, jax.Array):
        return value
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"`{name}` must be an array, not {type(value).__name__}") from error
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu":
        is_narrowed = value.dtype != array.dtype
        if is_narrowed and (value.astype(array.dtype) != value).any():
            raise ValueError(f"`{name}` does not fit in {array.dtype}; set `jax_enable_x64`")
    return array


def _constant(name: str, kind: _core.ParameterKind, value: Any) -> Any:
    is_int = kind is _core.ParameterKind.INT
    if is_int and jax.export.is_symbolic_dim(value):
        return value
    if np.ndim(value) != 0 or not hasattr(value, "__index__" if is_int else "__float__"):
        wanted = "an int" if is_int else "a float"
        raise TypeError(f"`{name}` must be {wanted}, not {type(value).__name__}")
    if not is_int:
        return float(value)
    if not -(2**63) <= operator.index(value) < 2**63:
        raise ValueError(f"`{name}` does not fit in 64 bits")
    return operator.index(value)
