"""The primitives of a decomposition, in PyTorch's own ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional

from opwright._decomposition import Table

Sizes = Sequence[Any]

# Each of these takes `out=`.
_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    name: getattr(torch, name)
    for name in """
        minimum maximum fmod abs floor ceil round sqrt exp expm1 log log1p tanh sigmoid sin cos erf
        lgamma bitwise_and bitwise_or bitwise_xor bitwise_not
    """.split()
} | {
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
_SCATTERS = {"product": "prod", "max": "amax", "min": "amin"}
_CONVOLUTIONS = (functional.conv1d, functional.conv2d, functional.conv3d)


def _slice(a: Any, starts: Sizes, stops: Sizes, steps: Sizes) -> Any:
    for axis, (start, stop, step) in enumerate(zip(starts, stops, steps)):
        if stop is not a.shape[axis] or type(start) is not int or start != 0 or step != 1:
            a = torch.ops.aten.slice.Tensor(a, axis, start, stop, step)
    return a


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


def _matmul(a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> Any:
    a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
    if a.ndim == 2:
        return torch.mm(a, b)
    return torch.bmm(a.flatten(0, -3), b.flatten(0, -3)).reshape(*a.shape[:-1], b.shape[-1])


def _convolution(
    image: Any, kernel: Any, strides: Sizes, dilations: Sizes, low: Sizes, high: Sizes, groups: int
) -> Any:
    if low != high:
        image, low = _pad(image, (0, *low, 0), (0, *high, 0), 0), (0,) * len(low)
    filters = kernel.movedim((-1, -2), (0, 1))
    convolve = _CONVOLUTIONS[len(strides) - 1]
    return convolve(image.movedim(-1, 1), filters, None, strides, low, dilations, groups).movedim(
        1, -1
    )


def _scatter(target: Any, indices: Any, updates: Any, kind: str, suffix: str = "") -> Any:
    """The `suffix` of an op that works in place is an underscore."""
    if kind == "sum":
        return getattr(target, "index_add" + suffix)(0, indices, updates)
    places = indices.long().reshape(-1, *[1] * (updates.ndim - 1)).expand_as(updates)
    if kind == "assign":
        return getattr(target, "scatter" + suffix)(0, places, updates)
    return getattr(target, "scatter_reduce" + suffix)(0, places, updates, _SCATTERS[kind])


def _branch(condition: Any, *captured: Any, then: Any, otherwise: Any) -> Any:
    return (then if condition else otherwise)(*captured)


def _loop(counter: Any, state: Any, *captured: Any, proceeds: Any, body: Any) -> Any:
    while proceeds(counter, state, *captured):
        state, counter = body(counter, state, *captured), counter + 1
    return state


@functools.cache
def table_for(device: torch.device) -> Table:
    def constant(value: Any, dtype: str) -> Any:
        return torch.full((), value, dtype=getattr(torch, dtype), device=device)

    return _ELEMENTWISE | {
        "constant": constant,
        "table": lambda array: torch.tensor(array, device=device),
        "iota": lambda size, dtype: torch.arange(size, dtype=getattr(torch, dtype), device=device),
        "convert": lambda a, dtype: a.to(getattr(torch, dtype)),
        "reshape": lambda a, shape: a.reshape(shape),
        "broadcast": lambda a, shape: a.expand(shape),
        "transpose": lambda a, order: a.permute(order),
        "reverse": lambda a, axes: a.flip(axes),
        "slice": _slice,
        "pad": _pad,
        "concatenate": lambda *parts, axis: torch.cat(parts, axis),
        "reduce": _reduce,
        "matmul": _matmul,
        "convolution": _convolution,
        "gather": lambda a, indices, axis: a.index_select(axis, indices),
        "scatter": _scatter,
        "argsort": lambda keys, descending: keys.sort(descending=descending, stable=True).indices,
        "branch": _branch,
        "loop": _loop,
    }


def _writing_to_donor(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda donor, *operands: function(*operands, out=donor)


IN_PLACE: Table = {name: _writing_to_donor(function) for name, function in _ELEMENTWISE.items()} | {
    "scatter": lambda _, *operands, kind: _scatter(*operands, kind, "_"),
}
