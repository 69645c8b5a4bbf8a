"""The types of an op's results in terms of a framework's own symbolic sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from opwright import _core


class OperandType(NamedTuple):
    """Sizes, and the value of a run-time scalar, may be symbolic. None is an unknown value."""

    dtype: str
    shape: Sequence[Any]
    value: Any = None


class NoFormulaError(Exception):
    """A size is computed in a way that symbolic sizes cannot follow."""


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": lambda a, b=None: -a if b is None else a - b,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    "&": operator.and_,
    "|": operator.or_,
    "inside": lambda index, size: (index >= 0) & (index < size),
    "select": lambda condition, then, otherwise: then if condition else otherwise,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "not": operator.not_}


class _Symbols:
    """A call's sizes and scalars as the core numbers them, and the call with examples for them."""

    def __init__(
        self,
        op: _core.BoundOp,
        operands: Sequence[OperandType],
        example: Callable[[Any], Any],
        operations: Mapping[str, Callable[..., Any]],
    ) -> None:
        self.values: list[Any] = []
        self.examples = []
        for (_, kind), (dtype, shape, value) in zip(op.parameters, operands):
            self.values += shape if kind is _core.ParameterKind.TENSOR else [value]
            given = None if value is None else example(value)
            self.examples.append((dtype, [example(size) for size in shape], given))
        self.operations = {**_OPERATIONS, **operations}

    def evaluate(self, formula: Any) -> Any:
        if isinstance(formula, int | float):
            return formula
        if formula is not None and formula[0] == "symbol" and self.values[formula[1]] is not None:
            return self.values[formula[1]]
        if formula is None or formula[0] not in self.operations:
            raise NoFormulaError
        return self.operations[formula[0]](*map(self.evaluate, formula[1:]))


def symbolic_results(
    op: _core.BoundOp,
    operands: Sequence[OperandType],
    example: Callable[[Any], Any],
    operations: Mapping[str, Callable[..., Any]],
    *,
    strict: bool,
) -> tuple[list[tuple[str, list[Any]]], list[Any]]:
    """The dtype and shape of each result, and the conditions under which they hold.

    The op is traced with an `example` for each symbolic size, and `strict` says that these are the
    sizes of a real call. `operations` has the framework's `min`, `max` and `not`.
    """
    symbols = _Symbols(op, operands, example, operations)

    def size_of(formula: Any) -> Any:
        return symbols.operations["max"](symbols.evaluate(formula), 0)

    results, conditions = op.outline(symbols.examples, strict)
    shapes = [(dtype, [size_of(size) for size in shape]) for dtype, shape in results]
    return shapes, [symbols.evaluate(condition) for condition in conditions]


def stash_room(
    stashing: _core.BoundOp,
    operands: Sequence[OperandType],
    example: Callable[[Any], Any] = lambda size: size,
    operations: Mapping[str, Callable[..., Any]] = _ON_NUMBERS,
) -> Any:
    """The room to give an op that fills a stash, beside these operands; None if none would help.

    It holds under no condition, as a stash that turns out too small is only ignored.
    """
    symbols = _Symbols(stashing, operands, example, operations)
    formula = stashing.room(symbols.examples)
    try:
        return None if formula == 0 else symbols.evaluate(formula)
    except NoFormulaError:
        return None
