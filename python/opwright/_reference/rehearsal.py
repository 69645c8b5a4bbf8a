"""Gives variables the types that a compiled op gives them, whichever way its control flow goes.

`settling` writes a function that runs a statement's assignments as a probe. This runs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from opwright._dtypes import float64
from opwright._reference.functions import cast
from opwright._reference.iteration import Generated, Range
from opwright._reference.probe import is_probing, probe
from opwright._reference.tensor import Tensor
from opwright._reference.types import promote
from opwright._reference.values import Value, is_run_time, is_scalar, promoted, type_of

_MOST_UNROLLED = 32
"""A loop with a constant count of at most this is no scan, so its constants stay constants."""
_MOST_PROBED_ROUNDS = 1024


def may_widen(value: Any) -> bool:
    return is_scalar(value) and (type_of(value).weak or type_of(value).dtype is not float64)


def join(value: Any, other: Any) -> Any:
    """`value`, as a variable holds it that might have held `other`."""
    return promoted(value, type_of(other)) if is_scalar(value) and is_scalar(other) else value


def carry(value: Any, other: Any) -> Any:
    """The same for a scan, which also carries arrays and tuples. It is `value` if that will do."""
    if isinstance(value, Tensor) and isinstance(other, Tensor):
        dtype = promote(value.type, other.type).dtype
        return cast(value, dtype) if dtype.is_float and dtype is not value.dtype else value
    if type(value) is tuple and type(other) is tuple and len(value) == len(other):
        items = tuple(map(carry, value, other))
        return value if _are_same(items, value) else items
    if is_scalar(value) and is_scalar(other) and type_of(value).dtype.is_integer:
        # It wraps at its own width until a wider term comes.
        return join(value, other if type_of(other).dtype.is_float else value)
    return join(value, other)


def _are_same(left: Any, right: Any) -> bool:
    return all(a is b for a, b in zip(left, right, strict=True))


def _is_counted_at_run_time(source: Any) -> bool:
    if isinstance(source, Range):
        return not source.is_constant or len(source) > _MOST_UNROLLED
    return isinstance(source, Value) or (type(source) is int and source > _MOST_UNROLLED)


class Rehearsal:
    """A probe of one statement, which notes what each of its variables might be left with."""

    def __init__(self, variables: list[Any], join: Callable[[Any, Any], Any]) -> None:
        self.joined = list(variables)
        self._join = join
        self._depends_on_run_time = False

    def enters(self, condition: Any, side: bool) -> bool:
        self._depends_on_run_time |= is_run_time(condition)
        return is_run_time(condition) or bool(condition) is side

    def is_scan(self, *sources: Any) -> bool:
        """Of a loop that takes its count from these."""
        found = any(map(_is_counted_at_run_time, sources))
        self._depends_on_run_time |= found
        return found

    def updated(self, before: Any, after: Any) -> Any:
        """What `x += e` leaves in `x`. An array keeps its dtype."""
        return before if isinstance(before, Tensor) else after

    def note(self, variable: int, value: Any) -> None:
        if self._depends_on_run_time or isinstance(value, Value):
            self.joined[variable] = self._join(self.joined[variable], value)


def _rehearse(
    variables: list[Any], statement: Callable[..., None], join: Callable[[Any, Any], Any]
) -> list[Any]:
    rehearsal = Rehearsal(variables, join)
    probe(lambda: statement(rehearsal, *variables))
    return rehearsal.joined


def _models(names: tuple[str, ...], given: list[Any], joined: list[Any]) -> dict[str, Any]:
    """It leaves out what stays a constant, and what is not bound."""
    return {
        name: after
        for name, before, after in zip(names, given, joined, strict=True)
        if after is not before or isinstance(after, Value)
    }


def settled(
    scope: Mapping[str, Any], names: tuple[str, ...], statement: Callable[..., None]
) -> dict[str, Any]:
    """After a statement: for its variables, values of the types that any way through it gives."""
    variables = [scope.get(name) for name in names]
    if not any(map(may_widen, variables)):
        return {}
    return _models(names, variables, _rehearse(variables, statement, join))


def carried(
    scope: Mapping[str, Any], names: tuple[str, ...], loop: Callable[..., None]
) -> dict[str, Any]:
    """Before a loop: for its variables, values of the types that they have in every iteration."""
    given = variables = [scope.get(name) for name in names]
    # A rehearsal ahead of the loop would use up a generator.
    if (
        is_probing()
        or all(v is None for v in given)
        or any(isinstance(value, Iterator | Generated) for value in scope.values())
    ):
        return {}
    while not _are_same(wider := _rehearse(variables, loop, carry), variables):
        variables = wider
    return _models(names, given, variables)


class Rounds:
    """The tests of one `while`. A probe stores nothing, and so might never end it."""

    def __init__(self) -> None:
        self._count = 0

    def go_on(self, condition: Any) -> bool:
        self._count += 1
        if not is_probing():
            return bool(condition)
        if is_run_time(condition):
            return self._count == 1
        return self._count <= _MOST_PROBED_ROUNDS and bool(condition)
