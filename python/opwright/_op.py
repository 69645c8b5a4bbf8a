"""Ops, and the three ways to make one: from a function, from a text, and from another op."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import textwrap
import weakref
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, Self, overload

from opwright import _core
from opwright._definition import OpDefinition, definition_of
from opwright._display import Explanation, op_as_html
from opwright._dtypes import is_float_array
from opwright._errors import CompileError
from opwright._gather import Gathered, gather, without_numba
from opwright._hosts import call_on, frameworks_of, host_of, numpy_arguments
from opwright._profile import Profile, profile_of
from opwright._reference.loader import load_reference
from opwright._source import Origin, Source
from opwright._stablehlo import types_of

_COMPILED = _core.Engine.COMPILED

# A traced graph can hold a string where it cannot hold an op. Tokens are random, so that a graph
# which another process cached never names an op of this one.
OPS_BY_TOKEN: weakref.WeakValueDictionary[str, Op] = weakref.WeakValueDictionary()


class Op:
    """A compiled tensor op. `ow.op`, `ow.parse` and `ow.adjoint` make them."""

    __module__ = "opwright"
    # Keeps tf.function from rewriting the Python that a call runs.
    autograph_info__ = None
    __name__: str
    _operator: _core.Operator
    _gathered: Gathered
    _token: str
    _watch: _core.Watch

    def __new__(cls, *_: Any) -> Self:
        op = super().__new__(cls)
        op._token = os.urandom(16).hex()
        op._watch = _core.Watch()
        OPS_BY_TOKEN[op._token] = op
        return op

    def __call__(self, /, *tensors: Any, **attributes: Any) -> Any:
        frameworks = frameworks_of((*tensors, *attributes.values()))
        if frameworks:
            return call_on(frameworks, self, tensors, attributes)
        return self._operator.call(tensors, attributes, _COMPILED)[0]

    def __tf_tracing_type__(self, context: object) -> object:
        """Without this, tf.function would take an op that is its argument for `__wrapped__`."""
        return host_of("tensorflow").trace_type(self)

    @property
    def source(self) -> str:
        """The op with all that it uses, as one module's text, which `ow.parse` takes."""
        return self._accepted().source.text

    def reference(self, /, *tensors: Any, **attributes: Any) -> Any:
        """The same call, run by CPython under the language's rules: slow, but open to pdb."""
        return self._reference.call(tensors, attributes)

    def explain(
        self, /, *tensors: Any, wrt: str | Iterable[str] | None = None, **attributes: Any
    ) -> str:
        """How this call is compiled, and its gradients: all, or those in `wrt`, which may be ().

        With `target="sm_90"`, `"sm_80"` or `"gfx942"`, it is for that GPU, which need not be there.
        """
        names = names_in(wrt)
        if (target := self._take_target(attributes)) is not None:
            from opwright._triton.explain import explanation_of, passes_of

            call = self._operator.bind_operands(tensors, attributes)
            return Explanation(explanation_of(passes_of(*call, names, target), target))
        return Explanation(self._operator.explain(*self._on_numpy(tensors, attributes, names)))

    def profile(
        self, /, *tensors: Any, wrt: str | Iterable[str] | None = None, **attributes: Any
    ) -> Profile:
        """Times each step of this call on the CPU, and of its gradients: all, or those in `wrt`."""
        return profile_of(self._operator, *self._on_numpy(tensors, attributes, names_in(wrt)))

    def _on_numpy(
        self, tensors: tuple[Any, ...], attributes: dict[str, Any], wrt: list[str] | None
    ) -> tuple[tuple[Any, ...], dict[str, Any], list[str] | None]:
        tensors, attributes = numpy_arguments(self._operator, tensors, attributes)
        if wrt is None and not _holds_float_tensor(self._operator.bind(tensors, attributes)):
            wrt = []
        return tensors, attributes, wrt

    def triton(
        self, /, *tensors: Any, wrt: str | Iterable[str] | None = (), **attributes: Any
    ) -> str:
        """The call's GPU kernels, as Triton source; and those of the gradients in `wrt`, or of all
        for None. A tensor needs only a dtype and a shape. `target` is as in `explain`."""
        from opwright._triton.explain import passes_of, source_of

        target = self._take_target(attributes)
        call = self._operator.bind_operands(tensors, attributes)
        return source_of(passes_of(*call, names_in(wrt), "sm_90" if target is None else target))

    def _take_target(self, keywords: dict[str, Any]) -> str | None:
        """The op's own parameter of that name comes first, but a string is no tensor or number."""
        kind = self._operator.kinds.get("target")
        is_name = isinstance(keywords.get("target"), str)
        if kind is None or (is_name and kind is not _core.ParameterKind.ATTRIBUTE):
            target: str | None = keywords.pop("target", None)
            return target
        return None

    def stablehlo(self, /, *tensors: Any, **attributes: Any) -> str:
        """The call as a StableHLO module. A tensor needs only a dtype and a shape, with None for
        each size that is unknown."""
        bound, operands = self._operator.bind_operands(tensors, attributes)
        return _core.stablehlo(bound, types_of(bound, operands))

    @functools.cached_property
    def _reference(self) -> Any:
        return load_reference(self._gathered)

    def _accepted(self) -> Gathered:
        if self._gathered.refusal:
            raise self._gathered.refusal.with_traceback(None)
        return self._gathered

    @property
    def __signature__(self) -> inspect.Signature:
        parameter = inspect.Parameter
        return inspect.Signature(
            [
                parameter(name, parameter.KEYWORD_ONLY, default=default)
                if kind is _core.ParameterKind.ATTRIBUTE
                else parameter(name, parameter.POSITIONAL_OR_KEYWORD, default=default)
                for name, kind, default in self._operator.parameters(parameter.empty)
            ],
            __validate_parameters__=False,  # An adjoint's cotangents may follow a default.
        )

    def __repr__(self) -> str:
        return f"<opwright.Op {self.__name__}>"

    def _repr_html_(self) -> str:
        try:
            source = self.source
        except (CompileError, TypeError):  # It is refused, or is derived.
            source = None
        return op_as_html(self.__name__, self.__signature__, self.__doc__, source)

    def __reduce__(self) -> str | tuple[Any, ...]:
        gathered = self._accepted()
        origins = [tuple(origin) for origin in gathered.source.without_folders().origins]
        return _restore, (gathered.source.text, origins, gathered.name)

    def __copy__(self) -> Op:
        return self

    def __deepcopy__(self, memo: object) -> Op:
        return self


class _Build:
    """What is made of one text of an op."""

    def __init__(self, gathered: Gathered) -> None:
        self.gathered = gathered

    @functools.cached_property
    def operator(self) -> _core.Operator:
        gathered = self.gathered
        if gathered.refusal:
            raise gathered.refusal.with_traceback(None)
        operators = _core.parse(gathered.source.text, gathered.source.origins)
        return next(operator for operator in operators if operator.name == gathered.name)

    @functools.cached_property
    def reference(self) -> Any:
        return load_reference(self.gathered)


class _FunctionOp(Op):
    """Gathers at its first use, by when helpers that follow it in the file are defined, and again
    whenever a name that it uses has been rebound."""

    _build: _Build
    _version: str | None = None

    def __init__(self, function: FunctionType, gradient: object) -> None:
        functools.update_wrapper(self, function, updated=())
        self._definition = OpDefinition(definition_of(function), gradient)

    def _current(self) -> _Build:
        version = self._watch.version
        if version is not self._version:
            earlier = self._build.gathered if self._version else None
            gathered = gather(self._definition, earlier)
            if earlier and earlier.source == gathered.source and not gathered.foreign:
                self._build.gathered = gathered
            else:
                self._build = _Build(gathered)
            gathered.bindings.hand_to(self._watch)
            self._version = version
        return self._build

    @property
    def _gathered(self) -> Gathered:  # type: ignore[override]
        return self._current().gathered

    @property
    def _operator(self) -> _core.Operator:  # type: ignore[override]
        return self._current().operator

    @property
    def _reference(self) -> Any:
        return self._current().reference

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self._definition.definition.function)

    def __reduce__(self) -> str | tuple[Any, ...]:
        if getattr(sys.modules.get("opwright.ops"), self.__name__, None) is self:
            return str(self.__name__)
        return super().__reduce__()


class _ParsedOp(Op):
    def __init__(self, operator: _core.Operator, source: Source) -> None:
        self.__name__ = self.__qualname__ = operator.name
        self.__doc__ = inspect.cleandoc(operator.docstring) or None
        self._operator = operator
        self._gathered = Gathered(source, operator.name, {})

    @functools.cached_property
    def _definition(self) -> OpDefinition:
        """Lets an op that is defined by a function call this one."""
        source = self._gathered.source
        namespace: dict[str, Any] = {"__name__": "opwright.parsed"}
        exec(compile(source.text, source.publish(), "exec"), namespace)
        definition: OpDefinition = namespace[self.__name__]._definition
        return definition


class _AdjointOp(Op):
    def __init__(self, primal: Op, wrt: list[str] | None) -> None:
        self._primal, self._wrt = primal, wrt
        self._watch = primal._watch
        self._derived: tuple[_core.Operator, _core.Operator] | None = None
        self.__name__ = self.__qualname__ = self._operator.name
        self.__doc__ = f"The backward pass of `{primal.__name__}`."

    @property
    def _operator(self) -> _core.Operator:  # type: ignore[override]
        primal = self._primal._operator
        if self._derived is None or self._derived[0] is not primal:
            self._derived = primal, primal.adjoint(self._wrt)
        return self._derived[1]

    @property
    def _gathered(self) -> Gathered:  # type: ignore[override]
        raise TypeError(f"`{self.__name__}` is derived by the compiler, so it has no source")

    def __reduce__(self) -> tuple[Any, ...]:
        return adjoint, (self._primal, self._wrt)


class Module:
    """The ops of a text, as attributes. Iterating gives them in order."""

    __module__ = "opwright"

    def __init__(self, source: Source) -> None:
        for operator in _core.parse(source.text, source.origins):
            vars(self)[operator.name] = _ParsedOp(operator, source)

    def __getattr__(self, name: str) -> Op:
        raise AttributeError(f"the text has no op `{name}`; its ops are {list(vars(self))}")

    def __iter__(self) -> Iterator[Op]:
        return iter(vars(self).values())

    def __repr__(self) -> str:
        return f"<opwright.Module of {', '.join(vars(self)) or 'no ops'}>"


@overload
def op(function: Callable[..., Any], /, *, gradient: Callable[..., Any] | None = None) -> Op: ...
@overload
def op(*, gradient: Callable[..., Any] | None = None) -> Callable[[Callable[..., Any]], Op]: ...
def op(
    function: Callable[..., Any] | None = None, /, *, gradient: Callable[..., Any] | None = None
) -> Op | Callable[[Callable[..., Any]], Op]:
    """Makes an op of a function that is written in the language.

    Each call sees its helpers and constants as they are then. `gradient`, also written in the
    language, takes the place of the derived gradient.
    """
    if function is None:
        return functools.partial(op, gradient=gradient)
    if isinstance(function, _FunctionOp):
        function = function._definition.definition.function
    function = without_numba(function)
    if not isinstance(function, FunctionType) or function.__code__.co_name == "<lambda>":
        raise TypeError(f"ow.op takes a function defined with `def`, not {function!r}")
    return _FunctionOp(function, gradient)


def parse(text: str, filename: str = "<text>") -> Module:
    """The ops of a module's text, which may be indented as a whole. Errors name `filename`."""
    if not isinstance(text, str):
        raise TypeError(f"ow.parse takes a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        line = text.count("\n", 0, error.start) + 1
        cause = "the text is not valid Unicode"
        raise CompileError(f"{filename}:{line}:1: {cause}", filename, line, 1, cause) from None
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    dedented = textwrap.dedent(text)
    indent = len(text) - len(text.lstrip())
    indent -= text.rfind("\n", 0, indent) + 1
    if dedented.lstrip("\n")[:1].isspace() or indent == 0:
        dedented, indent = text, 0
    return Module(Source(dedented, (Origin(1, 1, str(filename), 1, indent),)))


def adjoint(op: Op, wrt: str | Iterable[str] | None = None) -> Op:
    """The backward pass of `op` as an op, which can be differentiated in turn.

    It takes `op`'s positional arguments, then a list with a cotangent for each float result, then
    `op`'s attributes. It returns a tuple: the gradient of each float tensor, or of each in `wrt`.
    """
    return _AdjointOp(checked_op(op), names_in(wrt))


def _restore(text: str, origins: list[tuple[int, int, str, int, int]], name: str) -> Op:
    module = Module(Source(text, tuple(Origin(*origin) for origin in origins)))
    return next(op for op in module if op.__name__ == name)


def checked_op(value: object) -> Op:
    if not isinstance(value, Op):
        raise TypeError(f"expected an op, as `@ow.op` makes, not {value!r}")
    return value


def names_in(names: str | Iterable[str] | None) -> list[str] | None:
    if names is None:
        return None
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"expected the names of parameters, not {names!r}")
    return list(dict.fromkeys(listed))


def _holds_float_tensor(arguments: dict[str, Any]) -> bool:
    return any(
        is_float_array(item)
        for value in arguments.values()
        for item in (value if isinstance(value, list) else [value])
    )
