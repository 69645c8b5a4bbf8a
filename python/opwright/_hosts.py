"""Sends a call to the framework that its tensors belong to, without importing any other.

`torch.compile` traces this code, so it keeps to plain Python.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opwright import _core
from opwright._dtypes import is_float_array
from opwright._recomputation import require_keyed

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Host(NamedTuple):
    """What the package `opwright.<framework>` registers when it is imported."""

    call: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
    """Calls an op with these positional and keyword arguments."""
    to_numpy: Callable[[Any], Any]
    """Gives the framework's tensor as an array, its dtype as ours, and any other value as it is."""
    trace_type: Callable[[Any], object] = id
    """What stands for an op, as an argument, in the key of a traced function."""
    unpack: Callable[[_core.Operator, tuple[Any, ...], dict[str, Any]], Arguments] | None = None
    """Spreads the arguments that stand for several parameters."""


_HOSTS: dict[str, Host] = {}
_PLAIN = (np.ndarray, int, float, bool, str, type(None))
_FRAMEWORKS = {
    "jax": "jax",
    "jaxlib": "jax",
    "keras": "keras",
    "tensorflow": "tensorflow",
}


def register(framework: str, host: Host) -> None:
    _HOSTS[framework] = host


def host_of(framework: str) -> Host:
    _load(framework)
    return _HOSTS[framework]


def _load(framework: str) -> bool:
    if framework not in _HOSTS:
        importlib.import_module(f"opwright.{framework}")
    return True


# As `torch.compiler.assume_constant_result` does: Dynamo runs the import, and does not trace it.
vars(_load)["_dynamo_marked_constant"] = True


def frameworks_of(values: Any) -> set[str]:
    """The frameworks of some arguments, and of the items of those that are lists."""
    found: set[str] = set()
    for value in values:
        if type(value) in _PLAIN:
            continue
        for item in value if isinstance(value, (list, tuple)) else (value,):
            framework = None if type(item) in _PLAIN else _framework_of(item)
            if framework is not None:
                found.add(framework)
    return found


def _framework_of(value: Any) -> str | None:
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, getattr(torch, "Tensor", ())):
        return "torch"
    if torch is not None and isinstance(value, getattr(getattr(torch, "fx", None), "Proxy", ())):
        return "torch"
    cls = type(value)
    if not hasattr(cls, "dtype") and not hasattr(cls, "shape"):
        return None
    for base in cls.__mro__:
        package = base.__module__.partition(".")[0]
        if package in _FRAMEWORKS:
            return _FRAMEWORKS[package]
    return None


def call_on(
    frameworks: set[str],
    op: Callable[..., Any],
    positional: tuple[Any, ...],
    keywords: dict[str, Any],
) -> Any:
    if "keras" in frameworks:
        return op(
            *[_from_keras(value) for value in positional],
            **{name: _from_keras(value) for name, value in keywords.items()},
        )
    if len(frameworks) > 1:
        raise TypeError(f"the tensors of one call mix {' and '.join(sorted(frameworks))}")
    (framework,) = frameworks
    # First the import, which names the release needed if the framework is too old.
    host = host_of(framework)
    require_keyed(framework)
    return host.call(op, positional, keywords)


def numpy_arguments(
    operator: _core.Operator, positional: tuple[Any, ...], keywords: dict[str, Any]
) -> Arguments:
    """A call on any framework's tensors, as the same call on NumPy's arrays.

    An array keeps its tensor's dtype and layout, may share its memory, and has no gradient.
    """
    if not frameworks_of((*positional, *keywords.values())):
        return positional, keywords
    positional, keywords = _mapped(_from_keras, positional, keywords)
    for framework in sorted(frameworks_of((*positional, *keywords.values()))):
        host = host_of(framework)
        if host.unpack:
            positional, keywords = host.unpack(operator, positional, keywords)
        positional, keywords = _mapped(host.to_numpy, positional, keywords)
    return _with_weak_floats(operator, positional, keywords)


def _mapped(
    convert: Callable[[Any], Any], positional: tuple[Any, ...], keywords: dict[str, Any]
) -> Arguments:
    def converted(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(convert, value))
        return convert(value)

    return tuple(map(converted, positional)), {name: converted(v) for name, v in keywords.items()}


def _with_weak_floats(
    operator: _core.Operator, positional: tuple[Any, ...], keywords: dict[str, Any]
) -> Arguments:
    """In every framework, a Python float for a tensor takes the dtype of the call's floats."""
    kinds = operator.kinds
    given = {**dict(zip(kinds, positional)), **keywords}
    items = [
        item
        for name, value in given.items()
        if kinds.get(name) is not _core.ParameterKind.FLOAT
        for item in (value if isinstance(value, (list, tuple)) else (value,))
    ]
    dtypes = {item.dtype for item in items if is_float_array(item)}
    # float16 and bfloat16 together give float32.
    dtype = dtypes.pop() if len(dtypes) == 1 else f"f{max([4, *(d.itemsize for d in dtypes)])}"
    tensors = (_core.ParameterKind.TENSOR, _core.ParameterKind.OPTIONAL_TENSOR)

    def typed(name: str, value: Any) -> Any:
        is_weak = type(value) is float and kinds.get(name) in tensors
        return np.array(value, dtype) if is_weak else value

    typed_positional = (*map(typed, kinds, positional), *positional[len(kinds) :])
    return typed_positional, {name: typed(name, value) for name, value in keywords.items()}


def _from_keras(value: Any) -> Any:
    """The back end's tensor that a Keras variable holds."""
    if "keras" not in frameworks_of([value]):
        return value
    if isinstance(value, (list, tuple)):
        return [_from_keras(item) for item in value]
    if not hasattr(value, "value"):
        raise TypeError(
            "an op cannot take a symbolic Keras tensor; call it in a layer, or see `opwright.keras`"
        )
    return value.value
