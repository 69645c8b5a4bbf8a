"""What rewritten control flow calls. `rewrite` and `settling` say where."""

from __future__ import annotations

from builtins import locals as scope
from collections.abc import Callable
from typing import Any

from opwright._reference.functions import cast
from opwright._reference.iteration import Generated, Listed
from opwright._reference.probe import is_probing, probe
from opwright._reference.rehearsal import Rounds, carried, carry, join, may_widen, settled
from opwright._reference.tensor import UNNAMED, Tensor
from opwright._reference.types import BOOL
from opwright._reference.values import Scalar, is_run_time, type_of

__all__ = [
    "Generated",
    "Listed",
    "Rounds",
    "as_stored",
    "both",
    "carried",
    "carry",
    "choose",
    "either",
    "invert",
    "is_member",
    "is_probing",
    "named",
    "negate",
    "of_equals",
    "passes",
    "scope",
    "settled",
]


def choose(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    taken, untaken = (then, otherwise) if condition else (otherwise, then)
    value = taken()
    if is_run_time(condition) and may_widen(value):
        return join(value, probe(untaken))
    return value


def both(first: Any, second: Callable[[], Any]) -> Any:
    return _short_circuit(first, second, decisive=False)


def either(first: Any, second: Callable[[], Any]) -> Any:
    return _short_circuit(first, second, decisive=True)


def _short_circuit(first: Any, second: Callable[[], Any], *, decisive: bool) -> Any:
    is_decided = bool(first) is decisive
    if not is_run_time(first):
        return first if is_decided else second()
    other = probe(second) if is_decided else second()
    # `c and False` is a constant, whatever `c` is.
    if other is decisive and first.type == BOOL:
        return decisive
    return join(first, other) if is_decided else join(other, first)


def named(value: Any, name: str) -> Any:
    """Errors call an array by the first variable that held it."""
    if isinstance(value, Tensor) and value._name == UNNAMED:
        value._name = f"`{name}`"
    return value


def as_stored(value: Any, array: Any) -> Any:
    """An integer, wrapped to the dtype of an array of integers. Anything else stays as it is."""
    if not isinstance(array, Tensor) or array.dtype.is_float or array.dtype == BOOL.dtype:
        return value
    return value if type_of(value).dtype.is_float else cast(value, array.dtype)


def passes(condition: Any) -> bool:
    return (is_run_time(condition) and is_probing()) or bool(condition)


def of_equals(comparison: Any, operand: Any) -> Any:
    """How an integer compares with itself is no run-time value, so one branch gives the type."""
    is_known = isinstance(comparison, Scalar) and not type_of(operand).dtype.is_float
    return bool(comparison) if is_known else comparison


def is_member(item: Any, container: Any) -> Any:
    """`item in container`, which is a run-time value if any part of it is."""
    parts = (item, *container) if isinstance(container, tuple | list) else (item,)
    found = item in container
    return Scalar(found, BOOL) if any(map(is_run_time, parts)) else found


def negate(value: Any) -> Any:
    return Scalar(not value, BOOL) if is_run_time(value) else not value


def invert(value: Any) -> Any:
    return (not value) if isinstance(value, bool) else ~value
