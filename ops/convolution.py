"""Convolutions: plain, transposed, depthwise, separable and deformable."""

import opwright as ow
from opwright.lang import (
    DType,
    Padding,
    PerAxis,
    Tensor,
    bilinear,
    grid,
    per_axis,
    result_type,
    window_counts,
    window_padding,
    zeros,
)
from opwright.ops._dtypes import require_floating
from opwright.ops._windows import (
    channels_last,
    in_format,
    is_channels_first,
    kernel_first,
    leading_pads,
    tap_position,
)


def _start_from(bias: Tensor | None, shape: tuple[int, ...], dtype: DType) -> Tensor:
    """A channels-last result that holds its bias, or zeros."""
    if bias is None:
        return zeros(shape, dtype)
    K = shape[-1]
    assert bias.shape == (K,), "bias must have one value for each output channel"
    y = zeros(shape, result_type(dtype, bias))
    for *position, k in grid(*shape):
        y[*position, k] = bias[k]
    return y


def _groups(C: int, Cg: int, K: int) -> tuple[int, int]:
    """How many groups of Cg input channels there are, and how many filters each has."""
    G = max(C, 1) // max(Cg, 1)
    assert G >= 1 and G * Cg == C, f"the weight's {Cg} input channels must divide the {C} of x"
    assert K % G == 0, f"the weight's {K} filters must divide evenly among the {G} groups"
    return G, K // G


@ow.op
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
) -> Tensor:
    """Convolution over one to three spatial axes, as in neural networks: the kernel is not flipped.

    Channels last, `x` is `[N, *image, C]` and `weight` is `[*kernel, C / groups, K]`. Channels
    first, they are `[N, C, *image]` and `[K, C / groups, *kernel]`. `bias` is `[K]`. The number of
    groups follows from the shapes.

    >>> x = np.array([1.0, 2.0, 4.0, 8.0]).reshape(1, 4, 1)
    >>> difference = np.array([-1.0, 1.0]).reshape(2, 1, 1)
    >>> ow.ops.conv(x, difference).ravel().tolist()
    [1.0, 2.0, 4.0]
    """
    assert 3 <= x.ndim <= 5, "x must have a batch axis, a channel axis and 1 to 3 spatial axes"
    assert weight.ndim == x.ndim, "weight must have as many axes as x"
    x, weight = channels_last(x, data_format), kernel_first(weight, data_format)
    N, image, C = x.shape[0], x.shape[1:-1], x.shape[-1]
    kernel, Cg, K = weight.shape[:-2], weight.shape[-2], weight.shape[-1]
    G, Kg = _groups(C, Cg, K)
    out = window_counts(image, kernel, stride, dilation, padding)
    pads = leading_pads(image, kernel, stride, dilation, padding)

    y = _start_from(bias, (N, *out, K), result_type(x, weight))
    for n in range(N):
        for p in grid(*out):
            for r in grid(*kernel):
                at = tap_position(p, r, stride, dilation, pads)
                for g, c, k in grid(G, Cg, Kg):
                    pixel = x.get((n, *at, g * Cg + c), 0)
                    y[n, *p, g * Kg + k] += pixel * weight[*r, c, g * Kg + k]
    return in_format(y, data_format)


def _transposed_windows(
    image: tuple[int, ...],
    kernel: tuple[int, ...],
    stride: PerAxis,
    dilation: PerAxis,
    padding: Padding,
    output_padding: PerAxis,
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The sizes of a transposed convolution's result, and its leading pads."""
    rank = len(image)
    steps, gaps = per_axis(stride, rank, "stride"), per_axis(dilation, rank, "dilation")
    extra = (output_padding,) * rank if isinstance(output_padding, int) else output_padding
    assert len(extra) == rank, f"output_padding must be an int or {rank} of them"
    assert all(0 <= extra[a] < max(steps[a], gaps[a]) for a in range(rank)), (
        "output_padding must not be negative, and must be less than the stride or the dilation"
    )
    stretched = tuple(image[a] * steps[a] for a in range(rank))
    pads = window_padding(padding, stretched, kernel, stride, dilation)
    if isinstance(padding, str) and padding.lower() == "same":
        assert not any(extra), 'output_padding cannot be combined with "same" padding'
        out = stretched
    else:
        last = tuple((image[a] - 1) * steps[a] + (kernel[a] - 1) * gaps[a] for a in range(rank))
        out = tuple(max(last[a] + 1 + extra[a] - sum(pads[a]), 0) for a in range(rank))
    return out, tuple(before for before, _ in pads)


@ow.op
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
    output_padding: PerAxis = 0,
    groups: int | None = None,
) -> Tensor:
    """The transpose of `conv` with the same weight: each input pixel spreads over a window.

    For `C` input and `K` output channels, `weight` is `[*kernel, K / groups, C]` channels last, and
    `[C, K / groups, *kernel]` channels first. These shapes do not tell the number of groups, so it
    is `groups` if given, what the length of `bias` implies if there is one, and otherwise 1.

    `padding` is cut from the result and `output_padding` is added at its end. With `"same"`, each
    axis grows by exactly its stride.

    >>> x = np.array([1.0, 2.0]).reshape(1, 2, 1)
    >>> ow.ops.conv_transpose(x, np.ones((3, 1, 1)), stride=2).ravel().tolist()
    [1.0, 1.0, 3.0, 2.0, 2.0]
    """
    assert 3 <= x.ndim <= 5, "x must have a batch axis, a channel axis and 1 to 3 spatial axes"
    assert weight.ndim == x.ndim, "weight must have as many axes as x"
    x, weight = channels_last(x, data_format), kernel_first(weight, data_format)
    N, image, C = x.shape[0], x.shape[1:-1], x.shape[-1]
    kernel, Kg = weight.shape[:-2], weight.shape[-2]
    assert weight.shape[-1] == C, "weight must have as many input channels as x"
    implied = 1 if bias is None else max(bias.size // max(Kg, 1), 1)
    G = implied if groups is None else groups
    assert G >= 1 and C % G == 0, f"the {C} channels of x must divide evenly among {G} groups"
    Cg = C // G
    out, pads = _transposed_windows(image, kernel, stride, dilation, padding, output_padding)

    y = _start_from(bias, (N, *out, G * Kg), result_type(x, weight))
    for n in range(N):
        for p in grid(*image):
            for r in grid(*kernel):
                at = tap_position(p, r, stride, dilation, pads)
                if all(0 <= i < size for i, size in zip(at, out, strict=True)):
                    for g, c, k in grid(G, Cg, Kg):
                        y[n, *at, g * Kg + k] += x[n, *p, g * Cg + c] * weight[*r, k, g * Cg + c]
    return in_format(y, data_format)


@ow.op
def depthwise_conv3d(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
) -> Tensor:
    """Convolves each channel of a volume with its own `M` filters.

    Channels last, `x` is `[N, D, H, W, C]` and `weight` is `[kd, kh, kw, C, M]`. Channels first,
    they are `[N, C, D, H, W]` and `[C * M, 1, kd, kh, kw]`. Filter `m` of channel `c` gives output
    channel `c * M + m`, and `bias` is `[C * M]`.

    >>> x = np.ones((1, 2, 2, 2, 2)) * [1.0, 10.0]
    >>> ow.ops.depthwise_conv3d(x, np.ones((2, 2, 2, 2, 1))).ravel().tolist()
    [8.0, 80.0]
    """
    assert x.ndim == 5 and weight.ndim == 5, "x and weight must have five axes"
    x, weight = channels_last(x, data_format), kernel_first(weight, data_format)
    N, image, C = x.shape[0], x.shape[1:4], x.shape[4]
    kernel = weight.shape[:3]
    merged = is_channels_first(data_format)
    if merged:
        M = weight.shape[4] // max(C, 1)
        assert weight.shape[3:] == (1, C * M), "weight must be [C * multiplier, 1, kd, kh, kw]"
    else:
        M = weight.shape[4]
        assert weight.shape[3] == C, "weight must be [kd, kh, kw, C, multiplier]"
    out = window_counts(image, kernel, stride, dilation, padding)
    pads = leading_pads(image, kernel, stride, dilation, padding)

    y = _start_from(bias, (N, *out, C * M), result_type(x, weight))
    for n, c, m in grid(N, C, M):
        taps = weight[:, :, :, 0, c * M + m] if merged else weight[:, :, :, c, m]
        for p in grid(*out):
            for r in grid(*kernel):
                at = tap_position(p, r, stride, dilation, pads)
                y[n, *p, c * M + m] += x.get((n, *at, c), 0) * taps[r]
    return in_format(y, data_format)


@ow.op
def separable_conv3d(
    x: Tensor,
    depthwise: Tensor,
    pointwise: Tensor,
    bias: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = "valid",
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
) -> Tensor:
    """`depthwise_conv3d`, and then a 1x1x1 convolution that mixes the channels and adds `bias`.

    `pointwise` is `[1, 1, 1, C * M, K]` channels last, and `[K, C * M, 1, 1, 1]` channels first.
    The stride, padding and dilation are those of the depthwise step.

    >>> x = np.ones((1, 2, 2, 2, 2)) * [1.0, 10.0]
    >>> ow.ops.separable_conv3d(x, np.ones((2, 2, 2, 2, 1)), np.ones((1, 1, 1, 2, 1))).item()
    88.0
    """
    filtered = depthwise_conv3d(
        x, depthwise, stride=stride, padding=padding, dilation=dilation, data_format=data_format
    )
    assert pointwise.ndim == 5, "pointwise must have five axes"
    channels = channels_last(filtered, data_format).shape[4]
    assert kernel_first(pointwise, data_format).shape[:4] == (1, 1, 1, channels), (
        "pointwise must be a 1x1x1 kernel over all C * multiplier channels"
    )
    return conv(filtered, pointwise, bias, data_format=data_format)


@ow.op
def deform_conv2d(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    data_format: str = "channels_last",
) -> Tensor:
    """Deformable convolution: each tap samples at a learned offset. With a `mask`, it is v2.

    `x`, `weight` and `bias` are as for `conv`. `offset` and `mask` are images of the result's size,
    in the same `data_format`. For tap `(r, s)` of an `R` by `S` kernel in offset group `g`, let
    `t = (g * R + r) * S + s`. Offset channel `2 * t` moves the tap down, channel `2 * t + 1` moves
    it right, and mask channel `t` multiplies its sample. The numbers of groups and of offset groups
    follow from the shapes.

    Samples are bilinear, and a corner outside the image is zero. At a whole position the derivative
    by the offset is the right-hand difference, so training can start from zero offsets.

    >>> x = np.array([10.0, 20.0, 50.0]).reshape(1, 3, 1, 1)
    >>> half_down = np.ones((1, 3, 1, 2)) * [0.5, 0.0]
    >>> ow.ops.deform_conv2d(x, half_down, np.ones((1, 1, 1, 1))).ravel().tolist()
    [15.0, 35.0, 25.0]
    """
    assert x.ndim == offset.ndim == weight.ndim == 4, "x, offset and weight must have four axes"
    require_floating(x, "x")
    x, offset = channels_last(x, data_format), channels_last(offset, data_format)
    weight = kernel_first(weight, data_format)
    N, H, W, C = x.shape
    R, S, Cg, K = weight.shape
    G, Kg = _groups(C, Cg, K)
    P, Q = window_counts((H, W), (R, S), stride, dilation, padding)
    pads = leading_pads((H, W), (R, S), stride, dilation, padding)
    OG = offset.shape[3] // (2 * R * S)
    assert OG >= 1 and offset.shape[3] == 2 * OG * R * S, "offset needs 2 channels a tap and group"
    assert offset.shape[:3] == (N, P, Q), "offset must have the result's batch and image sizes"
    assert C % OG == 0, f"the {C} channels of x must divide evenly among {OG} offset groups"
    if mask is not None:
        assert mask.ndim == 4, "mask must have four axes"
        mask = channels_last(mask, data_format)
        assert mask.shape == (N, P, Q, OG * R * S), "mask must be as offset, with half the channels"

    y = _start_from(bias, (N, P, Q, K), result_type(x, weight))
    for n, i, j, r, s, g, c, k in grid(N, P, Q, R, S, G, Cg, Kg):
        channel = g * Cg + c
        t = (channel // (C // OG) * R + r) * S + s
        row, col = tap_position((i, j), (r, s), stride, dilation, pads)
        down, right = offset[n, i, j, 2 * t], offset[n, i, j, 2 * t + 1]
        sample = bilinear(x[n, :, :, channel], row + down, col + right)
        if mask is not None:
            sample = sample * mask[n, i, j, t]
        y[n, i, j, g * Kg + k] += sample * weight[r, s, c, g * Kg + k]
    return in_format(y, data_format)
