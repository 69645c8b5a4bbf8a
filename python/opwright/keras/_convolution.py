"""Depthwise and separable convolution of volumes, and what all the convolutions share."""

from __future__ import annotations

from typing import Any

import keras

from opwright import ops
from opwright.keras._layer import (
    ImageLayer,
    Shape,
    at_least_one,
    checked_padding,
    serializable,
    window_shape,
)
from opwright.lang import Padding, PerAxis, per_axis


class Convolution(ImageLayer):
    """As in Keras's own convolutions, the layout of a kernel does not depend on the data format."""

    def __init__(
        self,
        options: dict[str, Any],
        kernel_size: PerAxis,
        strides: PerAxis,
        padding: Padding,
        data_format: str | None,
        dilation_rate: PerAxis,
        *,
        activation: Any = None,
        use_bias: bool = True,
        bias_initializer: Any = "zeros",
        bias_regularizer: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        shared = dict(
            kernel_size=per_axis(kernel_size, self.rank, "kernel_size"),
            strides=per_axis(strides, self.rank, "strides"),
            padding=checked_padding(padding, self.rank),
            dilation_rate=per_axis(dilation_rate, self.rank, "dilation_rate"),
            activation=activation,
            use_bias=use_bias,
            bias_initializer=bias_initializer,
            bias_regularizer=bias_regularizer,
            bias_constraint=bias_constraint,
        )
        super().__init__(options | shared, data_format, **kwargs)

    def _add_bias(self, size: int) -> Any:
        return self._add("bias", (size,)) if self.use_bias else None

    def _convolve(self, op: Any, *tensors: Any) -> Any:
        window = dict(stride=self.strides, padding=self.padding, dilation=self.dilation_rate)
        return op(*tensors, **window, data_format=self.data_format)

    def _for_op(self, kernel: Any) -> Any:
        """A kernel of [*window, C / groups, K], in the layout that goes with the data format."""
        if not self._channels_first:
            return kernel
        return keras.ops.transpose(kernel, (self.rank + 1, self.rank, *range(self.rank)))

    def _depthwise_for_op(self, kernel: Any) -> Any:
        if not self._channels_first:
            return kernel
        return self._for_op(keras.ops.reshape(kernel, (*self.kernel_size, 1, -1)))

    def _result_shape(self, input_shape: Shape, channels: int) -> Shape:
        batch, image, _ = self._split(input_shape)
        window = self.kernel_size, self.strides, self.dilation_rate, self.padding
        return self._join(batch, window_shape(image, *window), channels)


@serializable
class DepthwiseConv3D(Convolution):
    """Convolves each channel of a volume with its own `depth_multiplier` filters.

    The arguments are those of `keras.layers.DepthwiseConv2D`. The weights are `kernel`, of
    `[*kernel_size, channels, depth_multiplier]`, and `bias`.
    """

    rank = 3

    def __init__(
        self,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: Padding = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        *,
        depthwise_initializer: Any = "glorot_uniform",
        depthwise_regularizer: Any = None,
        depthwise_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        options = dict(
            depth_multiplier=at_least_one(depth_multiplier, "depth_multiplier"),
            depthwise_initializer=depthwise_initializer,
            depthwise_regularizer=depthwise_regularizer,
            depthwise_constraint=depthwise_constraint,
        )
        window = kernel_size, strides, padding, data_format, dilation_rate
        super().__init__(options, *window, **kwargs)

    def build(self, input_shape: Shape) -> None:
        channels = self._known_channels(input_shape)
        self.kernel = self._add("depthwise", (*self.kernel_size, channels, self.depth_multiplier))
        self.bias = self._add_bias(channels * self.depth_multiplier)

    def call(self, inputs: Any) -> Any:
        kernel = self._depthwise_for_op(self.kernel)
        return self.activation(self._convolve(ops.depthwise_conv3d, inputs, kernel, self.bias))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        channels = self._known_channels(input_shape) * self.depth_multiplier
        return self._result_shape(input_shape, channels)


@serializable
class SeparableConv3D(Convolution):
    """A depthwise convolution of a volume, and then a 1x1x1 convolution that mixes the channels.

    The arguments are those of `keras.layers.SeparableConv2D`. The weights are `depthwise_kernel`,
    `pointwise_kernel` and `bias`.
    """

    rank = 3

    def __init__(
        self,
        filters: int,
        kernel_size: PerAxis,
        strides: PerAxis = 1,
        padding: Padding = "valid",
        data_format: str | None = None,
        dilation_rate: PerAxis = 1,
        depth_multiplier: int = 1,
        *,
        depthwise_initializer: Any = "glorot_uniform",
        pointwise_initializer: Any = "glorot_uniform",
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        options = dict(
            filters=at_least_one(filters, "filters"),
            depth_multiplier=at_least_one(depth_multiplier, "depth_multiplier"),
            depthwise_initializer=depthwise_initializer,
            pointwise_initializer=pointwise_initializer,
            depthwise_regularizer=depthwise_regularizer,
            pointwise_regularizer=pointwise_regularizer,
            depthwise_constraint=depthwise_constraint,
            pointwise_constraint=pointwise_constraint,
        )
        window = kernel_size, strides, padding, data_format, dilation_rate
        super().__init__(options, *window, **kwargs)

    def build(self, input_shape: Shape) -> None:
        channels, multiplier = self._known_channels(input_shape), self.depth_multiplier
        self.depthwise_kernel = self._add("depthwise", (*self.kernel_size, channels, multiplier))
        self.pointwise_kernel = self._add(
            "pointwise", (1, 1, 1, channels * multiplier, self.filters)
        )
        self.bias = self._add_bias(self.filters)

    def call(self, inputs: Any) -> Any:
        kernels = self._depthwise_for_op(self.depthwise_kernel), self._for_op(self.pointwise_kernel)
        return self.activation(self._convolve(ops.separable_conv3d, inputs, *kernels, self.bias))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self._result_shape(input_shape, self.filters)
