"""Calls under `torch.compile`. Apart, as these decorators import all of its machinery."""

from __future__ import annotations

from typing import Any

import torch

from opwright._op import OPS_BY_TOKEN
from opwright.torch._dispatch import call_eagerly


def _call_by_token(token: str, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    return call_eagerly(OPS_BY_TOKEN[token], tuple(positional), keywords)


# Dynamo records the call without looking inside. The tracer after it then meets the operator.
call_in_graph = torch.compiler.allow_in_graph(_call_by_token)
call_outside_graph = torch.compiler.disable(call_eagerly)
