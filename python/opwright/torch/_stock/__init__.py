"""Replaces the matrix products of a stock model, as PyTorch dispatches them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from opwright import MatmulScope
from opwright._stock import Allowed, is_keras_layer, scope_for
from opwright.torch._stock.interception import intercepted


def replace_matmul(
    model: Callable[..., Any], fn: Any, *, forward_only: bool = False, allow: Allowed = ()
) -> Any:
    """`model`, with each of its matrix products computed by `fn(a, b)` on 2-D arrays.

    `model` is a module, a Keras model or layer, or a function. It is left as it is. The result is
    of the same kind, shares its weights, and has a `report`.

    The products of the backward pass go through `fn` too, unless `forward_only`. An op that may
    hold a product which cannot be replaced is an error, unless `allow` names it or is True.
    """
    hook = scope_for(model, fn, forward_only, allow)
    if is_keras_layer(model):
        from opwright.keras._stock import replaced_layer

        return replaced_layer(model, "torch", hook, _replaced_function)
    if isinstance(model, torch.nn.Module):
        return ReplacedModule(model, hook)
    replaced = functools.wraps(model, updated=())(_replaced_function(hook, model))
    replaced.report = hook.report  # type: ignore[attr-defined]
    return replaced


class ReplacedModule(torch.nn.Module):  # type: ignore[misc]
    """Calls `module` with its products replaced."""

    def __init__(self, module: torch.nn.Module, hook: MatmulScope) -> None:
        super().__init__()
        self.module = module
        self.training = module.training
        self._hook = hook

    @property
    def report(self) -> Any:
        return self._hook.report

    def forward(self, *positional: Any, **keywords: Any) -> Any:
        return _replaced_function(self._hook, self.module)(*positional, **keywords)


def _replaced_function(hook: MatmulScope, function: Callable[..., Any]) -> Any:
    def replaced(*positional: Any, **keywords: Any) -> Any:
        with intercepted(hook):
            return function(*positional, **keywords)

    # A compiled graph would hold the stock products.
    return torch.compiler.disable(replaced)
