"""Keeps a framework from running, under some hooks, a function that it traced under others.

An op takes its hooks when it is traced. So each framework's cache of traces has to be keyed on
them, and what cannot be traced again has to be refused.
"""

from __future__ import annotations

import contextlib
import functools
import re
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from opwright import _core
from opwright._versions import is_usable


class _Key(threading.local):
    def __init__(self) -> None:
        self.token = ""
        self.frameworks: tuple[str, ...] = ()


_key = _Key()
_installing = threading.Lock()
_installed: dict[str, Callable[[str], Any]] = {}


def traced_apart() -> contextlib.AbstractContextManager[None]:
    """Keys traces on this thread's present hooks, for as long as it is entered."""
    token = _core.current_hooks().token
    return contextlib.nullcontext() if token == _key.token else _keyed_on(token)


@contextlib.contextmanager
def in_force(hooks: _core.Hooks) -> Iterator[None]:
    """Gives this thread these hooks and no others."""
    outer = _core.current_hooks()
    _core.set_current_hooks(hooks)
    try:
        with traced_apart():
            yield
    finally:
        _core.set_current_hooks(outer)


def is_keyed(framework: str) -> bool:
    """`torch.compile` traces this, and so guards its graph on the token."""
    return not _key.token or framework in _key.frameworks


@contextlib.contextmanager
def _keyed_on(token: str) -> Iterator[None]:
    outer = _key.token, _key.frameworks
    frameworks = tuple(name for name in _INSTALLERS if is_usable(name))
    with contextlib.ExitStack() as contexts:
        for name in frameworks:
            with _installing:
                if name not in _installed:
                    _installed[name] = _INSTALLERS[name]()
            contexts.enter_context(_installed[name](token))
        _key.token, _key.frameworks = token, frameworks
        try:
            yield
        finally:
            _key.token, _key.frameworks = outer


def _guard(owner: type, method: str, tokens_in: Callable[[Any], set[str]], what: str) -> None:
    """Makes a method that runs a finished trace raise if an op in it lacks the scope's hooks."""
    run = getattr(owner, method)
    known: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()

    @functools.wraps(run)
    def guarded(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if _key.token:
            if self not in known:
                known[self] = tokens_in(self)
            hooks = _core.current_hooks()
            if not all(_core.Hooks.named(token).includes(hooks) for token in known[self]):
                raise RuntimeError(
                    f"this {what} holds an op that was traced outside the present `replace_matmul` "
                    "or `override`, and it cannot be traced again; make it inside the scope"
                )
        return run(self, *arguments, **keywords)

    setattr(owner, method, guarded)


def _install_in_jax() -> Callable[[str], Any]:
    import jax

    def tokens_in(text: str | None) -> set[str]:
        lines = (text or "").split("\n")
        calls = [line for line in lines if "opwright_call" in line]
        found = (re.search(r"\\0Ahooks \\22([\w-]+)", call) for call in calls)
        # As StableHLO, an op has no hooks, and leaves only its name in the locations.
        named = re.compile(r'/opwright(_[^"/]*)?["/]')
        lowered = [line for line in lines if named.search(line) and "jit(" in line]
        is_plain = lowered and not calls and not any("callback" in line for line in lowered)
        return {""} if is_plain else {match[1] if match else "" for match in found}

    _guard(jax.stages.Compiled, "__call__", lambda f: tokens_in(f.as_text()), "compiled function")
    _guard(jax.export.Exported, "call", lambda f: tokens_in(f.mlir_module()), "exported function")
    context: Callable[[str], Any] = jax.make_user_context("")
    return context


def _install_in_tensorflow() -> Callable[[str], Any]:
    """TensorFlow has no public way to add to the key of a `tf.function`."""
    from tensorflow.python.eager.polymorphic_function import concrete_function, function_context

    make = function_context.make_function_context

    @functools.wraps(make)
    def keyed(*arguments: Any, **keywords: Any) -> Any:
        made = make(*arguments, **keywords)
        return made._replace(context=(made.context, _key.token)) if _key.token else made

    def tokens_in(function: Any) -> set[str]:
        # A backward function rightly has the hooks of its forward one.
        if function.graph.name.startswith("__backward_"):
            return set()
        graph = function.graph.as_graph_def()
        nodes = [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
        texts = {value.s for node in nodes for value in node.attr.values()}
        ops = (_core.BoundOp.load(t.decode()) for t in texts if re.match(rb"opwright \d+\nop ", t))
        return {op.hooks.token for op in ops}

    function_context.make_function_context = keyed
    _guard(
        concrete_function.ConcreteFunction, "_call_flat", tokens_in, "concrete or loaded function"
    )
    return contextlib.nullcontext


_INSTALLERS: dict[str, Callable[[], Callable[[str], Any]]] = {
    "jax": _install_in_jax,
    "tensorflow": _install_in_tensorflow,
    "torch": lambda: contextlib.nullcontext,  # `is_keyed` does it.
}
