"""What rewritten control flow calls. `rewrite` says where."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opwright._dtypes import float64
from opwright._reference.functions import cast
from opwright._reference.iteration import Generated, Listed
from opwright._reference.probe import is_probing, probe
from opwright._reference.tensor import UNNAMED, Tensor
from opwright._reference.types import BOOL
from opwright._reference.values import Scalar, Value, is_scalar, promoted, type_of

__all__ = [
    "Generated",
    "Listed",
    "as_stored",
    "choose",
    "invert",
    "is_member",
    "is_probing",
    "named",
    "negate",
    "of_equals",
    "passes",
    "settle",
]


def _may_widen(value: Any) -> bool:
    return is_scalar(value) and (type_of(value).weak or type_of(value).dtype is not float64)


def join(value: Any, other: Any) -> Any:
    """`value`, as a variable holds it that might have held `other`."""
    return promoted(value, type_of(other)) if is_scalar(value) and is_scalar(other) else value


def choose(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    taken, untaken = (then, otherwise) if condition else (otherwise, then)
    value = taken()
    if isinstance(condition, Value) and _may_widen(value):
        return join(value, probe(untaken))
    return value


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
    return (isinstance(condition, Value) and is_probing()) or bool(condition)


def of_equals(comparison: Any, operand: Any) -> Any:
    """How an integer compares with itself is no run-time value, so one branch gives the type."""
    is_known = isinstance(comparison, Scalar) and not type_of(operand).dtype.is_float
    return bool(comparison) if is_known else comparison


def is_member(item: Any, container: Any) -> Any:
    """`item in container`, which is a run-time value if any part of it is."""
    parts = (item, *container) if isinstance(container, tuple | list) else (item,)
    found = item in container
    return Scalar(found, BOOL) if any(isinstance(part, Value) for part in parts) else found


def negate(value: Any) -> Any:
    return Scalar(not value, BOOL) if isinstance(value, Value) else not value


def invert(value: Any) -> Any:
    return (not value) if isinstance(value, bool) else ~value


class Rehearsal:
    """A probe of one `if` or `for`, which notes what each of its variables might be given."""

    def __init__(self, variables: tuple[Any, ...]) -> None:
        self.joined = list(variables)
        self._depends_on_run_time = False

    def enters(self, condition: Any, side: bool) -> bool:
        self._depends_on_run_time |= isinstance(condition, Value)
        return isinstance(condition, Value) or bool(condition) is side

    def note(self, variable: int, value: Any) -> Any:
        if self._depends_on_run_time or isinstance(value, Value):
            self.joined[variable] = join(self.joined[variable], value)
        return value


def settle(variables: tuple[Any, ...], statement: Callable[..., None]) -> tuple[Any, ...]:
    """The variables after a statement, with the types that any way through it would give them."""
    if not any(map(_may_widen, variables)):
        return variables
    rehearsal = Rehearsal(variables)
    probe(lambda: statement(rehearsal, *variables))
    return tuple(rehearsal.joined)
