"""What Python's builtins and `math` mean in an op."""

from __future__ import annotations

import builtins
import math
import operator
from collections.abc import Callable
from types import SimpleNamespace, UnionType
from typing import Any

import numpy as np

from opwright import lang
from opwright._dtypes import bool_, float64, int64
from opwright._reference import functions, iteration
from opwright._reference.probe import is_probing
from opwright._reference.tensor import Tensor
from opwright._reference.types import BOOL, FLOAT, INT, Type, converted
from opwright._reference.values import (
    Scalar,
    Value,
    computed,
    derived,
    elementwise,
    is_value,
    values_of,
)


def _convert(python_type: type, target: Type, value: Any) -> Any:
    if not is_value(value):
        return python_type(value)
    if isinstance(value, Tensor):
        value = Scalar(value.item(), value.type)
    number = converted(values_of(value), target.dtype).item()
    return derived(number, target, value) if isinstance(value, Value) else number


# These are classes, so that they still serve in annotations, in `isinstance` and as dtypes.
class _Int(int):
    dtype = int64.dtype

    def __new__(cls, value: Any = 0) -> Any:
        return _convert(int, INT, value)


class _Float(float):
    dtype = float64.dtype

    def __new__(cls, value: Any = 0) -> Any:
        return _convert(float, FLOAT, value)


class _Bool(int):
    dtype = bool_.dtype

    def __new__(cls, value: Any = False) -> Any:
        return _convert(bool, BOOL, value)


def _isinstance(value: Any, kind: Any) -> bool:
    if isinstance(kind, tuple | UnionType):
        kinds = kind if isinstance(kind, tuple) else kind.__args__
        return any(_isinstance(value, one) for one in kinds)
    plain = {_Int: int, _Float: float, _Bool: bool}.get(kind, kind)
    return isinstance(value.number if isinstance(value, Scalar) else value, plain)


def _round(value: Any) -> Any:
    nearest = elementwise(functions.whole(np.rint), value)
    return nearest if isinstance(value, Tensor) and value.ndim > 0 else _Int(nearest)


def _len(value: Any) -> Any:
    return computed(len(value)) if isinstance(value, Tensor) else len(value)


def _print(*values: Any, **options: Any) -> None:
    if not is_probing():
        builtins.print(*values, **options)


def _whole(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: _Int(function(value))


BUILTINS: dict[str, Any] = {
    **vars(builtins),
    **{name: getattr(iteration, name) for name in ("sum", "max", "min", "any", "all", "sorted")},
    "range": iteration.Range,
    "int": _Int,
    "float": _Float,
    "bool": _Bool,
    "isinstance": _isinstance,
    "round": _round,
    "len": _len,
    "print": _print,
}

MATH = SimpleNamespace(
    **{
        **vars(math),
        **{name: getattr(lang, name) for name in lang.__all__ if hasattr(math, name)},
        "floor": _whole(functions.floor),
        "ceil": _whole(functions.ceil),
        "trunc": _Int,
        "fabs": abs,
        "pow": lambda base, exponent: operator.pow(base * 1.0, exponent),
    }
)
