"""Gives a call that a tape watches one more result, with what its gradient needs of it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record as tapes

from opwright import _core, _outline
from opwright._route import current_route
from opwright.tensorflow._gradient import call_with_gradient, row_sparse_operands
from opwright.tensorflow._node import ResultType, record
from opwright.tensorflow._operands import OperandType
from opwright.tensorflow._stand_ins import has_tangents, stand_ins_on_tapes, unread_operands

# The kernel then takes what it needs. XLA, which must know every size, gives it one byte.
_ANY_ROOM = -1


def call_for_tapes(
    bound: _core.BoundOp,
    operands: list[tf.Tensor],
    given: Sequence[OperandType],
    results: Sequence[ResultType],
) -> list[tf.Tensor]:
    """As `call_with_gradient`. `given` has the operands' types."""
    watched = _watched(bound, operands) if tapes.could_possibly_record() else ()
    if not watched:
        return call_with_gradient(bound, operands, results)
    # A graph frees what no node reads, but a tape holds the tensors themselves.
    may_drop = tf.executing_eagerly() and not has_tangents(operands)
    unread = unread_operands(bound, operands, _float_tensors(bound, operands)) if may_drop else []
    # A row-sparse gradient reads no stash.
    if _is_native() and not {*watched} & {*row_sparse_operands(bound, operands)}:
        types = tuple(_outline.OperandType(d, tuple(shape), value) for d, shape, value in given)
        if plan := _plan(bound.text, watched, types):
            stashing, room = plan
            stash = ResultType(tf.uint8, [None if room == _ANY_ROOM else room])
            operands = [*operands, tf.constant(room, tf.int64)]
            return _call_holding(stashing, operands, [*results, stash], unread)[:-1]
    return _call_holding(bound, operands, results, unread)


def _call_holding(
    bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType], unread: list[int]
) -> list[tf.Tensor]:
    """Leaves the tapes all operands but `unread`."""
    if not unread:
        return call_with_gradient(bound, operands, types)
    with tapes.stop_recording():
        results = call_with_gradient(bound, operands, types)
    record(bound, stand_ins_on_tapes(operands, unread), results, unread)
    return results


def _is_native() -> bool:
    """StableHLO fills no stash, as XLA sees what the two passes share."""
    devices = tf.config.list_logical_devices()
    return current_route() != "stablehlo" and all(d.device_type == "CPU" for d in devices)


def _float_tensors(bound: _core.BoundOp, operands: list[tf.Tensor]) -> list[int]:
    return [
        i
        for i, (operand, (_, kind)) in enumerate(zip(operands, bound.parameters))
        if kind is _core.ParameterKind.TENSOR and operand.dtype.is_floating
    ]


def _watched(bound: _core.BoundOp, operands: list[tf.Tensor]) -> tuple[int, ...]:
    floats = _float_tensors(bound, operands)
    return tuple(i for i in floats if tapes.should_record_backprop([operands[i]]))


@functools.lru_cache(maxsize=1024)
def _plan(
    text: str, watched: tuple[int, ...], types: tuple[_outline.OperandType, ...]
) -> tuple[_core.BoundOp, int] | None:
    """The op that fills a stash, and the room to give it."""

    def example(size: Any) -> Any:
        return _core.EXAMPLE_SIZE if size is None else size

    stashing = _core.BoundOp.load(text).stashing(watched)
    examples = [
        _outline.OperandType(dtype, tuple(map(example, shape)), value if shape else example(value))
        for dtype, shape, value in types
    ]
    if _outline.stash_room(stashing, examples) is None:
        return None
    return stashing, _outline.stash_room(stashing, types, example) or _ANY_ROOM
