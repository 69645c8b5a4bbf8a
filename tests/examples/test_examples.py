"""The ops in examples/, against the same things composed in PyTorch."""

from functools import cache
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from comparison import assert_fast, normal
from torch_oracle import assert_matches_torch

EXAMPLES = Path(__file__).parents[2] / "examples"


@cache
def example(name):
    spec = spec_from_file_location(name, EXAMPLES / f"{name}.py")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def off_the_kinks(values):
    """Odd multiples of 1/512, so that float32 and float64 positions have the same floor."""
    return ((np.floor(values * 256) + 0.5) / 256).astype(np.float32)


def test_deform_conv3d(rng):
    def oracle(x, offset, w):
        sizes, kernel = torch.tensor(x.shape[1:4]), torch.tensor(w.shape[:3])
        index = torch.tensor(np.indices(offset.shape[1:7])).movedim(0, -1)
        position = index[..., :3] + index[..., 3:] - kernel // 2 + offset
        points = ((2 * position + 1) / sizes - 1).flip(-1).reshape(len(x), 1, 1, -1, 3)
        samples = F.grid_sample(x.movedim(-1, 1), points, align_corners=False)
        samples = samples.reshape(len(x), -1, *offset.shape[1:7])
        return torch.einsum("ncdijtrs,trsck->ndijk", samples, w)

    op = example("deform_conv3d").deform_conv3d
    offset = off_the_kinks(normal(rng, 2, 5, 9, 11, 3, 2, 3, 3))
    arguments = normal(rng, 2, 5, 9, 11, 19), offset, normal(rng, 3, 2, 3, 19, 21)
    assert_matches_torch(op, oracle, *arguments)
    assert_fast(op, *arguments)


def test_max_pool_with_indices(rng):
    def oracle(x):
        return [t.movedim(1, -1) for t in F.max_pool2d(x.movedim(-1, 1), 3, return_indices=True)]

    op, x = example("max_unpool").max_pool_with_indices, normal(rng, 4, 38, 41, 19).round(1)
    assert_matches_torch(op, oracle, x, size=3)
    assert_fast(op, x, size=3)


def test_max_unpool(rng):
    def oracle(pooled, indices, height, width):
        pooled, indices = pooled.movedim(-1, 1), indices.movedim(-1, 1)
        return F.max_unpool2d(pooled, indices, 2, output_size=(height, width)).movedim(1, -1)

    x = torch.tensor(normal(rng, 4, 19, 38, 41))
    pooled, indices = (t.movedim(1, -1).numpy().copy() for t in F.max_pool2d_with_indices(x, 2))
    op = example("max_unpool").max_unpool
    assert_matches_torch(op, oracle, pooled, indices, 38, 41)
    assert_fast(op, pooled, indices, 38, 41)


def test_deformable_attention(rng):
    def oracle(values, locations, weights):
        N, _, M, _, _ = weights.shape
        y = 0
        for l, value in enumerate(values):
            planes = value.permute(0, 3, 4, 1, 2).flatten(0, 1)
            points = 2 * locations[:, :, :, l].transpose(1, 2).flatten(0, 1) - 1
            samples = F.grid_sample(planes, points, align_corners=False).unflatten(0, (N, M))
            y = y + torch.einsum("nmdqp,nqmp->nqmd", samples, weights[:, :, :, l])
        return y

    op = example("deformable_attention").deformable_attention
    values = [normal(rng, 2, H, W, 4, 19) for H, W in [(21, 30), (11, 15), (6, 7)]]
    locations = off_the_kinks(rng.uniform(-0.1, 1.1, (2, 150, 4, 3, 4, 2)))
    arguments = values, locations, normal(rng, 2, 150, 4, 3, 4)
    assert_matches_torch(op, oracle, *arguments)
    assert_fast(op, *arguments)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bilateral_filter(rng, dtype):
    def oracle(x, sigma_space, sigma_colour):
        def windows(image):
            return F.pad(image, (0, 0, 2, 2, 2, 2)).unfold(1, 5, 1).unfold(2, 5, 1)

        steps = torch.arange(-2.0, 3, dtype=x.dtype) ** 2
        place = (steps[:, None] + steps) / sigma_space**2
        colour = ((windows(x) - x[..., None, None]) ** 2).sum(3, keepdim=True) / sigma_colour**2
        weight = torch.exp(-(place + colour) / 2) * windows(torch.ones_like(x))
        return (weight * windows(x)).sum((4, 5)) / weight.sum((4, 5))

    op = example("bilateral_filter").bilateral_filter
    arguments = normal(rng, 2, 45, 53, 3, dtype=dtype), np.array(1.5, dtype), np.array(1.2, dtype)
    assert_matches_torch(op, oracle, *arguments)
    assert_fast(op, *arguments)


@pytest.mark.parametrize("size", [4, 5])
def test_local_response_norm(rng, size):
    def oracle(x):
        return F.local_response_norm(x.movedim(-1, 1), size, alpha=0.5, k=2.0).movedim(1, -1)

    op, x = example("local_response_norm").local_response_norm, normal(rng, 3, 27, 25, 37)
    assert_matches_torch(op, oracle, x, size=size, alpha=0.5, k=2.0)
    assert_fast(op, x, size=size, alpha=0.5, k=2.0)
