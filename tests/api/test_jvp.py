import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from sample_ops import affine, deform_arguments, deform_conv, product, softmax_parts, sum_of_squares

X = np.array([1, 2, 3], np.float32)


def test_a_product(rng):
    a, b, t_a, t_b = normal(rng, 4, 9, 9)
    y, tangent = ow.jvp(product, a, b, tangents={"b": t_b, "a": t_a})
    assert_close(y, a @ b)
    assert_close(tangent, t_a @ b + a @ t_b)


@pytest.mark.parametrize("others", [{}, {"x": None}])
def test_a_tangent_that_is_left_out_is_zero(others):
    assert_array_equal(ow.jvp(affine, X, X, tangents={"bias": X, **others}, negate=True)[1], -X)
    assert_array_equal(ow.jvp(affine, X, X, tangents=others)[1], np.zeros_like(X), strict=True)


def test_several_results(rng):
    x, t = normal(rng, 2, 9, 10)
    (p, _, best), (t_p, t_total, t_best) = ow.jvp(softmax_parts, x, tangents={"x": t})
    assert_close(t_p, p * (t - (p * t).sum(-1, keepdims=True)))
    assert_close(t_total, (np.exp(x) * t).sum(-1))
    assert_array_equal(t_best, np.zeros_like(best), strict=True)


def test_a_list():
    assert ow.jvp(sum_of_squares, [X, 2 * X], tangents={"xs": [None, [1, 0, 1]]})[1] == 16


def test_it_is_the_transpose_of_vjp(rng):
    arguments = [a.astype(np.float64) for a in deform_arguments(rng, 2, 5, 6)]
    y, pullback = ow.vjp(deform_conv, *arguments)
    gradients = pullback(y)
    tangents = {name: rng.normal(size=g.shape) for name, g in gradients.items()}
    pushed = ow.jvp(deform_conv, *arguments, tangents=tangents)[1]
    assert np.vdot(pushed, y) == pytest.approx(
        sum(np.vdot(gradients[name], tangents[name]) for name in tangents), rel=1e-10
    )


@pytest.mark.parametrize(
    ("op", "tensors", "tangents", "error", "message"),
    [
        (affine, (X,), [X], TypeError, "must be a dict"),
        (affine, (X,), {"y": X}, ValueError, "no parameter `y`"),
        (affine, (X,), {"bias": X}, TypeError, "`bias` was not given a tensor"),
        (affine, (X,), {"scale": 1.0}, TypeError, "`scale` was not given a tensor"),
        (affine, (X,), {"x": X[:2]}, ValueError, r"tangent of `x`.*\(3,\).*\(2,\)"),
        (affine, (X,), {"x": X * 1j}, TypeError, "real numbers"),
        (affine, (np.arange(3),), {"x": X}, TypeError, "`x` has no gradient"),
        (sum_of_squares, ([X, X],), {"xs": [X]}, TypeError, "must hold 2 tensors"),
        (sum_of_squares, ([X, X],), {"xs": []}, TypeError, "must hold 2 tensors"),
        (sum_of_squares, ([X, X],), {"xs": X}, TypeError, "a list of tensors"),
    ],
)
def test_a_bad_tangent(op, tensors, tangents, error, message):
    with pytest.raises(error, match=message):
        ow.jvp(op, *tensors, tangents=tangents)
