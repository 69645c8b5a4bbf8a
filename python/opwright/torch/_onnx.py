"""Our operator for `torch.onnx.export`. It is imported with the exporter, by `_exporters`."""

from __future__ import annotations

import itertools
from typing import Any

from torch.onnx._internal.exporter import _core as exporter
from torch.onnx._internal.exporter._tensors import SymbolicTensor
from torch.onnx._internal.exporter._torchlib._torchlib_registry import onnx_impl

from opwright._onnx import graph_of
from opwright._onnx.graph import DTYPE_NAMES
from opwright._onnx.ir import Copier
from opwright._outline import OperandType
from opwright.torch._operator import call, callee_of

_numbers = itertools.count()


@onnx_impl(call, no_compile=True)  # type: ignore[untyped-decorator]
def _translate(text: str, tensors: list[Any], integers: list[Any], reals: list[Any]) -> list[Any]:
    callee, recorder = callee_of(text), exporter.current_tracer
    operands = callee.merge(list(tensors), integers, reals)
    graph = graph_of(callee.bound, [*map(_type_of, operands)], recorder.opset.version)
    copier = Copier(lambda: SymbolicTensor(recorder.opset, name=f"opwright_{next(_numbers)}"))
    nodes, results = copier.inlined(graph, operands)
    recorder.nodes.extend(nodes)
    return results


def _type_of(operand: Any) -> OperandType:
    if isinstance(operand, int | float):
        return OperandType("int64" if isinstance(operand, int) else "float64", [], operand)
    shape = [size if isinstance(size, int) else None for size in operand.shape]
    return OperandType(DTYPE_NAMES[operand.dtype], shape)
