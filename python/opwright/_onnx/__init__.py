"""An op as ONNX's own nodes. Every exporter gets the same ones, chosen for ONNX Runtime."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from opwright import _core
from opwright._cases import Cases, Places, Side
from opwright._decomposition import Decomposition, Target, Types
from opwright._onnx.evaluator import Evaluator
from opwright._onnx.graph import Graph, Value, pruned
from opwright._tensor_sizes import ARITHMETIC, Size, with_sizes


def graph_of(
    bound: _core.BoundOp, types: Types, opset: int, dtypes: Sequence[str] | None = None
) -> Graph:
    """It takes the operands, and reads none whose value `types` has. Its results have `dtypes`, if
    the exporter wants others than the op's."""
    evaluator = Evaluator(opset)
    inputs = [Value(dtype, list(shape)) for dtype, shape, _ in types]
    # Some exporters hold an int as a vector of one element.
    operands = [value if value.shape else evaluator.reshape(value, ()) for value in inputs]

    def run(program: Decomposition, types: Types, operands: list[Value]) -> list[Value]:
        given, shapes = with_sizes(evaluator.table, bound, types, operands, evaluator.size_of)
        if conditions := program.conditions(given, shapes, ARITHMETIC):
            given.append(evaluator.zero_if(conditions))
        return program.run(evaluator.table, given, shapes, ARITHMETIC, evaluator.shaped).results

    def choose(
        places: Places, value: int, then: Side, otherwise: Side, operands: list[Value]
    ) -> list[Value]:
        sizes = [Size(evaluator.table, evaluator.size_of(operands[i], k)) for i, k in places]
        holds = functools.reduce(operator.and_, (size == value for size in sizes))
        return evaluator.choose(holds.tensor, lambda: then(operands), lambda: otherwise(operands))

    results = Cases(bound, Target(library=_core.Library.ONNX, opset=opset), run, choose).side(
        types
    )(operands)
    dtypes = dtypes or [result.dtype for result in results]
    outputs = [evaluator.output(result, dtype) for result, dtype in zip(results, dtypes)]
    return pruned(Graph(inputs, evaluator.nodes, outputs))
