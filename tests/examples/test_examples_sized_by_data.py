"""The examples that hash, draw or take sizes from data, against PyTorch."""

import itertools

import numpy as np
import pytest
import torch

from comparison import normal
from examples import fused_dropout, hash_grid, radius_graph, voxelisation
from torch_oracle import assert_matches_torch


def test_hash_grid(rng):
    def oracle(points, tables, resolutions):
        place, y = points[:, None] * resolutions[:, None], 0
        for corner in map(torch.tensor, itertools.product((0, 1), repeat=3)):
            a, b, c = ((place.long() + corner) * torch.tensor(hash_grid.PRIMES)).unbind(2)
            weights = torch.where(corner == 1, place.frac(), 1 - place.frac()).prod(2)
            y = y + weights[..., None] * tables[torch.arange(3), (a ^ b ^ c) % 2**32 % 53]
        return y

    arguments = rng.random((21, 3)), rng.normal(size=(3, 53, 2)), np.array([2, 7, 30])
    assert_matches_torch(hash_grid.hash_grid, oracle, *arguments)


def test_voxelisation(rng):
    def oracle(points, features, size):
        cells, voxel = (points / size).floor().long().unique(dim=0, return_inverse=True)
        sums = features.new_zeros(len(cells), 2).index_add(0, voxel, features)
        return cells, sums / voxel.bincount()[:, None]

    assert_matches_torch(voxelisation.voxelise, oracle, normal(rng, 90, 3), normal(rng, 90, 2), 0.9)


@pytest.mark.parametrize("radius", [0.0, 1.0])
def test_radius_graph(rng, radius):
    def oracle(points, radius):
        edges = (torch.cdist(points, points) < radius).fill_diagonal_(False).nonzero().T
        return edges, (points[edges[0]] - points[edges[1]]).norm(dim=1)

    assert_matches_torch(radius_graph.radius_graph, oracle, normal(rng, 23, 3), radius)


def test_fused_dropout(rng):
    op, ones = fused_dropout.fused_dropout, np.ones((50, 41), np.float32)
    kept = torch.tensor(op(ones, ones[0], 0 * ones, 0.3, 7) != 0)
    assert 0.66 < kept.double().mean() < 0.74

    def oracle(x, bias, residual, rate, seed):
        return residual + torch.nn.functional.gelu(x + bias) * kept / (1 - rate)

    arguments = normal(rng, 50, 41), normal(rng, 41), normal(rng, 50, 41), 0.3, 7
    assert_matches_torch(op, oracle, *arguments)
