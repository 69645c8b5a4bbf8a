"""The pairs of points that lie within a radius of each other. The data says how many there are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import opwright as ow


@ow.op
def radius_graph(points: NDArray[Any], radius: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """The edges, as [2, E], and their lengths, which have gradients."""
    squares = np.sum((points[:, None] - points[None]) ** 2, axis=-1)
    source, target = np.nonzero((squares < radius**2) & ~np.eye(len(points), dtype=bool))
    return np.stack([source, target]), np.linalg.norm(points[source] - points[target], axis=1)


if __name__ == "__main__":
    points = np.random.default_rng(0).random((200, 2))
    for step in range(41):
        (edges, lengths), pullback = ow.vjp(radius_graph, points, 0.05, wrt="points")
        if step % 20 == 0:
            print(f"step {step}: {edges.shape[1]} edges")
        points = points + 0.002 * pullback(None, np.ones_like(lengths))["points"]  # They repel.
