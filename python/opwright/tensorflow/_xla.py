"""An op as an `XlaCallModule` node, which XLA can compile where it cannot `OpwrightCall`."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.compiler.tf2xla.python import xla
from tensorflow.core.framework import attr_value_pb2
from tensorflow.python.ops import control_flow_util

from opwright import _core, _outline
from opwright._errors import CompileError, NoFormulaError
from opwright.tensorflow._custom_call import custom_call_module
from opwright.tensorflow._node import OP_ERRORS, ResultType, scope_of
from opwright.tensorflow._operands import OperandType, types_of

# On our nodes, the text of the op. Its gradient is derived from that.
TEXT_ATTRIBUTE = "_opwright_op"

# Old enough that older releases of TensorFlow read what this one saves.
_STABLEHLO_VERSION = "1.5.0"
_CALLING_CONVENTION = 9
_PRIMITIVES = {"min": tf.minimum, "max": tf.maximum, "not": tf.logical_not, "select": tf.where}


class Module(NamedTuple):
    artifact: bytes
    # None if any will do.
    platform: str | None
    # The operands come first. An int that decides a shape may be there as the size of a tensor.
    arguments: list[tf.Tensor]
    # Whether it has a last result that says if a check failed.
    reports_failure: bool = False


def is_in_xla_context() -> bool:
    """Whether what is traced now is known to be compiled by XLA."""
    return not tf.executing_eagerly() and bool(
        control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph())
    )


def decomposed(bound: _core.BoundOp, operands: list[tf.Tensor]) -> Module:
    """The op in StableHLO's own ops. Raises `CompileError` if it has no such form."""
    types, arguments = types_of(bound, operands), list(operands)
    integers = [
        i for i, (_, kind) in enumerate(bound.parameters) if kind is _core.ParameterKind.INT
    ]
    unknown = [i for i in integers if types[i][2] is None]

    def lowered() -> Module:
        text, reports = _core.stablehlo_for_host(bound, types, False, not is_in_xla_context())
        return Module(_artifact(text), None, arguments, reports)

    try:
        return lowered()
    except CompileError:
        if not unknown:
            raise
    for i in unknown:
        types[i], arguments[i] = ("int8", [None, 0], None), _carrier([operands[i]])
    return lowered()


def custom_call(
    bound: _core.BoundOp, operands: list[tf.Tensor], results: Sequence[ResultType]
) -> Module | None:
    """A call of the native kernel, if XLA can reach it and can compute its results' sizes."""
    static = [tf.TensorShape(result.shape) for result in results]
    if any(shape.rank is None for shape in static):
        return None
    if not _core.register_tensorflow_xla_handler():
        if is_in_xla_context():
            warnings.warn(
                f"opwright cannot register its kernels with the XLA of TensorFlow {tf.__version__},"
                " so compiled functions take StableHLO, which is slower on the CPU and fills its "
                "results where the kernel would raise; OPWRIGHT_ROUTE=stablehlo silences this",
                RuntimeWarning,
                stacklevel=1,
            )
        return None
    types = types_of(bound, operands)
    shapes = [shape.as_list() for shape in static]
    if not all(shape.is_fully_defined() for shape in static):
        try:
            formulas = _result_sizes(bound, operands, types)
        except (NoFormulaError, *OP_ERRORS):
            return None
        shapes = [
            [formula if size is None else size for size, formula in zip(*pair)]
            for pair in zip(shapes, formulas)
        ]
    text = custom_call_module(
        bound.name,
        bound.text,
        [(dtype, shape) for dtype, shape, _ in types],
        [(result.dtype.name, shape.as_list()) for result, shape in zip(results, static)],
        has_side_effect=bool(bound.hooks),
    )
    return Module(_artifact(text), "CPU", [*operands, *map(_carrier, shapes)])


def call_module(
    bound: _core.BoundOp, module: Module, results: Sequence[ResultType]
) -> list[tf.Tensor]:
    """Runs the module, or adds it to the graph that is being traced."""
    if module.reports_failure:
        results = [*results, ResultType(tf.bool, [])]
    with tf.name_scope(scope_of(bound)), tf.control_dependencies(_fixed_sizes(module.arguments)):
        outputs: list[tf.Tensor] = xla.call_module(
            module.arguments,
            version=_CALLING_CONVENTION,
            module=module.artifact,
            Tout=[result.dtype for result in results],
            Sout=[tf.TensorShape(result.shape) for result in results],
            platforms=[module.platform or "CPU"],
            disabled_checks=[] if module.platform else [xla.call_module_disable_check_platform()],
        )
    if not tf.executing_eagerly():
        outputs[0].op._set_attr(TEXT_ATTRIBUTE, attr_value_pb2.AttrValue(s=bound.text.encode()))
    return _unless_failed(bound, outputs) if module.reports_failure else outputs


def _unless_failed(bound: _core.BoundOp, outputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """If XLA compiles the graph later, it ignores the assertion, and the results are filled."""
    *results, failed = outputs
    message = (
        f"`{bound.name}` failed a check on its data, such as that of an index; its native kernel, "
        "on the CPU, says which"
    )
    with tf.control_dependencies([tf.debugging.Assert(tf.logical_not(failed), [message])]):
        return [tf.identity(result) for result in results]


def operands_of(bound: _core.BoundOp, arguments: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """What the arguments of a node that `call_module` added were made from."""
    return [
        tf.shape(argument, tf.int64)[0]
        if kind is _core.ParameterKind.INT and argument.shape.rank == 2
        else argument
        for argument, (_, kind) in zip(arguments, bound.parameters)
    ]


@functools.lru_cache(maxsize=256)
def _artifact(text: str) -> bytes:
    artifact: bytes = stablehlo.serialize_portable_artifact_str(text, _STABLEHLO_VERSION)
    return artifact


def _carrier(sizes: Sequence[Any]) -> tf.Tensor:
    """An empty tensor of these sizes. A module can take shapes from sizes, but not from values."""
    cast = [s if isinstance(s, int) else tf.maximum(tf.cast(s, tf.int64), 0) for s in sizes]
    return tf.zeros([*cast, 0], tf.int8)


def _result_sizes(
    bound: _core.BoundOp, operands: list[tf.Tensor], types: list[OperandType]
) -> list[list[Any]]:
    """The handler refuses a call for which these formulas turn out not to hold."""
    symbolic = []
    for operand, (dtype, shape, value), (_, kind) in zip(operands, types, bound.parameters):
        sizes = [
            tf.shape(operand, tf.int64)[axis] if size is None else size
            for axis, size in enumerate(shape)
        ]
        if value is None and kind is _core.ParameterKind.INT:
            value = tf.cast(operand, tf.int64)
        symbolic.append(_outline.OperandType(dtype, sizes, value))

    def example(size: Any) -> Any:
        return _core.EXAMPLE_SIZE if tf.is_tensor(size) else size

    primitives = {name: _on_int64(operation) for name, operation in _PRIMITIVES.items()}
    results, _ = _outline.symbolic_results(bound, symbolic, example, primitives, strict=False)
    return [shape for _, shape in results]


def _on_int64(operation: Any) -> Any:
    def widened(*values: Any) -> Any:
        return operation(*(tf.constant(v, tf.int64) if type(v) is int else v for v in values))

    return widened


def _fixed_sizes(arguments: list[tf.Tensor]) -> list[tf.Tensor]:
    """Stops XLA's compilation if a size depends on data, as after tf.boolean_mask.

    XLA pads such a tensor, and a module would take the padding for data.
    """
    sizes = [tf.shape(argument) for argument in arguments if not argument.shape.is_fully_defined()]
    if not sizes:
        return []
    largest = tf.reduce_max(tf.concat(sizes, 0))
    # The depth must be a constant, and the error has the node's name.
    return [tf.one_hot(tf.zeros(0, tf.int32), largest, name="a_size_must_not_depend_on_data")]
