"""Adds a traced graph's nodes to the graph that is being traced, with the products replaced.

The traced graph is only read, so a `tf.function` that the model calls keeps its own traces. Calls
are inlined, and loops and branches are built anew, so TensorFlow differentiates what we built.
"""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import tensorflow as tf
from tensorflow.python.distribute.values import DistributedValues
from tensorflow.python.framework import ops as graph_ops
from tensorflow.python.ops import handle_data_util, resource_variable_ops

from opwright._stock import Replacement, UnknownOp, Unreplaceable
from opwright._stock_layers import (
    CONSTANT,
    WEIGHT,
    Anatomy,
    Origin,
    derived_from,
    owner_within,
    weight_of,
)
from opwright.tensorflow._stock import graphs, layers
from opwright.tensorflow._stock.plain import is_plain
from opwright.tensorflow._stock.products import factors_of, rule_for

_CUSTOM_GRADIENT = "_gradient_op_type"


class Replay:
    """One run through a graph. `outer` is the run through the graph that encloses it."""

    def __init__(
        self,
        replacement: Replacement,
        anatomy: Anatomy,
        outer: Self | None = None,
        layer: str = "",
        backward: bool = False,
    ) -> None:
        self._replacement = replacement
        self._hook, self._choice = replacement
        self._anatomy = anatomy
        self._layer = layer
        self._backward = backward
        self._values: ChainMap[Any, tf.Tensor] = outer._values.new_child() if outer else ChainMap()
        # Of the tensors of the old graphs, and of what the outermost one captures.
        self._origins: ChainMap[Any, Origin] = outer._origins.new_child() if outer else ChainMap()
        # For each node that has been replayed, what to wait for in its place.
        self._done: dict[tf.Operation, list[tf.Operation]] = {}
        self._live: set[Any] = set()

    @classmethod
    def of_model(cls, replacement: Replacement, anatomy: Anatomy) -> Self:
        replay = cls(replacement, anatomy)
        for weight, owner in anatomy.weights:
            # A distributed variable has one for each replica.
            for part in weight.values if isinstance(weight, DistributedValues) else [weight]:
                key = getattr(part, "handle", part).ref()
                replay._origins[key] = (replay._origins.get(key) or frozenset()) | {owner}
        return replay

    def call(self, function: Any, arguments: Sequence[tf.Tensor] = ()) -> Any:
        """The results of a concrete function, in their structure."""
        for variable in function.variables:
            resource_variable_ops.variable_accessed(variable)
        captured = [self._values.get(t.ref(), t) for t in function.captured_inputs]
        origins = [*(None for _ in arguments), *map(self._origin_of, function.captured_inputs)]
        self._run(function.graph, [*arguments, *captured], origins, range(len(function.outputs)))
        return tf.nest.map_structure(
            lambda value: self._values[value.ref()] if tf.is_tensor(value) else value,
            function.structured_outputs,
            expand_composites=True,
        )

    def _run(
        self, graph: Any, inputs: Sequence[tf.Tensor], origins: list[Origin], wanted: Iterable[int]
    ) -> list[tf.Tensor]:
        """All the graph's outputs, of which only those `wanted` may be read."""
        self._live = graphs.live_tensors(graph, wanted)
        for placeholder, value, origin in zip(graph.inputs, inputs, origins, strict=True):
            self._origins[placeholder.ref()] = origin
            self._values[placeholder.ref()] = value
            self._done[placeholder.op] = []
        for node in graph.get_operations():
            self._visit(node)
        return [self._values[output.ref()] for output in graph.outputs]

    def _run_inner(
        self, node: tf.Operation, graph: Any, inputs: Sequence[tf.Tensor], wanted: Iterable[int]
    ) -> list[tf.Tensor]:
        """Runs one of the node's graphs, on what stands for the node's last inputs."""
        origins = [self._origin_of(t) for t in node.inputs[len(node.inputs) - len(inputs) :]]
        if node.type.endswith("While"):
            for i in graphs.carried_by(node, self._wanted(node)):
                origins[i] = None
        return self._inside(node, self._backward)._run(graph, inputs, origins, wanted)

    def _inside(self, node: tf.Operation, backward: bool) -> Replay:
        layer = layers.layer_of(node, self._layer, self._anatomy.paths)
        return Replay(self._replacement, self._anatomy, self, layer, backward)

    def _origin_of(self, tensor: tf.Tensor) -> Origin:
        return self._origins.get(tensor.ref(), WEIGHT if tensor.dtype == tf.resource else None)

    def _origin_of_results(self, node: tf.Operation) -> Origin:
        if node.type in ("Rank", "Shape", "ShapeN", "Size"):
            return CONSTANT
        if not is_plain(node):
            return None
        return derived_from(
            (self._origin_of(t), t.dtype.is_floating and t.shape.rank == 0) for t in node.inputs
        )

    def _visit(self, node: tf.Operation) -> None:
        if node in self._done:
            return
        # A loop that has been differentiated has inputs that were made after it.
        for earlier in (*(tensor.op for tensor in node.inputs), *node.control_inputs):
            self._visit(earlier)
        inputs = [self._values[tensor.ref()] for tensor in node.inputs]
        awaited = [new for old in node.control_inputs for new in self._done[old]]
        placement = tf.device(node.device) if node.device else contextlib.nullcontext()
        with placement, tf.control_dependencies(awaited):
            outputs = self._rebuild(node, inputs)
            if outputs is None:
                copy = self._copy(node, inputs)
                outputs, self._done[node] = copy.outputs, [copy]
            else:
                self._done[node] = [t.op for t in outputs if tf.is_symbolic_tensor(t)]
        origins = [self._origin_of_results(node)] * len(node.outputs)
        if node.type == "IdentityN":
            origins = [self._origin_of(tensor) for tensor in node.inputs]
        for old, new, origin in zip(node.outputs, outputs, origins):
            self._origins[old.ref()] = origin
            new.set_shape(old.shape)
            handle_data_util.copy_handle_data(old, new)
            self._values[old.ref()] = new

    def _rebuild(self, node: tf.Operation, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        """The node's results, or None if it is to stay as it is."""
        match node.type:
            case "PartitionedCall" | "StatefulPartitionedCall":
                return self._run_inner(
                    node, graphs.graph_of(node, node.get_attr("f")), inputs, self._wanted(node)
                )
            case "While" | "StatelessWhile":
                return self._loop(node, inputs)
            case "TensorListPushBack" if not self._wanted(node):
                return inputs[:1]  # The loop's gradient would take it for a history of its own.
            case "If" | "StatelessIf":
                functions = [node.get_attr("then_branch"), node.get_attr("else_branch")]
                return _flat(tf.cond(inputs[0], *self._branches(node, functions, inputs[1:])))
            case "Case" | "StatelessCase":
                branches = self._branches(node, node.get_attr("branches"), inputs[1:])
                if graphs.chooses_a_route(node):
                    return branches[0]()
                return _flat(tf.switch_case(inputs[0], branches))
        if is_plain(node) or (self._backward and self._hook.forward_only):
            return None
        return self._product(node, inputs)

    def _product(self, node: tf.Operation, inputs: list[tf.Tensor]) -> list[tf.Tensor] | None:
        origins = [self._origin_of(tensor) for tensor in node.inputs]
        layer = layers.layer_of(node, self._layer, self._anatomy.paths)
        # Many of TensorFlow's own functions open a name scope, so a variable's path says more.
        layer = owner_within(layer if self._anatomy.paths else "", origins) or layer
        if not self._choice.takes(layer):
            return None
        try:
            rule = rule_for(node)
            if rule is None:
                raise UnknownOp
            if _CUSTOM_GRADIENT in node.node_def.attr:
                raise Unreplaceable("its gradient has been overridden")
            factors = factors_of(node)
            weight = weight_of(*(origins[i] for i in factors)) if factors else None
            hook = self._hook.labelled(
                f"{node.type} {node.name}", backward=self._backward, layer=layer, weight=weight
            )
            return _flat(rule(hook, node, *inputs))
        except Unreplaceable as cause:
            self._hook.refuse(node.type, str(cause), label=node.name)
            return None

    def _wanted(self, node: tf.Operation) -> list[int]:
        return [i for i, output in enumerate(node.outputs) if output.ref() in self._live]

    def _branches(
        self, node: tf.Operation, functions: Sequence[Any], inputs: list[tf.Tensor]
    ) -> list[Callable[[], list[tf.Tensor]]]:
        def branch(function: Any) -> list[tf.Tensor]:
            outputs = self._run_inner(
                node, graphs.graph_of(node, function), inputs, self._wanted(node)
            )
            return outputs[: len(node.outputs)]

        return [functools.partial(branch, function) for function in functions]

    def _loop(self, node: tf.Operation, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
        condition, body = (graphs.graph_of(node, node.get_attr(name)) for name in ("cond", "body"))
        carried = graphs.carried_by(node, self._wanted(node))

        def merged(state: Sequence[tf.Tensor]) -> list[tf.Tensor]:
            changed = dict(zip(carried, state))
            return [changed.get(i, value) for i, value in enumerate(inputs)]

        def step(*state: tf.Tensor) -> list[tf.Tensor]:
            outputs = self._run_inner(node, body, merged(state), carried)
            return [outputs[i] for i in carried]

        final = tf.while_loop(
            lambda *state: self._run_inner(node, condition, merged(state), [0])[0],
            step,
            [inputs[i] for i in carried],
            shape_invariants=[body.inputs[i].shape for i in carried],
            parallel_iterations=node.get_attr("parallel_iterations"),
            # XLA needs this to differentiate the loop.
            maximum_iterations=graphs.iteration_limit(node, inputs),
        )
        return merged(_flat(final))

    def _copy(self, node: tf.Operation, inputs: list[tf.Tensor]) -> tf.Operation:
        graph = tf.compat.v1.get_default_graph()
        # The attributes with an underscore speak of the old graph.
        attributes = {k: v for k, v in node.node_def.attr.items() if not k.startswith("_")}
        for value in attributes.values():
            for function in (value.func, *value.list.func):
                if function.name:
                    graph._add_function_recursive(graphs.function_of(node, function))
        dtypes = [output.dtype for output in node.outputs]
        copy = graph._create_op_internal(
            node.type, inputs, dtypes, name=node.name, attrs=attributes, op_def=node.op_def
        )
        # A recomputation could not be told from the ideal products of the gradient, so it goes.
        is_dropped = self._hook.forward_only and graphs.recomputes(node)
        if _CUSTOM_GRADIENT in node.node_def.attr and not is_dropped:
            copy._gradient_function = functools.partial(self._custom_gradient, node)
        return copy

    def _custom_gradient(self, node: tf.Operation, _: tf.Operation, *cotangents: Any) -> Any:
        """The user's rule closes over the old graph and may hold products, so we replay it."""
        rule = graph_ops.get_gradient_function(node)

        def gradient(*given: Any) -> Any:
            return rule(node, *given)

        with node.graph.as_default(), self._anatomy.marking(layers.mark):
            traced = tf.function(gradient, autograph=False).get_concrete_function(*cotangents)
        arguments = [t for t in _flat(cotangents) if t is not None]
        return self._inside(node, True).call(traced, arguments)


def _flat(results: Any) -> list[tf.Tensor]:
    return list(tf.nest.flatten(results, expand_composites=True))
