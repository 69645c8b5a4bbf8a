"""Sizes as tensors of rank 0, for an evaluator whose host has no symbolic ints."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from opwright import _core
from opwright._decomposition import Table, Types
from opwright._outline import Primitives


class Size:
    """An int64 or a bool, whose operators are the evaluator's own primitives."""

    def __init__(self, table: Table, tensor: Any) -> None:
        self.table = table
        self.tensor = tensor

    def __bool__(self) -> bool:
        raise TypeError("a size that is a tensor has no truth value")

    def __neg__(self) -> Any:
        return 0 - self

    def __add__(self, other: Any) -> Size:
        return apply("add", self, other)

    def __sub__(self, other: Any) -> Size:
        return apply("subtract", self, other)

    def __rsub__(self, other: Any) -> Size:
        return apply("subtract", other, self)

    def __mul__(self, other: Any) -> Size:
        return apply("multiply", self, other)

    def __floordiv__(self, other: Any) -> Size:
        return _divided("floor_divide", self, other)

    def __rfloordiv__(self, other: Any) -> Size:
        return _divided("floor_divide", other, self)

    def __mod__(self, other: Any) -> Size:
        return _divided("modulo", self, other)

    def __rmod__(self, other: Any) -> Size:
        return _divided("modulo", other, self)

    def __lt__(self, other: Any) -> Size:
        return apply("less", self, other)

    def __le__(self, other: Any) -> Size:
        return apply("less_equal", self, other)

    def __gt__(self, other: Any) -> Size:
        return apply("greater", self, other)

    def __ge__(self, other: Any) -> Size:
        return apply("greater_equal", self, other)

    def __eq__(self, other: Any) -> Size:  # type: ignore[override]
        return apply("equal", self, other)

    def __ne__(self, other: Any) -> Size:  # type: ignore[override]
        return apply("not_equal", self, other)

    def __and__(self, other: Any) -> Size:
        return apply("logical_and", self, other)

    def __or__(self, other: Any) -> Size:
        return apply("logical_or", self, other)

    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__


def apply(primitive: str, *sizes: Any) -> Size:
    """At least one of `sizes` is a `Size`, and the others are Python's ints or bools."""
    table = next(size.table for size in sizes if isinstance(size, Size))
    return Size(table, table[primitive](*(tensor_of(table, size) for size in sizes)))


def tensor_of(table: Table, size: Any) -> Any:
    if isinstance(size, Size):
        return size.tensor
    return table["constant"](value=size, dtype="bool" if isinstance(size, bool) else "int64")


def _divided(primitive: str, dividend: Any, divisor: Any) -> Size:
    """A formula's quotient by 0 is 0. That divisor, and -1, would stop a runtime's process."""
    if not isinstance(divisor, Size) and divisor not in (0, -1):
        return apply(primitive, dividend, divisor)
    is_special = (divisor == 0) | (divisor == -1)
    factor = _select(is_special, divisor, 1)
    return apply(primitive, dividend * factor, _select(is_special, 1, divisor))


def _select(condition: Any, then: Any, otherwise: Any) -> Any:
    if not isinstance(condition, Size):
        return then if condition else otherwise
    if tensor_of(condition.table, then).dtype == "bool":
        return (condition & then) | (apply("logical_not", condition) & otherwise)
    return apply("select", condition, then, otherwise)


ARITHMETIC: Primitives = {
    "min": functools.partial(apply, "minimum"),
    "max": functools.partial(apply, "maximum"),
    "not": functools.partial(apply, "logical_not"),
    "select": _select,
}


def with_sizes(
    table: Table,
    bound: _core.BoundOp,
    types: Types,
    operands: Sequence[Any],
    size_of: Callable[[Any, int], Any],
) -> tuple[list[Any], list[list[Any]]]:
    """The operands and their shapes, as a decomposition takes them. `size_of` gives an int64."""
    given = [
        Size(table, table["convert"](operand, dtype="int64"))
        if kind is _core.ParameterKind.INT and value is None
        else operand
        for operand, (_, kind), (_, _, value) in zip(operands, bound.parameters, types)
    ]
    shapes = [
        [Size(table, size_of(operand, k)) if size is None else size for k, size in enumerate(shape)]
        for operand, (_, shape, _) in zip(operands, types)
    ]
    return given, shapes


def with_one_inferred(shape: Sequence[Any]) -> Sequence[Any]:
    """For a reshape. With -1 for its only unknown size it is a constant, which tools can follow."""
    known = [size for size in shape if not isinstance(size, Size)]
    if len(known) != len(shape) - 1 or 0 in known:
        return shape
    return [-1 if isinstance(size, Size) else size for size in shape]
