"""Looks up the names that a function takes from outside, and records what they stood for."""

from __future__ import annotations

import ast
import builtins
from types import FunctionType

import numpy as np

from opwright import _core
from opwright._definition import Use

UNDEFINED = object()


class Bindings:
    def __init__(self) -> None:
        self._globals: dict[tuple[int, str], tuple[object, str, object]] = {}
        self._attributes: dict[tuple[int, str], tuple[object, str, object]] = {}

    def resolve(self, function: FunctionType, use: Use) -> tuple[object, ast.expr, str]:
        """Follows attributes through modules and other namespaces, as far as a value."""
        value, name = self._look_up(function, use.name), use.name
        node: ast.expr = use.root
        for attribute in use.attributes:
            has_methods = type(value) in (str, tuple, list, dict) or isinstance(value, np.ndarray)
            if has_methods or isinstance(value, FunctionType | np.ufunc):
                break
            if (part := self.attribute(value, attribute.attr)) is UNDEFINED:
                break
            value, node, name = part, attribute, attribute.attr
        return value, node, name

    def attribute(self, holder: object, name: str) -> object:
        try:
            value = getattr(holder, name, UNDEFINED)
        except ValueError:  # An empty cell.
            value = UNDEFINED
        self._attributes[id(holder), name] = holder, name, _snapshot(value)
        return value

    def hand_to(self, watch: _core.Watch) -> None:
        names, attributes = (
            tuple(part for entry in table.values() for part in entry)
            for table in (self._globals, self._attributes)
        )
        watch.follow(names, attributes)

    def _look_up(self, function: FunctionType, name: str) -> object:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return self.attribute(cells[name], "cell_contents")
        namespace = function.__globals__
        value = namespace.get(name, getattr(builtins, name, UNDEFINED))
        self._globals[id(namespace), name] = namespace, name, _snapshot(value)
        return value


def _snapshot(value: object) -> object:
    """The value, with a copy of each list in it."""
    if not isinstance(value, tuple | list):
        return value
    items = [_snapshot(item) for item in value]
    if isinstance(value, list):
        return items
    return value if all(a is b for a, b in zip(items, value)) else tuple(items)
