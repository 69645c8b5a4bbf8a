"""Adds rehearsals of the branches and loops that assign variables. `rehearsal` runs them.

So after `total = 0` and a loop that adds floats to it, `total` is a float even if the loop was
empty; `j = -1`, which a branch might have changed, is no longer a constant; and what a scan carries
has one type from its first iteration on.
"""

from __future__ import annotations

import ast
import copy

from opwright._reference.nodes import CONTROL, at, call

_Branching = ast.If | ast.For | ast.While
_Assignment = ast.Assign | ast.AugAssign | ast.AnnAssign


def with_settling(block: list[ast.stmt], function: ast.FunctionDef) -> list[ast.stmt]:
    statements: list[ast.stmt] = []
    for statement in block:
        if isinstance(statement, _Branching):
            statements += _settled(statement, function)
        else:
            statements.append(statement)
    return statements


def _settled(statement: _Branching, function: ast.FunctionDef) -> list[ast.stmt]:
    names = _assigned(statement)
    last_line = statement.end_lineno or statement.lineno
    read_later = {node.id for node in _reads(function) if node.lineno > last_line}
    read_within = {node.id for node in _reads(statement)}
    escaping = [name for name in names if name in read_later]
    before, each, after = "", "", ""
    if not isinstance(statement, ast.If) and read_within.intersection(names):
        types = f"_carried_{statement.lineno}"
        before = f"{types} = {_rehearsal('carried', names)}\n"
        each = after = "".join(
            f"if {name!r} in {types}: {name} = {CONTROL}.carry({name}, {types}[{name!r}])\n"
            for name in names
        )
    leading = [_rehearser(statement, names, is_ahead=True)] if before else []
    trailing = [_rehearser(statement, names, is_ahead=False)] if escaping else []
    if escaping:
        after += f"_settled = {_rehearsal('settled', names)}\n"
        after += "".join(f"if {n!r} in _settled: {n} = _settled[{n!r}]\n" for n in escaping)
    if isinstance(statement, ast.While):
        rounds = f"_rounds_{statement.lineno}"
        before += f"{rounds} = {CONTROL}.Rounds()\n"
        # The test reads what is carried, before the body does.
        before += each
        statement.test = at(call("go_on", statement.test, on=rounds), statement.test)

    statement.body = _parsed(each, statement) + with_settling(statement.body, function)
    statement.orelse = with_settling(statement.orelse, function)
    return [*leading, *_parsed(before, statement), statement, *trailing, *_parsed(after, statement)]


def _rehearsal(function: str, names: list[str]) -> str:
    return f"{CONTROL}.{function}({CONTROL}.scope(), {tuple(names)!r}, _rehearse)"


def _parsed(text: str, statement: ast.stmt) -> list[ast.stmt]:
    return _on_first_line(ast.parse(text), statement).body


def _on_first_line(module: ast.Module, statement: ast.stmt) -> ast.Module:
    """Which keeps new code clear of the breakpoints within the statement."""
    for node in ast.walk(module):
        vars(node).pop("lineno", None)
    return at(module, statement)


def _reads(node: ast.AST) -> list[ast.Name]:
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return [name for name in names if isinstance(name.ctx, ast.Load)]


def _names_stored(node: ast.AST) -> list[str]:
    names = (part for part in ast.walk(node) if isinstance(part, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def _assigned(statement: ast.stmt) -> list[str]:
    inside = list(ast.walk(statement))
    if any(isinstance(node, ast.Attribute) and node.attr == "pop" for node in inside):
        return []  # A rehearsal would pop again.
    assignments = (node for node in inside if isinstance(node, _Assignment))
    return sorted({name for node in assignments for name in _names_stored(node)})


def _rehearser(statement: _Branching, names: list[str], is_ahead: bool) -> ast.stmt:
    """The function `_rehearse`. Ahead of a loop, it does nothing unless that is a scan."""
    module = ast.parse(f"def _rehearse(_rehearsal, {', '.join(names)}): pass")
    function, statement = module.body[0], copy.deepcopy(statement)
    assert isinstance(function, ast.FunctionDef)
    body = _rehearsed([statement], names, set())
    is_scan = _is_scan(copy.deepcopy(statement))
    function.body = [ast.If(is_scan, body, [])] if is_ahead else body
    return _on_first_line(module, statement).body[0]


def _is_scan(loop: ast.stmt) -> ast.expr:
    if isinstance(loop, ast.For):
        return call("is_scan", *_sources(loop.iter), on="_rehearsal")
    assert isinstance(loop, ast.While | ast.If)
    if any(isinstance(node, ast.Break | ast.Return) for node in ast.walk(loop)):
        return ast.Constant(True)
    return call("is_scan", loop.test, on="_rehearsal")


def _sources(iterable: ast.expr) -> list[ast.expr]:
    """The ranges, arrays and extents from which a loop takes its count."""
    if isinstance(iterable, ast.Call):
        name = ast.unparse(iterable.func).rpartition(".")[2]
        if name in ("grid", "zip", "reversed", "enumerate"):
            arguments = iterable.args[:1] if name == "enumerate" else iterable.args
            return [source for argument in arguments for source in _sources(argument)]
    return [iterable]


def _rehearsed(block: list[ast.stmt], names: list[str], overwritten: set[str]) -> list[ast.stmt]:
    """The block with only its assignments to variables, and with both sides of each branch.

    What it gives to a variable that is `overwritten` after it does not last, and so is not noted.
    """
    kept: list[ast.stmt] = []
    overwritten = set(overwritten)
    for node in reversed(block):
        if isinstance(node, ast.Break | ast.Continue):
            overwritten.clear()
        elif isinstance(node, _Branching):
            kept[:0] = _rehearsed_branches(node, names, overwritten)
        elif isinstance(node, _Assignment) and _only_binds(node):
            lasting = set(_names_stored(node)) - overwritten
            kept[:0] = [_as_binding(node), *_notes(lasting, names)]
            overwritten |= lasting
    return [ast.Pass(), *kept]


def _rehearsed_branches(
    node: _Branching, names: list[str], overwritten: set[str]
) -> list[ast.stmt]:
    def enters(test: ast.expr, side: bool) -> ast.expr:
        return call("enters", copy.deepcopy(test), ast.Constant(side), on="_rehearsal")

    body, orelse = (_rehearsed(part, names, overwritten) for part in (node.body, node.orelse))
    if isinstance(node, ast.For):
        is_scan = ast.Expr(_is_scan(copy.deepcopy(node)))
        return [is_scan, ast.For(node.target, node.iter, body, []), *orelse]
    return [ast.If(enters(node.test, True), body, []), ast.If(enters(node.test, False), orelse, [])]


def _only_binds(node: ast.stmt) -> bool:
    subscripts = (part for part in ast.walk(node) if isinstance(part, ast.Subscript))
    return not any(isinstance(subscript.ctx, ast.Store) for subscript in subscripts)


def _as_binding(node: _Assignment) -> ast.stmt:
    """`x += e` would change an array or a list in place."""
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        value = ast.BinOp(ast.Name(node.target.id, ast.Load()), node.op, node.value)
        return ast.Assign([node.target], call("updated", value.left, value, on="_rehearsal"))
    return node


def _notes(stored: set[str], names: list[str]) -> list[ast.stmt]:
    return [
        ast.Expr(call("note", ast.Constant(position), ast.Name(name, ast.Load()), on="_rehearsal"))
        for position, name in enumerate(names)
        if name in stored
    ]
