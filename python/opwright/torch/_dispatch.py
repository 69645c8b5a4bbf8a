"""Sends a call of an op to the operator: at once, or through the graph of `torch.compile`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch

from opwright._op import Op, checked_op, names_in
from opwright.torch._call import call_eagerly
from opwright.torch._plain import call_plainly


def call(op: Op, positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if torch.compiler.is_dynamo_compiling():
        from opwright.torch._graph import call_in_graph

        return call_in_graph(op._token, op._watch.version, positional, keywords)
    results = call_plainly(op, positional, keywords)
    return call_eagerly(op, positional, keywords) if results is None else results


def with_sparse_gradient(op: Op, names: str | Iterable[str]) -> Callable[..., Any]:
    """`op`, with a sparse COO gradient for each named parameter, whose rows the op looks up.

    The backward pass then costs the same however many rows the table has. `torch.compile` cannot
    trace a sparse gradient, and breaks its graph at such a call.
    """
    sparse = names_in(names) or []
    parameters = list(checked_op(op)._operator.kinds)
    for name in sparse:
        if name not in parameters:
            raise ValueError(f"`{op.__name__}` has no parameter `{name}`; it has {parameters}")
    return functools.partial(_call_sparse, op, sparse)


def _call_sparse(op: Op, sparse: list[str], /, *positional: Any, **keywords: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        from opwright.torch._graph import call_outside_graph

        return call_outside_graph(op, positional, keywords, sparse)
    return call_eagerly(op, positional, keywords, sparse)
