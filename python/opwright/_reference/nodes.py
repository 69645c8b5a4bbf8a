"""Makes the nodes that rewriting adds."""

from __future__ import annotations

import ast
from typing import TypeVar

CONTROL = "_opwright"
"""The name under which rewritten code finds the module `control`."""

_Node = TypeVar("_Node", bound=ast.AST)


def at(node: _Node, original: ast.expr | ast.stmt) -> _Node:
    """Puts the new parts of a node at the start of `original`."""
    for part in ast.walk(node):
        if "lineno" in part._attributes and not hasattr(part, "lineno"):
            line, column = original.lineno, original.col_offset
            vars(part).update(
                lineno=line, end_lineno=line, col_offset=column, end_col_offset=column
            )
    return node


def call(name: str, *arguments: ast.expr, on: str = CONTROL) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(on, ast.Load()), name, ast.Load()), list(arguments), [])
