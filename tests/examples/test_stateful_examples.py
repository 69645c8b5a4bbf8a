"""The examples that carry a state, against SciPy and against loops under PyTorch's autograd."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from scipy import sparse

from comparison import normal
from examples import connected_components, digits_mamba, soft_dtw, volume_rendering
from torch_oracle import assert_matches_torch


def test_volume_rendering(rng):
    def oracle(density, rgb, widths, splits):
        colours, opacities = [], []
        for depth, samples in zip(*(x.tensor_split(splits[1:-1]) for x in (density * widths, rgb))):
            light = (depth - depth.cumsum(0)).exp()
            weights = light * (1 - (-depth).exp()) * (light >= 0.05)
            colours.append(weights @ samples)
            opacities.append(weights.sum())
        return torch.stack(colours), torch.stack(opacities)

    # About 12 samples make a ray opaque.
    for counts in [0, 1, 40, 0, *rng.integers(0, 30, 17)], [0] * 21:
        splits = np.cumsum([0, *counts])
        (density, widths), rgb = rng.random((2, splits[-1])), rng.random((splits[-1], 3))
        arguments = density, rgb, widths, splits
        assert_matches_torch(volume_rendering.render, oracle, *arguments, cutoff=0.05)


@pytest.mark.parametrize(
    ("n", "m"),
    [(13, 9), *(pytest.param(*s, marks=pytest.mark.soak) for s in [(1, 1), (1, 7), (40, 1)])],
)
def test_soft_dtw(rng, n, m):
    def oracle(x, y):
        cost, R = ((x[:, :, None] - y[:, None]) ** 2).sum(3), {(-1, -1): x.new_zeros(len(x))}
        for i, j in np.ndindex(n, m):
            before = [R[p] for p in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if p in R]
            R[i, j] = cost[:, i, j] - 0.5 * (torch.stack(before) / -0.5).logsumexp(0)
        return R[n - 1, m - 1]

    x, y = normal(rng, 11, n, 5, dtype=np.float64), normal(rng, 11, m, 5, dtype=np.float64)
    assert_matches_torch(soft_dtw.soft_dtw, oracle, x, y, gamma=0.5)


@pytest.mark.soak
def test_soft_dtw_aligns_an_empty_series_only_with_another():
    empty, other = np.zeros((1, 0, 5)), np.zeros((1, 6, 5))
    assert soft_dtw.soft_dtw(empty, empty) == 0 and soft_dtw.soft_dtw(empty, other) == np.inf


def test_connected_components(rng):
    for vertices, count in (1, 0), (9, 0), (9, 1), (2000, 1100), (2000, 9000):
        edges = rng.integers(0, vertices, (count, 2))
        graph = sparse.coo_array((np.ones(count), edges.T), (vertices, vertices))
        expected = sparse.csgraph.connected_components(graph, directed=False)
        labels, found = connected_components.connected_components(edges, vertices)
        assert found == expected[0]
        assert_array_equal(labels, expected[1])


def test_an_edge_to_no_vertex_is_an_index_error():
    with pytest.raises(IndexError, match="index 9 is out of range"):
        connected_components.connected_components(np.array([[0, 1], [2, 9]]), 9)


@pytest.mark.soak
def test_mamba_learns_to_read_rows_of_digits():
    assert digits_mamba.train() > 0.85
