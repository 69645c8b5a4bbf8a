"""Calls under `torch.compile`. Apart, as these decorators import all of its machinery."""

from __future__ import annotations

from typing import Any

import torch

from opwright import _core
from opwright._op import OPS_BY_TOKEN
from opwright._scope import alias_of_present_hooks
from opwright.torch._call import call_eagerly


def _is_tracing() -> bool:
    """In PyTorch 2.7, `is_compiling` is false in the tracer that comes after Dynamo."""
    return torch.compiler.is_compiling() or torch._guards.TracingContext.try_get() is not None


def _call_by_token(
    token: str, version: str, positional: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """`version` changes when a name that the op uses is rebound, which calls for a new graph."""
    op, hooks = OPS_BY_TOKEN[token], _core.current_hooks()
    if not hooks or not _is_tracing():
        return call_eagerly(op, tuple(positional), keywords)
    # A hook may add noise, so equal calls must not be merged.
    _core.set_current_hooks(alias_of_present_hooks())
    try:
        return call_eagerly(op, tuple(positional), keywords)
    finally:
        _core.set_current_hooks(hooks)


# Dynamo records the call without looking inside. The tracer after it then meets the operator.
call_in_graph = torch.compiler.allow_in_graph(_call_by_token)
call_outside_graph = torch.compiler.disable(call_eagerly)
