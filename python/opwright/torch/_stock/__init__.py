"""Replaces the matrix products of a stock model, as PyTorch dispatches them."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from opwright._stock import Allowed, Replacement, is_keras_layer, replacement_for
from opwright._stock_layers import Describe, Patterns
from opwright._stock_proxy import Members, Proxy, is_plain_function
from opwright.torch._stock.interception import intercepted
from opwright.torch._stock.layers import Layers, anatomy_of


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

    `model` is a module, a Keras model or layer, or a function.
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

        return replaced_layer(model, "torch", replacement, _replaced_function)
    root = model if isinstance(model, torch.nn.Module) else getattr(model, "__self__", None)
    if isinstance(root, torch.nn.Module):
        replacement.choice.require_matches(anatomy_of(root).paths.values())
        _align_weights(root)
    else:
        root = None
    members = _Members(model, replacement, root)
    if model is root:
        return ReplacedModule(members)
    if not is_plain_function(model):
        return Proxy(members)
    replaced = functools.wraps(model, updated=())(members.replace_function(model))
    replaced.report = replacement.hook.report  # type: ignore[attr-defined]
    return replaced


class ReplacedModule(Proxy, torch.nn.Module):  # type: ignore[misc]
    """Stands for `module`, with its products replaced."""

    _own_names = Proxy._own_names | {
        "module",
        "modules",
        "named_modules",
        "_replicate_for_data_parallel",
    }
    # Libraries ask a model's class what kind of model it is.
    _shared_specials = Proxy._shared_specials | {"__class__"}

    # Unlike `torch.compiler.disable`, this imports the compiler only at the first call.
    __call__ = torch._disable_dynamo(Proxy.__call__)

    @property
    def module(self) -> Any:
        return self._members.original

    def named_modules(self, *positional: Any, **keywords: Any) -> Iterator[tuple[str, Any]]:
        """`DataParallel` copies a model from this list."""
        for name, module in self.module.named_modules(*positional, **keywords):
            yield name, self if module is self.module else module

    def _replicate_for_data_parallel(self) -> ReplacedModule:
        replica = self.module._replicate_for_data_parallel()
        return ReplacedModule(_Members(replica, self._members.replacement, replica))


class _Members(Members):
    """Paths start at `root`. Without one, they start at each module that the model calls."""

    def __init__(self, original: Any, replacement: Replacement, root: Any) -> None:
        super().__init__(original, replacement)
        self._root = root

    def replace_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _replaced_function(self.replacement, function, lambda _: anatomy_of(self._root))

    def replace_layer(self, layer: Any) -> Any:
        return ReplacedModule(_Members(layer, self.replacement, self._root))

    def is_layer(self, value: Any) -> bool:
        return isinstance(value, torch.nn.Module)

    def is_housekeeping(self, name: str) -> bool:
        return hasattr(torch.nn.Module, name) and not name.endswith(("forward", "call_impl"))


def _align_weights(model: torch.nn.Module) -> None:
    """Moves each weight whose address no kernel or BLAS takes, as it would be copied at each call.

    A file that is mapped into memory can put one anywhere. One that has an alias stays there.
    """
    for weight in model.parameters():
        is_dense = type(weight) is torch.nn.Parameter and weight.layout is torch.strided
        if not is_dense or not weight.is_cpu or weight.data_ptr() % weight.element_size() == 0:
            continue
        storage = weight.untyped_storage()
        # The weight holds it, and so does the object that stands for it in Python.
        if torch._C._storage_Use_Count(storage._cdata) <= 2:
            with torch.inference_mode(weight.is_inference()):
                weight.data = weight.detach().clone()


def _replaced_function(
    replacement: Replacement, function: Callable[..., Any], describe: Describe
) -> Callable[..., Any]:
    def replaced(*positional: Any, **keywords: Any) -> Any:
        with intercepted(replacement, Layers(describe(positional)), sys._getframe()):
            results = function(*positional, **keywords)
        replacement.choice.warn_unless_matched()
        return results

    # A compiled graph would hold the stock products.
    eager: Callable[..., Any] = torch.compiler.disable(replaced)
    return eager
