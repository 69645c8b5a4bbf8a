"""A multi-resolution hash grid, as in T. Müller et al., "Instant neural graphics primitives with a
multiresolution hash encoding" (2022). Run it to fit one to a pattern."""

import numpy as np

import opwright as ow
from opwright.lang import Tensor, cast, floor, grid, prod, uint32, zeros

PRIMES = (1, 2654435761, 805459861)


@ow.op
def hash_grid(points: Tensor, tables: Tensor, resolutions: Tensor) -> Tensor:
    """For `points` of [N, 3] in the unit cube and `tables` of [L, T, F], features of [N, L, F]."""
    levels, entries, features = tables.shape
    y = zeros((len(points), levels, features), tables.dtype)
    for n, level in grid(len(points), levels):
        place = [points[n, axis] * resolutions[level] for axis in (0, 1, 2)]
        for corner in grid((0, 1), (0, 1), (0, 1)):
            key = cast(0, uint32)
            for x, step, prime in zip(place, corner, PRIMES):
                key ^= cast(int(floor(x)) + step, uint32) * prime
            weight = prod([x % 1 if step else 1 - x % 1 for x, step in zip(place, corner)])
            y[n, level] += weight * tables[level, key % entries]
    return y


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    tables, resolutions = np.zeros((4, 4096, 1), np.float32), np.array([4, 8, 16, 32])
    for _ in range(200):
        points = rng.random((4096, 3), np.float32)
        features, pullback = ow.vjp(hash_grid, points, tables, resolutions, wrt="tables")
        error = features.sum((1, 2)) - np.sin(9 * points).prod(1)
        tables -= 0.02 * pullback(np.broadcast_to(error[:, None, None], features.shape))["tables"]
    print(f"mean squared error: {np.mean(error**2):.4f}")
