"""Replaces the matrix products of a stock function, by tracing it and rewriting its jaxpr."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax

from opwright import MatmulScope
from opwright._stock import Allowed, is_keras_layer, scope_for
from opwright.jax._stock.rewrite import Rewriter


def replace_matmul(
    model: Callable[..., Any], fn: Any, *, forward_only: bool = False, allow: Allowed = ()
) -> Any:
    """`model`, with each of its matrix products computed by `fn(a, b)` on 2-D arrays.

    `model` is a function that `jax.jit` could trace, a callable pytree, or a Keras model or layer.
    It is left as it is. The result is of the same kind, shares its weights, and has a `report`.

    The products of the backward pass go through `fn` too, unless `forward_only`. A primitive that
    may hold a product which cannot be replaced is an error, unless `allow` names it or is True.
    """
    hook = scope_for(model, fn, forward_only, allow)
    if is_keras_layer(model):
        from opwright.keras._stock import replaced_layer

        return replaced_layer(model, "jax", hook, _replaced_function)
    if jax.tree_util.all_leaves([model]):
        replaced = functools.wraps(model, updated=())(_replaced_function(hook, model))
    else:
        replaced = jax.tree_util.Partial(Rewriter(hook).run, model)
    replaced.report = hook.report  # type: ignore[attr-defined]
    return replaced


def _replaced_function(hook: MatmulScope, function: Callable[..., Any]) -> Any:
    rewriter = Rewriter(hook)

    def replaced(*positional: Any, **keywords: Any) -> Any:
        return rewriter.run(function, *positional, **keywords)

    return replaced
