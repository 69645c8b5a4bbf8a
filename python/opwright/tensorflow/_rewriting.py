"""Replaces our calls in a serialised graph, whichever route they were traced for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.framework.function_def_to_graph import function_def_to_graph

from opwright import _core
from opwright.tensorflow._evaluator import with_stated_shape
from opwright.tensorflow._node import OP_TYPES, ResultType
from opwright.tensorflow._operands import types_of
from opwright.tensorflow._xla import TEXT_ATTRIBUTE, operands_of

Body: TypeAlias = Callable[[_core.BoundOp, list[tf.Tensor], Sequence[ResultType]], list[tf.Tensor]]


def replace_calls(
    graph_def: Any, outputs: Sequence[str] | None, body: Body, *, strict: bool
) -> bool:
    """Makes each call that `outputs` need into one of a function that `body` traces, in place.

    It says whether there was any. Unless it is strict, it leaves one whose ranks are unknown.
    """
    functions = {function.signature.name: function for function in graph_def.library.function}
    has_calls, could_infer = False, True
    while scopes := [*_scopes_with_calls(_needed(graph_def, outputs), functions)]:
        if not could_infer and not strict:
            break
        has_calls, must_replace, could_infer = True, not could_infer, False
        # TensorFlow infers the shapes and the constants that reach each call.
        with tf.Graph().as_default() as whole:
            tf.import_graph_def(graph_def, name="")
            graphs = [
                whole if owner is None else function_def_to_graph(owner) for owner, _ in scopes
            ]
        for graph, (owner, nodes) in zip(graphs, scopes):
            for node in nodes:
                call = graph.get_operation_by_name(node.name)
                # The shapes after a bare kernel are known only once that is replaced.
                is_ready = node.op == "StatelessCase" or all(
                    t.shape.rank is not None for t in call.inputs
                )
                if is_ready or must_replace:
                    _call_instead(node, _traced(call, functions, body), owner, graph_def.library)
                    could_infer = True
    return has_calls


def _needed(graph_def: Any, outputs: Sequence[str] | None) -> list[Any]:
    if outputs is None:
        return list(graph_def.node)
    nodes, needed, pending = {node.name: node for node in graph_def.node}, {}, list(outputs)
    while pending:
        name = pending.pop().lstrip("^").partition(":")[0]
        if name in nodes and name not in needed:
            needed[name] = nodes[name]
            pending += nodes[name].input
    return list(needed.values())


def _scopes_with_calls(
    nodes: list[Any], functions: dict[str, Any]
) -> Iterator[tuple[Any, list[Any]]]:
    """Our calls among the nodes, under None, and those in each function that the others reach."""
    pending = [(None, nodes)]
    seen: set[str] = set()
    while pending:
        owner, nodes = pending.pop()
        calls = []
        for node in nodes:
            if _kernel_of(node, functions) is not None or TEXT_ATTRIBUTE in node.attr:
                calls.append(node)
                continue
            names = {f.name for value in node.attr.values() for f in (value.func, *value.list.func)}
            for name in sorted(names & functions.keys() - seen):
                seen.add(name)
                pending.append((functions[name], functions[name].node_def))
        if calls:
            yield owner, calls


def _kernel_of(node: Any, functions: dict[str, Any]) -> Any:
    """The node itself if it runs the kernel, or that of its first branch if it chooses a route."""
    if node.op == "StatelessCase":
        branch = functions[node.attr["branches"].list.func[0].name]
        others = [each for each in branch.node_def if each.op not in ("Identity", "NoOp")]
        is_ours = "opwright_branch" in branch.signature.name and len(others) == 1
        node = others[0] if is_ours else node
    return node if node.op in OP_TYPES else None


def _traced(call: tf.Operation, functions: dict[str, Any], body: Body) -> Any:
    """A function with the signature of `call`."""
    node = call.node_def
    kernel = _kernel_of(node, functions)
    text = node.attr[TEXT_ATTRIBUTE].s if kernel is None else kernel.attr["op"].s
    bound = _core.BoundOp.load(text.decode())
    shapes, positions = [given.shape for given in call.inputs], list(range(len(call.inputs)))
    if node.op == "StatelessCase":
        branch = functions[node.attr["branches"].list.func[0].name]
        # They are those of the trace, which may know more than can be inferred.
        for i, argument in branch.arg_attr.items():
            for shape in argument.attr["_output_shapes"].list.shape:
                shapes[1 + i] = shapes[1 + i].merge_with(tf.TensorShape(shape))
        names = [argument.name for argument in branch.signature.input_arg]
        positions = [1 + names.index(name) for name in kernel.input if name in names]
    values = [
        tf.get_static_value(given) if given.shape.rank == 0 else None for given in call.inputs
    ]

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def opwright_call(*given: tf.Tensor) -> list[tf.Tensor]:
        arguments = [
            _stated(given[i], shapes[i]) if values[i] is None else tf.constant(values[i])
            for i in positions
        ]
        operands = operands_of(bound, arguments)
        types = bound.result_types(types_of(bound, operands))
        results = body(bound, operands, [ResultType(tf.as_dtype(d), shape) for d, shape in types])
        # A module may also say whether a check has failed, for an assertion that no format keeps.
        flags = [tf.constant(False)] * (len(call.outputs) - len(results))
        return [*(with_stated_shape(r, shape) for r, (_, shape) in zip(results, types)), *flags]

    return opwright_call.get_concrete_function(*(tf.TensorSpec(None, t.dtype) for t in call.inputs))


def _stated(x: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
    return x if shape.rank is None else with_stated_shape(x, shape.as_list())


def _call_instead(node: Any, function: Any, owner: Any, library: Any) -> None:
    library.function.extend(
        [*function.graph.as_graph_def().library.function, function.function_def]
    )
    if owner is not None and node.op in OP_TYPES:
        # Within a function, a tensor is named after its op's list of outputs.
        old, new = f"{node.name}:results:", f"{node.name}:output:"

        def renamed(name: str) -> str:
            return new + name.removeprefix(old) if name.startswith(old) else name

        for reader in owner.node_def:
            reader.input[:] = [*map(renamed, reader.input)]
        owner.ret.update({key: renamed(name) for key, name in owner.ret.items()})
    signature = function.function_def.signature
    node.op = "StatefulPartitionedCall" if signature.is_stateful else "PartitionedCall"
    node.ClearField("attr")
    node.attr["f"].func.name = signature.name
    node.attr["Tin"].list.type[:] = [argument.type for argument in signature.input_arg]
    node.attr["Tout"].list.type[:] = [argument.type for argument in signature.output_arg]
    node.attr["_output_shapes"].list.shape.extend(y.shape.as_proto() for y in function.outputs)
