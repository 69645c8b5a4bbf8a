"""Replaces the matrix products of a stock model, by tracing it and replaying its graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from opwright._stock import Allowed, Replacement, is_keras_layer, replacement_for
from opwright._stock_layers import Describe, Patterns
from opwright._stock_proxy import CANNOT_BE_SAVED, Members, Proxy, is_plain_function, remembered
from opwright.tensorflow._stock.layers import anatomy_of, mark
from opwright.tensorflow._stock.replay import Replay


def replace_matmul(
    model: Callable[..., Any],
    fn: Any,
    *,
    only: Patterns | None = None,
    skip: Patterns = (),
    forward_only: bool = False,
    allow: Allowed = (),
) -> Any:
    """`model`, with each of its matrix products computed by `fn(a, b)` on 2-D arrays.

    `model` is a Keras model or layer, a `tf.Module`, or a function that `tf.function` can trace.
    It is left as it is. The result shares its weights and attributes, and has a `report`. Its
    methods go through `fn` too.

    If `fn` has a keyword parameter `product`, it gets an `ow.ProductCall`, which tells the layer
    and the weight. `only` and `skip` choose layers by shell patterns of their paths.

    The products of the backward pass go through `fn` too, unless `forward_only`. An op that may
    hold a product which cannot be replaced is an error, unless `allow` names it or is True.
    """
    replacement = replacement_for(model, fn, forward_only, allow, only, skip)
    if is_keras_layer(model):
        from opwright.keras._stock import replaced_layer

        return replaced_layer(model, "tensorflow", replacement, _replaced_function)
    members = _Members(model, replacement, getattr(model, "__self__", model))
    if isinstance(model, tf.Module) or not (members.is_function(model) or is_plain_function(model)):
        return ReplacedModule(members)
    replaced = members.replace_function(model)
    replaced.report = replacement.hook.report
    return replaced


class ReplacedModule(Proxy, tf.Module):  # type: ignore[misc]
    """Stands for `module`, with its products replaced."""

    _own_names = Proxy._own_names | {"module", "_trackable_children"}

    @property
    def module(self) -> Any:
        return self._members.original

    def _trackable_children(self, save_type: Any = "checkpoint", **keywords: Any) -> Any:
        """A checkpoint has the original's keys. A SavedModel would have its stock functions."""
        if save_type != "checkpoint":
            raise TypeError(CANNOT_BE_SAVED)
        return self.module._trackable_children(save_type, **keywords)


class _Members(Members):
    """Paths start at `root`."""

    def __init__(self, original: Any, replacement: Replacement, root: Any) -> None:
        super().__init__(original, replacement)
        self._root = root

    @remembered
    def replace_function(self, function: Callable[..., Any]) -> Any:
        return _replaced_function(self.replacement, function, lambda _: anatomy_of(self._root))

    @remembered
    def replace_layer(self, layer: Any) -> Any:
        return ReplacedModule(_Members(layer, self.replacement, self._root))

    def is_layer(self, value: Any) -> bool:
        is_loaded = type(value).__name__ == "_UserObject"
        return is_loaded or isinstance(value, tf.Module) or is_keras_layer(value)

    def is_function(self, value: Any) -> bool:
        kinds = tf.types.experimental
        is_traced = isinstance(value, kinds.PolymorphicFunction | kinds.ConcreteFunction)
        return is_traced or super().is_function(value)

    def is_housekeeping(self, name: str) -> bool:
        if is_keras_layer(self.original):
            from opwright.keras._stock import is_housekeeping

            return is_housekeeping(name)
        return hasattr(tf.Module, name)


def _replaced_function(
    replacement: Replacement, function: Callable[..., Any], describe: Describe
) -> Any:
    def replaced(*positional: Any, **keywords: Any) -> Any:
        def original() -> Any:
            return function(*positional, **keywords)

        with describe(positional).marking(mark):
            traced = tf.function(original).get_concrete_function()
        # The trace may have made weights.
        results = Replay.of_model(replacement, describe(positional)).call(traced)
        replacement.choice.warn_unless_matched()
        return results

    return tf.function(replaced, autograph=False)
