"""Replaces the matrix products of a stock function, by tracing it and rewriting its jaxpr."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax

from opwright._stock import Allowed, Replacement, is_keras_layer, replacement_for
from opwright._stock_layers import Anatomy, Describe, Patterns, joined
from opwright._stock_proxy import Members, Proxy, is_plain_function
from opwright.jax._stock.layers import is_tree, path_to, weights_in
from opwright.jax._stock.rewrite import Rewriter

# The methods of Flax's base class that run the model.
_RUNNING_METHODS = ("apply", "init", "init_with_output")


def replace_matmul(
    model: Callable[..., Any],
    fn: Any,
    *,
    only: Patterns | None = None,
    skip: Patterns = (),
    forward_only: bool = False,
    allow: Allowed = (),
    weight_argnums: int | Sequence[int] | None = None,
) -> Any:
    """`model`, with each of its matrix products computed by `fn(a, b)` on 2-D arrays.

    `model` is a function that `jax.jit` could trace, a callable pytree, or a Keras model or layer.
    It is left as it is. The result shares its weights and attributes, and has a `report`. Its
    methods go through `fn` too.

    If `fn` has a keyword parameter `product`, it gets an `ow.ProductCall`, which tells the layer
    and the weight. `only` and `skip` choose layers by shell patterns of their paths.
    `weight_argnums` gives the positions of the arguments that hold weights. By default the first
    does, if it is a container, others follow it, and `model` is no pytree of arrays.

    The products of the backward pass go through `fn` too, unless `forward_only`. An op that may
    hold a product which cannot be replaced is an error, unless `allow` names it or is True.
    """
    replacement = replacement_for(model, fn, forward_only, allow, only, skip)
    if is_keras_layer(model):
        from opwright.keras._stock import replaced_layer

        return replaced_layer(model, "jax", replacement, _replaced_function)
    members = _Members(model, replacement, Rewriter(replacement), _positions(weight_argnums), "")
    if is_tree(model):
        return ReplacedTree(members)
    if not is_plain_function(model):
        return Proxy(members)
    replaced = functools.wraps(model, updated=())(members.replace_function(model))
    replaced.report = replacement.hook.report  # type: ignore[attr-defined]
    return replaced


class ReplacedTree(Proxy):
    """A pytree with the leaves of the original, under the same keys."""

    _members: _Members


class _Members(Members):
    """`path` leads from the model that was replaced to `original`."""

    def __init__(
        self,
        original: Any,
        replacement: Replacement,
        rewriter: Rewriter,
        positions: tuple[int, ...] | None,
        path: str,
    ) -> None:
        super().__init__(original, replacement)
        self._rewriter = rewriter
        self._positions = positions
        self._path = path

    @property
    def settings(self) -> tuple[Any, ...]:
        """All but the original."""
        return self.replacement, self._rewriter, self._positions, self._path

    def replace_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return functools.partial(self._rewriter.call, function, self._describe)

    def replace_layer(self, layer: Any) -> Any:
        path = joined(self._path, path_to(layer, self.original))
        members = _Members(layer, self.replacement, self._rewriter, self._positions, path)
        return ReplacedTree(members) if is_tree(layer) else Proxy(members)

    def is_layer(self, value: Any) -> bool:
        is_module = any(kind.__name__ == "Module" for kind in type(value).__mro__)
        return is_module or (callable(value) and is_tree(value))

    def is_housekeeping(self, name: str) -> bool:
        bases = [kind for kind in type(self.original).__mro__[1:] if kind.__name__ == "Module"]
        return name not in _RUNNING_METHODS and any(hasattr(base, name) for base in bases)

    def _describe(self, positional: tuple[Any, ...]) -> Anatomy:
        weights = weights_in(self.original, self._path) if is_tree(self.original) else []
        positions = self._positions
        if positions is None:
            takes_weights = not weights and len(positional) > 1 and is_tree(positional[0])
            positions = (0,) if takes_weights else ()
        for argument in (positional[i] for i in positions if i < len(positional)):
            weights += weights_in(argument, "")
        return Anatomy(weights)


def _positions(given: Any) -> tuple[int, ...] | None:
    if given is None:
        return None
    positions = tuple(given) if isinstance(given, Sequence) else (given,)
    if not all(type(position) is int and position >= 0 for position in positions):
        raise TypeError(f"`weight_argnums` takes positions of arguments, not {given!r}")
    return positions


def _replaced_function(
    replacement: Replacement, function: Callable[..., Any], describe: Describe
) -> Callable[..., Any]:
    return functools.partial(Rewriter(replacement).call, function, describe)


def _flatten(tree: ReplacedTree) -> tuple[list[tuple[Any, Any]], Any]:
    original = tree._members.original
    children, structure = jax.tree_util.tree_flatten_with_path(
        original, is_leaf=lambda node: node is not original
    )
    return [(key, child) for (key,), child in children], (structure, tree._members.settings)


def _unflatten(static: Any, children: Sequence[Any]) -> ReplacedTree:
    structure, settings = static
    return ReplacedTree(_Members(structure.unflatten(children), *settings))


jax.tree_util.register_pytree_with_keys(ReplacedTree, _flatten, _unflatten)
