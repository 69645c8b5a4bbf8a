"""Calls under `torch.compile`. Apart, as these decorators import all of its machinery."""

from __future__ import annotations

from typing import Any

import torch

from opwright import _core
from opwright._op import OPS_BY_TOKEN
from opwright.torch._dispatch import call_eagerly


def _fixed(value: Any) -> Any:
    """Makes the graph serve only this value of an attribute."""
    if isinstance(value, torch.SymInt):
        return int(value)
    if isinstance(value, torch.SymFloat):
        return float(value)
    if isinstance(value, torch.SymBool):
        return bool(value)
    return [_fixed(item) for item in value] if isinstance(value, tuple | list) else value


def _call_by_token(token: str, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    op = OPS_BY_TOKEN[token]
    parameters = op._operator.parameters(...)
    attributes = {name for name, kind, _ in parameters if kind is _core.ParameterKind.ATTRIBUTE}
    fixed = {name: _fixed(v) if name in attributes else v for name, v in keywords.items()}
    return call_eagerly(op, tuple(positional), fixed)


# Dynamo records the call without looking inside. The tracer after it then meets the operator.
call_in_graph = torch.compiler.allow_in_graph(_call_by_token)
call_outside_graph = torch.compiler.disable(call_eagerly)
