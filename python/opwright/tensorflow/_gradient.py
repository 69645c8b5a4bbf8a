"""The gradient of a call, which is a call of the op's adjoint, and so has a gradient in turn."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf
from tensorflow.python.eager import record as tapes

from opwright import _core
from opwright._route import requested_route
from opwright.tensorflow._node import (
    OP_ERRORS,
    OP_TYPES,
    ResultType,
    call_kernel,
    record,
    stand_ins_of,
)
from opwright.tensorflow._routing import call_for_xla, call_routed, is_for_xla_only
from opwright.tensorflow._stand_ins import unread_operands, with_stand_ins
from opwright.tensorflow._xla import TEXT_ATTRIBUTE, operands_of

_Call: TypeAlias = Callable[[_core.BoundOp, list[tf.Tensor], list[ResultType]], list[tf.Tensor]]


def call_with_gradient(
    bound: _core.BoundOp, operands: list[tf.Tensor], types: Sequence[ResultType]
) -> list[tf.Tensor]:
    """As `call_routed`. TensorFlow would differentiate a graph of its own ops by its own rules."""
    if tf.executing_eagerly() or requested_route() != "decomposed":
        return call_routed(bound, operands, types)

    @tf.custom_gradient  # type: ignore[untyped-decorator]
    def decomposed(*given: tf.Tensor) -> Any:
        inner = call_routed(bound, list(given), types)
        node = inner[0].op
        return inner, lambda *seeds: _gradients(
            call_with_gradient, bound, node, [*given], inner, seeds
        )

    with tapes.stop_recording():
        results: list[tf.Tensor] = decomposed(*operands)
    record(bound, operands, results)
    return results


def _kernel_gradient(node: Any, *cotangents: Any) -> list[Any]:
    """Routed even inside a branch, as XLA may compile a backward pass apart from the choice."""
    bound = _core.BoundOp.load(node.get_attr("op").decode())
    return _gradients(call_with_gradient, bound, node, list(node.inputs), node.outputs, cotangents)


def _module_gradient(node: Any, *cotangents: Any) -> list[Any]:
    try:
        text = node.get_attr(TEXT_ATTRIBUTE).decode()
    except (KeyError, ValueError, tf.errors.NotFoundError):
        raise LookupError("gradient registry has no entry for: XlaCallModule") from None
    bound = _core.BoundOp.load(text)
    gradients = _gradients(
        call_for_xla, bound, node, operands_of(bound, node.inputs), node.outputs, cotangents
    )
    return gradients + [None] * (len(node.inputs) - len(gradients))


for _op_type in OP_TYPES:
    tf.RegisterGradient(_op_type)(_kernel_gradient)
# TensorFlow gives this op no gradient, and a loaded graph can name no other for our nodes.
with contextlib.suppress(KeyError):
    tf.RegisterGradient("XlaCallModule")(_module_gradient)


def _gradients(
    call: _Call,
    bound: _core.BoundOp,
    node: Any,
    operands: list[tf.Tensor],
    outputs: Sequence[tf.Tensor],
    cotangents: Sequence[Any],
) -> list[Any]:
    gradients: list[Any] = [None] * len(operands)
    results, stash = list(outputs), None
    if bound.derivation and bound.derivation[0] == "stash":
        bound, operands, stash = bound.parent, operands[:-1], results.pop()
    if isinstance(node, tf.Operation):
        stash = None  # It would leave a branch inside an optional, which XLA cannot compile.
    bound, seeds = _seeds(bound, operands, results, cotangents)
    if not seeds:
        return gradients

    # Only a tape knows what is not needed.
    unneeded = getattr(node, "skip_input_indices", None) or ()
    sources = []
    for i, (name, kind) in enumerate(bound.parameters):
        if i in unneeded or not operands[i].dtype.is_floating:
            continue
        if kind is _core.ParameterKind.TENSOR:
            sources.append(i)
        elif isinstance(node, tf.Operation):
            gradients[i] = _scalar_gradient(call, bound, operands, i, seeds)
        else:
            raise TypeError(
                f"`{name}` of {bound.name}() is a `float`, which has no gradient; declare it a "
                "`Tensor`, or pass it through tf.stop_gradient"
            )
    if not sources:
        return gradients
    if unread := stand_ins_of(node):
        for i in unread:
            operands[i] = tf.TensorSpec(operands[i].shape[1:], operands[i].dtype)
    elif not tf.executing_eagerly():
        unread = unread_operands(bound, operands, sources)
    for i, part in zip(sources, _pull_back(call, bound, operands, unread, sources, seeds, stash)):
        gradients[i] = part
    return gradients


def _scalar_gradient(
    call: _Call,
    bound: _core.BoundOp,
    operands: list[tf.Tensor],
    position: int,
    seeds: dict[int, tf.Tensor],
) -> tf.Tensor:
    """A graph does not say whether anyone will read this, so it cannot be refused or left out.

    It has a node to itself, which goes if no one does, and raises if there is no such gradient.
    """
    adjoint = bound.adjoint([position], list(seeds))
    arguments, types = [*operands, *seeds.values()], [ResultType(tf.float64, [])]
    try:
        (gradient,) = call(adjoint, arguments, types)
    except TypeError:  # From lowering it for XLA.
        (gradient,) = call_kernel(adjoint, arguments, types)
    return tf.cast(gradient, operands[position].dtype)


def _seeds(
    bound: _core.BoundOp,
    operands: list[tf.Tensor],
    results: list[tf.Tensor],
    cotangents: Sequence[Any],
) -> tuple[_core.BoundOp, dict[int, tf.Tensor]]:
    """The op to differentiate, and dense cotangents by the index of its result.

    In place of an adjoint that gives rows and values, that op is its dense twin.
    """
    dense = [
        tf.convert_to_tensor(cotangent)
        if cotangent is not None and result.dtype.is_floating
        else None
        for result, cotangent in zip(results, cotangents)
    ]
    _, sources, seeded, sparse = bound.derivation or ("", [], [], [])
    if sparse:
        bound = bound.parent.adjoint(sources, seeded, unread=bound.unread)
        parts = iter(zip(results, dense))
        dense = []
        for source in sources:
            rows = next(parts)[0] if source in sparse else None
            cotangent = next(parts)[1]
            if rows is not None and cotangent is not None:
                shape = tf.shape(operands[source], tf.int64)[int(source in bound.unread) :]
                cotangent = tf.scatter_nd(rows[:, None], cotangent, shape)
            dense.append(cotangent)
    return bound, {i: cotangent for i, cotangent in enumerate(dense) if cotangent is not None}


def _pull_back(
    call: _Call,
    bound: _core.BoundOp,
    operands: list[tf.Tensor | tf.TensorSpec],
    unread: list[int],
    sources: list[int],
    seeds: dict[int, tf.Tensor],
    stash: tf.Tensor | None,
) -> list[Any]:
    sparse = [i for i in row_sparse_operands(bound, operands) if i in sources]
    adjoint = bound.adjoint(sources, list(seeds), sparse, unread)
    arguments = [*with_stand_ins(operands, unread), *seeds.values()]
    if stash is not None and not sparse:
        adjoint, arguments = adjoint.resuming(), [*arguments, stash]
    types = []
    for source in sources:
        dtype, shape = operands[source].dtype, operands[source].shape
        if source in sparse:
            types += [ResultType(tf.int64, [None]), ResultType(dtype, [None, *shape[1:]])]
        else:
            types.append(ResultType(dtype, shape))

    parts = iter(call(adjoint, arguments, types))
    gradients = []
    for source in sources:
        gradient = next(parts)
        if source in sparse:
            shape = tf.shape(arguments[source], tf.int64)
            gradient = tf.IndexedSlices(
                next(parts), gradient, shape[1:] if source in unread else shape
            )
        gradients.append(gradient)
    return gradients


def row_sparse_operands(bound: _core.BoundOp, operands: list[tf.Tensor]) -> list[int]:
    """The operands that are read only at rows which an integer tensor names, whatever the sizes."""
    forms = tuple((operand.dtype.name, operand.shape.rank) for operand in operands)
    if is_for_xla_only() or not any("int" in dtype and rank for dtype, rank in forms):
        return []
    return [] if any(rank is None for _, rank in forms) else _ask_row_sparse(bound.text, forms)


@functools.lru_cache(maxsize=1024)
def _ask_row_sparse(text: str, forms: tuple[tuple[str, int], ...]) -> list[int]:
    types = [(dtype, [None] * rank, None) for dtype, rank in forms]
    try:
        return _core.BoundOp.load(text).row_sparse(types)
    except OP_ERRORS:
        # The op holds only for particular sizes. A dense gradient is always right.
        return []
