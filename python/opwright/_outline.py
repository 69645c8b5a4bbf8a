"""The types of an op's results in terms of a framework's own symbolic sizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from opwright import _core
from opwright._errors import NoFormulaError

Primitives: TypeAlias = dict[str, Callable[..., Any]]
"""What Python's operators cannot do to symbolic sizes: `min`, `max`, `not` and `select`."""


class OperandType(NamedTuple):
    """Sizes, and the value of a run-time scalar, may be symbolic. None is an unknown value."""

    dtype: str
    shape: Sequence[Any]
    value: Any = None


def branch(condition: Any, then: Any, otherwise: Any) -> Any:
    """The `select` of a framework that decides a symbolic condition when Python asks."""
    return then if condition else otherwise


def _examples(operands: Sequence[OperandType], example: Callable[[Any], Any]) -> list[Any]:
    return [
        (dtype, [example(size) for size in shape], None if value is None else example(value))
        for dtype, shape, value in operands
    ]


def _symbols(op: _core.BoundOp, operands: Sequence[OperandType]) -> list[Any]:
    """A call's sizes and scalars, as the core numbers them."""
    return [
        symbol
        for (_, kind), (_, shape, value) in zip(op.parameters, operands)
        for symbol in (shape if kind is _core.ParameterKind.TENSOR else [value])
    ]


def symbolic_results(
    op: _core.BoundOp,
    operands: Sequence[OperandType],
    example: Callable[[Any], Any],
    primitives: Primitives,
    *,
    strict: bool,
    allows_data: bool = False,
) -> tuple[list[tuple[str, list[Any]]], list[Any]]:
    """The dtype and shape of each result, and the conditions under which they hold.

    The op is traced with an `example` for each symbolic size, and `strict` says that these are the
    sizes of a real call. With `allows_data`, a size that depends on data is None.
    """
    traced = op.outline(_examples(operands, example), strict, _symbols(op, operands), primitives)
    if not allows_data and any(size is None for _, shape in traced[0] for size in shape):
        raise NoFormulaError("the size of a result depends on a tensor's values")
    return traced


def stash_room(
    stashing: _core.BoundOp,
    operands: Sequence[OperandType],
    example: Callable[[Any], Any] = lambda size: size,
    primitives: Primitives | None = None,
) -> Any:
    """The room to give an op that fills a stash, beside these operands; None if none would help.

    It holds under no condition, as a stash that turns out too small is only ignored.
    """
    symbols = _symbols(stashing, operands)
    try:
        return stashing.room(_examples(operands, example), symbols, primitives or {})
    except NoFormulaError:
        return None
