"""One graph for all values of the unknown sizes, of which a decomposition may exclude 0 or 1."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from opwright import _core
from opwright._decomposition import Decomposition, Target, Types, decompose
from opwright._errors import CompileError

# Each is one more copy of the op in the graph.
_MOST_CASES = 4

Places = list[tuple[int, int]]
"""Sizes, each by its operand and its axis."""
Side = Callable[[list[Any]], list[Any]]
"""A function from the op's operands to its results."""


class Cases(NamedTuple):
    bound: _core.BoundOp
    target: Target
    run: Callable[[Decomposition, Types, list[Any]], list[Any]]
    """Adds a decomposition for these types to the host's graph."""
    choose: Callable[[Places, int, Side, Side, list[Any]], list[Any]]
    """Adds a branch on whether some sizes all have a value."""

    def side(self, types: Types) -> Side:
        program = decompose(self.bound, types, self.target)
        side = functools.partial(self.run, program, types)
        cases = self._cases(program, types)
        for places, value, special in itertools.islice(cases, _MOST_CASES):
            side = functools.partial(self.choose, places, value, special, side)
        return side

    def _cases(self, program: Decomposition, types: Types) -> Iterator[tuple[Places, int, Side]]:
        """Those of leading axes first, which are the likeliest to be empty."""
        for places, value in sorted(program.excluded_sizes, key=lambda case: case[0][0][1]):
            special = [
                (dtype, [value if (i, k) in places else n for k, n in enumerate(shape)], scalar)
                for i, (dtype, shape, scalar) in enumerate(types)
            ]
            try:
                own = decompose(self.bound, special, self.target)
            except (CompileError, ValueError, IndexError, ZeroDivisionError):
                continue  # The op itself refuses that size.
            yield places, value, functools.partial(self.run, own, special)
