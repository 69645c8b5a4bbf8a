"""Gives the Python that a framework runs in a backward pass the hooks of the forward pass.

A checkpoint calls its function again, and a custom gradient calls its rule, perhaps after a scope
has closed, or inside one that opened later. No framework has a public way to carry our state there,
so the first scope wraps the places where each one keeps and runs such a function.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

from opwright import _core
from opwright._traces import in_force, is_keyed
from opwright._versions import is_usable

_Function: TypeAlias = Callable[..., Any]

_NO_HOOKS = _core.Hooks.named("")


class _Recomputing(threading.local):
    node: Any = None
    """The autograd node for which a PyTorch checkpoint is calling its function again."""
    checkpoint: Any = None


recomputing = _Recomputing()
_installing = threading.Lock()
_installed: set[str] = set()


def carry_hooks() -> None:
    """Wraps each framework that has been imported, once."""
    for name, install in _INSTALLERS.items():
        if name not in _installed and is_usable(name):
            with _installing:
                if name not in _installed:
                    install()
                    _installed.add(name)


def require_keyed(framework: str) -> None:
    """For an op's call, which may be in a scope that was entered before the framework's import."""
    if is_keyed(framework):
        return
    if framework != "torch":
        raise RuntimeError(
            f"{framework} was imported inside `replace_matmul` or `override`, so what it traces "
            "there would keep the hook for good; import it first"
        )
    torch = sys.modules["torch"]
    if torch.compiler.is_compiling() or "torch" in _installed:
        return
    message = (
        "torch was imported inside `replace_matmul` or `override`, so this checkpoint or custom "
        "Function would lose the hook in its backward pass; import it first"
    )
    # A custom Function turns forward mode off, and a checkpoint sets hooks on saved tensors.
    if not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled():
        raise RuntimeError(message)
    with torch.autograd.graph.disable_saved_tensors_hooks(message):
        carry_hooks()


def _under(hooks: _core.Hooks, function: _Function) -> _Function:
    @functools.wraps(function)
    def hooked(*positional: Any, **keywords: Any) -> Any:
        with in_force(hooks):
            return function(*positional, **keywords)

    return hooked


def _record_hooks(cls: type[Any]) -> None:
    """Makes each new instance remember the hooks that it was made under."""
    initialise = cls.__init__

    def recording(self: Any, /, *positional: Any, **keywords: Any) -> None:
        self._opwright_hooks = _core.current_hooks()
        initialise(self, *positional, **keywords)

    cls._opwright_hooks = _NO_HOOKS
    cls.__init__ = recording


def _install_in_torch() -> None:
    """A reentrant checkpoint is a custom `Function`, and the other kind has a frame."""
    import torch
    from torch.autograd.function import BackwardCFunction
    from torch.utils.checkpoint import _CheckpointFrame

    def backward_of(run: _Function) -> _Function:
        @functools.wraps(run)
        def backward(node: Any, /, *cotangents: Any) -> Any:
            with in_force(node._opwright_hooks):
                return run(node, *cotangents)

        return backward

    def recompute(frame: Any, /, *arguments: Any) -> Any:
        outer = recomputing.node, recomputing.checkpoint
        recomputing.node, recomputing.checkpoint = torch._C._current_autograd_node(), frame
        try:
            with in_force(frame._opwright_hooks):
                return vars(frame)["recompute_fn"](*arguments)
        finally:
            recomputing.node, recomputing.checkpoint = outer

    _record_hooks(BackwardCFunction)
    for name in {"apply", "apply_boxed"} & vars(BackwardCFunction).keys():
        setattr(BackwardCFunction, name, backward_of(getattr(BackwardCFunction, name)))
    _record_hooks(_CheckpointFrame)
    # A property also covers the frames that exist already.
    _CheckpointFrame.recompute_fn = property(
        lambda frame: functools.partial(recompute, frame),
        lambda frame, function: vars(frame).update(recompute_fn=function),
    )


def _install_in_tensorflow() -> None:
    """`tf.recompute_grad` is a custom gradient."""
    from tensorflow.python.eager import imperative_grad
    from tensorflow.python.ops import custom_gradient, gradients_util
    from tensorflow.python.util import tf_decorator

    def with_hooked_rule(function: _Function, hooks: _core.Hooks) -> _Function:
        @functools.wraps(function)
        def forward(*positional: Any, **keywords: Any) -> Any:
            results, rule = function(*positional, **keywords)
            # TensorFlow reads the rule's signature, and sees through only its own decorators.
            return results, tf_decorator.make_decorator(rule, _under(hooks, rule))

        return forward

    def call_by(call: _Function, function: _Function, *arguments: Any) -> Any:
        hooks = _core.current_hooks()
        return call(with_hooked_rule(function, hooks) if hooks else function, *arguments)

    for name in ("_eager_mode_decorator", "_graph_mode_decorator"):
        setattr(custom_gradient, name, functools.partial(call_by, getattr(custom_gradient, name)))
    imperative_grad.imperative_grad = _under(_NO_HOOKS, imperative_grad.imperative_grad)
    gradients_util._GradientsHelper = _under(_NO_HOOKS, gradients_util._GradientsHelper)


def _install_in_jax() -> None:
    """`jax.checkpoint` traces at once, but a custom derivative's rules are traced on demand."""
    import jax
    from jax._src.interpreters import ad

    def wrap(cls: type[Any], *rules: str) -> None:
        call = cls.__call__

        @functools.wraps(call)
        def hooked(function: Any, /, *positional: Any, **keywords: Any) -> Any:
            if hooks := _core.current_hooks():
                given, function = vars(function), object.__new__(type(function))
                bound = {name: _under(hooks, given[name]) for name in rules if given.get(name)}
                vars(function).update(given | bound)
            return call(function, *positional, **keywords)

        cls.__call__ = hooked

    wrap(jax.custom_jvp, "jvp")
    wrap(jax.custom_vjp, "fwd", "bwd")
    for rules in (ad.primitive_transposes, ad.fancy_transposes):
        if ad.custom_lin_p in rules:
            rules[ad.custom_lin_p] = _under(_NO_HOOKS, rules[ad.custom_lin_p])


_INSTALLERS = {
    "jax": _install_in_jax,
    "tensorflow": _install_in_tensorflow,
    "torch": _install_in_torch,
}
