"""`@ow.op(gradient=...)` puts a gradient of one's own in the place of the derived one."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.lang import Tensor, clamp, exp, floor, log1p, sigmoid

X = np.array([-1.5, 0.25, 2.75])


def straight_through(x, step, cotangent, *, limit):
    return clamp(cotangent, -limit, limit), None


@ow.op(gradient=straight_through)
def quantise(x: Tensor, step: Tensor, *, limit: float = 10.0) -> Tensor:
    return floor(x / step) * step


def softplus_gradient(x, cotangent):
    return cotangent * sigmoid(x)


@ow.op(gradient=softplus_gradient)
def softplus(x: Tensor) -> Tensor:
    return log1p(exp(x))


def test_the_value_is_unchanged(run):
    assert_array_equal(run(quantise, X, 0.5), [-1.5, 0, 2.5])


def test_it_takes_arguments_cotangents_and_attributes():
    gradients = ow.vjp(quantise, X, 0.5, limit=2.0)[1](X)
    assert_array_equal(gradients["x"], [-1.5, 0.25, 2])
    assert_array_equal(gradients["step"], np.zeros(()), strict=True)


def test_it_holds_inside_another_op():
    @ow.op
    def squared(x: Tensor, step: Tensor) -> Tensor:
        return quantise(3 * x, step, limit=100.0) ** 2

    assert_array_equal(ow.vjp(squared, X, 1.0)[1](np.ones(3))["x"], 6 * np.floor(3 * X))


def test_it_is_part_of_the_source():
    for op in (ow.parse(softplus.source).softplus, pickle.loads(pickle.dumps(softplus))):
        assert_array_equal(ow.vjp(op, np.array([1000.0]))[1](np.ones(1))["x"], [1])


def test_it_can_be_differentiated_in_turn():
    slope = 1 / (1 + np.exp(-X))
    pullback = ow.vjp(ow.adjoint(softplus), X, [np.ones(3)])[1]
    assert_allclose(pullback(np.ones(3))["x"], slope * (1 - slope), rtol=1e-12)


def test_check_gradients_holds_it_to_the_values():
    ow.check_gradients(softplus, X)
    with pytest.raises(AssertionError, match="quantise"):
        ow.check_gradients(quantise, X, 0.4, wrt="x")


def test_it_must_be_a_function():
    @ow.op(gradient=3)
    def negated(x: Tensor) -> Tensor:
        return -x

    with pytest.raises(TypeError, match="must be a function"):
        negated(X)


def test_forward_mode_refuses_it():
    with pytest.raises(ow.CompileError, match="forward mode"):
        ow.jvp(softplus, X, tangents={"x": X})


def ignoring_the_cotangent(x, dy):
    return x + (x * x).sum()


@ow.op(gradient=ignoring_the_cotangent)
def doubled(x: Tensor) -> Tensor:
    return x * 2


def test_one_that_ignores_its_cotangent_serves_a_pullback_that_lacks_some():
    @ow.op
    def both(x: Tensor, w: Tensor):
        t = x[:, None] * w[None, :]
        return doubled((t * t).sum(1)), exp(t).sum(0)

    w = np.array([0.5, -0.25])
    pullback = ow.vjp(both, X, w, wrt="x")[1]
    inner = X * X * (w @ w)
    assert_allclose(pullback(X, None)["x"], (inner + inner @ inner) * 2 * X * (w @ w))
    assert_allclose(pullback(None, np.ones(2))["x"], np.exp(np.outer(X, w)) @ w)
