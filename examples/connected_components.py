"""The connected components of a graph, by union-find: code that can only run in order."""

from typing import Any

import numpy as np

import opwright as ow
from opwright.lang import Tensor, arange, int64, zeros


def find(parent: Tensor, v: Any) -> Any:
    """The root of a vertex's tree. The path to it is halved on the way."""
    while parent[v] != v:
        parent[v] = parent[parent[v]]
        v = parent[v]
    return v


@ow.op
def connected_components(edges: Tensor, vertices: int) -> tuple[Tensor, Any]:
    """For `edges` of [E, 2], each vertex's component, and the number of components.

    They are numbered in the order of their lowest vertices.
    """
    parent = arange(vertices)
    for u, v in edges:
        u, v = find(parent, u), find(parent, v)
        parent[max(u, v)] = min(u, v)

    labels, count = zeros(vertices, int64), 0
    for v in range(vertices):
        if parent[v] == v:
            labels[v] = count
            count += 1
        else:
            labels[v] = labels[parent[v]]  # A parent is lower than its children.
    return labels, count


if __name__ == "__main__":
    land = np.random.default_rng(0).random((8, 24)) < 0.5
    cells = np.arange(land.size).reshape(land.shape)
    across = np.stack([cells[:, :-1], cells[:, 1:]], -1)[land[:, :-1] == land[:, 1:]]
    down = np.stack([cells[:-1], cells[1:]], -1)[land[:-1] == land[1:]]
    labels, count = connected_components(np.concatenate([across, down]), land.size)
    for row in np.where(land, labels.reshape(land.shape), -1):
        print("".join("  ." if label < 0 else f"{label:3}" for label in row))
    print(f"{count} islands and lakes")
