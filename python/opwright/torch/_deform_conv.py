"""Deformable convolution with the interface of `torchvision.ops`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from opwright import ops

PerAxis = int | Sequence[int]


def _per_axis(value: PerAxis) -> tuple[int, ...]:
    return tuple(value) if isinstance(value, Sequence) else (value, value)


def deform_conv2d(
    input: torch.Tensor,
    offset: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: PerAxis = (1, 1),
    padding: PerAxis = (0, 0),
    dilation: PerAxis = (1, 1),
    mask: torch.Tensor | None = None,
) -> torch.Tensor:
    """`ow.ops.deform_conv2d` on channels-first tensors. The result has the dtype of `input`."""
    result = ops.deform_conv2d(
        input,
        offset,
        weight,
        bias,
        mask,
        stride=_per_axis(stride),
        padding=_per_axis(padding),
        dilation=_per_axis(dilation),
        data_format="channels_first",
    )
    return result.to(input.dtype)


class DeformConv2d(torch.nn.Module):  # type: ignore[misc]
    """Holds the `weight` and `bias` of a deformable convolution; `forward` is given the offsets."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{groups} groups must divide both in_channels, {in_channels}, and out_channels, "
                f"{out_channels}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride = _per_axis(kernel_size), _per_axis(stride)
        self.padding, self.dilation = _per_axis(padding), _per_axis(dilation)
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = torch.nn.Parameter(torch.empty(shape))
        self.register_parameter("bias", torch.nn.Parameter(torch.empty(shape[0])) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Uniform within 1 / sqrt(fan in), as for `torch.nn.Conv2d`."""
        bound = 1 / math.sqrt(max(math.prod(self.weight.shape[1:]), 1))
        for parameter in (self.weight, self.bias):
            if parameter is not None:
                torch.nn.init.uniform_(parameter, -bound, bound)

    def forward(
        self, input: torch.Tensor, offset: torch.Tensor, mask: torch.Tensor | None = None
    ) -> torch.Tensor:
        return deform_conv2d(
            input, offset, self.weight, self.bias, self.stride, self.padding, self.dilation, mask
        )

    def extra_repr(self) -> str:
        names = ("kernel_size", "stride", "padding", "dilation", "groups")
        settings: dict[str, Any] = {name: getattr(self, name) for name in names}
        settings["bias"] = self.bias is not None
        listed = ", ".join(f"{name}={value}" for name, value in settings.items())
        return f"{self.in_channels}, {self.out_channels}, {listed}"
