"""Which layer of a stock model a product belongs to, and which of its operands is a weight."""

from __future__ import annotations

import contextlib
import difflib
import fnmatch
import functools
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from opwright._report import Side

Patterns: TypeAlias = str | Iterable[str]

# What a tensor is computed from: the weights of these layers, and constants. None stands for data,
# and for whatever has been through a product.
Origin: TypeAlias = frozenset[str] | None
CONSTANT: Origin = frozenset()
WEIGHT: Origin = frozenset([""])

_Context: TypeAlias = contextlib.AbstractContextManager[Any]
# Gives a scope that leaves a layer's id on all that is traced within it.
Mark: TypeAlias = Callable[[int], _Context]

# A layer's own names for its weight, and for the box that holds it.
_WEIGHT_NAMES = ("embedding", "kernel", "raw_value", "value", "w", "weight")


class Anatomy(NamedTuple):
    """What is known of a model before a call."""

    weights: Sequence[tuple[Any, str]] = ()
    """Each with the path of its layer, or ""."""
    paths: Mapping[int, str] = {}
    """Of the layers, by their ids, if the framework can tell when one is called."""
    marking: Callable[[Mark], _Context] = lambda _: contextlib.nullcontext()
    """Gives a scope in which each call of one of those layers is marked."""


# From the positional arguments of a call.
Describe: TypeAlias = Callable[[tuple[Any, ...]], Anatomy]


def derived_from(inputs: Iterable[tuple[Origin, bool]]) -> Origin:
    """From each input's origin, and whether it is a float scalar, which may scale a weight."""
    owners: frozenset[str] = frozenset()
    is_scaled = False
    for origin, is_scalar in inputs:
        if origin is not None:
            owners |= origin
        elif is_scalar:
            is_scaled = True
        else:
            return None
    return None if is_scaled and not owners else owners


def weight_of(a: Origin, b: Origin) -> Side | None:
    return "b" if b else "a" if a else None


def owner_of(keys: Sequence[object]) -> str:
    """The path of a weight's layer, from the keys that lead to the weight."""
    names = [str(key) for key in keys]
    while names and names[-1] in _WEIGHT_NAMES:
        names.pop()
    return "/".join(names)


def owner_within(layer: str, origins: Iterable[Origin]) -> str:
    """A layer may use the weight of one inside it without calling that, as attention layers do."""
    named = (owner for origin in origins for owner in origin or () if owner)
    owners = {owner for owner in named if layer in _enclosing(owner)}
    return owners.pop() if len(owners) == 1 else layer


def joined(*paths: str) -> str:
    return "/".join(path for path in paths if path)


class Choice:
    """The layers that `only` and `skip` leave to `fn`."""

    def __init__(self, only: Patterns | None, skip: Patterns) -> None:
        self._only = None if only is None else _patterns("only", only)
        self._skip = _patterns("skip", skip)
        self._unchecked = {*(self._only or ()), *self._skip}
        self._taken: dict[str, bool] = {}

    def takes(self, layer: str) -> bool:
        if layer not in self._taken:
            is_wanted = self._only is None or any(_covers(p, layer) for p in self._only)
            self._taken[layer] = is_wanted and not any(_covers(p, layer) for p in self._skip)
        return self._taken[layer]

    def require_matches(self, layers: Collection[str]) -> None:
        """For a model whose layers are known before it runs."""
        if complaint := self._check(layers):
            raise ValueError(complaint)

    def warn_unless_matched(self) -> None:
        """For any other, after its first call."""
        if complaint := self._check(list(self._taken)):
            warnings.warn(complaint, stacklevel=3)

    def _check(self, layers: Collection[str]) -> str | None:
        patterns, self._unchecked = self._unchecked, set()
        for pattern in sorted(patterns):
            if not any(_covers(pattern, layer) for layer in layers):
                nearest = difflib.get_close_matches(pattern, [*filter(None, layers)], cutoff=0)
                hint = f"the nearest paths are {nearest}" if nearest else "no layer has a path"
                return f"{pattern!r}, in `only` or `skip`, matches no layer; {hint}"
        return None


def _patterns(name: str, given: Patterns) -> list[str]:
    many = isinstance(given, Iterable) and not isinstance(given, str)
    items: list[Any] = list(given) if many else [given]
    for item in items:
        if not isinstance(item, str):
            raise TypeError(f"`{name}` takes patterns of layers' paths, not {type(item).__name__}")
    return items


def _covers(pattern: str, layer: str) -> bool:
    return any(path == pattern or fnmatch.fnmatchcase(path, pattern) for path in _enclosing(layer))


@functools.lru_cache(maxsize=4096)
def _enclosing(layer: str) -> tuple[str, ...]:
    """The paths of a layer and of all that hold it."""
    return "", *(layer[: found.start()] for found in re.finditer("[./]", layer)), layer
