"""Sends a call to the framework that its tensors belong to, without importing any other.

`torch.compile` traces this code, so it keeps to plain Python.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opwright._recomputation import require_keyed


class Host(NamedTuple):
    """What the package `opwright.<framework>` registers when it is imported."""

    call: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]
    """Calls an op with these positional and keyword arguments."""
    trace_type: Callable[[Any], object] = id
    """What stands for an op, as an argument, in the key of a traced function."""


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
