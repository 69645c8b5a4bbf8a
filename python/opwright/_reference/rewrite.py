"""Rewrites the few constructs whose meaning in the language is not CPython's.

Arithmetic needs none, as values bring their own. Every node keeps its line, for tracebacks and pdb.
"""

from __future__ import annotations

import ast
import copy
from typing import TypeVar

CONTROL = "_opwright"
"""The name under which rewritten code finds the module `control`."""

_Node = TypeVar("_Node", bound=ast.AST)


def rewrite(statement: ast.stmt) -> ast.Module:
    module = ast.Module([statement], type_ignores=[])
    for function in [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]:
        function.body = _with_settling(function.body, function)
    rewritten: ast.Module = _Expressions().visit(module)
    return ast.fix_missing_locations(rewritten)


def _at(node: _Node, original: ast.expr | ast.stmt) -> _Node:
    """Puts the new parts of a node at the start of `original`."""
    for part in ast.walk(node):
        if "lineno" in part._attributes and not hasattr(part, "lineno"):
            line, column = original.lineno, original.col_offset
            vars(part).update(
                lineno=line, end_lineno=line, col_offset=column, end_col_offset=column
            )
    return node


def _call(name: str, *arguments: ast.expr, on: str = CONTROL) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name(on, ast.Load()), name, ast.Load()), list(arguments), [])


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _delayed(expression: ast.expr) -> ast.expr:
    return ast.Lambda(_parameters(), expression)


def _wrap_candidate(target: ast.expr, value: ast.expr) -> None:
    """In `y[i] = max(y[i], e)`, `e` is compared as `y` would store it."""
    match target, value:
        case ast.Subscript(value=array), ast.Call(func=function, args=[_, _] as arguments):
            name = ast.unparse(function).rpartition(".")[2]
            texts = [ast.unparse(argument) for argument in arguments]
            if name in ("max", "min", "maximum", "minimum") and ast.unparse(target) in texts:
                other = 1 - texts.index(ast.unparse(target))
                stored = _call("as_stored", arguments[other], copy.deepcopy(array))
                arguments[other] = _at(stored, arguments[other])


class _Expressions(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        message = node.msg or ast.Constant("an assertion failed")
        failure = ast.Raise(ast.Call(ast.Name("ValueError", ast.Load()), [message], []), None)
        holds = ast.BoolOp(ast.Or(), [_call("is_probing"), node.test])
        return _at(ast.If(ast.UnaryOp(ast.Not(), holds), [failure], []), node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        _wrap_candidate(node.targets[0], node.value)
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Name) and isinstance(node.value, ast.Call):
            name = ast.Constant(node.targets[0].id)
            node.value = _at(_call("named", node.value, name), node.value)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return _at(_call("choose", node.test, _delayed(node.body), _delayed(node.orelse)), node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        name = {ast.Not: "negate", ast.Invert: "invert"}.get(type(node.op))
        return _at(_call(name, node.operand), node) if name else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1 and ast.dump(node.left) == ast.dump(node.comparators[0]):
            return _at(_call("of_equals", node, node.left), node)
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.In | ast.NotIn):
            return node
        found = _call("is_member", node.left, node.comparators[0])
        return _at(found if isinstance(node.ops[0], ast.In) else _call("negate", found), node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs = [_at(_call("passes", condition), condition) for condition in node.ifs]
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        return _at(_call("Generated", _delayed(node)), node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        self.generic_visit(node)
        return _at(_call("Listed", _delayed(node)), node)


def _with_settling(block: list[ast.stmt], function: ast.FunctionDef) -> list[ast.stmt]:
    """Follows each `if` and `for` that assigns a variable for later use with a rehearsal of it.

    So after `total = 0` and a loop that adds floats to it, `total` is a float even if the loop was
    empty; and `j = -1`, which a branch might have changed, is no longer a constant.
    """
    statements: list[ast.stmt] = []
    for statement in block:
        statements.append(statement)
        if isinstance(statement, ast.If | ast.For):
            statements += _settling(statement, _escaping(statement, function))
            statement.body = _with_settling(statement.body, function)
            statement.orelse = _with_settling(statement.orelse, function)
    return statements


def _escaping(statement: ast.stmt, function: ast.FunctionDef) -> list[str]:
    """The variables that the statement assigns, and that code after it reads."""
    inside = list(ast.walk(statement))
    if any(isinstance(node, ast.Attribute) and node.attr == "pop" for node in inside):
        return []  # A rehearsal would pop again.
    assignments = (n for n in inside if isinstance(n, ast.Assign | ast.AugAssign | ast.AnnAssign))
    assigned = {name for node in assignments for name in _names_stored(node)}
    last_line = statement.end_lineno or statement.lineno
    read_later = {
        node.id
        for node in ast.walk(function)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node.lineno > last_line
    }
    return sorted(assigned & read_later)


def _names_stored(node: ast.AST) -> list[str]:
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _settling(statement: ast.stmt, names: list[str]) -> list[ast.stmt]:
    if not names:
        return []
    variables = ", ".join(names)
    template = ast.parse(
        f"def _rehearse(_rehearsal, {variables}): pass\n"
        f"try: {variables}, = {CONTROL}.settle(({variables},), _rehearse)\n"
        "except NameError: pass"
    )
    for node in ast.walk(template):
        vars(node).pop("lineno", None)
    rehearse = template.body[0]
    assert isinstance(rehearse, ast.FunctionDef)
    rehearse.body += _rehearsed([copy.deepcopy(statement)], names)
    # A rehearsal has the statement's first line throughout, to stay clear of breakpoints in it.
    for node in ast.walk(rehearse):
        vars(node).pop("lineno", None)
    return _at(template, statement).body


def _rehearsed(block: list[ast.stmt], names: list[str]) -> list[ast.stmt]:
    """The block with only its assignments to variables, and with both sides of each branch."""
    kept: list[ast.stmt] = [ast.Pass()]
    for node in block:
        if isinstance(node, ast.If):
            for side, body in ((True, node.body), (False, node.orelse)):
                test = _call(
                    "enters", copy.deepcopy(node.test), ast.Constant(side), on="_rehearsal"
                )
                kept.append(ast.If(test, _rehearsed(body, names), []))
        elif isinstance(node, ast.For):
            kept.append(ast.For(node.target, node.iter, _rehearsed(node.body, names), []))
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
            kept += [ast.Assign([node.target], value), *_notes(node, names)]
        elif isinstance(node, ast.Assign | ast.AnnAssign) and _only_binds(node):
            kept += [node, *_notes(node, names)]
    return kept


def _only_binds(node: ast.stmt) -> bool:
    subscripts = (part for part in ast.walk(node) if isinstance(part, ast.Subscript))
    return not any(isinstance(subscript.ctx, ast.Store) for subscript in subscripts)


def _notes(assignment: ast.stmt, names: list[str]) -> list[ast.stmt]:
    stored = _names_stored(assignment)
    return [
        ast.Expr(_call("note", ast.Constant(position), ast.Name(name, ast.Load()), on="_rehearsal"))
        for position, name in enumerate(names)
        if name in stored
    ]
