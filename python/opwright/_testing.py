"""The compiler's interpreters, for its own tests. This is not public API."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from opwright._core import Engine
from opwright._derivatives import Pullback, as_tuple, jvp_on, vjp_on
from opwright._op import Op

__all__ = ["Arithmetic", "Engine", "arithmetic", "call", "jvp", "vjp"]


def call(engine: Engine, op: Op, /, *tensors: Any, **attributes: Any) -> Any:
    return op._operator.call(tensors, attributes, engine)[0]


def vjp(
    engine: Engine,
    op: Op,
    /,
    *tensors: Any,
    wrt: Iterable[str] | None = None,
    sparse: Iterable[str] = (),
    **attributes: Any,
) -> tuple[Any, Pullback]:
    return vjp_on(engine, op, tensors, attributes, wrt, sparse)


def jvp(
    engine: Engine, op: Op, /, *tensors: Any, tangents: Mapping[str, Any], **attributes: Any
) -> tuple[Any, Any]:
    return jvp_on(engine, op, tensors, attributes, tangents)


class Arithmetic(NamedTuple):
    forward: int
    backward: int


def arithmetic(
    op: Op, /, *tensors: Any, wrt: Iterable[str] | None = None, **attributes: Any
) -> Arithmetic:
    """The float operations of a call and of its pullback, after the stage-level passes."""
    engine = Engine.TRANSFORMED_INTERPRETER
    forward = op._operator.call(tensors, attributes, engine)[1]
    results, pullback = vjp_on(engine, op, tensors, attributes, wrt, ())
    return Arithmetic(forward, pullback._run(tuple(map(np.ones_like, as_tuple(results))))[1])
