"""Loops, and the reductions over what they generate."""

from __future__ import annotations

import builtins
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from opwright._reference import operations as ops
from opwright._reference.probe import is_probing, probe
from opwright._reference.tensor import Tensor
from opwright._reference.types import BOOL, FLOAT, INT, Type, as_scalar, as_term, limits_of, numeric
from opwright._reference.values import (
    Scalar,
    Value,
    combine,
    computed,
    is_scalar,
    is_value,
    number_in,
    promoted,
    type_of,
    values_of,
)

_ABSENT: Any = object()


class Range:
    """`range`, whose items are run-time integers."""

    def __init__(self, *bounds: Any) -> None:
        self._range = range(*bounds)
        self.is_constant = not builtins.any(isinstance(bound, Value) for bound in bounds)

    def __iter__(self) -> Iterator[Any]:
        once = is_probing() and not self.is_constant
        return map(computed, [self._range.start] if once else self._range)

    def __reversed__(self) -> Iterator[Any]:
        return iter(list(self)[::-1])

    def __len__(self) -> int:
        return len(self._range)

    def __contains__(self, value: Any) -> bool:
        return number_in(value) in self._range

    def __getitem__(self, index: Any) -> Any:
        return list(self)[index]

    def __repr__(self) -> str:
        return repr(self._range)


def grid(*extents: Any) -> Iterator[Any]:
    """Every index of a box, as a tuple, the last axis fastest. An extent is an int or a range."""
    axes = (e if isinstance(e, Range | range | tuple | list) else Range(e) for e in extents)
    return itertools.product(*axes)


class Generated:
    """A generator expression that can be run again, to probe it."""

    def __init__(self, again: Callable[[], Iterator[Any]]) -> None:
        self.again = again
        self._items = again()

    def __iter__(self) -> Iterator[Any]:
        return self._items

    def __next__(self) -> Any:
        return next(self._items)


class Listed(list[Any]):
    """The same for a list comprehension."""

    def __init__(self, again: Callable[[], list[Any]]) -> None:
        super().__init__(again())
        self.again = again


def _items_and_type(iterable: Iterable[Any]) -> tuple[list[Any], Type | None]:
    """The type is that of the items, should there be none and the compiled op have a loop."""
    items = list(iterable)
    if items:
        return items, None
    if isinstance(iterable, Tensor):
        return items, as_scalar(iterable.type)
    if isinstance(iterable, Generated | Listed):
        item = probe(lambda: next(iter(iterable.again()), None))
        return items, type_of(item) if is_scalar(item) else None
    return items, None


def _terms_and_type(iterable: Iterable[Any]) -> tuple[list[Any], Type | None]:
    items, type = _items_and_type(iterable)
    return [_as_term(item) for item in items], type and as_term(type)


def _as_term(item: Any) -> Any:
    if not isinstance(item, Value) or (type := as_term(item.type)) == item.type:
        return item
    return Tensor(item.values(), type) if isinstance(item, Tensor) else Scalar(item.item(), type)


def sum(iterable: Iterable[Any], /, start: Any = 0) -> Any:
    items, type = _terms_and_type(iterable)
    total = start if type is None else promoted(start, numeric(type))
    for item in items:
        if isinstance(total, Scalar):
            total += item
        else:
            total = total + item
    return total


def prod(iterable: Iterable[Any], /, start: Any = 1) -> Any:
    """The product of the items. Its gradient is right where some are zero."""
    items, type = _terms_and_type(iterable)
    return functools.reduce(operator.mul, items, promoted(start, numeric(type)) if type else start)


def any(iterable: Iterable[Any], /) -> Any:
    return _decide(builtins.any, list(iterable))


def all(iterable: Iterable[Any], /) -> Any:
    return _decide(builtins.all, list(iterable))


def _decide(quantifier: Callable[[list[Any]], bool], items: list[Any]) -> Any:
    """Every item is evaluated, so one that raises does so even after the answer is known."""
    is_constant = not builtins.any(isinstance(item, Value) for item in items)
    return quantifier(items) if is_constant else Scalar(quantifier(items), BOOL)


def max(*arguments: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme(True, arguments, key, default)


def min(*arguments: Any, key: Any = None, default: Any = _ABSENT) -> Any:
    return _extreme(False, arguments, key, default)


def _extreme(largest: bool, arguments: tuple[Any, ...], key: Any, default: Any) -> Any:
    items, type = _items_and_type(arguments[0] if len(arguments) == 1 else arguments)
    if not items:
        if default is _ABSENT:
            default = limits_of((type or FLOAT).dtype)[0 if largest else 1]
        return promoted(default, type) if type and is_scalar(default) else default
    if key is not None or not builtins.all(map(is_value, items)):
        return items[_first_best(list(map(key, items)) if key else items, largest)]
    # The first item meets itself, so that it becomes an operand even if it is the only one.
    choose = functools.partial(combine, ops.MAXIMUM if largest else ops.MINIMUM)
    best = functools.reduce(choose, items, items[0])
    return promoted(best, type_of(default)) if is_scalar(default) and type_of(best).weak else best


def _rank(value: Any) -> Any:
    """A key for Python's comparisons, under which NaN is largest."""
    if isinstance(value, tuple | list):
        return tuple(map(_rank, value))
    if not is_value(value):
        return value
    number = value.item() if isinstance(value, Value) else value
    return (True, 0) if number != number else (False, number)


def _first_best(keys: list[Any], largest: bool) -> int:
    for position, key in enumerate(keys):
        if is_value(key) and key != key:
            return position
    choose = builtins.max if largest else builtins.min
    return choose(range(len(keys)), key=lambda position: _rank(keys[position]))


def argmax(items: Any, /, axis: Any = None, keepdims: bool = False, *, default: Any = -1) -> Any:
    """Where the first largest item stands, or the first NaN. An array takes `axis`."""
    if isinstance(items, Tensor):
        return items.argmax(axis, keepdims)
    listed = list(items)
    return promoted(_first_best(listed, largest=True) if listed else default, INT)


def argmin(items: Any, /, axis: Any = None, keepdims: bool = False, *, default: Any = -1) -> Any:
    """Where the first smallest item stands, or the first NaN. An array takes `axis`."""
    if isinstance(items, Tensor):
        return items.argmin(axis, keepdims)
    listed = list(items)
    return promoted(_first_best(listed, largest=False) if listed else default, INT)


def sorted(iterable: Iterable[Any], /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    items = list(iterable)
    if builtins.all(map(is_scalar, items)) and Scalar in map(type, items):
        widest = functools.reduce(lambda a, b: promoted(a, type_of(b)), items)
        items = [promoted(item, type_of(widest)) for item in items]
    return builtins.sorted(items, key=lambda v: _rank(key(v) if key else v), reverse=reverse)


def argsort(items: Any, /, axis: int = -1, reverse: bool = False) -> Any:
    """The positions that would sort the items: stably, with NaN largest."""
    if isinstance(items, Tensor):
        return items.argsort(axis, reverse)
    ranks = list(map(_rank, items))
    order = builtins.sorted(range(len(ranks)), key=ranks.__getitem__, reverse=reverse)
    return list(map(computed, order))


def sort(x: Tensor, /, axis: int = -1, reverse: bool = False) -> Tensor:
    """The array in order along an axis: stably, with NaN largest."""
    return Tensor(np.take_along_axis(x.values(), values_of(x.argsort(axis, reverse)), axis), x.type)
