"""Runs StableHLO text on XLA's CPU back end, and compares it with the native kernel."""

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jaxlib.mlir.dialects import func, stablehlo

from opwright import _core
from opwright._stablehlo import types_of

TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-4, "float64": 1e-10}

_module = Primitive("module")
_module.multiple_results = True
_module.def_abstract_eval(lambda *_, text, results: results)


def _lower(ctx, *arguments, text, results):
    context = ctx.module_context
    context.shape_poly_state.uses_dim_vars |= "uses_shape_polymorphism" in text
    module = mlir.ir.Module.parse(text)
    signature = mlir.ir.SymbolTable(module.operation)["main"].type
    name = mlir.merge_mlir_modules(context.module, "op", module, context.symbol_table)
    given = list(map(stablehlo.convert, signature.inputs, arguments))
    call = func.CallOp(signature.results, mlir.ir.FlatSymbolRefAttr.get(name), given)
    wanted = (
        mlir.ir.RankedTensorType.get(r.shape, mlir.dtype_to_ir_type(r.dtype)) for r in results
    )
    return list(map(stablehlo.convert, wanted, call.results))


mlir.register_lowering(_module, _lower)


def jitted(text, like):
    """The module as a function, whose results have the shapes and dtypes of `like`."""
    results = tuple(jax.core.ShapedArray(array.shape, array.dtype) for array in like)
    return jax.jit(lambda *operands: _module.bind(*operands, text=text, results=results))


def run(text, operands, like):
    with jax.enable_x64():
        return list(map(np.asarray, jitted(text, like)(*operands)))


def bind(op, /, *tensors, **attributes):
    bound, operands = op._operator.bind_operands(tensors, attributes)
    return bound, list(map(np.asarray, operands))


def text_of(bound, operands, unknown=lambda operand, axis: False):
    """`unknown` says which sizes the module is not told."""
    types = [
        (dtype, [None if unknown(i, axis) else size for axis, size in enumerate(shape)], value)
        for i, (dtype, shape, value) in enumerate(types_of(bound, operands))
    ]
    return _core.stablehlo(bound, types)


def is_float(array):
    return array.dtype.name in TOLERANCES


def assert_same(actual, expected, tolerance=0):
    for position, (ours, native) in enumerate(zip(actual, expected, strict=True)):
        if not is_float(native):
            np.testing.assert_array_equal(ours, native, f"result {position}")
            continue
        wide = native.astype(np.float64)
        scale = max(np.abs(wide[np.isfinite(wide)]).max(initial=0), 0.1)
        bound = max(TOLERANCES[native.dtype.name], tolerance) * scale
        np.testing.assert_allclose(
            ours.astype(np.float64), wide, 0, bound, True, f"result {position}"
        )


def check(bound, operands, tolerance=0, **options):
    expected = bound.run(operands)
    assert_same(run(text_of(bound, operands, **options), operands, expected), expected, tolerance)
    return expected


def adjoint_of(bound, operands, results):
    """The adjoint by every float tensor, with its operands; or None if there is none."""
    tensors = [kind is _core.ParameterKind.TENSOR for _, kind in bound.parameters]
    sources = [i for i, operand in enumerate(operands) if tensors[i] and is_float(operand)]
    floats = [i for i, result in enumerate(results) if is_float(result)]
    if not sources or not floats:
        return None
    rng = np.random.default_rng(0)
    seeds = [
        np.asarray(rng.integers(-4, 5, results[i].shape) / 2, results[i].dtype) for i in floats
    ]
    return bound.adjoint(sources, floats), [*operands, *seeds]


def check_with_gradients(bound, operands, **options):
    if adjoint := adjoint_of(bound, operands, check(bound, operands, **options)):
        check(*adjoint, **options)
