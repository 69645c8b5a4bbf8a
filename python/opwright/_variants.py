"""Keeps the decompositions of one op, for a host that runs calls of any sizes as they come."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opwright._decomposition import Decomposition, Types
from opwright._errors import CompileError

# So many shapes, such as those of a network's layers, get a decomposition for their sizes alone.
_EXACT = 8
_KEPT = 64

# Every size and run-time scalar of a call, in order. None is one that is left unknown.
Numbers = tuple[Any, ...]
# Those that make up one call. The first has its conditions.
Programs = Sequence[Decomposition]


class Variants:
    """Serves the calls of one op, on one set of dtypes and ranks.

    After the first few, a new call leaves unknown whatever differs from the nearest earlier one. So
    a batch or a length that varies is lowered once more, and a window's size stays a constant.
    Floats are unknown from the start.
    """

    def __init__(self, lower: Callable[[Types, Types], Programs]) -> None:
        """`lower` takes the types with some numbers unknown, and then the real ones."""
        self._lower = lower
        self._known: list[tuple[Numbers, Programs]] = []

    def serving(self, types: Types) -> Programs:
        numbers = tuple(n for _, shape, value in types for n in _numbers_of(shape, value))
        for pattern, programs in self._known:
            if _matches(pattern, numbers) and _holds(programs[0], types):
                return programs
        pattern = self._generalised(numbers)
        try:
            programs = self._lower(_filled(types, pattern), types)
            if _holds(programs[0], types):
                self._known = [*self._known[-_KEPT:], (pattern, programs)]
                return programs
        except CompileError:
            if None not in pattern:
                raise
        return self._lower(types, types)

    def _generalised(self, numbers: Numbers) -> Numbers:
        def unless_different(other: Numbers) -> Numbers:
            # An axis of size 0 or 1 takes other forms.
            return tuple(n if n == m or n in (0, 1) else None for n, m in zip(numbers, other))

        pattern = numbers
        if len(self._known) >= _EXACT:
            patterns = [unless_different(other) for other, _ in self._known]
            pattern = min(patterns, key=lambda each: each.count(None))
        return tuple(None if type(n) is float else p for n, p in zip(numbers, pattern))


def _numbers_of(shape: Sequence[Any], value: Any) -> Sequence[Any]:
    return shape if value is None else (value,)


def _matches(pattern: Numbers, numbers: Numbers) -> bool:
    return all(fixed is None or fixed == n for fixed, n in zip(pattern, numbers))


def _filled(types: Types, numbers: Numbers) -> Types:
    given = iter(numbers)
    return [
        (dtype, [next(given) for _ in shape], None if value is None else next(given))
        for dtype, shape, value in types
    ]


def _holds(program: Decomposition, types: Types) -> bool:
    values, shapes = [value for _, _, value in types], [shape for _, shape, _ in types]
    return all(holds for holds, _ in program.conditions(values, shapes))
