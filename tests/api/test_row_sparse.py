import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from opwright.lang import Tensor, grid, zeros
from sample_ops import bag_arguments, bag_sum, product, sum_of_squares


@ow.op
def scores(table: Tensor, left: Tensor, right: Tensor, scale: Tensor) -> Tensor:
    y = zeros(left.shape, table.dtype)
    for i, d in grid(left.shape[0], table.shape[1]):
        if left[i] >= 0:
            y[i] += table[left[i], d] * table[right[i], d] * scale[d]
    return y


@pytest.mark.parametrize(("rows", "ids"), [(1, 5), (50, 0), (50, 20), (700, 3000)])
def test_rows_are_those_looked_up(rng, rows, ids):
    arguments = bag_arguments(rng, rows, ids, 7, D=11)
    y, pullback = ow.vjp(bag_sum, *arguments, sparse="table")
    gradient = pullback(y)["table"]
    assert isinstance(gradient, ow.RowSparse) and gradient.shape == (rows, 11)
    assert_array_equal(gradient.rows, np.unique(arguments[1]), strict=True)
    assert (gradient.values.shape, gradient.values.dtype) == ((len(gradient.rows), 11), "f4")
    expected = np.zeros((rows, 11))
    np.add.at(expected, arguments[1], np.repeat(y, np.diff(arguments[2]), 0))
    assert_close(gradient.to_dense(), expected)


def test_two_lookups_a_guard_and_a_dense_gradient_beside(rng):
    left, right = np.array([7, -1, 2, 7]), np.array([2, 99, 30, 7])
    arguments = normal(rng, 40, 9), left, right, normal(rng, 9)
    y, pullback = ow.vjp(scores, *arguments, sparse=["table"])
    sparse, dense = pullback(y), ow.vjp(scores, *arguments)[1](y)
    assert_array_equal(sparse["table"].rows, [2, 7, 30])
    assert_close(sparse["table"].to_dense(), dense["table"])
    assert_close(sparse["scale"], dense["scale"])


def test_the_cost_does_not_depend_on_the_tables_size():
    table = np.broadcast_to(np.ones(8, np.float32), (2**40, 8))
    ids = np.array([2**40 - 1, 5, 2**40 - 1])
    y, pullback = ow.vjp(bag_sum, table, ids, np.array([0, 3]), sparse="table")
    gradient = pullback(np.ones_like(y))["table"]
    assert_array_equal(gradient.rows, [5, 2**40 - 1])
    assert_array_equal(gradient.values, [[1] * 8, [2] * 8])


def test_a_zero_cotangent(rng):
    pullback = ow.vjp(bag_sum, *bag_arguments(rng, 9, 5, 2), sparse="table")[1]
    assert_array_equal(pullback(None)["table"].to_dense(), np.zeros((9, 8), "f4"), strict=True)


def test_a_gradient_that_is_not_row_sparse(rng):
    a = normal(rng, 9, 9)
    with pytest.raises((ow.CompileError, ValueError), match="`a`"):
        ow.vjp(product, a, a, sparse="a")[1](a)
    with pytest.raises((TypeError, ValueError), match="`xs`"):
        ow.vjp(sum_of_squares, [a, a], sparse="xs")[1](1.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(sparse="tabel"), "no parameter `tabel`"),
        (dict(sparse="ids"), "`ids`"),
        (dict(sparse="table", wrt=()), "`table`"),
    ],
)
def test_a_bad_name(rng, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ow.vjp(bag_sum, *bag_arguments(rng, 9, 5, 2), **options)
