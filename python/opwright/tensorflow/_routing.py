"""Chooses among the native kernel, StableHLO and TensorFlow's own ops.

A traced function may later be compiled by XLA, or saved and moved to an accelerator. So a graph
holds the first two, and TensorFlow drops one when it knows the device.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf
from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.eager import record as tapes
from tensorflow.python.framework import op_def_library
from tensorflow.python.saved_model import save_context

from opwright import _core
from opwright._route import current_route, requested_route
from opwright.tensorflow import _xla
from opwright.tensorflow._decomposed import call_decomposed
from opwright.tensorflow._node import OP_ERRORS, ResultType, call_kernel, record, scope_of

_Branch: TypeAlias = Callable[[list[tf.Tensor]], list[tf.Tensor]]


def call_routed(
    bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType]
) -> list[tf.Tensor]:
    """Runs or traces the op, as one step on any tape."""
    route = current_route()
    if tf.executing_eagerly() and route != "stablehlo" and not _on_accelerator(route, operands):
        results = call_kernel(bound, operands, types)
    else:
        with tapes.stop_recording():
            results = _call_either(route, bound, operands, types)
    record(bound, operands, results)
    return results


def call_for_xla(
    bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType]
) -> list[tf.Tensor]:
    """Adds only the form that XLA takes, or else the kernel."""
    dense, dense_types = _dense_twin(bound, operands, types)
    module = _module_for(current_route(), dense, operands, dense_types)
    if module is None:
        return call_kernel(bound, operands, types)
    return _with_rows(bound, _xla.call_module(dense, module, dense_types))


def is_for_xla_only() -> bool:
    """Whether what is called now is known not to run as `OpwrightCall`."""
    return current_route() == "stablehlo" or _xla.is_in_xla_context()


def _call_either(
    route: str, bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType]
) -> list[tf.Tensor]:
    dense, dense_types = _dense_twin(bound, operands, types)
    if requested_route() == "decomposed":
        return _with_rows(bound, call_decomposed(dense, operands, dense_types))
    module = _module_for(route, dense, operands, dense_types)
    if module is None:
        return call_kernel(bound, operands, types)

    def on_xla(arguments: list[tf.Tensor]) -> list[tf.Tensor]:
        return _with_rows(
            bound, _xla.call_module(dense, module._replace(arguments=arguments), dense_types)
        )

    if route == "stablehlo" or tf.executing_eagerly():
        return on_xla(module.arguments)
    kernel_devices = ["CPU", "GPU"] if route == "native" else ["CPU"]
    inputs = list({id(tensor): tensor for tensor in [*operands, *module.arguments]}.values())
    kernel = _branch(lambda given: call_kernel(bound, given, types), operands, inputs)
    branches = [*[kernel] * len(kernel_devices), _branch(on_xla, module.arguments, inputs)]
    # Stateless, unlike tf.switch_case here, so that independent ops overlap and unused ones go.
    results: list[tf.Tensor] = op_def_library.apply_op(
        "StatelessCase",
        name=scope_of(bound),
        branch_index=tf.raw_ops.DeviceIndex(device_names=kernel_devices),
        input=inputs,
        Tout=[type_.dtype for type_ in types],
        branches=branches,
        output_shapes=[tf.TensorShape(type_.shape) for type_ in types],
    )
    # Left as it is, the node would cost a function call each time that it runs.
    results[0].op._set_attr("_lower_using_switch_merge", attr_value_pb2.AttrValue(b=True))
    return results


def _module_for(
    route: str, bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType]
) -> _xla.Module | None:
    has_ranks = all(operand.shape.rank is not None for operand in operands)
    if (not has_ranks or _is_in_dataset()) and not is_for_xla_only():
        return None
    stays_on_cpu = not _has_accelerator() and not save_context.in_save_context()
    may_be_native = route == "native" or (route == "auto" and stays_on_cpu)
    if may_be_native and (module := _xla.custom_call(bound, operands, types)):
        return module
    if route == "native":
        if is_for_xla_only():
            raise ValueError(
                f"XLA cannot reach the kernel of `{bound.name}`, and OPWRIGHT_ROUTE=native rules "
                "out StableHLO"
            )
        return None
    try:
        return _xla.decomposed(bound, operands)
    except OP_ERRORS:
        if is_for_xla_only():
            raise
        return None


def _branch(body: _Branch, used: list[tf.Tensor], inputs: list[tf.Tensor]) -> object:
    """A function of all `inputs`, which gives `body` those that are `used`."""
    positions = {id(tensor): position for position, tensor in enumerate(inputs)}

    @tf.function(autograph=False)  # type: ignore[untyped-decorator]
    def opwright_branch(*given: tf.Tensor) -> list[tf.Tensor]:
        return body([given[positions[id(tensor)]] for tensor in used])

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in inputs]
    return opwright_branch.get_concrete_function(*specs)


def _dense_twin(
    bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType]
) -> tuple[_core.BoundOp, Sequence[ResultType]]:
    """XLA has no sizes that depend on data, so its gradients are dense."""
    _, sources, seeded, sparse = bound.derivation or ("", [], [], [])
    if not sparse:
        return bound, types
    dense_types = [
        ResultType(operands[i].dtype, operands[i].shape[int(i in bound.unread) :]) for i in sources
    ]
    return bound.parent.adjoint(sources, seeded, unread=bound.unread), dense_types


def _with_rows(bound: _core.BoundOp, results: list[tf.Tensor]) -> list[tf.Tensor]:
    """Makes the dense twin's results into `bound`'s, by listing every row."""
    _, sources, _, sparse = bound.derivation or ("", [], [], [])
    if not sparse:
        return results
    listed = []
    for source, gradient in zip(sources, results):
        if source in sparse:
            listed.append(tf.range(tf.shape(gradient, tf.int64)[0]))
        listed.append(gradient)
    return listed


def _is_in_dataset() -> bool:
    """tf.data runs on the CPU, and could not checkpoint an iterator that holds the other form."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None and not getattr(graph, "name", "").startswith("Dataset_"):
        graph = getattr(graph, "outer_graph", None)
    return graph is not None


def _has_accelerator() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.list_logical_devices())


@functools.cache
def _is_accelerator(device: str) -> bool:
    return bool(tf.DeviceSpec.from_string(device).device_type != "CPU")


def _on_accelerator(route: str, operands: list[tf.Tensor]) -> bool:
    return route == "auto" and any(_is_accelerator(operand.device) for operand in operands)
