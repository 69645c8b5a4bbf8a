"""Tells which layer a node belongs to, and which layer holds each variable."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

from opwright._stock import is_keras_layer
from opwright._stock_layers import Anatomy, joined, owner_of

_MARK = "_opwright_layer"


def anatomy_of(root: Any) -> Anatomy:
    """Names each variable by the shortest chain of attributes to it, as a checkpoint does."""
    weights, seen = [], {id(root)}
    pending: list[tuple[Any, tuple[str, ...]]] = [(root, ())]
    for part, keys in pending:
        if isinstance(part, tf.Variable):
            weights.append((part, owner_of(keys)))
        elif is_keras_layer(part):
            from opwright.keras._stock import owners_in

            weights += [(v.value, joined(*keys, owner)) for v, owner in owners_in(part)]
        else:
            for name, child in _children_of(part):
                if id(child) not in seen:
                    seen.add(id(child))
                    pending.append((child, (*keys, name)))
    return Anatomy(weights)


def _children_of(part: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(part, tf.__internal__.tracking.Trackable):
        yield from tf.train.TrackableView.children(part).items()


def mark(layer: int) -> contextlib.AbstractContextManager[Any]:
    """TensorFlow adds a number to a name scope that it has seen, so those cannot be read back."""
    value = tf.compat.v1.AttrValue(s=str(layer).encode())
    scope: contextlib.AbstractContextManager[Any]
    scope = tf.compat.v1.get_default_graph()._attr_scope({_MARK: value})
    return scope


def layer_of(node: tf.Operation, outer: str, paths: Mapping[int, str]) -> str:
    """By the marks of the layers in `paths`, or if there are none, by name scopes."""
    if paths:
        is_marked = _MARK in node.node_def.attr
        return paths.get(int(node.get_attr(_MARK)), outer) if is_marked else outer
    scope = node.name.rpartition("/")[0]
    # The names within a loop or a branch start with its own, and those within a function do not.
    return scope if f"{scope}/".startswith(f"{outer}/") else joined(outer, scope)
