"""Our node for tf2onnx, which Keras exports by. `_exporters` imports this with it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper
from tf2onnx import utils
from tf2onnx.graph import Node as ConvertedNode
from tf2onnx.handler import tf_op

from opwright import _core
from opwright._onnx import graph_of
from opwright._onnx.graph import DTYPE_NAMES, ELEMENT_TYPES, Graph, Node, Value, values_read
from opwright._outline import OperandType
from opwright.tensorflow._node import OP_ERRORS, OP_TYPES


@tf_op(list(OP_TYPES))
class _Handler:
    @classmethod
    def version_1(cls, ctx: Any, node: Any, **_: Any) -> None:
        try:
            bound = _core.BoundOp.load(node.get_attr_str("op"))
            types = [_type_of(ctx, name, bound, i) for i, name in enumerate(node.input)]
            graph = graph_of(bound, types, ctx.opset)
        except OP_ERRORS as error:
            node.__class__, node.error = _Refused, error
            return
        names = dict(zip(graph.inputs, node.input)) | dict(zip(graph.outputs, node.output))
        ctx.remove_node(node.name)
        for each in graph.nodes:
            _add(ctx, each, names)


class _Refused(ConvertedNode):  # type: ignore[misc]
    """tf2onnx only logs what a handler raises, and goes on to write a model that does not load."""

    def update_proto(self, *_: Any) -> None:
        raise self.error


def _type_of(ctx: Any, name: str, bound: _core.BoundOp, position: int) -> OperandType:
    dtype, (parameter, kind) = DTYPE_NAMES[ctx.get_dtype(name)], bound.parameters[position]
    if kind is not _core.ParameterKind.TENSOR:
        source = ctx.get_node_by_output(name)
        return OperandType(dtype, [], source.get_tensor_value() if source.is_const() else None)
    if (shape := ctx.get_shape(name)) is None:
        raise ValueError(f"the rank of `{parameter}` of {bound.name}() must be known to export it")
    return OperandType(dtype, [size if size >= 0 else None for size in shape])


def _add(ctx: Any, node: Node, names: dict[Value, str]) -> None:
    outputs = [names.setdefault(value, utils.make_name("opwright")) for value in node.outputs]
    if node.op == "Constant":
        ctx.make_const(outputs[0], node.attributes["value"])
        return
    bodies = [value for value in node.attributes.values() if isinstance(value, Graph)]
    read: dict[Value, None] = {}
    for body in bodies:
        read |= dict.fromkeys(value for value in values_read(body) if value in names)
    inputs = [*node.inputs, *read]
    added = ctx.make_node(
        node.op,
        [names[value] for value in inputs],
        attr={} if bodies else node.attributes,
        outputs=outputs,
        name=utils.make_name("opwright") + node.label,
        shapes=[[-1 if size is None else size for size in value.shape] for value in node.outputs],
        dtypes=[ELEMENT_TYPES[value.dtype] for value in node.outputs],
    )
    added.skip_conversion = True
    if bodies:
        added.__class__ = _ControlFlow
        added.proto_of = functools.cache(functools.partial(_control_flow, node, inputs))


class _ControlFlow(ConvertedNode):  # type: ignore[misc]
    """tf2onnx's optimisers take time exponential in the depth of nested graphs. To them this is an
    op that they do not know, and what its graphs read from outside are more inputs."""

    @property
    def type(self) -> str:
        return f"ControlFlow {self.name}"

    def update_proto(self, *_: Any) -> None:
        self.op.CopyFrom(self.proto_of(self.name, tuple(self.input), tuple(self.output)))


def _control_flow(
    node: Node, inputs: list[Value], name: str, given: Sequence[str], outputs: Sequence[str]
) -> Any:
    return _proto(node, name, dict(zip(inputs, given)) | dict(zip(node.outputs, outputs)))


def _proto(node: Node, name: str, names: dict[Value, str]) -> Any:
    def named(values: list[Value]) -> list[str]:
        return [names.setdefault(value, utils.make_name("opwright")) for value in values]

    def declared(values: list[Value]) -> list[Any]:
        return [
            helper.make_tensor_value_info(name, ELEMENT_TYPES[value.dtype], value.shape)
            for name, value in zip(named(values), values)
        ]

    def attribute(value: Any) -> Any:
        if isinstance(value, Graph):
            nodes = [_proto(n, utils.make_name("opwright") + n.label, names) for n in value.nodes]
            return helper.make_graph(nodes, name, declared(value.inputs), declared(value.outputs))
        return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value

    attributes = {key: attribute(value) for key, value in node.attributes.items()}
    return helper.make_node(node.op, named(node.inputs), named(node.outputs), name, **attributes)
