"""Brings a call's arrays to one placement on the mesh, as a primitive must have them."""

from __future__ import annotations

from typing import Any

import jax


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


def _gather(array: Any) -> Any:
    sharding = jax.typeof(array).sharding
    if all(axis is None for axis in sharding.spec):
        return array
    mesh = sharding.mesh if isinstance(array, jax.core.Tracer) else array.sharding.mesh
    return jax.sharding.reshard(array, jax.sharding.NamedSharding(mesh, jax.P()))


def aligned(arrays: list[Any]) -> list[Any]:
    """The arrays, each whole, and varying over the same axes.

    The transposes of these steps shard each gradient again, and sum that of a shared array.
    """
    if all(jax.typeof(array).sharding.mesh.empty for array in arrays):
        return arrays
    varying = [_varying_axes(array) for array in arrays]
    union = frozenset[Any]().union(*varying)
    return [_vary(_gather(array), union - axes) for array, axes in zip(arrays, varying)]
