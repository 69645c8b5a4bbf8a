"""TensorFlow's product ops, each as a call of the library."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

import opwright as ow
from opwright import MatmulScope, _core
from opwright._stock import Unreplaceable, adjoint_of, require_floats
from opwright.tensorflow._node import OP_TYPES, ResultType
from opwright.tensorflow._routing import call_routed
from opwright.tensorflow._xla import TEXT_ATTRIBUTE, operands_of

_Rule: TypeAlias = Callable[..., Any]


def rule_for(node: tf.Operation) -> _Rule | None:
    """What computes the node's results from a hook, the node and its inputs."""
    if node.type in OP_TYPES or TEXT_ATTRIBUTE in node.node_def.attr:
        return _own_op
    if node.type not in _RULES:
        return None
    require_floats(node.outputs[0].dtype.name)
    if any(tensor.shape.rank is None for tensor in node.inputs):
        raise Unreplaceable("the rank of an operand is unknown; give it with tf.ensure_shape")
    return _RULES[node.type]


def factors_of(node: tf.Operation) -> tuple[int, int] | None:
    """The positions of the inputs that `fn` gets as `a` and `b`, if both are inputs."""
    rule = _RULES.get(node.type)
    if rule is None or rule is _conv_weight_gradient:
        return None
    return (2, 1) if rule is _conv_transpose else (0, 1)


def _matmul(flags: tuple[str, str], hook: MatmulScope, node: tf.Operation, *operands: Any) -> Any:
    left = "ki" if node.get_attr(flags[0]) else "ik"
    right = "jk" if node.get_attr(flags[1]) else "kj"
    a, b = (tf.cast(operand, node.outputs[0].dtype) for operand in operands)
    return hook.call(ow.ops.einsum, a, b, equation=f"...{left},...{right}->...ij")


def _einsum(hook: MatmulScope, node: tf.Operation, a: Any, b: Any) -> Any:
    return hook.call(ow.ops.einsum, a, b, equation=node.get_attr("equation").decode())


class _Window:
    """The attributes of a convolution or of one of its gradients, in the library's terms."""

    def __init__(self, node: tf.Operation) -> None:
        self.is_depthwise = node.type.startswith("Depthwise")
        self.rank = len(node.get_attr("strides"))
        self.channel_axis = 1 if node.get_attr("data_format").startswith(b"NC") else self.rank - 1
        self.axes = [a for a in range(1, self.rank) if a != self.channel_axis]
        self.stride = tuple(node.get_attr("strides")[a] for a in self.axes)
        self.dilation = tuple(node.get_attr("dilations")[a] for a in self.axes)
        self.padding = node.get_attr("padding").decode()
        if self.padding == "EXPLICIT":
            pads = node.get_attr("explicit_paddings")
            self.padding = tuple((pads[2 * a], pads[2 * a + 1]) for a in self.axes)

    @property
    def attributes(self) -> dict[str, Any]:
        return dict(stride=self.stride, dilation=self.dilation, padding=self.padding)

    def channels_last(self, x: tf.Tensor) -> tf.Tensor:
        return tf.transpose(x, [0, *self.axes, 1]) if self.channel_axis == 1 else x

    def in_format(self, y: tf.Tensor) -> tf.Tensor:
        last = self.rank - 1
        return tf.transpose(y, [0, last, *range(1, last)]) if self.channel_axis == 1 else y

    def grouped(self, weight: tf.Tensor) -> tf.Tensor:
        """A depthwise convolution is one with a group for each channel."""
        if not self.is_depthwise:
            return weight
        height, width, channels, multiplier = tf.unstack(tf.shape(weight), 4)
        return tf.reshape(weight, [height, width, 1, channels * multiplier])


def _conv(hook: MatmulScope, node: tf.Operation, x: Any, weight: Any) -> Any:
    window = _Window(node)
    y = hook.call(ow.ops.conv, window.channels_last(x), window.grouped(weight), **window.attributes)
    return window.in_format(y)


def _conv_weight_gradient(
    hook: MatmulScope, node: tf.Operation, x: Any, sizes: Any, dy: Any
) -> Any:
    window = _Window(node)
    x, dy = window.channels_last(x), window.channels_last(dy)
    weight = window.grouped(tf.zeros(sizes, x.dtype))
    adjoint = adjoint_of(ow.ops.conv, "weight")
    (gradient,) = hook.call(adjoint, x, weight, None, [dy], **window.attributes)
    return tf.reshape(gradient, sizes)


def _conv_transpose(hook: MatmulScope, node: tf.Operation, sizes: Any, weight: Any, x: Any) -> Any:
    """The result's sizes are run-time values, so it is cut from the result with no padding."""
    window = _Window(node)
    channels, per_group = node.outputs[0].shape[window.channel_axis], weight.shape[-2]
    if per_group is None or (channels is None and not window.is_depthwise):
        raise Unreplaceable("its number of channels is unknown; give it with tf.ensure_shape")
    whole = hook.call(
        ow.ops.conv_transpose,
        window.channels_last(x),
        window.grouped(weight),
        stride=window.stride,
        dilation=window.dilation,
        groups=per_group if window.is_depthwise else channels // per_group,
    )
    # The op takes all sizes, or only the image's.
    image = sizes if sizes.shape[0] == len(window.axes) else tf.gather(sizes, window.axes)
    image = tf.cast(image, tf.int32)
    excess = tf.shape(whole)[1:-1] - image
    if window.padding == "SAME":
        start = tf.maximum(excess, 0) // 2
    elif window.padding == "VALID":
        start = tf.zeros_like(excess)
    else:
        start = tf.constant([before for before, _ in window.padding])
    missing = tf.maximum(start - excess, 0)
    whole = tf.pad(whole, tf.pad(missing[:, None], [(1, 1), (1, 0)]))
    y = tf.slice(whole, tf.pad(start, [(1, 1)]), tf.pad(image, [(1, 1)], constant_values=-1))
    return window.in_format(y)


def _own_op(hook: MatmulScope, node: tf.Operation, *inputs: Any) -> Any:
    """An op of ours that the model calls, as a kernel or as StableHLO."""
    is_kernel = node.type in OP_TYPES
    bound = _core.BoundOp.load(node.get_attr("op" if is_kernel else TEXT_ATTRIBUTE).decode())
    operands = list(inputs) if is_kernel else operands_of(bound, inputs)
    types = [ResultType(output.dtype, output.shape) for output in node.outputs]
    return call_routed(hook.attach(bound), operands, types)


_RULES: dict[str, _Rule] = {
    "MatMul": functools.partial(_matmul, ("transpose_a", "transpose_b")),
    "SparseMatMul": functools.partial(_matmul, ("transpose_a", "transpose_b")),
    "BatchMatMul": functools.partial(_matmul, ("adj_x", "adj_y")),
    "BatchMatMulV2": functools.partial(_matmul, ("adj_x", "adj_y")),
    "BatchMatMulV3": functools.partial(_matmul, ("adj_x", "adj_y")),
    "Einsum": _einsum,
    "Conv2D": _conv,
    "Conv3D": _conv,
    "DepthwiseConv2dNative": _conv,
    "Conv2DBackpropInput": _conv_transpose,
    "Conv3DBackpropInputV2": _conv_transpose,
    "DepthwiseConv2dNativeBackpropInput": _conv_transpose,
    "Conv2DBackpropFilter": _conv_weight_gradient,
    "Conv3DBackpropFilterV2": _conv_weight_gradient,
    "DepthwiseConv2dNativeBackpropFilter": _conv_weight_gradient,
}
