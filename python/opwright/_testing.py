"""The compiler's interpreters and schedules, for its own tests. This is not public API.

An engine is an `Engine`, or an object with `call`, `vjp` and `jvp` that goes through a framework.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from opwright._core import Engine
from opwright._derivatives import as_tuple, jvp_on, vjp_on
from opwright._op import Op

__all__ = ["Arithmetic", "Engine", "Nest", "Step", "arithmetic", "call", "jvp", "schedules", "vjp"]


def call(engine: Any, op: Op, /, *tensors: Any, **attributes: Any) -> Any:
    if not isinstance(engine, Engine):
        return engine.call(op, tensors, attributes)
    return op._operator.call(tensors, attributes, engine)[0]


def vjp(
    engine: Any,
    op: Op,
    /,
    *tensors: Any,
    wrt: Iterable[str] | None = None,
    sparse: Iterable[str] = (),
    **attributes: Any,
) -> tuple[Any, Callable[..., Any]]:
    if not isinstance(engine, Engine):
        return tuple(engine.vjp(op, tensors, attributes, wrt, sparse))
    return vjp_on(engine, op, tensors, attributes, wrt, sparse)


def jvp(
    engine: Any, op: Op, /, *tensors: Any, tangents: Mapping[str, Any], **attributes: Any
) -> tuple[Any, Any]:
    if not isinstance(engine, Engine):
        return tuple(engine.jvp(op, tensors, attributes, tangents))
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


class Nest(NamedTuple):
    """A `VectorNest`. An extent is None unless it is a constant, and a scalar nest has one lane."""

    extents: Sequence[int | None]
    lanes: int
    jam: int
    transposes_reads: bool


class Step(NamedTuple):
    """A step of `cpu/schedule/schedule.h`. Tensors and loops are given by their names."""

    kind: str
    writes: Sequence[str]
    nests: Sequence[Nest]
    steps: Sequence[Step]
    is_parallel: bool = True
    band_axis: int | None = None
    batch: Sequence[str] = ()
    rows: int = 0
    variable: str = ""


def _step(nests: list[Any], steps: Sequence[Any] = (), **fields: Any) -> Step:
    return Step(nests=[Nest(**n) for n in nests], steps=[_step(**s) for s in steps], **fields)


def schedules(
    op: Op, /, *tensors: Any, wrt: Sequence[str] | None = None, **attributes: Any
) -> list[list[Step]]:
    """What `explain` tells, as data: the forward steps, and unless `wrt` is (), the backward."""
    halves = op._operator.schedules(tensors, attributes, wrt)
    return [[_step(**fields) for fields in steps] for steps in halves]
