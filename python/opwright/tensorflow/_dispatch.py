"""Calls an op on TensorFlow's tensors."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from opwright import _core
from opwright._op import Op, checked_op
from opwright.tensorflow._node import ResultType
from opwright.tensorflow._operands import TF_DTYPES, OperandType, to_attribute, to_tensors, types_of
from opwright.tensorflow._ragged import unpack_ragged
from opwright.tensorflow._stash import call_for_tapes


def call(op: Op, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    operator = op._operator
    if any(isinstance(value, tf.RaggedTensor) for value in (*positional, *keywords.values())):
        positional, keywords = unpack_ragged(operator, positional, keywords)
    keywords = {name: to_attribute(value) for name, value in keywords.items()}
    bound, values = operator.bind_operands(positional, keywords)
    operands = to_tensors(bound, values)
    given = types_of(bound, operands)
    types, is_tuple = _infer(bound, given)
    results = call_for_tapes(bound, operands, given, types)
    return tuple(results) if is_tuple else results[0]


def _infer(bound: _core.BoundOp, operands: list[OperandType]) -> tuple[list[ResultType], bool]:
    """For a bad shape, this raises what TensorFlow's own ops do when run and when traced."""
    eager = tf.executing_eagerly()
    try:
        if eager:
            dtypes, is_tuple = bound.imminent_dtypes(operands)
            return [ResultType(TF_DTYPES[dtype], None) for dtype in dtypes], is_tuple
        types = [ResultType(TF_DTYPES[d], shape) for d, shape in bound.result_types(operands)]
        return types, bound.returns_tuple(operands)
    except (ValueError, IndexError, ZeroDivisionError) as error:
        if eager:
            raise tf.errors.InvalidArgumentError(None, None, str(error)) from None
        raise ValueError(str(error)) from None


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def apply(op: Op, /, *tensors: Any, **attributes: Any) -> Any:
    """Calls `op` as a TensorFlow op, even if no argument is a TensorFlow tensor."""
    return call(checked_op(op), tensors, attributes)
