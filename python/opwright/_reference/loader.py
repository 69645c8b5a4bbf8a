"""Loads an op's text as Python, with the language's builtins, and calls it."""

from __future__ import annotations
import __future__

import ast
import functools
import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from opwright import _core
from opwright._definition import definition_of
from opwright._gather import Gathered, gather
from opwright._hosts import numpy_arguments
from opwright._reference import control
from opwright._reference.nodes import CONTROL
from opwright._reference.numpy_view import NumpyView, written_method
from opwright._reference.rewrite import rewrite
from opwright._reference.standard import BUILTINS, MATH
from opwright._reference.tensor import Tensor, as_tensor
from opwright._reference.types import FLOAT, INT, Type, converted, dtype_from
from opwright._reference.values import Scalar
from opwright._source import Source


@dataclass(frozen=True)
class Reference:
    function: Callable[..., Any]
    signature: _core.Operator

    def call(self, tensors: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
        given = self.signature.bind(*numpy_arguments(self.signature, tensors, attributes))
        kinds = self.signature.kinds.items()
        arguments = {name: _argument(given[name], name, kind) for name, kind in kinds}
        positional = [arguments.pop(name) for name, kind in kinds if kind is not _ATTRIBUTE]
        with np.errstate(all="ignore"):
            results = self.function(*positional, **arguments)
            if isinstance(results, tuple | list):
                return tuple(map(_result, results))
            return _result(results)


_ATTRIBUTE = _core.ParameterKind.ATTRIBUTE


def load_reference(gathered: Gathered) -> Reference:
    return Reference(_load(gathered), _signature_of(gathered))


def _argument(value: Any, name: str, kind: _core.ParameterKind) -> Any:
    if kind is _core.ParameterKind.ANY and type(value) in (int, float):
        return Scalar(value, INT if type(value) is int else FLOAT)
    is_tensor = isinstance(value[0] if type(value) is list and value else value, np.ndarray)
    if kind is _ATTRIBUTE or value is None or (kind is _core.ParameterKind.ANY and not is_tensor):
        return value
    if isinstance(value, list):
        return [_argument(item, f"{name}[{i}]", kind) for i, item in enumerate(value)]
    if isinstance(value, np.ndarray):
        value.flags.writeable = False  # This is our own view of the caller's array.
        return Tensor(value, Type(dtype_from(value.dtype)), f"`{name}`")
    return Scalar(value, INT if kind is _core.ParameterKind.INT else FLOAT)


def _result(value: Any) -> Any:
    tensor = as_tensor(value)
    return np.array(converted(tensor.values(), tensor.dtype), tensor.dtype.dtype, order="C")


def _signature_of(gathered: Gathered) -> _core.Operator:
    """The op with no body: it binds calls as the op does, even if the compiler refuses the body."""
    tree = ast.parse(gathered.source.text)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            node.body = [ast.Pass()]
    operators = _core.parse(ast.unparse(tree), [])
    return next(operator for operator in operators if operator.name == gathered.name)


def _load(gathered: Gathered) -> Callable[..., Any]:
    builtins = {**BUILTINS, "__import__": _import, CONTROL: control}
    namespace: dict[str, Any] = {"__builtins__": builtins, "__name__": "op", **gathered.foreign}
    for statement in ast.parse(gathered.source.text).body:
        file = _relocate(statement, gathered.source)
        exec(
            compile(rewrite(statement), file, "exec", __future__.annotations.compiler_flag),
            namespace,
        )
    function: Callable[..., Any] = namespace[gathered.name]
    return function


def _relocate(statement: ast.stmt, source: Source) -> str:
    """Gives a statement the lines and columns that it has in its own file, and names that file."""
    if len(source.origins) == 1:
        return source.publish()  # A parsed text is its own file.
    file = source.place_of(statement.lineno, statement.col_offset).file
    for node in ast.walk(statement):
        if isinstance(node, ast.expr | ast.stmt | ast.arg | ast.keyword | ast.alias):
            start = source.place_of(node.lineno, node.col_offset)
            end = max(start, source.place_of(node.end_lineno or 0, node.end_col_offset or 0))
            node.lineno, node.col_offset = start.line, start.column
            node.end_lineno, node.end_col_offset = (end if end.file == file else start)[1:]
    return file


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
) -> Any:
    if name == "numba":
        return SimpleNamespace(prange=BUILTINS["range"])
    module = importlib.__import__(name, globals, locals, fromlist, level)
    return _ModuleView(MATH) if name == "math" else _translated(module)


def _translated(value: Any) -> Any:
    """What an op's text gets when it imports `value`."""
    if isinstance(value, ModuleType):
        package, _, rest = value.__name__.partition(".")
        if package == "numpy":
            return NumpyView(value, rest.replace(".", "__"), _translated)
        return _ModuleView(value) if package == "opwright" else value
    if hasattr(type(value), "_reference"):
        return value._reference.function
    if isinstance(value, FunctionType) and value.__module__.startswith("opwright.ops."):
        return _library_helper(value)
    return value


@functools.cache
def _library_helper(function: FunctionType) -> Callable[..., Any]:
    return _load(gather(definition_of(function)))


Tensor.written_method = staticmethod(lambda name: _translated(written_method(name)))


class _ModuleView:
    def __init__(self, module: ModuleType | SimpleNamespace) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if (self._module.__name__, name) == ("opwright", "op"):
            return _unmarked
        return _translated(getattr(self._module, name))


def _unmarked(function: Any = None, /, *, gradient: Any = None) -> Any:
    return function or _unmarked
