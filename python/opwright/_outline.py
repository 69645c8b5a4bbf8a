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
    symbols: list[Any] = []
    examples = []
    for (_, kind), (dtype, shape, value) in zip(op.parameters, operands):
        symbols += shape if kind is _core.ParameterKind.TENSOR else [value]
        given = None if value is None else example(value)
        examples.append((dtype, [example(size) for size in shape], given))
    known = {**_OPERATIONS, **operations}

    def evaluate(formula: Any) -> Any:
        if isinstance(formula, int | float):
            return formula
        if formula is not None and formula[0] == "symbol" and symbols[formula[1]] is not None:
            return symbols[formula[1]]
        if formula is None or formula[0] not in known:
            raise NoFormulaError
        return known[formula[0]](*map(evaluate, formula[1:]))

    def size_of(formula: Any) -> Any:
        return known["max"](evaluate(formula), 0)

    results, conditions = op.outline(examples, strict)
    shapes = [(dtype, [size_of(size) for size in shape]) for dtype, shape in results]
    return shapes, [evaluate(condition) for condition in conditions]
