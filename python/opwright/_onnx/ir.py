"""Our nodes as those of `onnx_ir`, on which PyTorch's exporter and jax2onnx are built."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from opwright._onnx.graph import ELEMENT_TYPES, Graph, Node, Value


class Copier:
    """`new_value` makes a value of the exporter's, under a name that is not taken."""

    def __init__(self, new_value: Callable[[], Any]) -> None:
        self._new_value = new_value
        self._copies: dict[Value, Any] = {}

    def inlined(self, graph: Graph, operands: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The nodes that apply the graph to `operands`, and their results."""
        self._copies.update(zip(graph.inputs, operands, strict=True))
        nodes = [self._node(node) for node in graph.nodes]
        return nodes, [self._copies[output] for output in graph.outputs]

    def _value(self, value: Value) -> Any:
        copy = self._copies[value] = self._new_value()
        copy.type = ir.TensorType(ir.DataType(ELEMENT_TYPES[value.dtype]))
        copy.shape = ir.Shape(value.shape)
        return copy

    def _node(self, node: Node) -> Any:
        attributes = {name: self._attribute(value) for name, value in node.attributes.items()}
        inputs = [self._copies[value] for value in node.inputs]
        outputs = [self._value(value) for value in node.outputs]
        converted = ir.convenience.convert_attributes(attributes)
        name = outputs[0].name + node.label
        return ir.Node("", node.op, inputs, converted, outputs=outputs, name=name)

    def _attribute(self, value: Any) -> Any:
        if isinstance(value, Graph):
            inputs = [self._value(each) for each in value.inputs]
            nodes, outputs = self.inlined(value, inputs)
            return ir.Graph(inputs, outputs, nodes=nodes, name=outputs[0].name)
        return ir.tensor(value) if isinstance(value, np.ndarray) else value
