"""Tells which layer an equation belongs to, and which of its inputs are computed from weights."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from opwright._stock_layers import CONSTANT, WEIGHT, Anatomy, Origin, joined, owner_of

_MARK = "opwright_layer_"


def is_tree(value: Any) -> bool:
    return not jax.tree_util.all_leaves([value])


def is_array(value: Any) -> bool:
    is_numpy = isinstance(value, np.ndarray) and value.dtype.kind not in "OSU"
    return is_numpy or isinstance(value, jax.Array)


def weights_in(tree: Any, path: str) -> list[tuple[Any, str]]:
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return [(leaf, joined(path, owner_of(_names(keys)))) for keys, leaf in leaves if is_array(leaf)]


def path_to(part: Any, tree: Any) -> str:
    leaves = jax.tree_util.tree_leaves_with_path(tree, is_leaf=lambda node: node is part)
    return next((joined(*_names(keys)) for keys, leaf in leaves if leaf is part), "")


def _names(keys: Sequence[Any]) -> list[str]:
    return [jax.tree_util.keystr((key,), simple=True) for key in keys]


def with_jax_arrays(argument: Any) -> Any:
    """JAX makes a new constant at each use of a NumPy array, and floats would pass for weights.

    An argument that has none is not rebuilt, as it may be a model that the call changes.
    """

    def is_numpy(leaf: Any) -> bool:
        return isinstance(leaf, np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)

    if not any(map(is_numpy, jax.tree.leaves(argument))):
        return argument
    return jax.tree.map(lambda leaf: jnp.asarray(leaf) if is_numpy(leaf) else leaf, argument)


def origins_in(anatomy: Anatomy, arguments: Any) -> Callable[[Any], Origin]:
    """The origin of each array that a call's trace captures.

    One that the function closes over counts as a weight, unless all the layers are known.
    """
    known: dict[int, Origin] = dict.fromkeys(map(id, jax.tree.leaves(arguments)))
    for weight, owner in anatomy.weights:
        known[id(weight)] = (known.get(id(weight)) or frozenset()) | {owner}

    def origin_of(array: Any) -> Origin:
        if id(array) in known:
            return known[id(array)]
        if np.ndim(array) == 0 or anatomy.paths:
            return CONSTANT
        return WEIGHT if jnp.issubdtype(array.dtype, jnp.floating) else None

    return origin_of


def mark(layer: int) -> contextlib.AbstractContextManager[Any]:
    scope: contextlib.AbstractContextManager[Any] = jax.named_scope(f"{_MARK}{layer}")
    return scope


def layer_of(equation: JaxprEqn, outer: str, paths: Mapping[int, str]) -> str:
    """By the marks of the layers in `paths`, or if there are none, by named scopes."""
    names = [s.name for s in equation.source_info.name_stack.stack if type(s).__name__ == "Scope"]
    if not paths:
        return joined(outer, *filter(_names_a_layer, names))
    marked = [int(name.removeprefix(_MARK)) for name in names if name.startswith(_MARK)]
    return next((paths[layer] for layer in reversed(marked) if layer in paths), outer)


def _names_a_layer(scope: str) -> bool:
    """`einsum` makes a scope of its equation, and Equinox one of each layer's class."""
    return not scope.startswith(("opwright_", "eqx.")) and "," not in scope and "->" not in scope


def passed_inside(equation: JaxprEqn, parameter: str, origins: list[Origin]) -> list[Origin] | None:
    """The origins of the inputs of the jaxprs in one parameter. What a loop carries is data."""
    given = equation.params
    match equation.primitive.name:
        case "cond":
            return origins[1:]
        case "scan" if "num_carry" in given:
            first, count = given["num_consts"], given["num_carry"]
            return [*origins[:first], *[None] * count, *origins[first + count :]]
        case "while":
            middle = given["cond_nconsts"]
            end = middle + given["body_nconsts"]
            fixed = origins[:middle] if parameter == "cond_jaxpr" else origins[middle:end]
            return [*fixed, *[None] * (len(origins) - end)]
    return origins if parameter in ("jaxpr", "call_jaxpr") else None
