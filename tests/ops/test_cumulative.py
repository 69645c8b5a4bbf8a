"""Running totals, against PyTorch's."""

import numpy as np
import pytest
import torch
from numpy import inf, nan
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from opwright import ops
from sampling import quick_every
from torch_oracle import assert_matches_torch

IDENTITIES = {"cumsum": 0, "cumprod": 1, "logcumsumexp": -inf}
NAMES = [*IDENTITIES, "cummax"]


def check(name, x, axis):
    def oracle(x):
        return getattr(torch, name)(x, axis)

    assert_matches_torch(getattr(ops, name), oracle, x, axis=axis)


@pytest.mark.parametrize("name", NAMES)
def test_every_length_and_count_of_rows(rng, name):
    for shape in [(9, 0), (0, 9), (9, 1), (19, 45), (9, 700)]:
        check(name, 1 + normal(rng, *shape) / 8, -1)


@pytest.mark.parametrize(
    ("name", "shape", "axis"),
    quick_every(
        5,
        [
            (name, *case)
            for case in [((300,), 0), ((40, 21), 0), ((3, 9, 5, 4), 1), ((3, 2, 35, 4), -2)]
            for name in NAMES
        ],
    ),
)
def test_any_axis_of_any_rank(rng, name, shape, axis):
    check(name, 1 + normal(rng, *shape, dtype=np.float64) / 8, axis)


@pytest.mark.parametrize(
    ("name", "exclusive", "reverse"),
    quick_every(4, [(name, *o) for name in IDENTITIES for o in [(1, 1), (1, 0), (0, 1)]]),
)
def test_exclusive_and_reverse(rng, name, exclusive, reverse):
    def oracle(x):
        y = getattr(torch, name)(x.flip(1) if reverse else x, 1)
        if exclusive:
            y = torch.nn.functional.pad(y[:, :-1], (1, 0), value=IDENTITIES[name])
        return y.flip(1) if reverse else y

    x, options = 1 + normal(rng, 3, 37) / 8, dict(exclusive=bool(exclusive), reverse=bool(reverse))
    assert_matches_torch(getattr(ops, name), oracle, x, **options)


def test_a_long_float32_sum_and_its_gradient_are_as_accurate_as_pytorchs(rng):
    x = rng.random((1, 1_000_000), np.float32)
    expected = torch.tensor(x).cumsum(1).numpy()
    y, pullback = ow.vjp(ops.cumsum, x)
    np.testing.assert_array_max_ulp(y, expected, 1)
    np.testing.assert_array_max_ulp(pullback(x[:, ::-1].copy())["x"][:, ::-1], expected, 2)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64])
def test_integers_are_summed_in_at_least_32_bits(rng, dtype):
    x = rng.integers(0, 128, 300).astype(dtype)
    assert_array_equal(ops.cumsum(x), x.cumsum(dtype=np.promote_types(dtype, "i4")), strict=True)


def test_the_gradient_of_a_product_at_zeros():
    check("cumprod", np.float32([[2, 0, 3, 4], [0, 5, 0, 2], [1, 2, 3, 0]]), -1)


def test_cummax_at_ties_infinities_and_nan():
    x = [[1, 3, 3, 2, 3], [-inf, -inf, 0, inf, inf], [1, nan, 5, nan, 0], [nan, 1, 2, 3, 4]]
    check("cummax", np.float32(x), -1)


def test_cummax_of_integers_keeps_their_dtype(rng):
    x = rng.integers(-128, 0, 50).astype(np.int8)
    values, indices = ops.cummax(x)
    assert_array_equal(values, np.maximum.accumulate(x), strict=True)
    assert_array_equal(indices, torch.tensor(x).cummax(0).indices.int().numpy(), strict=True)


def test_logcumsumexp_at_ties_and_far_apart():
    check("logcumsumexp", np.float32([[0, 0, 0], [-900, 900, 900], [900, -900, 0]]), -1)
    assert ops.logcumsumexp(np.float32([[0, -50], [0, 0]]))[0, 1] == pytest.approx(
        np.exp(-50), abs=0, rel=1e-6
    )


def test_logcumsumexp_at_infinities_and_nan():
    x = np.float32([[-inf, -inf, 1, -inf], [0, inf, inf, -inf], [inf, nan, inf, 0]])
    y, pullback = ow.vjp(ops.logcumsumexp, x)
    assert_close(y, torch.tensor(x).logcumsumexp(1).numpy())
    assert_array_equal(pullback(np.ones_like(y))["x"][0], [0, 0, 2, 0])


@pytest.mark.parametrize("name", NAMES)
def test_an_axis_that_is_not_there(name):
    with pytest.raises(ValueError, match="axis 2 is not one of 2 axes"):
        getattr(ops, name)(np.zeros((2, 2)), axis=2)
