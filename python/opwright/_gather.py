"""Collects an op, and all that it uses, into one self-contained module.

Names are resolved to the objects that they stand for now, so it does not matter how or from where
the user's files imported them. Each object becomes one top-level entity of the new module.
"""

from __future__ import annotations

import ast
import builtins
import math
import sys
import typing
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from opwright import lang
from opwright._bindings import UNDEFINED, Bindings
from opwright._definition import (
    Definition,
    OpDefinition,
    Use,
    body_uses,
    defaults_of,
    definition_of,
    parameters_of,
    uses_in,
)
from opwright._dtypes import as_dtype
from opwright._entities import (
    Constant,
    Edit,
    Entity,
    Foreign,
    Function,
    Imported,
    Text,
    assign_names,
    write_module,
)
from opwright._errors import CompileError
from opwright._reference import library_builtins
from opwright._source import Place, Source


@dataclass(frozen=True)
class Gathered:
    source: Source
    name: str
    """What the text calls the op or function."""
    foreign: dict[str, object]
    """The values, by name, that the text uses and cannot spell."""
    refusal: CompileError | None = None
    """The complaint about the first of those."""
    bindings: Bindings = field(default_factory=Bindings)
    helpers: dict[int, tuple[CodeType, tuple[str, ...]]] = field(default_factory=dict)
    """Each helper's code and the lines of its file, by the code's `id`."""


def gather(root: OpDefinition | Definition, earlier: Gathered | None = None) -> Gathered:
    """`earlier` is the same root's, from before a name was rebound."""
    return _Gatherer(root, earlier).finish()


class _Gatherer:
    def __init__(self, root: OpDefinition | Definition, earlier: Gathered | None) -> None:
        definition = root.definition if isinstance(root, OpDefinition) else root
        self._entities: dict[Hashable, Entity] = {}
        self._reserved: set[str] = {"float"}
        # A file may have been edited or reloaded since, so then only known code has known lines.
        self._lines = {} if earlier else {definition.file: definition.lines}
        self._earlier_helpers = earlier.helpers if earlier else {}
        self._helpers: dict[int, tuple[CodeType, tuple[str, ...]]] = {}
        self._bindings = Bindings()
        self._postpone_annotations = False
        self._refusal: CompileError | None = None
        self._place = definition.start_of(definition.node)
        self._root = self._function(root, definition.function.__name__)

    def finish(self) -> Gathered:
        entities = list(self._entities.values())
        imports_first = sorted(entities, key=lambda entity: not isinstance(entity, Imported))
        others = [entity for entity in imports_first if entity is not self._root]
        assign_names([self._root, *others], self._reserved)
        foreign = {e.name: e.value for e in entities if isinstance(e, Foreign)}
        source = write_module(entities, self._postpone_annotations)
        return Gathered(
            source, self._root.name, foreign, self._refusal, self._bindings, self._helpers
        )

    def _intern(self, key: Hashable, make: Callable[[Place], Entity]) -> Entity:
        if key not in self._entities:
            self._entities[key] = make(self._place)
        return self._entities[key]

    def _import(self, module: str, name: str) -> Entity:
        return self._intern((module, name), lambda place: Imported(name, place, module, name))

    def _function(self, given: OpDefinition | Definition, name: str) -> Entity:
        definition = given.definition if isinstance(given, OpDefinition) else given
        key = id(given) if isinstance(given, OpDefinition) else id(definition.function)
        if key in self._entities:
            return self._entities[key]
        name = getattr(definition.node, "name", name if name.isidentifier() else "function")
        function = self._entities[key] = Function(name, self._place, definition)
        if isinstance(given, OpDefinition):
            self._decorate(function, given.gradient)
        self._spell_defaults(function)
        self._spell_annotations(function)
        for use in body_uses(definition.node):
            self._spell_use(function, use)
        return function

    def _decorate(self, function: Function, gradient: object) -> None:
        package = self._intern("opwright", lambda place: Imported("ow", place, "opwright", None))
        function.decorator = [package, ".op"]
        if gradient is not None:
            entity = self._named(gradient, f"{function.name}_gradient")
            if entity is None:
                raise TypeError(f"the gradient of `{function.name}` must be a function or an op")
            function.decorator += ["(gradient=", entity, ")"]
            function.prerequisites.append(entity)

    def _named(self, value: object, name: str) -> Entity | None:
        """The entity of a value that has a name of its own."""
        value = without_numba(value)
        dtype = as_dtype(value)
        if exported := _lang_name(dtype or value):
            return self._import("opwright.lang", exported)
        if getattr(value, "__self__", None) is math:
            return self._import("math", getattr(value, "__name__", name))
        if value is not None and value is getattr(sys.modules.get("numba"), "prange", None):
            return self._import("numba", "prange")
        if isinstance(value, FunctionType) and value.__module__ == library_builtins.__name__:
            return self._import(value.__module__, value.__name__)
        if isinstance(value, bytes) and (module := _library_module_of(value, name)):
            return self._import(module, name)
        library = sys.modules.get("opwright.ops")
        marked = getattr(value, "_definition", None) if callable(value) else None
        if isinstance(marked, OpDefinition):
            own_name = marked.definition.function.__name__
            if getattr(library, own_name, None) is value:
                return self._import("opwright.ops", own_name)
            return self._function(marked, name)
        if isinstance(value, FunctionType) and not _is_standard(value):
            return self._function(self._helper(value), name)
        return None

    def _in_numpy(self, value: object, name: str) -> Text | None:
        """The compiler says so if an op reaches a function of NumPy's that it lacks."""
        if as_dtype(value) or (path := _path_in_numpy(value, name)) is None:
            return None
        return [self._intern("numpy", lambda place: Imported("np", place, "numpy", None)), path]

    def _helper(self, function: FunctionType) -> Definition:
        code = function.__code__
        _, lines = self._earlier_helpers.get(id(code), (code, self._lines.get(code.co_filename)))
        definition = Definition(function, lines) if lines else definition_of(function)
        self._helpers[id(code)] = code, definition.lines
        for replaced_by_autoreload in ("__code__", "__defaults__"):
            self._bindings.attribute(function, replaced_by_autoreload)
        return definition

    def _literal(self, value: object) -> Text | None:
        if isinstance(value, np.uint32 | np.uint64):  # These wrap, as an int would not.
            return [self._import("opwright.lang", value.dtype.name), f"({value})"]
        if isinstance(value, np.generic) and value.dtype.kind in "biuf":
            value = value.item()
        if isinstance(value, float):
            return [float.__repr__(value) if math.isfinite(value) else f'float("{value}")']
        for kind in (type(None), bool, int, str, bytes):
            if isinstance(value, kind):
                return [kind.__repr__(value)]  # type: ignore[call-arg]
        if isinstance(value, tuple | list | range):
            return self._sequence(value)
        entity = self._named(value, "function")
        return self._in_numpy(value, "") if entity is None else [entity]

    def _sequence(self, items: Sequence[object]) -> Text | None:
        text: Text = []
        for item in items:
            literal = self._literal(item)
            if literal is None:
                return None
            text += [", ", *literal] if text else literal
        if isinstance(items, list):
            return ["[", *text, "]"]
        return ["(", *text, ",)" if len(items) == 1 else ")"]

    def _entity(self, value: object, name: str, definition: Definition, node: ast.expr) -> Entity:
        if entity := self._named(value, name):
            return entity
        if literal := self._literal(value):
            return self._intern((name, *literal), lambda place: Constant(name, place, literal))
        if self._refusal is None:
            self._refusal = definition.error_at(node, _why_refused(value, ast.unparse(node)))
        return self._intern(id(value), lambda place: Foreign(name, place, value))

    def _spell_use(self, function: Function, use: Use) -> None:
        definition = function.definition
        value, node, name = self._bindings.resolve(definition.function, use)
        self._place = definition.start_of(node)
        if name == use.name and value is getattr(builtins, name, None) is not None:
            self._reserved.add(name)
            return
        if use.is_annotation:
            # An enclosing function's names are gone, if only annotations used them.
            name = use.attributes[-1].attr if use.attributes else name
            if value is UNDEFINED and name in lang.__all__:
                value, node = getattr(lang, name), [use.root, *use.attributes][-1]
            if not _lang_name(value):
                self._postpone_annotations = True
                return
        if value is UNDEFINED:
            self._reserved.add(use.name)  # The compiler reports it, should it be reached.
            return
        text = self._in_numpy(value, name) or [self._entity(value, name, definition, node)]
        assert isinstance(text[0], Entity)
        text[0].shadowed |= use.local_names
        _replace(function, node, text)

    def _spell_defaults(self, function: Function) -> None:
        """Python evaluated them at the `def`, perhaps from names that have changed or gone."""
        definition, given = function.definition, function.definition.function
        values = [*(given.__defaults__ or ()), *(given.__kwdefaults__ or {}).values()]
        for node, value in zip(defaults_of(definition.node), values, strict=True):
            if any(uses_in(node, frozenset())):
                text = self._literal(value) or [self._entity(value, "default", definition, node)]
                function.prerequisites += [part for part in text if isinstance(part, Entity)]
                _replace(function, node, text)

    def _spell_annotations(self, function: Function) -> None:
        node, given = function.definition.node, function.definition.function
        annotations = {parameter.arg: parameter.annotation for parameter in parameters_of(node)}
        for name, annotation in {**annotations, "return": getattr(node, "returns", None)}.items():
            if annotation is None:
                continue
            if spelling := _tensor_annotation(given, name):
                tensor = self._import("opwright.lang", "Tensor")
                _replace(function, annotation, [spelling[0], tensor, spelling[1]])
                continue
            for use in uses_in(annotation, frozenset(), is_annotation=True):
                self._spell_use(function, use)


def _replace(function: Function, node: ast.expr, text: Text) -> None:
    definition = function.definition
    function.edits.append(Edit(definition.start_of(node), definition.end_of(node), text))


def _lang_name(value: object) -> str | None:
    return next((name for name in lang.__all__ if getattr(lang, name) is value), None)


def without_numba(value: Any) -> Any:
    """The function that Numba was given, if `value` is what Numba made of it."""
    is_numbas = type(value).__module__.startswith("numba.")
    return getattr(value, "py_func", value) if is_numbas else value


def _path_in_numpy(value: object, name: str) -> str | None:
    """Such as ".linalg.norm". `name` is how the text spells its last part."""
    if isinstance(value, float | None):
        return None
    for module in ("", ".linalg", ".lib.stride_tricks", ".random", ".fft"):
        members = getattr(sys.modules.get(f"numpy{module}"), "__dict__", {})
        for key in (name, getattr(value, "__name__", None)):
            if isinstance(key, str) and members.get(key) is value:
                return f"{module}.{key}"
    return None


def _library_module_of(table: bytes, name: str) -> str | None:
    """A table of the library is far too long to copy."""
    modules = [key for key in list(sys.modules) if key.startswith("opwright.ops.")]
    return next((key for key in sorted(modules) if vars(sys.modules[key]).get(name) is table), None)


def _is_standard(function: FunctionType) -> bool:
    """Whether it is from a package that is certainly not written in the language."""
    package = (function.__module__ or "").partition(".")[0]
    file = function.__code__.co_filename
    in_library = file.startswith(("<frozen", sys.base_prefix)) and "site-packages" not in file
    return package in ("numpy", "scipy") or (package in sys.stdlib_module_names and in_library)


def _tensor_annotation(function: FunctionType, name: str) -> tuple[str, str] | None:
    """What goes before and after `Tensor`, whichever alias or `typing` form the user chose."""
    annotation = function.__annotations__.get(name)
    try:
        while isinstance(annotation, str):
            annotation = eval(annotation, function.__globals__, {"Tensor": lang.Tensor})
    except (NameError, AttributeError, SyntaxError, TypeError):
        return None
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is lang.Tensor:
        return "", ""
    if origin in (list, Sequence) and arguments == (lang.Tensor,):
        return "list[", "]"
    if origin is not tuple and arguments in ((lang.Tensor, type(None)), (type(None), lang.Tensor)):
        return "", " | None"
    return None


def _why_refused(value: object, spelling: str) -> str:
    name = getattr(value, "__name__", None)
    if name in lang.__all__:
        return f"`{spelling}` is not part of the language; use `{name}` from opwright.lang"
    if isinstance(value, np.ndarray):
        return f"`{spelling}` is an array from outside the op; pass it as an argument"
    if callable(value):
        return (
            f"`{spelling}` is not part of the language; an op can call opwright.lang, other ops, "
            "and functions that are written in the language"
        )
    return (
        f"`{spelling}` is a {type(value).__name__}, which an op cannot use; a constant is None, a "
        "bool, an int, a float, a str, a dtype, or a tuple of them"
    )
