"""The top-level names of a gathered module, and how they are written out as one text."""

from __future__ import annotations

import ast
import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from opwright._definition import Definition
from opwright._source import Place, Source, SourceWriter

_NAME = re.compile(r"(?:\w|[^\x00-\x7f])+")


@dataclass(eq=False)
class Entity:
    name: str
    """The name that it would like, until `assign_names` settles it."""
    place: Place
    """Where it was first used."""
    shadowed: set[str] = field(default_factory=set, kw_only=True)
    """The local names in force wherever it is used, none of which it can take."""


Text: TypeAlias = list["str | Entity"]


@dataclass(eq=False)
class Imported(Entity):
    module: str
    exported_name: str | None
    """None for the module itself."""


@dataclass(eq=False)
class Constant(Entity):
    value: Text


@dataclass(eq=False)
class Foreign(Entity):
    """A value that the language lacks. `op.reference` can use it, and the compiler cannot."""

    value: object


@dataclass(frozen=True)
class Edit:
    start: Place
    end: Place
    replacement: Text


@dataclass(eq=False)
class Function(Entity):
    definition: Definition
    decorator: Text = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    prerequisites: list[Entity] = field(default_factory=list)
    """What its decorator and defaults name, which Python needs defined first."""


def assign_names(entities: Iterable[Entity], reserved: set[str]) -> None:
    """Gives each a name of its own. Earlier ones get first choice."""
    taken = set(reserved)
    for entity in entities:
        numbered = (f"{entity.name}_{number}" for number in itertools.count(2))
        candidates = itertools.chain([entity.name], numbered)
        entity.name = next(c for c in candidates if c not in taken and c not in entity.shadowed)
        taken.add(entity.name)


def write_module(entities: list[Entity], postpone_annotations: bool) -> Source:
    writer = SourceWriter()
    imports = [entity for entity in entities if isinstance(entity, Imported)]
    if postpone_annotations:
        writer.write("from __future__ import annotations\n\n", [*imports, *entities][0].place)
    for module in sorted({entity.module for entity in imports}):
        names = [entity for entity in imports if entity.module == module]
        writer.write(_import_statement(module, names), names[0].place)
    previous: Entity | None = None
    for entity in _in_order_of_definition(entities):
        if isinstance(entity, Function):
            writer.write("\n\n", entity.place)
            _write_function(writer, entity)
        elif isinstance(entity, Constant):
            if not isinstance(previous, Constant):
                writer.write("\n\n" if previous else "\n", entity.place)
            writer.write(f"{entity.name} = {_spell(entity.value)}\n", entity.place)
        previous = entity
    return writer.finish()


def _spell(text: Text) -> str:
    return "".join(part if isinstance(part, str) else part.name for part in text)


def _import_statement(module: str, entities: list[Imported]) -> str:
    if entities[0].exported_name is None:
        return f"import {module} as {entities[0].name}\n"
    names = sorted(
        e.name if e.name == e.exported_name else f"{e.exported_name} as {e.name}" for e in entities
    )
    return f"from {module} import {', '.join(names)}\n"


def _in_order_of_definition(entities: list[Entity]) -> list[Entity]:
    """Constants and then functions, callees first, but each after its prerequisites."""
    ordered: dict[Entity, None] = {}

    def visit(entity: Entity) -> None:
        if isinstance(entity, Constant | Function) and entity not in ordered:
            needs = entity.value if isinstance(entity, Constant) else entity.prerequisites
            for part in needs:
                if isinstance(part, Entity):
                    visit(part)
            ordered[entity] = None

    for entity in [*(e for e in entities if isinstance(e, Constant)), *reversed(entities)]:
        visit(entity)
    return list(ordered)


def _write_function(writer: SourceWriter, function: Function) -> None:
    definition, node = function.definition, function.definition.node
    start, end = definition.start_of(node), definition.end_of(node)
    if function.decorator:
        line = definition.function.__code__.co_firstlineno
        writer.write(f"@{_spell(function.decorator)}\n", start._replace(line=line))
    edits = list(function.edits)
    if isinstance(node, ast.Lambda):
        opening, closing = ("", "") if start.line == end.line else ("(", ")")
        edits += [Edit(start, start, [function, " = ", opening]), Edit(end, end, [closing])]
    else:
        header = re.compile(r"def\s+[^\s(\[\\]+").match(
            definition.lines[start.line - 1], start.column
        )
        if header:
            edits.append(Edit(start, start._replace(column=header.end()), ["def ", function]))
    edits += [
        edit
        for edit in _normalised_names(definition)
        if not any(other.start <= edit.start < other.end for other in edits)
    ]
    cursor = start
    for edit in sorted(edits, key=lambda edit: edit.start):
        _copy(writer, definition, cursor, edit.start)
        writer.write(_spell(edit.replacement), edit.start)
        cursor = edit.end
    _copy(writer, definition, cursor, end)
    writer.write("\n", end)


def _normalised_names(definition: Definition) -> Iterator[Edit]:
    """Python reads names in Unicode's form NFKC, where a micro sign is a mu. The core does not."""
    if all(map(str.isascii, definition.lines)):
        return
    for node in ast.walk(definition.node):
        if not isinstance(node, ast.Name | ast.arg | ast.keyword):
            continue
        name, start = node.id if isinstance(node, ast.Name) else node.arg, definition.start_of(node)
        written = _NAME.match(definition.lines[start.line - 1], start.column)
        if name and written and written[0] != name == unicodedata.normalize("NFKC", written[0]):
            yield Edit(start, start._replace(column=written.end()), [name])


def _copy(writer: SourceWriter, definition: Definition, start: Place, end: Place) -> None:
    """Copies a range of the file, less the indentation of the `def`."""
    node = definition.node
    margin = definition.lines[node.lineno - 1][: definition.start_of(node).column]
    for number in range(start.line, end.line + 1):
        line = definition.lines[number - 1]
        first = start.column if number == start.line else 0
        is_indented = margin and number > start.line and line.startswith(margin)
        if is_indented and not _continues_string(node, number):
            first = len(margin)
        last = end.column if number == end.line else len(line)
        writer.write(line[first:last], Place(definition.file, number, first))


def _continues_string(function: ast.FunctionDef | ast.Lambda, line: int) -> bool:
    """Whether the line's leading blanks are part of a string. A docstring's do not matter."""
    statements = function.body if isinstance(function.body, list) else [function.body]
    return any(
        isinstance(node, ast.Constant | ast.JoinedStr)
        and node.lineno < line <= (node.end_lineno or 0)
        for statement in statements
        if statement.lineno < line <= (statement.end_lineno or 0)
        and not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        for node in ast.walk(statement)
    )
