"""NeRF's volume rendering, over ragged rays that stop once they are opaque."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, expm1, zeros


@ow.op
def render(
    density: Tensor, rgb: Tensor, widths: Tensor, splits: Tensor, *, cutoff: float = 1e-4
) -> tuple[Tensor, Tensor]:
    """Each ray's colour and opacity. Ray `r` has the samples `splits[r]` to `splits[r + 1]`."""
    rays = len(splits) - 1
    colour, opacity = zeros((rays, 3), rgb.dtype), zeros(rays, rgb.dtype)
    for r in range(rays):
        light = 1.0
        for s in range(splits[r], splits[r + 1]):
            alpha = -expm1(-density[s] * widths[s])
            colour[r] += light * alpha * rgb[s]
            light *= 1 - alpha
            if light < cutoff:
                break
        opacity[r] = 1 - light
    return colour, opacity


if __name__ == "__main__":
    # A ball that is densest at its centre. Only the points inside it are samples.
    points = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in (15, 31, 64)), indexing="ij"))
    depth = 1 - np.linalg.norm(points, axis=0).reshape(-1, 64)
    density = 40 * depth[depth > 0] ** 2
    splits = np.concatenate([[0], (depth > 0).sum(1).cumsum()])
    inputs = density, np.ones((len(density), 3)), np.full(len(density), 2 / 63), splits

    (colour, opacity), pullback = ow.vjp(render, *inputs)
    for row in opacity.reshape(15, 31):
        print("".join(" .:-=+*#%@"[int(9.5 * value)] for value in row))
    hidden = pullback(np.ones_like(colour), None)["density"] == 0
    print(f"{hidden.sum()} of {len(density)} samples are hidden, and get no gradient")
