"""What the windowed ops share: views that put the channels last, and where a window's taps fall."""

from opwright.lang import Padding, PerAxis, Tensor, per_axis, window_padding


def is_channels_first(data_format: str) -> bool:
    """Whether `data_format` names PyTorch's layouts rather than TensorFlow's."""
    assert data_format in ("channels_last", "channels_first"), (
        f'data_format must be "channels_last" or "channels_first", but it is {data_format!r}'
    )
    return data_format == "channels_first"


def channels_last(x: Tensor, data_format: str) -> Tensor:
    """A view of a batch of images as [N, *image, C]."""
    return x.transpose(0, *range(2, x.ndim), 1) if is_channels_first(data_format) else x


def in_format(y: Tensor, data_format: str) -> Tensor:
    """A view of [N, *image, C] in the caller's layout."""
    return (
        y.transpose(0, y.ndim - 1, *range(1, y.ndim - 1)) if is_channels_first(data_format) else y
    )


def kernel_first(weight: Tensor, data_format: str) -> Tensor:
    """A view of a convolution's weights as [*kernel, C / groups, K]."""
    if is_channels_first(data_format):
        return weight.transpose(*range(2, weight.ndim), 1, 0)
    return weight


def leading_pads(
    image: tuple[int, ...], kernel: PerAxis, stride: PerAxis, dilation: PerAxis, padding: Padding
) -> tuple[int, ...]:
    """How far before the image the first window starts, along each axis."""
    return tuple(before for before, _ in window_padding(padding, image, kernel, stride, dilation))


def tap_position(
    window: tuple[int, ...],
    tap: tuple[int, ...],
    stride: PerAxis,
    dilation: PerAxis,
    pads: tuple[int, ...],
) -> tuple[int, ...]:
    """Where one tap of one window falls in the image. It may lie in the padding."""
    steps = per_axis(stride, len(pads), "stride")
    gaps = per_axis(dilation, len(pads), "dilation")
    return tuple(window[a] * steps[a] + tap[a] * gaps[a] - pads[a] for a in range(len(pads)))
