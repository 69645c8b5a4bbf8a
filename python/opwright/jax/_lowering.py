"""Lowers the primitive to the custom call that runs its kernel."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo

from opwright import _core
from opwright._dtypes import DTYPES
from opwright.jax._primitive import Call, primitive, result_types

CUSTOM_CALL_TARGET = "opwright_call"


def _constant_aval(value: Any) -> Any:
    if jax.export.is_symbolic_dim(value):
        return jax.core.ShapedArray((), jax.dtypes.canonicalize_dtype(np.int64))
    return jax.core.ShapedArray((), np.float64 if isinstance(value, float) else np.int64)


def _constant(ctx: Any, value: Any) -> Any:
    aval = _constant_aval(value)
    if not jax.export.is_symbolic_dim(value):
        return mlir.ir_constant(np.asarray(value, aval.dtype))
    lower = mlir.lower_fun(lambda: jnp.asarray(value, aval.dtype), multiple_results=False)
    return lower(ctx.replace(avals_in=(), avals_out=(aval,)))[0]


def _lower_for_cpu(ctx: Any, *arguments: Any, call: Call) -> list[Any]:
    # Constants and results keep their 64 bits here, even where JAX narrows its own arrays.
    operands = call.with_constants(arguments, functools.partial(_constant, ctx))
    avals = call.with_constants(ctx.avals_in, _constant_aval)
    types = result_types(call, call.operand_types(ctx.avals_in))
    wide = [aval.update(dtype=DTYPES[t[0]].dtype) for aval, t in zip(ctx.avals_out, types)]
    lower = jax.ffi.ffi_lowering(CUSTOM_CALL_TARGET)
    results = lower(ctx.replace(avals_in=avals, avals_out=wide), *operands, op=call.text)
    return [_converted(result, aval.dtype) for result, aval in zip(results, ctx.avals_out)]


def _converted(value: Any, dtype: Any) -> Any:
    element = mlir.dtype_to_ir_type(dtype)
    if element == value.type.element_type:
        return value
    return stablehlo.convert(mlir.ir.RankedTensorType.get(value.type.shape, element), value)


def _refuse_device(ctx: Any, *arguments: Any, call: Call) -> list[Any]:
    platforms = " and ".join(name for name in ctx.module_context.platforms if name != "cpu")
    raise NotImplementedError(
        f"`{call}` cannot be compiled for {platforms}: opwright runs JAX ops only on the CPU; "
        'put its arrays there with `jax.device_put(x, jax.devices("cpu")[0])`'
    )


jax.ffi.register_ffi_target(CUSTOM_CALL_TARGET, _core.xla_handler(), platform="cpu")
mlir.register_lowering(primitive, _lower_for_cpu, platform="cpu")
mlir.register_lowering(primitive, _refuse_device)
