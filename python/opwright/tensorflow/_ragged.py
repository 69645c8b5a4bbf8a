"""Ragged tensors, which an op takes as values and `row_splits`."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from opwright import _core

_SPLITS = "row_splits"


def unpack_ragged(
    operator: _core.Operator, positional: tuple[Any, ...], keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Gives the same call with each ragged tensor as its values, and their splits passed too.

    The parameter before `row_splits` supplies the splits. Other ragged arguments must share them.
    """
    names = list(operator.kinds)
    given = {**dict(zip(names, positional)), **keywords}
    ragged = {name: value for name, value in given.items() if isinstance(value, tf.RaggedTensor)}
    if not ragged:
        return positional, keywords
    leader = _leader(operator.name, names, ragged)
    if given.get(_SPLITS) is not None:
        raise TypeError(
            f"{operator.name}() takes `{_SPLITS}` from the RaggedTensor `{leader}`, so it must not "
            "be passed; pass the arguments after it by keyword"
        )

    splits = ragged[leader].row_splits
    flat = {_SPLITS: splits}
    for name, tensor in ragged.items():
        if tensor.ragged_rank != 1:
            raise ValueError(f"`{name}` must have one ragged axis, not {tensor.ragged_rank}")
        flat[name] = _values_over(splits, tensor, f"`{name}` must have the rows of `{leader}`")
    positional = tuple(flat.pop(name, value) for name, value in zip(names, positional)) + tuple(
        positional[len(names) :]
    )
    return positional, {**keywords, **flat}


def _leader(op_name: str, names: list[str], ragged: dict[str, tf.RaggedTensor]) -> str:
    first = next(iter(ragged))
    if _SPLITS not in names[1:]:
        raise TypeError(
            f"{op_name}() cannot take a RaggedTensor for `{first}`, since it has no `{_SPLITS}`"
        )
    leader = names[names.index(_SPLITS) - 1]
    if leader not in ragged:
        raise TypeError(f"{op_name}() takes a RaggedTensor for `{first}` only if `{leader}` is one")
    return leader


def _values_over(splits: tf.Tensor, tensor: tf.RaggedTensor, message: str) -> tf.Tensor:
    if tensor.row_splits is splits:
        return tensor.values
    own = tf.cast(tensor.row_splits, splits.dtype)
    # Cut to one length, for a comparison that would otherwise broadcast or fail.
    common = tf.minimum(tf.size(own), tf.size(splits))
    same = (tf.size(own) == tf.size(splits)) & tf.reduce_all(own[:common] == splits[:common])
    with tf.control_dependencies([tf.debugging.Assert(same, [message])]):
        return tf.identity(tensor.values)
