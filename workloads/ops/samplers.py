"""Ops that read between the pixels of a channels-first image."""

import opwright as ow
from examples.deform_conv3d import trilinear
from examples.deformable_attention import deformable_attention
from opwright.lang import Tensor, bilinear, clamp, grid, zeros


@ow.op
def grid_sample(x: Tensor, points: Tensor) -> Tensor:
    """`points` holds (x, y), from -1 to 1 across the image."""
    N, C, H, W = x.shape
    _, P, Q, _ = points.shape
    y = zeros((N, C, P, Q), x.dtype)
    for n, c, p, q in grid(N, C, P, Q):
        col = ((points[n, p, q, 0] + 1) * W - 1) / 2
        row = ((points[n, p, q, 1] + 1) * H - 1) / 2
        y[n, c, p, q] = bilinear(x[n, c], row, col)
    return y


@ow.op
def volume_sample(x: Tensor, points: Tensor) -> Tensor:
    N, C, D, H, W = x.shape
    _, O, P, Q, _ = points.shape
    y = zeros((N, C, O, P, Q), x.dtype)
    for n, c, o, p, q in grid(N, C, O, P, Q):
        col = ((points[n, o, p, q, 0] + 1) * W - 1) / 2
        row = ((points[n, o, p, q, 1] + 1) * H - 1) / 2
        depth = ((points[n, o, p, q, 2] + 1) * D - 1) / 2
        y[n, c, o, p, q] = trilinear(x[n, c], depth, row, col)
    return y


@ow.op
def flow_warp(x: Tensor, flow: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for n, c, i, j in grid(*x.shape):
        y[n, c, i, j] = bilinear(x[n, c], i + flow[n, 1, i, j], j + flow[n, 0, i, j])
    return y


@ow.op
def roi_align(x: Tensor, boxes: Tensor, *, size: int, samples: int, scale: float) -> Tensor:
    """A box is (image, left, top, right, bottom), in the pixels that `scale` takes to `x`'s."""
    B, C = len(boxes), x.shape[1]
    y = zeros((B, C, size, size), x.dtype)
    for b, c, p, q in grid(B, C, size, size):
        left, top, right, bottom = [boxes[b, k] * scale - 0.5 for k in range(1, 5)]
        for r, s in grid(samples, samples):
            row = top + (p + (r + 0.5) / samples) * (bottom - top) / size
            col = left + (q + (s + 0.5) / samples) * (right - left) / size
            y[b, c, p, q] += bilinear(x[boxes[b, 0], c], row, col) / samples**2
    return y


@ow.op
def upsample(x: Tensor, *, factor: int) -> Tensor:
    N, C, H, W = x.shape
    y = zeros((N, C, H * factor, W * factor), x.dtype)
    for n, c, i, j in grid(*y.shape):
        row = clamp((i + 0.5) / factor - 0.5, 0, H - 1)
        col = clamp((j + 0.5) / factor - 0.5, 0, W - 1)
        y[n, c, i, j] = bilinear(x[n, c], row, col)
    return y


@ow.op
def pyramid_attention(
    fine: Tensor, middle: Tensor, coarse: Tensor, locations: Tensor, weights: Tensor
) -> Tensor:
    """The example's deformable attention, over three levels."""
    y: Tensor = deformable_attention([fine, middle, coarse], locations, weights)
    return y
