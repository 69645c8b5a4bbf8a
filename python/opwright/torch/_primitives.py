"""The primitives of a decomposition, in PyTorch's own ops."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from opwright._decomposition import Step, Table
from opwright.torch import _products

Sizes = Sequence[Any]

# These run each op as it comes, into memory that it is given.
EAGER_DEVICES = ("cpu", "cuda", "mps", "xpu")

_NAMED_ALIKE = (
    *("minimum", "maximum", "fmod", "abs", "floor", "ceil", "round", "sqrt", "erf", "lgamma"),
    *("exp", "expm1", "log", "log1p", "tanh", "sigmoid", "sin", "cos"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"),
)
# Each of these takes `out=`.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(torch, name) for name in _NAMED_ALIKE},
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "floor_divide": functools.partial(torch.div, rounding_mode="floor"),
    "modulo": torch.remainder,
    "power": torch.pow,
    "negate": torch.neg,
    "logical_and": torch.bitwise_and,
    "logical_or": torch.bitwise_or,
    "logical_xor": torch.bitwise_xor,
    "logical_not": torch.bitwise_not,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "less": torch.lt,
    "less_equal": torch.le,
    "greater": torch.gt,
    "greater_equal": torch.ge,
    "equal": torch.eq,
    "not_equal": torch.ne,
    "select": torch.where,
}
_BITS = {torch.float32: torch.int32, torch.float64: torch.int64}
_SCATTERS = {"product": "prod", "max": "amax", "min": "amin"}


def _slice(a: Any, starts: Sizes, stops: Sizes, steps: Sizes) -> Any:
    for axis, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        if stop is not a.shape[axis] or type(start) is not int or start != 0 or step != 1:
            a = torch.ops.aten.slice.Tensor(a, axis, start, stop, step)
    return a


def _add_to_slice(target: Any, part: Any, **place: Sizes) -> Any:
    _slice(target, **place).add_(part)
    return target


def _copy(a: Any) -> Any:
    return a.clone(memory_format=torch.contiguous_format)


def _pad(a: Any, low: Sizes, high: Sizes, value: Any) -> Any:
    return torch.constant_pad_nd(a, [n for pair in zip(low[::-1], high[::-1]) for n in pair], value)


def _reduce(a: Any, kind: str, axes: Sequence[int]) -> Any:
    if kind == "sum":
        return a.sum(axes, dtype=a.dtype)
    if kind in ("max", "min"):
        return getattr(a, "a" + kind)(axes)
    for axis in reversed(axes):
        a = a.prod(axis, dtype=a.dtype) if kind == "product" else getattr(a, kind)(axis)
    return a


def _gather(a: Any, indices: Any, axis: int, **out: Any) -> Any:
    return torch.index_select(a, axis, indices, **out)


def _scatter(target: Any, indices: Any, updates: Any, *, kind: str, suffix: str = "") -> Any:
    """The `suffix` of an op that works in place is an underscore."""
    if kind == "sum":
        return getattr(target, "index_add" + suffix)(0, indices, updates)
    places = indices.long().reshape(-1, *[1] * (updates.ndim - 1)).expand_as(updates)
    if kind == "assign":
        return getattr(target, "scatter" + suffix)(0, places, updates)
    return getattr(target, "scatter_reduce" + suffix)(0, places, updates, _SCATTERS[kind])


def _branch(condition: Any, *captured: Any, then: Any, otherwise: Any) -> Any:
    return (then if condition else otherwise)(*captured)[0]


def _loop(
    counter: Any, *operands: Any, proceeds: Any, body: Any, shapes: Sizes, count: int | None = None
) -> Sequence[Any]:
    """With a count, the host reads no tensor."""
    states, captured = operands[: len(shapes)], operands[len(shapes) :]
    for _ in itertools.count() if count is None else range(count):
        if count is None and not proceeds(counter, *states, *captured)[0]:
            break
        states, counter = body(counter, *states, *captured), counter + 1
    return states


def _loop_in_place(step: Step, _: Any, counter: Any, *operands: Any, body: Any, **rest: Any) -> Any:
    """The body may write to its states, so each has memory of its own."""

    def owned(tensors: Sequence[Any], shared: Sequence[bool]) -> list[Any]:
        return [_copy(x) if is_shared else x for x, is_shared in zip(tensors, shared)]

    def take_step(*arguments: Any) -> list[Any]:
        return owned(body(*arguments), step.regions["body"].shared)

    states = owned(operands, step.borrowed)
    return _loop(counter, *states, *operands[len(states) :], body=take_step, **rest)


def traceable_table_for(device: torch.device) -> Table:
    """It looks at no size and at no tensor's memory, so a tracer can record it."""

    def constant(value: Any, dtype: str) -> Any:
        return torch.full((), value, dtype=getattr(torch, dtype), device=device)

    return {
        **_ELEMENTWISE,
        **_products.TABLE,
        "constant": constant,
        "table": lambda array: torch.tensor(array, device=device),
        "iota": lambda size, dtype: torch.arange(size, dtype=getattr(torch, dtype), device=device),
        "convert": lambda a, dtype: a.to(getattr(torch, dtype)),
        "bitcast": lambda a, dtype: a.view(getattr(torch, dtype)).clone(),
        "reshape": lambda a, shape: a.reshape(shape),
        "broadcast": lambda a, shape: a.expand(shape),
        "transpose": lambda a, order: a.permute(order),
        "reverse": lambda a, axes: a.flip(axes),
        "slice": _slice,
        "pad": _pad,
        "concatenate": lambda *parts, axis: torch.cat(parts, axis),
        "reduce": _reduce,
        "cumulative_sum": lambda a: a.cumsum(0, dtype=a.dtype),
        "add_to_slice": lambda a, *rest, **place: _add_to_slice(_copy(a), *rest, **place),
        "gather": _gather,
        "scatter": _scatter,
        "argsort": lambda keys, descending: keys.sort(descending=descending, stable=True).indices,
    }


def _select_on_cpu(condition: Any, a: Any, b: Any, out: Any = None) -> Any:
    """PyTorch's own takes a branch for each element, and data makes those hard to predict."""
    bits = _BITS.get(a.dtype)
    if bits is None or not condition.shape == a.shape == b.shape or a.numel() < 1024 or a is b:
        return torch.where(condition, a, b, out=out)
    first, second = a.view(bits), b.view(bits)
    room = None if out is None or out is b else out.view(bits)
    change = torch.bitwise_xor(first, second, out=room).mul_(condition)
    chosen = second.bitwise_xor_(change) if out is b else change.bitwise_xor_(second)
    return chosen.view(a.dtype)


def _reduce_on_cpu(a: Any, kind: str, axes: Sequence[int]) -> Any:
    """Bytes are reduced in vectors, and bools are not."""
    if a.dtype is not torch.bool:
        return _reduce(a, kind, axes)
    return _reduce(a.view(torch.uint8), "max" if kind == "any" else "min", axes).view(torch.bool)


@functools.cache
def table_for(device: torch.device) -> Table:
    table: Table = {**traceable_table_for(device), "branch": _branch, "loop": _loop}
    if device.type != "cpu":
        return table
    return {**table, "select": _select_on_cpu, "reduce": _reduce_on_cpu}


def _into_donor(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(step: Step, donor: Any, *operands: Any, **attributes: Any) -> Any:
        if step.donor not in step.operands:
            donor = donor.view(step.shape) if donor.is_contiguous() else None
        return function(*operands, **attributes, out=donor)

    return apply


@functools.cache
def in_place_for(device: torch.device) -> Table:
    if device.type not in EAGER_DEVICES:
        return {}
    table = table_for(device)
    return {
        **{name: _into_donor(table[name]) for name in (*_ELEMENTWISE, "gather")},
        "scatter": lambda step, donor, *operands, kind: _scatter(*operands, kind=kind, suffix="_"),
        "add_to_slice": lambda step, donor, *operands, **place: _add_to_slice(*operands, **place),
        "loop": _loop_in_place,
    }
