"""JAX's product primitives, each as a call of the library."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import lax
from jax.extend.core import JaxprEqn

import opwright as ow
from opwright import MatmulScope
from opwright._stock import Unreplaceable, require_floats
from opwright.jax._primitive import primitive
from opwright.jax._stock.einsum import is_exchanged

_Rule: TypeAlias = Callable[..., Any]


def rule_for(equation: JaxprEqn) -> _Rule | None:
    """What computes the equation's results from a hook, the equation and its arguments."""
    if equation.primitive is primitive:
        return _own_op
    if equation.primitive.name == "dot_general":
        return functools.partial(_product, functools.partial(_dot, is_exchanged(equation)))
    if equation.primitive.name == "conv_general_dilated":
        return functools.partial(_product, _conv)
    return None


def factors_of(equation: JaxprEqn) -> tuple[int, int] | None:
    """The positions of the inputs that `fn` gets as `a` and `b`."""
    if equation.primitive is primitive:
        return None
    return (1, 0) if is_exchanged(equation) else (0, 1)


def _own_op(hook: MatmulScope, equation: JaxprEqn, *arguments: Any) -> Any:
    """An op of ours that the model calls."""
    call = equation.params["call"]
    return call.moved_to(hook.attach(call.bound))(*arguments)


def _product(rule: _Rule, hook: MatmulScope, equation: JaxprEqn, a: Any, b: Any) -> Any:
    """`fn` gets the operands in one dtype, which is at least as wide as the result's."""
    result = equation.outvars[0].aval
    require_floats(result.dtype.name)
    floats = [x.dtype for x in (a, b, result) if jnp.issubdtype(x.dtype, jnp.floating)]
    dtype = max(floats, key=lambda dtype: (dtype.itemsize, dtype == result.dtype))
    return rule(hook, a.astype(dtype), b.astype(dtype), **equation.params).astype(result.dtype)


def _dot(
    exchange: bool, hook: MatmulScope, a: Any, b: Any, *, dimension_numbers: Any, **_: Any
) -> Any:
    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    of_a, of_b = string.ascii_lowercase[: a.ndim], list(string.ascii_uppercase[: b.ndim])
    for i, j in zip((*a_summed, *a_batch), (*b_summed, *b_batch)):
        of_b[j] = of_a[i]
    kept = [of_a[i] for i in a_batch]
    kept += [label for label in of_a if label not in of_b]
    kept += [label for label in of_b if label not in of_a]
    operands, terms = [a, b], [of_a, "".join(of_b)]
    if exchange:
        operands.reverse()
        terms.reverse()
    return hook.call(ow.ops.einsum, *operands, equation=f"{','.join(terms)}->{''.join(kept)}")


def _conv(hook: MatmulScope, x: Any, weight: Any, *, dimension_numbers: Any, **window: Any) -> Any:
    if not 3 <= x.ndim <= 5:
        raise Unreplaceable(f"it has {x.ndim - 2} spatial axes, and only 1 to 3 are supported")
    (batch, channels, *image), (filters, inputs, *kernel), result = dimension_numbers
    x = x.transpose(batch, *image, channels)
    weight = weight.transpose(*kernel, inputs, filters)
    if (groups := window["batch_group_count"]) > 1:
        parts = jnp.moveaxis(x.reshape(groups, -1, *x.shape[1:]), 0, -2)
        x = parts.reshape(*parts.shape[:-2], -1)
    y = _spread_conv(
        hook,
        x,
        weight,
        tuple(window["window_strides"]),
        tuple(window["padding"]),
        tuple(window["lhs_dilation"]),
        tuple(window["rhs_dilation"]),
    )
    order = (result[0], *result[2:], result[1])
    return y.transpose([order.index(axis) for axis in range(y.ndim)])


def _spread_conv(
    hook: MatmulScope, x: Any, weight: Any, stride: Any, padding: Any, spread: Any, dilation: Any
) -> Any:
    """A channels-last convolution of an image whose pixels lie `spread` apart.

    That is a transposed convolution, which multiplies no zero between pixels. But it computes every
    window that meets a pixel, so where few are wanted, the zeros cost less.
    """
    is_spread = any(gap > 1 for gap in spread)
    if not is_spread and all(min(pair) >= 0 for pair in padding):
        return hook.call(ow.ops.conv, x, weight, stride=stride, padding=padding, dilation=dilation)
    image, kernel = x.shape[1:-1], weight.shape[:-2]
    overhangs = [(size - 1) * gap for size, gap in zip(kernel, dilation)]
    windows = [
        max(((size - 1) * gap + sum(pair) - overhang) // step + 1, 0)
        for size, gap, pair, overhang, step in zip(image, spread, padding, overhangs, stride)
    ]
    if not is_spread or math.prod(windows) < math.prod(image):
        x = _padded(x, [(*pair, gap - 1) for pair, gap in zip(padding, spread)])
        return hook.call(ow.ops.conv, x, weight, stride=stride, dilation=dilation)

    groups = x.shape[-1] // weight.shape[-2]
    flipped = jnp.flip(weight, range(len(kernel))).reshape(*weight.shape[:-1], groups, -1)
    flipped = flipped.swapaxes(-1, -3).reshape(*kernel, -1, x.shape[-1])
    y = hook.call(
        ow.ops.conv_transpose, x, flipped, stride=spread, dilation=dilation, groups=groups
    )
    y = _padded(y, [(low - cut, high - cut, 0) for (low, high), cut in zip(padding, overhangs)])
    return y[:, *(slice(None, None, step) for step in stride)]


def _padded(x: Any, image_padding: list[Any]) -> Any:
    return lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *image_padding, (0, 0, 0)])
