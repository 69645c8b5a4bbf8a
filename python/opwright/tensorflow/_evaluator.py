"""The decomposition's primitives as TensorFlow's ops, and as those that LiteRT has built in.

`src/portable/legalise.h` has removed the primitives that either lacks.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from opwright._decomposition import Table
from opwright._tensor_sizes import Size, with_one_inferred

_ops = tf.raw_ops
# The stop of a slice that takes the rest of its axis.
_BEYOND = 2**31 - 1

_ALIKE = """abs add ceil cos equal exp expm1 floor greater greater_equal less less_equal log log1p
    logical_and logical_not logical_or maximum minimum multiply not_equal round sigmoid sin sqrt
    subtract tanh"""
_REDUCTIONS = {
    "sum": _ops.Sum,
    "product": _ops.Prod,
    "max": _ops.Max,
    "min": _ops.Min,
    "any": _ops.Any,
    "all": _ops.All,
}
_SEGMENTS = {
    "product": (tf.multiply, tf.math.unsorted_segment_prod),
    "max": (tf.maximum, tf.math.unsorted_segment_max),
    "min": (tf.minimum, tf.math.unsorted_segment_min),
}
_SCATTERS = {
    "assign": tf.tensor_scatter_nd_update,
    "sum": tf.tensor_scatter_nd_add,
    "max": tf.tensor_scatter_nd_max,
    "min": tf.tensor_scatter_nd_min,
}


def _constant(value: Any, dtype: str) -> tf.Tensor:
    if isinstance(value, Size):
        return tf.cast(value.tensor, dtype)
    return tf.constant(np.array(value).astype(dtype))


def _vector(sizes: Sequence[Any], dtype: str) -> tf.Tensor:
    if any(isinstance(size, Size) for size in sizes):
        return tf.stack([_constant(size, dtype) for size in sizes])
    return tf.constant(sizes, dtype)


def with_stated_shape(x: tf.Tensor, shape: Sequence[int | None]) -> tf.Tensor:
    """Tells a converter the sizes that are known. LiteRT has no `EnsureShape`."""
    sizes = [Size({}, tf.shape(x)[k]) if size is None else size for k, size in enumerate(shape)]
    return tf.reshape(x, _vector(with_one_inferred(sizes), "int32"))


def _with_sizes_as(index: str) -> Table:
    """The primitives that take sizes, which their ops get in the dtype `index`."""

    def pad(x: tf.Tensor, low: Sequence[Any], high: Sequence[Any], value: Any) -> tf.Tensor:
        pairs = _vector([size for pair in zip(low, high) for size in pair], index)
        filler = _constant(value, x.dtype.name)
        return _ops.PadV2(input=x, paddings=tf.reshape(pairs, [-1, 2]), constant_values=filler)

    def slice_(x: tf.Tensor, starts: Any, stops: Any, steps: Any) -> tf.Tensor:
        begin, end, strides = (_vector(sizes, index) for sizes in (starts, stops, steps))
        mask = sum(1 << k for k, stop in enumerate(stops) if type(stop) is int and stop == _BEYOND)
        return _ops.StridedSlice(input=x, begin=begin, end=end, strides=strides, end_mask=mask)

    return {
        "iota": lambda size, dtype: tf.cast(tf.range(_constant(size, index)), dtype),
        "reshape": lambda x, shape: tf.reshape(x, _vector(with_one_inferred(shape), index)),
        "broadcast": lambda x, shape: tf.broadcast_to(x, _vector(shape, index)),
        "pad": pad,
        "slice": slice_,
    }


def _convolution(
    image: tf.Tensor,
    kernel: tf.Tensor,
    strides: Any,
    dilations: Any,
    low: Any,
    high: Any,
    groups: int,
) -> tf.Tensor:
    """The ops tell the groups from the shapes."""
    if len(strides) == 1:
        flat = tf.expand_dims(image, 1), tf.expand_dims(kernel, 0)
        windows = (1, *strides), (1, *dilations), (0, *low), (0, *high)
        return tf.squeeze(_convolution(*flat, *windows, groups), 1)
    if any(low) or any(high):
        image = tf.pad(image, [(0, 0), *zip(low, high), (0, 0)])
    options = dict(strides=[1, *strides, 1], dilations=[1, *dilations, 1], padding="VALID")
    return (_ops.Conv2D if len(strides) == 2 else _ops.Conv3D)(
        input=image, filter=kernel, **options
    )


def _by_segments(target: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, kind: str) -> tf.Tensor:
    join, reduce = _SEGMENTS[kind]
    return join(target, reduce(updates, indices, tf.shape(target, indices.dtype)[0]))


def _scatter(target: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, kind: str) -> tf.Tensor:
    if kind not in _SCATTERS:
        return _by_segments(target, indices, updates, kind)
    return _SCATTERS[kind](target, tf.expand_dims(indices, 1), updates)


def _argsort(keys: tf.Tensor, descending: bool) -> tf.Tensor:
    assert descending
    return tf.cast(tf.math.top_k(keys, keys.shape[-1] or tf.shape(keys)[-1]).indices, tf.int64)


def _branch(condition: tf.Tensor, *captured: Any, then: Any, otherwise: Any) -> tf.Tensor:
    return tf.cond(condition, lambda: then(*captured)[0], lambda: otherwise(*captured)[0])


def _loop(
    counter: tf.Tensor, *operands: Any, proceeds: Any, body: Any, shapes: Any, count: Any = None
) -> list[tf.Tensor]:
    states, captured = operands[: len(shapes)], operands[len(shapes) :]
    _, *last = tf.while_loop(
        lambda *given: proceeds(*given, *captured)[0],
        lambda counter, *now: (counter + 1, *body(counter, *now, *captured)),
        (counter, *states),
        shape_invariants=(counter.shape, *map(tf.TensorShape, shapes)),
    )
    return list(last)


TENSORFLOW: Table = {
    **{name: getattr(tf.math, name) for name in _ALIKE.split()},
    **{f"bitwise_{name}": getattr(tf.bitwise, f"bitwise_{name}") for name in ("and", "or", "xor")},
    **_with_sizes_as("int64"),
    "constant": _constant,
    "table": lambda array: tf.constant(array),
    "divide": tf.realdiv,
    "power": tf.pow,
    "fmod": lambda a, b: _ops.Mod(x=a, y=b),
    "floor_divide": tf.math.floordiv,
    "modulo": tf.math.floormod,
    "negate": tf.negative,
    "logical_xor": tf.not_equal,
    "bitwise_not": tf.bitwise.invert,
    "shift_left": tf.bitwise.left_shift,
    "shift_right": tf.bitwise.right_shift,
    "select": tf.where,
    "convert": tf.cast,
    "bitcast": lambda x, dtype: tf.bitcast(x, dtype),
    "transpose": lambda x, order: tf.transpose(x, order),
    "reverse": lambda x, axes: functools.reduce(lambda y, axis: tf.reverse(y, [axis]), axes, x),
    "concatenate": lambda *parts, axis: tf.concat(parts, axis),
    "reduce": lambda x, kind, axes: _REDUCTIONS[kind](input=x, axis=axes),
    "matmul": tf.matmul,
    "convolution": _convolution,
    "gather": lambda x, indices, axis: tf.gather(x, indices, axis=axis),
    "scatter": _scatter,
    "argsort": _argsort,
    "branch": _branch,
    "loop": _loop,
}


def _floor_divide_for_litert(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """It divides no int64. Each estimate in float32 falls just short, and gains 19 exact bits."""
    if a.dtype != tf.int64:
        return tf.math.floordiv(a, b)
    divisor, quotient, rest = tf.cast(b, tf.float32), 0, a
    for _ in range(3):
        quotient += tf.cast(tf.cast(rest, tf.float32) / divisor * (1 - 2**-20), tf.int64)
        rest = a - quotient * b
    whole = tf.cast(rest, tf.float32) - tf.cast(rest % b, tf.float32)
    return quotient + tf.cast(tf.round(whole / divisor), tf.int64)


def _scatter_for_litert(
    target: tf.Tensor, indices: tf.Tensor, updates: tf.Tensor, kind: str
) -> tf.Tensor:
    indices = tf.cast(indices, tf.int32)
    if kind != "sum":
        return _by_segments(target, indices, updates, kind)
    return target + tf.scatter_nd(tf.expand_dims(indices, 1), updates, tf.shape(target))


LITERT: Table = {
    **TENSORFLOW,
    **_with_sizes_as("int32"),
    "floor_divide": _floor_divide_for_litert,
    "scatter": _scatter_for_litert,
}
