"""Gradients at ties and kinks, in both modes. The reference has values only, so it checks those."""

import math

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from comparison import assert_close
from short_ops import floats, in_both_styles, in_loop, op_of, repeated


@pytest.fixture(params=["reverse", "forward"])
def gradient(request):
    """That of the sum of an op's result, for its first tensor."""

    def gradient(op, x, *others):
        name = next(iter(op.__signature__.parameters))
        y, pullback = ow.vjp(op, x, *others, wrt=name)
        assert_close(op.reference(x, *others), y)
        if request.param == "reverse":
            return pullback(np.ones_like(y))[name]
        directions = np.eye(x.size).reshape(-1, *x.shape)
        pushed = [ow.jvp(op, x, *others, tangents={name: d})[1].sum() for d in directions]
        return np.reshape(pushed, x.shape)

    return gradient


LOOP_EXTREMES = {
    "generator": "return max(x[i] for i in range(x.shape[0]))",
    "arguments": "return max(x[0], x[1], x[2], x[3])",
    "accumulator": """
        best = x[0]
        for i in range(x.shape[0]):
            best = max(best, x[i])
        return best
    """,
    "element": """
        y = full((1,), x[0])
        for i in range(x.shape[0]):
            y[0] = max(y[0], x[i])
        return y
    """,
    "scatter": """
        y = full((2,), x[0])
        for i in range(x.shape[0]):
            y[int(x[i] > 9)] = max(y[int(x[i] > 9)], x[i])
        return y[0]
    """,
}


@pytest.mark.parametrize("form", LOOP_EXTREMES)
@pytest.mark.parametrize(("function", "sign"), [("max", 1), ("min", -1)])
def test_a_loops_tie_goes_to_the_first(gradient, form, function, sign):
    op = op_of("x", LOOP_EXTREMES[form].replace("max", function))
    for values, first in [([1, 3, 2, 3], 1), ([3, 3, 3, 3], 0)]:
        x = sign * repeated(values)
        assert_array_equal(gradient(op, x), np.arange(x.size) == first)


def test_first_means_first_in_the_loops_own_order(gradient):
    x = floats([0, 5], [5, 0])
    by_rows = op_of("x", "return max(x[i, j] for i, j in grid(*x.shape))")
    by_columns = op_of("x", "return max(x[i, j] for j, i in grid(*x.shape))")
    backwards = op_of("x", "return max(x[i, 1 - i] for i in reversed(range(x.shape[0])))")
    assert_array_equal(gradient(by_rows, x), [[0, 1], [0, 0]])
    assert_array_equal(gradient(by_columns, x), [[0, 0], [1, 0]])
    assert_array_equal(gradient(backwards, x), [[0, 0], [1, 0]])


def test_an_arrays_earlier_content_is_first(gradient):
    body = """
        y = zeros(x.shape, x.dtype)
        for i in range(x.shape[0]):
            y[i // 2] = max(y[i // 2], x[i])
        return y
    """
    assert_array_equal(gradient(op_of("x", body), floats(0, 0, 1, 1)), [0, 0, 1, 0])


@pytest.mark.parametrize("function", ["maximum", "minimum"])
def test_a_pairs_tie_goes_to_the_first(gradient, function):
    x = repeated([2])
    for arguments, expected in [("x, y", 1), ("y, x", 0), ("x, x", 1), ("x, 2", 1), ("2, x", 0)]:
        for op in in_both_styles("x, y", f"{function}({arguments})", "float32"):
            assert_array_equal(gradient(op, x, x), np.full(x.shape, expected))


@pytest.mark.parametrize(("function", "sign"), [("max", 1), ("min", -1)])
def test_an_arrays_tie_is_split_evenly(gradient, function, sign):
    x = sign * floats([1, 3, 3, 0], [3, 2, 1, 0], [3, 3, 3, 3])
    for axis in (0, 1, None):
        tied = x == getattr(x, function)(axis, keepdims=True)
        op = op_of("x", f"return x.{function}({axis})")
        assert_allclose(gradient(op, x), tied / tied.sum(axis, keepdims=True), rtol=1e-6)


@pytest.mark.parametrize("length", ["5", "x.shape[0]"])
@pytest.mark.parametrize(
    ("reverse", "expected"), [(False, [4, 1, 8, 2, 16]), (True, [1, 8, 2, 16, 4])]
)
def test_a_sorts_tie_follows_the_stable_order(gradient, length, reverse, expected):
    x, w = floats(7, 3, 7, 3, 7), floats(1, 2, 4, 8, 16)
    loop = f"""
        ranked = sorted((x[i] for i in range({length})), reverse={reverse})
        return sum(ranked[i] * w[i] for i in range({length}))
    """
    for body in (loop, f"return sort(x, reverse={reverse}) * w"):
        assert_array_equal(gradient(op_of("x, w", body), x, w), expected)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("abs(x)", [-1, 0, 0, 1, 1]),
        ("floor(x) + ceil(x)", [0, 0, 0, 0, 0]),
        ("x - floor(x)", [1, 1, 1, 1, 1]),
        ("x % 2 + x // 2", [1, 1, 1, 1, 1]),
        ("clamp(x, 0, 1)", [0, 1, 1, 1, 0]),
        ("x * stop_gradient(x)", [-2, 0, 0, 1, 1.5]),
        ("x * cast(x, int32)", [-2, 0, 0, 1, 1]),
        ("x ** 2 + x ** 1 + x ** 0", [-3, 1, 1, 3, 4]),
    ],
)
def test_kinks(gradient, expression, expected):
    for op in in_both_styles("x", expression, "float32"):
        assert_array_equal(gradient(op, repeated([-2, -0.0, 0, 1, 1.5])), repeated(expected))


@pytest.mark.parametrize(
    "expression",
    [
        "sqrt(x) if 0 < x < 99 else 0",
        "where((x > 0) & (x < 99), sqrt(x), 0)",
        "where((x > 0) & (x < 99), exp(log(x) / 2), 0)",
        "sqrt(where((x > 0) & (x < 99), x, 0))",
        "where((x > 0) & (x < 99), x / sqrt(x), 0) * 1",
    ],
)
def test_an_untaken_branch_contributes_exactly_zero(gradient, expression):
    x, expected = repeated([4, 0, -1, inf, nan]), repeated([0.25, 0, 0, 0, 0])
    ops = in_both_styles("x", expression, "float32")
    for op in ops[: 1 if " if " in expression else 2]:
        assert_allclose(gradient(op, x), expected, rtol=1e-6)


def test_an_untaken_where_of_a_named_array_contributes_exactly_zero(gradient):
    body = """
        roots = sqrt(x)
        return where(x > 0, roots, 0).sum() + where(x > 1, roots, 0)[::-1].sum()
    """
    assert_array_equal(gradient(op_of("x", body), repeated([4, 0, -1])), repeated([0.5, 0, 0]))


def test_a_skipped_iteration_contributes_exactly_zero(gradient):
    body = """
        y = zeros((), x.dtype)
        for i in range(x.shape[0]):
            logarithm = log(x[i])
            if x[i] > 0:
                y[()] += logarithm
        return y + sum(1 / x[i] for i in range(x.shape[0]) if x[i] > 0)
    """
    assert_array_equal(gradient(op_of("x", body), repeated([2, 0, -1])), repeated([0.25, 0, 0]))


def test_a_loser_contributes_exactly_zero(gradient):
    op = op_of("x", "return max(sqrt(x[i]) for i in range(x.shape[0]))")
    assert_array_equal(gradient(op, floats(0, 4, 0)), [0, 0.25, 0])


@pytest.mark.parametrize(
    "body",
    [
        "return x.prod()",
        "return prod(x[i] for i in range(x.shape[0]))",
        "return prod(x[i] for i in range(4))",
    ],
)
def test_prod_is_right_at_zeros(gradient, body):
    op = op_of("x", body)
    assert_array_equal(gradient(op, floats(2, 4, 1, -8)), [-32, -16, -64, 8])
    assert_array_equal(gradient(op, floats(2, 0, 3, 4)), [0, 24, 0, 0])
    assert_array_equal(gradient(op, floats(2, 0, 3, 0)), [0, 0, 0, 0])


@pytest.mark.parametrize("x", [[2, 3, 4], [2, 0, 4], [0, 0, 4], [0, 0, 0]], ids=str)
def test_so_is_its_second_derivative(x):
    adjoint, (a, b, c) = ow.adjoint(op_of("x", "return x.prod()")), x
    pullback = ow.vjp(adjoint, np.array(x, float), [1.0])[1]
    assert_allclose([pullback(v)["x"] for v in np.eye(3)], [[0, c, b], [c, 0, a], [b, a, 0]])


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("maximum(x, 0) - maximum(-x, 0)", 2),
        ("maximum(0, x) + minimum(0, x)", 0),
        ("x if x != 0 else 0", 0),
        ("x if x > 0 else -x", -1),
        ("x if x > 0 else 0", 0),
        ("x if x >= 0 else 0", 1),
        ("2 * x if x == 0 else x", 2),
        ("x - stop_gradient(x)", 1),
    ],
)
def test_no_rewrite_changes_the_gradient_as_written(gradient, expression, expected):
    assert_array_equal(gradient(in_loop("x", expression, "float32"), floats(0)), [expected])


FUNCTIONS = {
    "sqrt": math.sqrt,
    "rsqrt": lambda v: v**-0.5,
    "exp": math.exp,
    "expm1": math.expm1,
    "log": math.log,
    "log1p": math.log1p,
    "tanh": math.tanh,
    "sigmoid": lambda v: 1 / (1 + math.exp(-v)),
    "erf": math.erf,
    "sin": math.sin,
    "cos": math.cos,
    "lgamma": math.lgamma,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_to_second_order(run, name):
    op, x = op_of("x", f"return {name}(x)"), np.linspace(0.1, 6, 11)
    assert_allclose(run(op, x), list(map(FUNCTIONS[name], x)), rtol=1e-12)
    ow.check_gradients(op, x)
    ow.check_gradients(ow.adjoint(op), x, [np.ones(11)])


def test_a_power_in_base_and_exponent():
    op = op_of("a, b", "return a ** b")
    ow.check_gradients(op, np.linspace(0.5, 3, 5), np.linspace(-2, 2, 5))
    gradients = ow.vjp(op, floats(0, 0), floats(1, 2))[1](floats(1, 1))
    assert_array_equal([gradients["a"], gradients["b"]], [[1, 0], [0, 0]])


def test_saturated_functions_have_zero_slope(gradient):
    op = op_of("x", "return tanh(x) + sigmoid(x) + erf(x)")
    assert_array_equal(gradient(op, repeated([-200, 200, -inf, inf])), repeated([0] * 4))
