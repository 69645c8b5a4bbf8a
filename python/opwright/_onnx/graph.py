"""ONNX nodes as plain data, which each exporter copies into a graph of its own kind."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

# The members of TensorProto.DataType.
ELEMENT_TYPES = {
    "float32": 1,
    "uint8": 2,
    "int8": 3,
    "int16": 5,
    "int32": 6,
    "int64": 7,
    "bool": 9,
    "float16": 10,
    "float64": 11,
    "uint16": 4,
    "uint32": 12,
    "uint64": 13,
    "bfloat16": 16,
}
DTYPE_NAMES = {code: name for name, code in ELEMENT_TYPES.items()}


@dataclass(eq=False)
class Value:
    dtype: str
    shape: list[int | None]


class Node(NamedTuple):
    op: str
    inputs: list[Value]
    outputs: list[Value]
    # Each is an int, a list of them, a str, a NumPy array or a `Graph`.
    attributes: dict[str, Any]
    # Words for its name, which a runtime's errors show.
    label: str = ""


class Graph(NamedTuple):
    """Its nodes may also read the values of the graphs around it."""

    inputs: list[Value]
    nodes: list[Node]
    outputs: list[Value]


def values_read(graph: Graph) -> Iterator[Value]:
    """By its nodes, those of nested graphs too."""
    for node in graph.nodes:
        yield from node.inputs
        for value in node.attributes.values():
            if isinstance(value, Graph):
                yield from values_read(value)


def pruned(graph: Graph, needed: set[Value] | None = None) -> Graph:
    """Without the nodes that no output needs. Adds what the others read to `needed`."""
    needed = set() if needed is None else needed
    needed.update(graph.outputs)
    kept = []
    for node in reversed(graph.nodes):
        if needed.isdisjoint(node.outputs):
            continue
        needed.update(node.inputs)
        attributes = {
            name: pruned(value, needed) if isinstance(value, Graph) else value
            for name, value in node.attributes.items()
        }
        kept.append(node._replace(attributes=attributes))
    return graph._replace(nodes=kept[::-1])
