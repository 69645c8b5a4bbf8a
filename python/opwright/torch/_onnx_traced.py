"""A call under the older of PyTorch's ONNX exporters, which traces with TorchScript."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from opwright import _core
from opwright._onnx import graph_of
from opwright._onnx.graph import Graph, Node, Value
from opwright._outline import OperandType
from opwright.torch._operator import Callee, call, forms_of, operand_types

_SUFFIXES = {int: "i", list: "i", str: "s", np.ndarray: "t"}


def is_traced_for_onnx() -> bool:
    return torch._C._is_tracing() and bool(torch.onnx.is_in_onnx_export())


def call_traced(callee: Callee, operands: Sequence[Any]) -> Any:
    """One node of the trace. A run-time scalar may be a tensor, as a traced size is."""
    site = _Site(callee)
    results = _Function.apply(site, *operands)
    return results if len(results) != 1 or callee.bound.returns_tuple(site.types) else results[0]


@dataclasses.dataclass
class _Site:
    """The op, and the types that the traced call gave it."""

    callee: Callee
    types: list[OperandType] = dataclasses.field(default_factory=list)


class _Function(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, site: _Site, *operands: Any) -> tuple[Any, ...]:
        state = torch._C._get_tracing_state()
        torch._C._set_tracing_state(None)
        try:
            site.types = [*map(_example_type, operands)]
            results = _example_results(site.callee, operands)
        finally:
            torch._C._set_tracing_state(state)
        # The tracer must see the results made, for a body of the node that it never exports.
        return tuple(result.clone() for result in results)

    @staticmethod
    def symbolic(g: Any, site: _Site, *operands: Any) -> Any:
        types = [*map(_exported_type, operands, site.types)]
        graph = graph_of(site.callee.bound, types, g.opset)
        results = _inlined(g, graph, dict(zip(graph.inputs, operands)))
        return results[0] if len(results) == 1 else results


def _example_results(callee: Callee, operands: Sequence[Any]) -> list[Any]:
    """An example's data need not pass the op's checks, as Keras gives all ones. Its shapes must."""
    kinds = _core.ParameterKind
    tensors, integers, reals = (
        [plain(operand) for own, operand in zip(callee.kinds, operands) if own is kind]
        for kind, plain in ((kinds.TENSOR, torch.detach), (kinds.INT, int), (kinds.FLOAT, float))
    )
    try:
        return list(call(callee.text, tensors, integers, reals))
    except (IndexError, ValueError, ZeroDivisionError):
        types = callee.bound.result_types(operand_types(callee, forms_of(tensors), integers, reals))
        device = next((operand.device for operand in operands if torch.is_tensor(operand)), None)
        return [torch.zeros(shape, dtype=getattr(torch, d), device=device) for d, shape in types]


def _example_type(operand: Any) -> OperandType:
    if torch.is_tensor(operand):
        return OperandType(str(operand.dtype).removeprefix("torch."), [*operand.shape])
    return OperandType("int64" if isinstance(operand, int) else "float64", [], operand)


def _exported_type(operand: Any, example: OperandType) -> OperandType:
    """Where ONNX's shape inference gives up, the exporter keeps all the sizes of the trace. So a
    shape with no unknown size counts only if no dynamic input leads to it."""
    if example.value is not None:
        return example
    shape = operand.type().varyingSizes()
    if shape is None or (None not in shape and any(map(_is_dynamic, _inputs_behind(operand)))):
        shape = [None] * len(example.shape)
    return example._replace(shape=shape)


def _is_dynamic(value: Any) -> bool:
    return isinstance(value.type(), torch.TensorType) and not value.isCompleteTensor()


def _inputs_behind(value: Any) -> Iterator[Any]:
    pending, seen = [value], set()
    while pending:
        value = pending.pop()
        if value.unique() in seen:
            continue
        seen.add(value.unique())
        node = value.node()
        if node.kind() == "prim::Param":
            yield value
        pending += [*node.inputs(), *(out for block in node.blocks() for out in block.outputs())]


def _inlined(g: Any, graph: Graph, copies: dict[Value, Any]) -> list[Any]:
    for node in graph.nodes:
        for value, copy in zip(node.outputs, _added(g, node, copies)):
            copies[value] = _typed(copy, value)
    return [copies[output] for output in graph.outputs]


def _added(g: Any, node: Node, copies: dict[Value, Any]) -> Sequence[Any]:
    bodies = [value for value in node.attributes.values() if isinstance(value, Graph)]
    attributes = {
        f"{name}_{_SUFFIXES[type(value)]}": torch.tensor(value) if name == "value" else value
        for name, value in node.attributes.items()
        if not isinstance(value, Graph)
    }
    inputs = [copies[value] for value in node.inputs]
    added = g.op(node.op, *inputs, outputs=len(node.outputs), **attributes)
    outputs = added if isinstance(added, tuple) else (added,)
    for body in bodies:
        block = outputs[0].node().addBlock()
        copies.update({value: _typed(block.addInputToBlock(), value) for value in body.inputs})
        for result in _inlined(dataclasses.replace(g, block=block), body, copies):
            block.registerOutput(result)
    return outputs


def _typed(copy: Any, value: Value) -> Any:
    """The exporter would take a float64 of rank 0 for a number, and compare it in float32."""
    tensor = torch.TensorType.get().with_dtype(getattr(torch, value.dtype))
    is_number = value.dtype == "float64" and not value.shape
    return copy.setType(tensor if is_number else tensor.with_sizes(value.shape))
