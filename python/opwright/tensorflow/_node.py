"""`OpwrightCall`, the one TensorFlow op that runs all of ours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import op_def_library
from tensorflow.python.profiler import trace

from opwright import _core
from opwright._errors import CompileError

OP_TYPE = "OpwrightCall"
# A hook may add noise, so TensorFlow must neither merge hooked calls nor fold them.
OP_TYPES = (OP_TYPE, "StatefulOpwrightCall")
# What the core raises for a fault of the op or of its arguments.
OP_ERRORS = (CompileError, TypeError, ValueError, IndexError, ZeroDivisionError)
# Only a tape's record of a node has this attribute, so `get_attr` does not know it.
_STAND_INS = "stand_ins"

# In older releases it is a variable.
_is_profiled = trace.enabled if callable(trace.enabled) else lambda: trace.enabled

_core.register_tensorflow_op()


class ResultType(NamedTuple):
    dtype: tf.DType
    shape: Sequence[int | None] | tf.TensorShape | None


def call_kernel(
    bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType]
) -> list[tf.Tensor]:
    """Runs the op, or adds it to the graph that is being traced. No tape sees it."""
    results: list[tf.Tensor]
    if tf.executing_eagerly():
        attributes = _attributes(bound, operands, [type_.dtype for type_ in types])
        call = OP_TYPE, len(types), operands, attributes, context.context()
        if not _is_profiled():
            results = execute.execute(*call)
            return results
        # An eager op has no node whose name a trace could show.
        with trace.Trace(f"opwright::{bound.name}"):
            results = execute.execute(*call)
        return results
    results = op_def_library.apply_op(
        OP_TYPES[bool(bound.hooks)],
        name=scope_of(bound),
        operands=operands,
        op=bound.text,
        result_types=[type_.dtype for type_ in types],
    )
    for result, type_ in zip(results, types):
        result.set_shape(type_.shape)
    return results


def record(
    bound: _core.BoundOp,
    operands: list[tf.Tensor],
    results: list[tf.Tensor],
    stand_ins: Sequence[int] = (),
) -> None:
    """Tells any tapes that `results` came from the op. Some operands may be stand-ins."""
    if execute.must_record_gradient():
        attributes = _attributes(bound, operands, [result.dtype for result in results])
        execute.record_gradient(
            OP_TYPE, operands, (*attributes, _STAND_INS, tuple(stand_ins)), results
        )


def stand_ins_of(node: Any) -> list[int]:
    """Those that `record` was told of. A graph's own node has none."""
    if isinstance(node, tf.Operation):
        return []
    return list(dict(zip(node.attrs[::2], node.attrs[1::2])).get(_STAND_INS, ()))


def scope_of(bound: _core.BoundOp) -> str:
    """The op's name as a node's, which must be ASCII and start with a letter."""
    return bound.name.encode("ascii", "ignore").decode().lstrip("_") or OP_TYPE


def _attributes(
    bound: _core.BoundOp, operands: list[tf.Tensor], dtypes: list[tf.DType]
) -> tuple[object, ...]:
    return (
        *("op", bound.text),
        *("operand_types", [operand.dtype.as_datatype_enum for operand in operands]),
        *("result_types", [dtype.as_datatype_enum for dtype in dtypes]),
    )
