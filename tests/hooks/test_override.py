"""`ow.override`: a function takes over a whole op."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from library_calls import call_of
from opwright import _testing
from opwright._testing import Engine
from opwright.lang import Tensor, exp, tanh, zeros

X = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])


def interpret(op, *arguments, **attributes):
    return _testing.call(Engine.INTERPRETER, op, *arguments, **attributes)


@ow.op
def softmax(x: Tensor, scale: float = 1.0, *, axis: int = -1) -> Tensor:
    e = exp(x * scale)
    return e / e.sum(axis, keepdims=True)


@ow.op
def squared_softmax(x: Tensor) -> Tensor:
    return softmax(x.T, 2.0, axis=0).T ** 2


@ow.op
def some_rows(x: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for i in range(x.shape[0]):
        if x[i, 0] > 1:
            y[i] = softmax(x[i], i + 0.5)
    return y


def test_the_function_gets_the_arguments_and_gives_the_result():
    calls = []

    def function(*arguments, **attributes):
        calls.append((arguments, attributes))
        return arguments[0]

    before = ow.stats().compilations
    with ow.override(softmax, function):
        y = softmax(X, 3)
    assert ow.stats().compilations == before
    (((x, scale), attributes),) = calls
    assert np.shares_memory(x, X) and not x.flags.writeable
    assert (scale, type(scale), attributes) == (3.0, float, {"axis": -1})
    assert_array_equal(y, X)
    assert not np.shares_memory(y, X)
    assert_allclose(softmax(X).sum(-1), 1)


def test_gradients_are_the_ops_own_at_the_values_that_the_function_gave():
    calls = []

    def shifted(x, scale, *, axis):
        calls.append(axis)
        return softmax(x, scale, axis=axis) + 1

    with ow.override(softmax, shifted):
        y, pullback = ow.vjp(squared_softmax, X)
    p = np.exp(2 * X) / np.exp(2 * X).sum(1, keepdims=True)
    assert_allclose(y, (p + 1) ** 2)
    inner = X * 2 * (p + 1)
    assert_allclose(pullback(X)["x"], 2 * p * (inner - (inner * p).sum(1, keepdims=True)))
    assert calls == [0]


def test_an_ops_own_gradient_still_holds():
    def straight_through(x, cotangent):
        return cotangent

    @ow.op(gradient=straight_through)
    def squash(x: Tensor) -> Tensor:
        return tanh(x)

    with ow.override(squash, np.sign):
        y, pullback = _testing.vjp(Engine.INTERPRETER, squash, X)
    assert_array_equal(y, np.sign(X))
    assert_array_equal(pullback(X)["x"], X)


def test_an_op_that_a_gradient_calls_can_be_overridden():
    @ow.op
    def backward(x: Tensor, cotangent: Tensor) -> Tensor:
        return cotangent * exp(x)

    @ow.op(gradient=backward)
    def grow(x: Tensor) -> Tensor:
        return exp(x)

    with ow.override(backward, lambda x, cotangent: x - cotangent):
        y, pullback = _testing.vjp(Engine.INTERPRETER, grow, X)
    assert_allclose(pullback(y)["x"], X - np.exp(X))


def test_declining_goes_to_the_next_scope_and_then_to_the_compiler():
    def only(columns, value):
        return lambda x, *_, **__: np.full(x.shape, value) if len(x) in columns else NotImplemented

    expected, ideal = ow.vjp(squared_softmax, X)
    with ow.override(softmax, only((1, 2), 3.0)), ow.override(softmax, only((1,), 2.0)):
        assert np.all(interpret(squared_softmax, X[:, :1]) == 4)
        assert np.all(interpret(squared_softmax, X[:, :2]) == 9)
        y, pullback = ow.vjp(squared_softmax, X)
    assert_allclose(y, expected)
    assert_allclose(pullback(X)["x"], ideal(X)["x"])


def test_in_a_loop_each_call_that_is_reached_is_offered():
    x = np.concatenate([X, X])
    with ow.override(softmax, lambda row, scale, axis: row * scale):
        assert_allclose(some_rows(x), x * [[0], [1.5], [0], [3.5]])


def test_a_call_whose_sizes_depend_on_data_is_refused():
    @ow.op
    def first_few(x: Tensor, count: Tensor) -> Tensor:
        return softmax(x[: count[0]]).sum()

    with ow.override(softmax, print), pytest.raises(ow.CompileError, match="depend on data"):
        first_few(X, [1])


def test_lists_absent_tensors_and_several_results():
    @ow.op
    def pick(parts: list[Tensor], extra: Tensor | None, count: int):
        return parts[1][:count], parts[0].argmax()

    def function(parts, extra, count):
        assert (len(parts), extra, count) == (2, None, 1)
        return parts[0][:count].astype(np.float32), 4

    with ow.override(pick, function):
        rows, position = interpret(pick, [X, 2 * X], None, 1)
    assert rows.dtype == X.dtype and rows.tolist() == [X[0].tolist()] and position == 4


class Offered(Exception):
    pass


@pytest.mark.parametrize(
    "name", ["conv", "deform_conv2d", "embedding_bag", "moments", "sobol_sample"]
)
def test_a_library_op_is_known_where_a_text_calls_it(name, rng):
    """A caller's text holds the core's copy of the op, and a direct call a gathered one."""
    tensors, attributes = call_of(name, rng, n=1, m=3, c=2)
    kinds = [f"x{i}: {'int' if isinstance(t, int) else 'Tensor'}" for i, t in enumerate(tensors)]
    given = [
        *(f"x{i}" for i in range(len(tensors))),
        *(f"{k}={v!r}" for k, v in attributes.items()),
    ]
    caller = ow.parse(
        "import opwright as ow\nfrom opwright.lang import Tensor\n@ow.op\n"
        f"def f({', '.join(kinds)}):\n    return ow.ops.{name}({', '.join(given)})"
    ).f

    def function(*_, **__):
        raise Offered

    with ow.override(getattr(ow.ops, name), function), pytest.raises(Offered, match=name):
        interpret(caller, *tensors)


def test_an_op_is_known_by_its_definition():
    def scaled_by(factor):
        @ow.op
        def scale(x: Tensor) -> Tensor:
            return x * factor

        return scale

    double, triple = scaled_by(2), scaled_by(3)

    @ow.op
    def both(x: Tensor):
        return double(x), triple(x)

    with ow.override(triple, np.negative):
        assert_array_equal(interpret(both, X), [2 * X, -X])
        assert_array_equal(interpret(pickle.loads(pickle.dumps(triple)), X), -X)


def test_with_replace_matmul_each_product_runs_once_wherever_it_ends_up():
    @ow.op
    def twice(x: Tensor) -> Tensor:
        return ow.ops.matmul(x @ x.T, x)

    expected = X @ X.T @ X
    for function, runs in [
        (np.matmul, 1),
        (ow.ops.matmul, 2),
        (lambda a, b: NotImplemented, 2),
    ]:
        with ow.override(ow.ops.matmul, function), ow.replace_matmul(np.matmul) as report:
            assert_allclose(interpret(twice, X), expected)
        assert sum(product.runs for product in report.products) == runs


def test_a_declined_call_computes_only_the_results_that_are_used():
    @ow.op
    def grams(x: Tensor):
        return x @ x.T, x.T @ x

    @ow.op
    def second(x: Tensor) -> Tensor:
        return tanh(grams(x)[1])

    with ow.override(grams, lambda x: NotImplemented), ow.replace_matmul(np.matmul) as report:
        assert_allclose(second(X), np.tanh(X.T @ X))
    assert [(p.rows, p.inner, p.columns) for p in report.products] == [(3, 2, 3)]


def test_equal_calls_are_each_made_and_differentiated_in_forward_mode():
    @ow.op
    def twice(x: Tensor) -> Tensor:
        return softmax(x) * softmax(x)

    values = iter([2.0, 3.0])
    _, slope = ow.jvp(softmax, X, tangents={"x": X})
    with ow.override(softmax, lambda x, *_, **__: np.full(x.shape, next(values))):
        y, dy = ow.jvp(twice, X, tangents={"x": X})
    assert np.all(y == 6)
    assert_allclose(dy, 5 * slope)


def test_an_override_spares_an_op_whose_product_cannot_be_replaced(rng):
    tensors, attributes = call_of("embedding_bag", rng, n=1, m=3, c=2)
    with ow.replace_matmul(np.matmul):
        with ow.override(ow.ops.embedding_bag, lambda *_, **__: np.ones((2, 2))):
            assert np.all(interpret(ow.ops.embedding_bag, *tensors, **attributes) == 1)
        with (
            ow.override(ow.ops.embedding_bag, lambda *_, **__: NotImplemented),
            pytest.raises(ow.UnreplacedProductError, match="`embedding_bag`"),
        ):
            interpret(ow.ops.embedding_bag, *tensors, **attributes)


@pytest.mark.parametrize(
    "result, kind, message",
    [
        (X.T, ValueError, r"overrides `softmax` must have shape \(2, 3\), and has \(3, 2\)"),
        (X > 0, TypeError, "must have a float dtype, and has bool"),
        ((X, X), ValueError, "has 1 results, and the function that overrides it gave 2"),
        (None, TypeError, "must be an array of numbers, not NoneType"),
    ],
    ids=["shape", "dtype", "count", "none"],
)
def test_a_wrong_result_is_an_error(result, kind, message):
    with ow.override(softmax, lambda *_, **__: result), pytest.raises(kind, match=message):
        softmax(X)


def test_bad_arguments():
    with pytest.raises(TypeError, match="expected an op"):
        ow.override(np.sin, np.cos)
    with pytest.raises(TypeError, match="must be callable"):
        ow.override(softmax, 3)
    with pytest.raises(TypeError, match="`softmax_adjoint` is derived"):
        ow.override(ow.adjoint(softmax), print)
