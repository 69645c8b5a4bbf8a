"""Rewrites the few constructs whose meaning in the language is not CPython's.

Arithmetic needs none, as values bring their own. Every node keeps its line, for tracebacks and pdb.
"""

from __future__ import annotations

import ast
import copy

from opwright._reference.nodes import at, call
from opwright._reference.settling import with_settling


def rewrite(statement: ast.stmt) -> ast.Module:
    module = ast.Module([statement], type_ignores=[])
    for function in [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]:
        function.body = with_settling(function.body, function)
    rewritten: ast.Module = _Expressions().visit(module)
    return ast.fix_missing_locations(rewritten)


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
                stored = call("as_stored", arguments[other], copy.deepcopy(array))
                arguments[other] = at(stored, arguments[other])


class _Expressions(ast.NodeTransformer):
    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        self.generic_visit(node)
        message = node.msg or ast.Constant("an assertion failed")
        failure = ast.Raise(ast.Call(ast.Name("ValueError", ast.Load()), [message], []), None)
        holds = ast.BoolOp(ast.Or(), [call("is_probing"), node.test])
        return at(ast.If(ast.UnaryOp(ast.Not(), holds), [failure], []), node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        _wrap_candidate(node.targets[0], node.value)
        self.generic_visit(node)
        if isinstance(node.targets[0], ast.Name) and isinstance(node.value, ast.Call):
            name = ast.Constant(node.targets[0].id)
            node.value = at(call("named", node.value, name), node.value)
        return node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        return at(call("choose", node.test, _delayed(node.body), _delayed(node.orelse)), node)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        *others, value = node.values
        for first in reversed(others):
            value = call(
                "either" if isinstance(node.op, ast.Or) else "both", first, _delayed(value)
            )
        return at(value, node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        name = {ast.Not: "negate", ast.Invert: "invert"}.get(type(node.op))
        return at(call(name, node.operand), node) if name else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) == 1 and ast.dump(node.left) == ast.dump(node.comparators[0]):
            return at(call("of_equals", node, node.left), node)
        if len(node.ops) > 1 or not isinstance(node.ops[0], ast.In | ast.NotIn):
            return node
        found = call("is_member", node.left, node.comparators[0])
        return at(found if isinstance(node.ops[0], ast.In) else call("negate", found), node)

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs = [at(call("passes", condition), condition) for condition in node.ifs]
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        self.generic_visit(node)
        return at(call("Generated", _delayed(node)), node)

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        self.generic_visit(node)
        return at(call("Listed", _delayed(node)), node)
