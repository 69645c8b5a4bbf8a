"""Our primitive for jax2onnx, which Keras exports by. `_exporters` imports this with it."""

from __future__ import annotations

from typing import Any

import jax
import onnx_ir as ir
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive

from opwright._onnx import graph_of
from opwright._onnx.ir import Copier
from opwright._outline import OperandType
from opwright.jax._primitive import primitive


@register_primitive(jaxpr_primitive=primitive.name)
class _Plugin(PrimitiveLeafPlugin):  # type: ignore[misc]
    def lower(self, ctx: Any, eqn: Any) -> None:
        call = eqn.params["call"]
        types = [
            OperandType(dtype, [*map(_known, shape)], _known(value))
            for dtype, shape, value in call.operand_types([given.aval for given in eqn.invars])
        ]

        def scalar(value: Any) -> Any:
            return ctx.dim_expr_lowerer([value]) if jax.export.is_symbolic_dim(value) else None

        operands = call.with_constants([*map(ctx.get_value_for_var, eqn.invars)], scalar)
        dtypes = [result.aval.dtype.name for result in eqn.outvars]
        graph = graph_of(call.bound, types, ctx.opset, dtypes)
        copier = Copier(lambda: ir.Value(name=ctx.fresh_name("opwright")))
        nodes, results = copier.inlined(graph, operands)
        for node in nodes:
            ctx.add_node(node)
        for variable, result in zip(eqn.outvars, results, strict=True):
            sizes = variable.aval.shape
            result.shape = ir.Shape([s if isinstance(s, int) else str(s) for s in sizes])
            ctx.bind_value_for_var(variable, result)


def _known(size: Any) -> Any:
    return None if jax.export.is_symbolic_dim(size) else size
