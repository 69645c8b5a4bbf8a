"""Runs a call outside `jit`, where a check that fails in StableHLO can still be raised."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
from jax.interpreters import xla

from opwright.jax._lowering import module_of
from opwright.jax._primitive import Call, primitive


def _run(*arrays: Any, call: Call) -> list[Any]:
    if _takes_stablehlo(call, arrays) and not call.is_in_vmap and not call.bound.hooks:
        reporting = dataclasses.replace(call, reports_failure=True)
        _, can_fail = module_of(reporting, [jax.typeof(array) for array in arrays])
        if can_fail:
            *results, failed = xla.apply_primitive(primitive, *arrays, call=reporting)
            if failed:
                raise jax.errors.JaxRuntimeError(
                    f"INVALID_ARGUMENT: `{call}` failed a check on its data, such as that of an "
                    "index, or that an int64 result fits in 32 bits without `jax_enable_x64`; its "
                    "native kernel, on the CPU, says which"
                )
            return list(results)
    return list(xla.apply_primitive(primitive, *arrays, call=call))


def _takes_stablehlo(call: Call, arrays: Sequence[Any]) -> bool:
    if call.route != "auto" or jax.default_backend() == "cpu":
        return call.route == "stablehlo"
    placed = [array for array in arrays if isinstance(array, jax.Array)]
    return any(device.platform != "cpu" for array in placed for device in array.devices())


primitive.def_impl(_run)
