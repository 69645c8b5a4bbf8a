"""A call as TensorFlow's own ops: to run, or for LiteRT's converter."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from opwright import _core
from opwright._cases import Cases, Places, Side
from opwright._decomposition import Decomposition, Outcome, Step, Target, Types, decompose
from opwright._tensor_sizes import ARITHMETIC, Size, tensor_of, with_sizes
from opwright.tensorflow._evaluator import LITERT, TENSORFLOW, with_stated_shape
from opwright.tensorflow._node import ResultType, call_kernel, scope_of
from opwright.tensorflow._operands import types_of

_TENSORFLOW = Target(library=_core.Library.TENSORFLOW)
_LITERT = Target(float64=False, library=_core.Library.LITERT)


def call_decomposed(
    bound: _core.BoundOp, operands: list[tf.Tensor], results: Sequence[ResultType]
) -> list[tf.Tensor]:
    """Runs the ops, or adds them to the graph that is being traced."""
    if not tf.executing_eagerly():
        cases = Cases(bound, _TENSORFLOW, functools.partial(_checked, bound), _choose)
        with tf.name_scope(scope_of(bound)):
            return cases.side(types_of(bound, operands))(operands)
    types = tuple((dtype, tuple(shape), value) for dtype, shape, value in types_of(bound, operands))
    program, run = _decomposition(bound.text, types, repr(types))
    outcome = run(operands)
    for check, has_failed in zip(program.checks, outcome.failures):
        if has_failed:
            call_kernel(bound, operands, results)  # Its error has the values.
            raise tf.errors.InvalidArgumentError(None, None, check.message)
    # A tape tells tensors apart by identity, and a result may be an operand or another result.
    return [tf.identity(result) for result in outcome.results]


def call_for_litert(
    bound: _core.BoundOp, operands: list[tf.Tensor]
) -> tuple[list[tf.Tensor], bool]:
    """Adds only ops that LiteRT has built in, and says whether they hold an infinite constant."""
    constants: list[Any] = []

    def run(program: Decomposition, types: Types, operands: list[tf.Tensor]) -> list[tf.Tensor]:
        constants.extend(step.attributes.get("value") for step in program.steps())
        given, shapes = with_sizes(LITERT, bound, types, operands, _short_size_of)
        if conditions := program.conditions(given, shapes, ARITHMETIC):
            holds = functools.reduce(tf.logical_and, (tensor_of(LITERT, c) for c, _ in conditions))
            given.append(tf.gather([0], tf.cast(tf.logical_not(holds), tf.int32)))
        return program.run(LITERT, given, shapes, ARITHMETIC, _shaped_for_litert).results

    with tf.name_scope(scope_of(bound)):
        results = Cases(bound, _LITERT, run, _choose).side(types_of(bound, operands))(operands)
    return results, math.inf in constants or -math.inf in constants


@functools.lru_cache(maxsize=256)
def _decomposition(
    text: str, types: Any, spelling: str
) -> tuple[Decomposition, Callable[[list[tf.Tensor]], Outcome]]:
    """`spelling` tells 0.0 from -0.0, which are equal."""
    program = decompose(_core.BoundOp.load(text), types, _TENSORFLOW._replace(fills=False))
    if not any(step.primitive == "loop" for step in program.body.steps):
        return program, functools.partial(program.run, TENSORFLOW)
    # Eagerly, each step would go through Python.
    return program, tf.function(
        lambda operands: program.run(TENSORFLOW, operands, each=_shaped), autograph=False
    )


def _choose(
    places: Places, value: int, then: Side, otherwise: Side, operands: list[tf.Tensor]
) -> list[tf.Tensor]:
    holds = functools.reduce(
        tf.logical_and, (tf.equal(tf.shape(operands[i])[k], value) for i, k in places)
    )
    results = tf.cond(
        holds,
        lambda: then([_deferred(x, holds) for x in operands]),
        lambda: otherwise([_deferred(x, tf.logical_not(holds)) for x in operands]),
    )
    return list(tf.nest.flatten(results))


def _deferred(x: tf.Tensor, true: tf.Tensor) -> tf.Tensor:
    """LiteRT checks the shapes of both sides of a branch beforehand, unless they depend on data.
    Its converter would merge a reshape alone with the next."""
    if x.shape.is_fully_defined():
        return x
    sizes, one = tf.shape(x), tf.cast(true, tf.int32)
    flat = tf.reshape(x, [-1])
    flat = tf.slice(flat, [0], tf.shape(flat) * one)
    return tf.reshape(flat, [sizes[k] * one if n is None else n for k, n in enumerate(x.shape)])


def _checked(
    bound: _core.BoundOp, program: Decomposition, types: Types, operands: list[tf.Tensor]
) -> list[tf.Tensor]:
    given, shapes = with_sizes(TENSORFLOW, bound, types, operands, _size_of)
    conditions = program.conditions(given, shapes, ARITHMETIC)
    with _asserting([(tensor_of(TENSORFLOW, truth), message) for truth, message in conditions]):
        given = [
            _fitted(each, shape) if tf.is_tensor(each) else each
            for each, (_, shape, _) in zip(given, types)
        ]
        outcome = program.run(TENSORFLOW, given, shapes, ARITHMETIC, _shaped)
    # If XLA compiles the graph, it ignores these, and the results are filled.
    messages = [check.message for check in program.checks]
    with _asserting([*zip(map(tf.logical_not, outcome.failures), messages)]):
        return [tf.identity(result) for result in outcome.results]


def _fitted(x: tf.Tensor, shape: Sequence[int | None]) -> tf.Tensor:
    """Grappler would carry the size of one case back to the operand, and so into the others. It
    carries none back through a slice."""
    if x.shape.rank and x.shape.as_list() != list(shape):
        return x[tuple(map(slice, shape))]
    return tf.identity(x)


def _asserting(truths: list[tuple[tf.Tensor, str]]) -> Any:
    """A scope whose ops wait for the assertions. These run in order, so the first fault is told."""
    assertions: list[tf.Operation] = []
    for truth, message in truths:
        with tf.control_dependencies(assertions):
            assertions = [tf.raw_ops.Assert(condition=truth, data=[message])]
    return tf.control_dependencies(assertions)


def _size_of(x: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.shape(x, tf.int64)[axis]


def _short_size_of(x: tf.Tensor, axis: int) -> tf.Tensor:
    return tf.cast(tf.shape(x)[axis], tf.int64)


def _shaped(step: Step, value: tf.Tensor) -> tf.Tensor:
    value.set_shape(step.shape)
    return value


def _shaped_for_litert(step: Step, value: tf.Tensor) -> tf.Tensor:
    """The converter infers shapes by itself, and none from bounds that are not all constant."""
    bounds = [*step.attributes.get("starts", ()), *step.attributes.get("stops", ())]
    is_lost = any(isinstance(bound, Size) for bound in bounds)
    if any(step.shape) and (is_lost or not value.shape.is_subtype_of(tf.TensorShape(step.shape))):
        return with_stated_shape(value, step.shape)
    return _shaped(step, value)
