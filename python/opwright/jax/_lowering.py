"""Lowers the primitive: on the CPU to a custom call of its kernel, and elsewhere to StableHLO."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import io_callback
from jax.interpreters import mlir
from jaxlib.mlir.dialects import func, stablehlo

from opwright import _core
from opwright.jax._partitioning import lower_on_shards
from opwright.jax._primitive import CUSTOM_CALL_TARGET, Call, primitive, result_types

_IN_VMAP = (
    "The call is under `vmap`, which runs both branches of a `lax.cond` for every sample. If a "
    "`cond` guards the call, make its arguments valid for all samples, as with `jnp.where`."
)

_is_symbolic = jax.export.is_symbolic_dim


def _lower_for_cpu(ctx: Any, *arguments: Any, call: Call) -> list[Any]:
    return _lower(ctx, arguments, call, call.route != "stablehlo" and not call.reports_failure)


def _lower_for_accelerator(ctx: Any, *arguments: Any, call: Call) -> list[Any]:
    if call.route == "native":
        raise NotImplementedError(
            f"OPWRIGHT_ROUTE is native, and the native kernel of `{call}` runs only on the CPU"
        )
    return _lower(ctx, arguments, call, is_native=False)


def _lower(ctx: Any, arguments: Sequence[Any], call: Call, is_native: bool) -> list[Any]:
    results = lower_on_shards(ctx, arguments, call, is_native)
    if results is not None:
        return results
    lower = _as_custom_call if is_native else _as_stablehlo
    is_exported = ctx.module_context.lowering_parameters.for_export
    if call.bound.hooks and call.route == "auto" and not is_native and not is_exported:
        lower = _as_callback
    with _location_of(call):
        return _with_types_of(lower(ctx, arguments, call), ctx.avals_out)


def _location_of(call: Call) -> Any:
    """XLA names an instruction, and so its events in a trace, after its location. JAX keeps one
    only if it has the form of a primitive's: a type, around a name."""
    location = mlir.ir.Location
    named = location.name(f"opwright_{call}", childLoc=location.unknown())
    return location.name(f"{primitive.name}:", childLoc=named)


def _as_custom_call(ctx: Any, arguments: Sequence[Any], call: Call) -> Any:
    # Constants and float results keep their 64 bits here, even where JAX narrows its own arrays.
    # The handler narrows integers, as it can raise if one does not fit.
    def constant(value: Any) -> Any:
        if _is_symbolic(value):
            return _computed(ctx, lambda: jnp.asarray(value), _constant_aval(value))
        return _literal(value)

    dtypes = [dtype for dtype, _ in result_types(call, call.operand_types(ctx.avals_in))]
    wide = ctx.replace(
        avals_in=call.with_constants(ctx.avals_in, _constant_aval),
        avals_out=[
            aval.update(dtype=np.dtype(np.float64)) if dtype == "float64" else aval
            for aval, dtype in itertools.zip_longest(ctx.avals_out, dtypes)
        ],
    )
    # A hook may add noise, so XLA must neither merge hooked calls nor move them out of a loop.
    lower = jax.ffi.ffi_lowering(CUSTOM_CALL_TARGET, has_side_effect=bool(call.bound.hooks))
    options = {"remark": _IN_VMAP} if call.is_in_vmap else {}
    options |= {"failure": "report"} if call.defers_failure else {}
    return lower(wide, *call.with_constants(arguments, constant), op=call.text, **options)


def _as_stablehlo(ctx: Any, arguments: Sequence[Any], call: Call) -> Any:
    # A module can take a size only from a shape, so a symbolic int travels as an empty array's.
    def constant(value: Any) -> Any:
        if not _is_symbolic(value):
            return _literal(value)
        carrier = jax.core.ShapedArray((value, 0), np.int8)
        return _computed(ctx, lambda: jnp.zeros(carrier.shape, carrier.dtype), carrier)

    context = ctx.module_context
    module = mlir.ir.Module.parse(module_of(call, ctx.avals_in)[0])
    signature = mlir.ir.SymbolTable(module.operation)["main"].type
    name = mlir.merge_mlir_modules(context.module, repr(call), module, context.symbol_table)
    operands = list(map(_converted, call.with_constants(arguments, constant), signature.inputs))
    return func.CallOp(signature.results, mlir.ir.FlatSymbolRefAttr.get(name), operands).results


def _as_callback(ctx: Any, arguments: Sequence[Any], call: Call) -> Any:
    """Only the native kernel calls a hook, so an accelerator sends the operands to the host."""
    types = [jax.ShapeDtypeStruct(aval.shape, aval.dtype) for aval in ctx.avals_out]

    def run(*arrays: Any) -> list[Any]:
        results = call.bound.run(call.with_constants([*map(np.asarray, arrays)], np.asarray))
        narrowed = [result.astype(type_.dtype, copy=False) for result, type_ in zip(results, types)]
        if any(r.dtype.kind == "i" and (r != n).any() for r, n in zip(results, narrowed)):
            raise ValueError(f"a result of `{call}` does not fit in int32; set `jax_enable_x64`")
        return narrowed

    lower = mlir.lower_fun(functools.partial(io_callback, run, types), multiple_results=True)
    return lower(ctx, *arguments)


def module_of(call: Call, avals: Sequence[Any]) -> tuple[str, bool]:
    """The call's StableHLO, and whether its last result reports a failure."""
    types = tuple(
        ("int8", (None, 0), None)
        if _is_symbolic(value)
        else (dtype, tuple(None if _is_symbolic(size) else size for size in shape), value)
        for dtype, shape, value in call.operand_types(avals)
    )
    return _module(call, types, jax.dtypes.canonicalize_dtype(np.int64) != np.int64)


@functools.lru_cache(maxsize=256)
def _module(call: Call, types: tuple[Any, ...], narrows_integers: bool) -> tuple[str, bool]:
    return _core.stablehlo_for_host(call.bound, types, narrows_integers, call.reports_failure)


def _constant_aval(value: Any) -> Any:
    if _is_symbolic(value):
        return jax.core.ShapedArray((), jax.dtypes.canonicalize_dtype(np.int64))
    return jax.core.ShapedArray((), np.float64 if isinstance(value, float) else np.int64)


def _literal(value: float) -> Any:
    return mlir.ir_constant(np.asarray(value, _constant_aval(value).dtype))


def _computed(ctx: Any, compute: Callable[[], Any], aval: Any) -> Any:
    lower = mlir.lower_fun(compute, multiple_results=False)
    return lower(ctx.replace(avals_in=(), avals_out=(aval,)))[0]


def _with_types_of(values: Sequence[Any], avals: Sequence[Any]) -> list[Any]:
    def type_of(aval: Any) -> Any:
        unknown = mlir.ir.ShapedType.get_dynamic_size()
        shape = [unknown if _is_symbolic(size) else size for size in aval.shape]
        return mlir.ir.RankedTensorType.get(shape, mlir.dtype_to_ir_type(aval.dtype))

    return [_converted(value, type_of(aval)) for value, aval in zip(values, avals)]


def _converted(value: Any, wanted: Any) -> Any:
    return value if value.type == wanted else stablehlo.convert(wanted, value)


jax.ffi.register_ffi_target(CUSTOM_CALL_TARGET, _core.xla_handler(), platform="cpu")
mlir.register_lowering(primitive, _lower_for_cpu, platform="cpu")
mlir.register_lowering(primitive, _lower_for_accelerator)
