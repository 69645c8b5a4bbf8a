import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from opwright.lang import Tensor, sin
from sample_ops import (
    affine,
    deform_arguments,
    deform_conv,
    product,
    ranked_pool,
    softmax_parts,
    total,
)

X = np.array([1.0, 2.0, 3.0])


@ow.op
def sine(x: Tensor) -> Tensor:
    return sin(x)


def test_it_gives_what_the_pullback_gives(rng):
    a, b, seed = normal(rng, 3, 9, 9)
    d_a, d_b = ow.adjoint(product)(a, b, [seed])
    assert_close(d_a, seed @ b.T)
    assert_close(d_b, a.T @ seed)
    (only,) = ow.adjoint(product, "b")(a, b, [seed])
    assert_close(only, d_b)


def test_gradients_come_in_the_order_of_the_parameters():
    d_x, d_bias = ow.adjoint(affine, ["bias", "x"])(X, X, 2.0, [X])
    assert_array_equal([d_x, d_bias], [2 * X, X])


def test_the_cotangents_come_before_the_attributes():
    adjoint = ow.adjoint(affine)
    assert " ".join(inspect.signature(adjoint).parameters) == "x bias scale cotangents negate"
    assert_array_equal(adjoint(X, cotangents=[X], negate=True), [-2 * X])


def test_an_integer_result_takes_no_cotangent(rng):
    x = normal(rng, 9, 10)
    (gradient,) = ow.adjoint(softmax_parts)(x, [np.zeros_like(x), np.ones(9, np.float32)])
    assert_close(gradient, np.exp(x))


def test_higher_derivatives_by_repetition():
    ones = np.ones(3)
    op, arguments = sine, [X]
    for expected in (np.cos(X), -np.sin(X), -np.cos(X), np.sin(X)):
        op, arguments = ow.adjoint(op, "x"), [*arguments, [ones]]
        assert_allclose(op(*arguments), [expected], rtol=1e-12)


def test_a_hessian_vector_product_in_both_modes(rng):
    @ow.op
    def quartic(x: Tensor) -> Tensor:
        return total(x * x) ** 2

    v = rng.normal(size=3)
    expected = (4 * (X @ X) * np.eye(3) + 8 * np.outer(X, X)) @ v
    gradient = ow.adjoint(quartic)
    assert_allclose(ow.jvp(gradient, X, [1.0], tangents={"x": v})[1], [expected], rtol=1e-12)
    assert_allclose(ow.vjp(gradient, X, [1.0])[1](v)["x"], expected, rtol=1e-12)


def test_second_order_through_sampling_and_sorting(rng):
    sampling = deform_arguments(rng, 1, 2, 3, C=2, K=2)
    ow.check_gradients(ow.adjoint(deform_conv), *sampling, [normal(rng, 1, 2, 3, 2)])
    sorting = normal(rng, 1, 4, 4, 2), normal(rng, 4)
    ow.check_gradients(ow.adjoint(ranked_pool), *sorting, [normal(rng, 1, 2, 2, 2)])


@pytest.mark.parametrize(
    ("cotangents", "error", "message"),
    [
        ([], TypeError, "given 0 cotangents"),
        ([X, X], TypeError, "given 2 cotangents"),
        ([X[:2]], ValueError, "size 3, and has 2"),
        ([X[None]], ValueError, "rank 1"),
        ([np.arange(3)], TypeError, "float tensor"),
        (X, TypeError, "a list of tensors"),
    ],
)
def test_bad_cotangents(cotangents, error, message):
    with pytest.raises(error, match=message):
        ow.adjoint(sine)(X, cotangents)


def test_it_has_no_source_but_pickles():
    adjoint = ow.adjoint(sine)
    with pytest.raises(TypeError, match="no source"):
        _ = adjoint.source
    with pytest.raises(TypeError, match="no source"):
        adjoint.reference(X, [X])
    assert_array_equal(pickle.loads(pickle.dumps(adjoint))(X, [X]), adjoint(X, [X]))
