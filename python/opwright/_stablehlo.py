"""Describes a call's arguments to the StableHLO back end, which needs none of their data."""

from __future__ import annotations

from typing import Any

import numpy as np

from opwright import _core

OperandType = tuple[str, list[int | None], Any]


def types_of(bound: _core.BoundOp, operands: list[Any]) -> list[OperandType]:
    """Each operand's dtype, its shape, and the value of a run-time scalar that is given as one."""
    types: list[OperandType] = []
    for (name, kind), operand in zip(bound.parameters, operands, strict=True):
        is_number = isinstance(operand, int | float | np.generic | np.ndarray)
        given = np.asarray(operand) if is_number else operand
        if not hasattr(given, "shape") or not hasattr(given, "dtype"):
            raise TypeError(f"`{name}` must have a shape and a dtype, as an array does")
        dtype = str(getattr(given.dtype, "name", given.dtype)).removeprefix("torch.")
        shape = [size if isinstance(size, int) else None for size in given.shape]
        has_value = is_number and not shape and kind is not _core.ParameterKind.TENSOR
        types.append((dtype, shape, given.item() if has_value else None))
    return types
