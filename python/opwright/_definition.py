"""Finds a function's source, and the names that it takes from outside itself."""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from types import FunctionType
from typing import TypeAlias

from opwright._errors import CompileError
from opwright._source import Place

FunctionNode: TypeAlias = ast.FunctionDef | ast.Lambda
_COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


@dataclass(frozen=True)
class Definition:
    function: FunctionType
    lines: tuple[str, ...]
    """The whole file, as it was when it was read."""

    @property
    def file(self) -> str:
        return self.function.__code__.co_filename

    @functools.cached_property
    def node(self) -> FunctionNode:
        code = self.function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        found = [
            node
            for node in _functions_at(self.lines, code.co_firstlineno)
            if getattr(node, "name", "<lambda>") == code.co_name
            and tuple(parameter.arg for parameter in parameters_of(node)) == names
        ]
        if len(found) == 1:
            return found[0]
        if found:
            raise _unavailable(self.function, "it shares a line with another lambda")
        raise _unavailable(self.function, "its file has changed since it was imported")

    def start_of(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword) -> Place:
        return self._place(node.lineno, node.col_offset)

    def end_of(self, node: ast.expr | ast.stmt) -> Place:
        return self._place(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def _place(self, line: int, byte: int) -> Place:
        return Place(self.file, line, len(self.lines[line - 1].encode()[:byte].decode()))

    def error_at(self, node: ast.expr, cause: str) -> CompileError:
        start, end = self.start_of(node), self.end_of(node)
        line = self.lines[start.line - 1].rstrip()
        width = (end.column if end.line == start.line else len(line)) - start.column
        lead = "".join(c if c == "\t" else " " for c in line[: start.column])
        message = f"{self.file}:{start.line}:{start.column + 1}: {cause}\n{line}\n{lead}"
        return CompileError(
            message + "^".ljust(width, "~"), self.file, start.line, start.column + 1, cause
        )


@dataclass(frozen=True)
class OpDefinition:
    """What was given to `ow.op`."""

    definition: Definition
    gradient: object


def definition_of(function: FunctionType) -> Definition:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    lines = linecache.getlines(file, function.__globals__)
    if not lines:
        raise _unavailable(function, f"Python keeps none for {file}")
    return Definition(function, tuple(lines))


def _unavailable(function: FunctionType, reason: str) -> CompileError:
    code = function.__code__
    cause = (
        f"cannot read the source of `{code.co_name}`: {reason}. Define it with `def` in a file or "
        "a notebook cell, or pass the op's text to `ow.parse`"
    )
    place = f"{code.co_filename}:{code.co_firstlineno}:1"
    return CompileError(f"{place}: {cause}", code.co_filename, code.co_firstlineno, 1, cause)


@functools.lru_cache(maxsize=32)
def _statements_of(lines: tuple[str, ...]) -> list[ast.stmt]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The import has given them already.
            return ast.parse("".join(lines)).body
    except SyntaxError:
        return []


def _first_line(node: ast.stmt | ast.Lambda) -> int:
    """The line that a code object names: the first decorator's, if there is one."""
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


def _functions_at(lines: tuple[str, ...], line: int) -> Iterator[FunctionNode]:
    for statement in _statements_of(lines):
        if _first_line(statement) <= line <= (statement.end_lineno or line):
            for node in ast.walk(statement):
                if isinstance(node, ast.FunctionDef | ast.Lambda) and _first_line(node) == line:
                    yield node


def parameters_of(node: FunctionNode) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]


def defaults_of(node: FunctionNode) -> list[ast.expr]:
    return [*node.args.defaults, *filter(None, node.args.kw_defaults)]


def annotations_of(node: FunctionNode) -> list[ast.expr]:
    annotations = [parameter.annotation for parameter in parameters_of(node)]
    return list(filter(None, [*annotations, getattr(node, "returns", None)]))


@dataclass(frozen=True)
class Use:
    """A name from outside, with the attributes taken of it: `a`, `a.b`, `a.b.c`."""

    name: str
    attributes: tuple[ast.Attribute, ...]
    root: ast.Name
    local_names: frozenset[str]
    is_annotation: bool


def body_uses(node: FunctionNode, outer: frozenset[str] = frozenset()) -> Iterator[Use]:
    body: list[ast.AST] = list(node.body) if isinstance(node.body, list) else [node.body]
    variadic = filter(None, [node.args.vararg, node.args.kwarg])
    names = {parameter.arg for parameter in [*parameters_of(node), *variadic]}
    local_names = outer.union(names, *map(_bound_by, body))
    for statement in body:
        yield from uses_in(statement, local_names)


def uses_in(node: ast.AST, local: frozenset[str], is_annotation: bool = False) -> Iterator[Use]:
    attributes: list[ast.Attribute] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node)
        node = node.value
    if isinstance(node, ast.Name):
        if node.id not in local:
            yield Use(node.id, tuple(attributes), node, local, is_annotation)
    elif isinstance(node, ast.FunctionDef | ast.Lambda):
        for default in defaults_of(node):
            yield from uses_in(default, local)
        for annotation in annotations_of(node):
            yield from uses_in(annotation, local, is_annotation=True)
        yield from body_uses(node, local)
    elif isinstance(node, _COMPREHENSIONS):
        yield from _comprehension_uses(node, node.generators, local)
    else:
        for child in ast.iter_child_nodes(node):
            annotates = isinstance(node, ast.AnnAssign) and child is node.annotation
            yield from uses_in(child, local, is_annotation or annotates)


def _comprehension_uses(
    node: ast.AST, clauses: list[ast.comprehension], outer: frozenset[str]
) -> Iterator[Use]:
    local = outer.union(*(_bound_by(clause.target) for clause in clauses))
    for clause in clauses:
        yield from uses_in(clause.iter, outer if clause is clauses[0] else local)
        for condition in clause.ifs:
            yield from uses_in(condition, local)
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.comprehension):
            yield from uses_in(child, local)


def _bound_by(node: ast.AST) -> set[str]:
    """The names that `node` binds in the scope around it."""
    if isinstance(node, ast.Name):
        return set() if isinstance(node.ctx, ast.Load) else {node.id}
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]}
    if isinstance(node, ast.Lambda | ast.comprehension):
        return set()
    return set().union(*map(_bound_by, ast.iter_child_nodes(node)))
