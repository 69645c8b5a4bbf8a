"""Pools a point cloud into the voxels that it occupies. It is plain NumPy, with gradients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import opwright as ow


@ow.op
def voxelise(
    points: NDArray[Any], features: NDArray[Any], size: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The occupied voxels, as [V, 3] in sorted order, and the mean of the features in each."""
    cells = np.floor(points / size).astype(np.int64)
    offsets = cells - cells.min(axis=0)
    keys = np.ravel_multi_index(offsets.T, tuple(offsets.max(axis=0)[k] + 1 for k in (0, 1, 2)))
    _, first, voxel, counts = np.unique(keys, True, True, True)
    sums = np.zeros((len(first), features.shape[1]), features.dtype)
    np.add.at(sums, voxel, features)
    return cells[first], sums / counts[:, None]


if __name__ == "__main__":
    cloud = np.random.default_rng(0).normal(size=(100_000, 3))
    cloud /= np.linalg.norm(cloud, axis=1, keepdims=True)
    voxels, centres = voxelise(cloud, cloud, 0.1)
    print(f"{len(cloud)} points on a sphere occupy {len(voxels)} voxels")
