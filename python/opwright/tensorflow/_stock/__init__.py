"""Replaces the matrix products of a stock model, by tracing it and replaying its graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from opwright import MatmulScope
from opwright._stock import Allowed, is_keras_layer, scope_for
from opwright.tensorflow._stock.replay import Replay


def replace_matmul(
    model: Callable[..., Any], fn: Any, *, forward_only: bool = False, allow: Allowed = ()
) -> Any:
    """`model`, with each of its matrix products computed by `fn(a, b)` on 2-D arrays.

    `model` is a Keras model or layer, a `tf.Module`, or a function that `tf.function` can trace.
    It is left as it is. The result is of the same kind, shares its weights, and has a `report`.

    The products of the backward pass go through `fn` too, unless `forward_only`. An op that may
    hold a product which cannot be replaced is an error, unless `allow` names it or is True.
    """
    hook = scope_for(model, fn, forward_only, allow)
    if is_keras_layer(model):
        from opwright.keras._stock import replaced_layer

        return replaced_layer(model, "tensorflow", hook, _replaced_function)
    function = _replaced_function(hook, model)
    replaced = ReplacedModule(model, function) if isinstance(model, tf.Module) else function
    replaced.report = hook.report
    return replaced


class ReplacedModule(tf.Module):  # type: ignore[misc]
    """Calls `module` with its products replaced."""

    def __init__(self, module: tf.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.module = module
        self._function = function

    def __call__(self, *positional: Any, **keywords: Any) -> Any:
        return self._function(*positional, **keywords)


def _replaced_function(hook: MatmulScope, function: Callable[..., Any]) -> Any:
    def replaced(*positional: Any, **keywords: Any) -> Any:
        def original() -> Any:
            return function(*positional, **keywords)

        return Replay(hook).call(tf.function(original).get_concrete_function())

    return tf.function(replaced, autograph=False)
