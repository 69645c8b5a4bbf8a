"""Warps a photograph, and learns the offsets that undo the warp by gradient descent.

The learner sees only the two pictures. Its one op, `warp`, is the loop below: opwright compiles it
and derives its gradient.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from skimage import data

import opwright as ow
from opwright.lang import Tensor, bilinear, clamp, grid, zeros

Array = NDArray[Any]


@ow.op
def warp(image: Tensor, offsets: Tensor) -> Tensor:
    """Resamples an image at offsets, in fractions of its size, given on a coarser mesh."""
    H, W, C = image.shape
    P, Q, _ = offsets.shape
    result = zeros((H, W, C), image.dtype)
    for i, j, c in grid(H, W, C):
        p, q = i * (P - 1) / (H - 1), j * (Q - 1) / (W - 1)
        row = clamp(i + H * bilinear(offsets[:, :, 0], p, q), 0, H - 1)
        col = clamp(j + W * bilinear(offsets[:, :, 1], p, q), 0, W - 1)
        result[i, j, c] = bilinear(image[:, :, c], row, col)
    return result


# Coarse to fine, so that large movements are found first: (shrink the pictures by, blur, steps,
# learning rate). Each level doubles the mesh, from 4 cells a side.
LEVELS = [
    (8, 2.0, 120, 4e-3),
    (4, 1.5, 150, 3e-3),
    (2, 1.0, 150, 2e-3),
    (1, 0.5, 120, 7e-4),
    (1, 0.0, 80, 2e-4),
]
# How much a bend in the mesh costs. It decides the offsets where the picture is blank.
STIFFNESS = 2e-6


def distortion() -> Array:
    """The offsets of a swirl and a ripple. They fade at the edges, so no pixel leaves the frame."""
    y, x = np.mgrid[-0.5:0.5:129j, -0.5:0.5:129j]
    angle = 0.9 * np.exp(-(x**2 + y**2) / 0.08)
    dy = x * np.sin(angle) + y * (np.cos(angle) - 1) + 0.03 * np.sin(17 * x)
    dx = x * (np.cos(angle) - 1) - y * np.sin(angle) + 0.03 * np.sin(19 * y)
    fade = np.sqrt(np.cos(np.pi * x) * np.cos(np.pi * y))
    return np.stack([dy * fade, dx * fade], -1).astype(np.float32)


def to_array(picture: Image.Image) -> Array:
    return np.asarray(picture, np.float32) / 255


def to_picture(array: Array) -> Image.Image:
    return Image.fromarray((255 * array.clip(0, 1)).round().astype(np.uint8))


def refined(offsets: Array) -> Array:
    """The same offsets, on a mesh with a new node between each two."""
    for _ in range(2):
        doubled = offsets.repeat(2, axis=0)
        offsets = ((doubled[:-1] + doubled[1:]) / 2).swapaxes(0, 1)
    return np.ascontiguousarray(offsets)


def bending_gradient(offsets: Array) -> Array:
    """The gradient of half the sum of squared second differences, down and across."""
    down = np.pad(np.diff(offsets, 2, axis=0), [(2, 2), (0, 0), (0, 0)])
    across = np.pad(np.diff(offsets, 2, axis=1), [(0, 0), (2, 2), (0, 0)])
    return np.diff(down, 2, axis=0) + np.diff(across, 2, axis=1)


def descend(source: Array, target: Array, offsets: Array, steps: int, rate: float) -> Array:
    """Adam, on the mean squared difference between the target and the resampled source."""
    mean, square = np.zeros_like(offsets), np.zeros_like(offsets)
    for step in range(1, steps + 1):
        result, pullback = ow.vjp(warp, source, offsets, wrt="offsets")
        gradient = pullback((result - target) / result.size)["offsets"]
        gradient += STIFFNESS * len(offsets) ** 2 * bending_gradient(offsets)
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        offsets = offsets - rate * min(1, 3 * (1 - step / steps)) * direction
    return offsets


def psnr(a: Array, b: Array) -> float:
    return float(-10 * np.log10(np.mean((a - b) ** 2) + 1e-10))


def learn(warped: Image.Image, original: Image.Image) -> Array:
    """The offsets that take `warped` back to `original`."""
    offsets = np.zeros((3, 3, 2), np.float32)
    for shrink, blur, steps, rate in LEVELS:
        softened = (
            p.reduce(shrink).filter(ImageFilter.GaussianBlur(blur)) for p in (warped, original)
        )
        source, target = map(to_array, softened)
        start = time.perf_counter()
        offsets = descend(source, target, refined(offsets), steps, rate)
        seconds = time.perf_counter() - start
        height, width, _ = source.shape
        quality = psnr(warp(to_array(warped), offsets), to_array(original))
        print(
            f"{offsets.size:5} offsets, {steps:3} steps at {width:3}x{height:<3} "
            f"in {seconds:4.1f} s  {quality:4.1f} dB  {'#' * round(quality)}",
            flush=True,
        )
    return offsets


def draw_mesh(picture: Image.Image, offsets: Array) -> Image.Image:
    """The picture, dimmed, under the curves that the offsets straighten."""
    canvas = to_picture(0.45 * to_array(picture)).resize((2 * picture.width, 2 * picture.height))
    nodes = np.stack(np.meshgrid(*[np.linspace(0, 1, len(offsets))] * 2), -1)
    points = (nodes + offsets[..., ::-1]) * canvas.size
    for curve in [*points[::4], *points.swapaxes(0, 1)[::4]]:
        ImageDraw.Draw(canvas).line(curve.ravel().tolist(), "#ffe066", width=3)
    return canvas.reduce(2)


def contact_sheet(panels: dict[str, Image.Image]) -> Image.Image:
    """Four panels with their captions, two by two."""
    width, height = next(iter(panels.values())).size
    margin, caption = 12, 40
    sheet = Image.new("RGB", (2 * width + 3 * margin, 2 * (height + caption) + margin), "white")
    font = ImageFont.load_default(min(20, max(width // 16, 8)))
    for index, (title, picture) in enumerate(panels.items()):
        left, top = margin + index % 2 * (width + margin), index // 2 * (height + caption) + caption
        sheet.paste(picture, (left, top))
        ImageDraw.Draw(sheet).text((left, top - 8), title, "black", font, anchor="ls")
    return sheet


def load(path: Path | None, size: int) -> Image.Image:
    """The default is Stefan van der Walt's photograph of Chelsea the cat (CC0)."""
    photo = Image.fromarray(data.chelsea()) if path is None else Image.open(path)
    picture = ImageOps.exif_transpose(photo).convert("RGB")
    picture.thumbnail((size, size))
    if min(picture.size) < 32:
        raise ValueError(f"at {picture.width}x{picture.height} pixels it is too small")
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", type=Path, help="by default, one from scikit-image")
    parser.add_argument("--size", type=int, default=512, help="the longer side, at most")
    parser.add_argument("--output", type=Path, default=Path("demo.png"))
    options = parser.parse_args()
    try:
        original = load(options.photo, max(options.size, 1))
    except (OSError, ValueError) as error:
        parser.error(f"cannot use the photograph: {error}")

    print(warp.source[warp.source.index("@ow.op") :])
    target = to_array(original)
    warped = to_picture(warp(target, distortion()))
    before = psnr(to_array(warped), target)
    print(f"The warped photograph matches the original to {before:.1f} dB. Learning to undo it:")
    offsets = learn(warped, original)
    restored = warp(to_array(warped), offsets)
    after = psnr(restored, target)
    panels = {
        f"Before: warped ({before:.1f} dB)": warped,
        f"After: restored ({after:.1f} dB)": to_picture(restored),
        "The offsets that were learned": draw_mesh(warped, offsets),
        "The original": original,
    }
    contact_sheet(panels).save(options.output)
    print(f"Restored to {after:.1f} dB. The pictures are in {options.output}")


if __name__ == "__main__":
    main()
