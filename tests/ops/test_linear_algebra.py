"""matmul, einsum, tensordot and concat against PyTorch."""

import numpy as np
import pytest
import torch

from comparison import normal, random_shapes
from opwright import ops
from torch_oracle import assert_matches_torch


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((7, 19), (19, 35)),
        ((1, 40), (40, 1)),
        ((3, 1, 5, 18), (4, 18, 6)),
        ((2, 17, 3), (3, 20)),
        ((19,), (2, 19, 5)),
        ((21, 19), (19,)),
        ((5, 0), (0, 3)),
        ((0, 4, 3), (1, 3, 2)),
        ((301, 530), (530, 275)),
        *((shape[:-1], shape[-2:]) for shape in random_shapes(3, 3, 4)),
    ],
)
def test_matmul(rng, a, b):
    assert_matches_torch(ops.matmul, torch.matmul, normal(rng, *a), normal(rng, *b))


def test_matmul_of_integers_is_exact():
    a = np.array([[2**30 + 1, 3]])
    assert ops.matmul(a, a.T).item() == (2**30 + 1) ** 2 + 9


@pytest.mark.parametrize(
    ("equation", "a", "b"),
    [
        ("abc,cde->abde", (2, 5, 19), (19, 3, 7)),
        ("...ki,...jk->...ij", (3, 1, 18, 5), (4, 6, 18)),
        ("iK,iK", (4, 19), (4, 19)),
        ("ii,ij->j", (5, 5), (5, 3)),
    ],
)
def test_einsum(rng, equation, a, b):
    def oracle(a, b):
        return torch.einsum(equation, a, b)

    assert_matches_torch(ops.einsum, oracle, normal(rng, *a), normal(rng, *b), equation=equation)


@pytest.mark.parametrize(
    ("a", "b", "axes"),
    [
        ((5, 3, 18), (3, 18, 19), 2),
        ((3, 2), (17,), 0),
        ((4, 19), (4, 19), 2),
        ((20, 3, 5), (5, 21, 20), ((0, -1), (2, 0))),
        ((6, 0), (4, 0), ((1,), (1,))),
        *((shape[:3], shape[1:], 2) for shape in random_shapes(4, 5)),
    ],
)
def test_tensordot(rng, a, b, axes):
    def oracle(a, b):
        return torch.tensordot(a, b, axes)

    assert_matches_torch(ops.tensordot, oracle, normal(rng, *a), normal(rng, *b), axes=axes)


@pytest.mark.parametrize(
    ("shapes", "axis"),
    [
        ([(3, 17), (3, 0), (3, 21), (3, 1)], -1),
        ([(2, 5, 19), (2, 1, 19)], 1),
        ([(0, 4), (0, 4)], 0),
        ([(7,)], 0),
        ([(300, 170), (211, 170)], 0),
        *(([(n, a, c), (n, b, c)], 1) for n, a, b, c in random_shapes(5, 4)),
    ],
)
def test_concat(rng, shapes, axis):
    values = [normal(rng, *shape) for shape in shapes]
    assert_matches_torch(ops.concat, lambda values: torch.cat(values, axis), values, axis=axis)


def test_concat_of_many_pieces(rng):
    values = [normal(rng, 9, 10 + i % 3) for i in range(14)]
    assert_matches_torch(ops.concat, lambda values: torch.cat(values, 1), values, axis=1)


@pytest.mark.parametrize(("a", "b"), [((2, 3), (4, 2)), ((2, 1), (4, 2)), ((2, 2, 3), (3, 3, 2))])
def test_matmul_of_sizes_that_differ(a, b):
    with pytest.raises(ValueError):
        ops.matmul(np.ones(a), np.ones(b))


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        (3, "3 axes"),
        (1, "same sizes"),
        ((0, 2), "out of range"),
        (((0, -2), (0, 1)), "twice"),
        (((0, 1), (0,)), "as many axes"),
        ((0, 0, 0), "a pair"),
    ],
)
def test_tensordot_over_bad_axes(axes, message):
    with pytest.raises(ValueError, match=message):
        ops.tensordot(np.ones((2, 3)), np.ones((2, 3)), axes=axes)


@pytest.mark.parametrize(
    ("shapes", "axis", "message"),
    [
        ([], 0, "at least one"),
        ([(2,)], 1, "out of range"),
        ([(2,), (2, 1)], 0, "same rank"),
        ([(2, 3), (2, 1)], 0, "agree in every size"),
    ],
)
def test_concat_of_bad_pieces(shapes, axis, message):
    with pytest.raises(ValueError, match=message):
        ops.concat([np.ones(shape) for shape in shapes], axis=axis)
