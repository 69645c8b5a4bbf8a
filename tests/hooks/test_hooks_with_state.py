"""Hooks within the steps of a loop with state, and around an op that has such a loop."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import as_tuple, assert_close, is_float
from opwright import _testing
from opwright._testing import Engine
from opwright.lang import Tensor, tanh, zeros, zeros_like
from stateful_ops import (
    CALLS,
    arguments_of,
    cholesky,
    elman,
    lstm,
    recursive_filter,
    running_sum,
    state_space,
)

every_engine = pytest.mark.parametrize("engine", [Engine.INTERPRETER, Engine.COMPILED])


def halved(a, b):
    return a @ b / 2


class Noisy:
    """Keeps each call's operands as they were given, with copies of them and the result."""

    def __init__(self):
        self.rng, self.calls = np.random.default_rng(0), []

    def __call__(self, a, b):
        c = a @ b + self.rng.normal(size=(len(a), b.shape[1])) / 10
        self.calls.append((a, b, a.copy(), b.copy(), c))
        return c

    def results(self, shape_of_b):
        return [c for _, b, _, _, c in self.calls if b.shape == shape_of_b]


def value_and_gradients(engine, op, *arguments):
    results, pullback = _testing.vjp(engine, op, *arguments)
    rng = np.random.default_rng(0)
    seeds = [rng.normal(size=r.shape) if is_float(r) else None for r in as_tuple(results)]
    return [*as_tuple(results), *(pullback(*seeds).values() if any(map(is_float, seeds)) else [])]


def assert_all_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("op, weights", [(lstm, 1), (state_space, 4), (recursive_filter, 1)])
def test_the_products_of_each_step_are_replaced(op, weights):
    arguments = arguments_of(op, 7)
    with ow.replace_matmul(halved):
        actual = op(*arguments)
    arguments[weights] = arguments[weights] / 2
    assert_all_close(as_tuple(actual), as_tuple(op.reference(*arguments)))


@every_engine
def test_the_backward_pass_sees_the_noise_that_the_forward_pass_saw(engine, rng):
    x, u, w = arguments_of(elman, 70)
    function = Noisy()
    with ow.replace_matmul(function) as report:
        y, pullback = _testing.vjp(engine, elman, x, u, w)
    sums = np.array(function.results(u.shape)) + 0.2 * np.array(function.results(w.shape))
    assert_close(y, np.tanh(sums))
    seed = rng.normal(size=y.shape)
    gradients = pullback(seed)

    d_sums, carried = np.zeros_like(y), 0
    for t in reversed(range(len(x))):
        d_sums[t] = (seed[t] + carried) * (1 - y[t] ** 2)
        carried = 0.2 * d_sums[t] @ w.T
    before = np.concatenate([0 * y[:1], y[:-1]])
    ideal = d_sums @ u.T, np.tensordot(x, d_sums, [[0, 1]] * 2)
    ideal += (0.2 * np.tensordot(before, d_sums, [[0, 1]] * 2),)
    with ow.replace_matmul(Noisy(), forward_only=True):
        assert_all_close(_testing.vjp(engine, elman, x, u, w)[1](seed).values(), ideal)

    assert_close(gradients["u"], sum(c for *_, c in function.calls if c.shape == u.shape))
    assert [p.runs for p in report.products] == [70] * 6
    assert report.forward_multiply_adds == 70 * 5 * (u.size + w.size)
    assert report.backward_multiply_adds == 2 * report.forward_multiply_adds
    for a, b, a_then, b_then, _ in function.calls:
        assert_array_equal(a, a_then)
        assert_array_equal(b, b_then)


@ow.op
def causal(x: Tensor) -> Tensor:
    """Its product has one more row in each step, and another is the same in all."""
    y = x.copy()
    scale = sum(x[0, k] * x[1, k] for k in range(x.shape[1]))
    for t in range(len(x)):
        y[t] = tanh(y[t] + scale * sum(tanh(y[s] @ x[t]) for s in range(t)))
    return y


@every_engine
@pytest.mark.parametrize("op", [causal, cholesky])
def test_a_product_may_grow_with_the_step(engine, op, rng):
    x = rng.normal(size=(6, 6)) / 2
    with ow.replace_matmul(np.matmul) as report:
        results = _testing.vjp(engine, op, x)[0]
        forward = report.forward_multiply_adds
        report.clear()
        actual = value_and_gradients(engine, op, x)
    assert_close(results, op.reference(x))
    assert_all_close(actual, value_and_gradients(Engine.INTERPRETER, op, x))
    expected = 6 + 6 * sum(range(6))
    if op is cholesky:
        expected = 6**3 + sum(j for i in range(6) for j in range(i + 1))
    assert forward == report.forward_multiply_adds == expected


@ow.op
def power_method(w: Tensor) -> Tensor:
    v = w[0].copy()
    while abs(v).max() > 0.01:
        v = v @ w
    return v


@ow.op
def bounded_power_method(w: Tensor) -> Tensor:
    v = w[0].copy()
    for _ in range(100):
        if abs(v).max() <= 0.01:
            break
        v = v @ w
    return v


@ow.op
def ragged_rnn(x: Tensor, w: Tensor, lengths: Tensor) -> Tensor:
    y = zeros_like(x[:, 0])
    for b in range(len(x)):
        h = zeros(len(w), x.dtype)
        for t in range(lengths[b]):
            h = tanh(x[b, t] + h @ w)
        y[b] = h
    return y


def test_a_gradient_that_would_run_the_function_again_is_refused(rng):
    w = rng.normal(size=(5, 5)) / 5
    ragged = rng.normal(size=(3, 6, 5)), w, np.array([2, 0, 5])
    v = w[0]
    while abs(v).max() > 0.01:
        v = halved(v, w)
    with ow.replace_matmul(halved):
        assert_close(ragged_rnn(*ragged), ragged_rnn.reference(ragged[0], w / 2, ragged[2]))
        assert_close(power_method(w), v)
        for op, arguments in (power_method, [w]), (ragged_rnn, ragged):
            with pytest.raises(ow.CompileError, match="leave it with `break`"):
                ow.vjp(op, *arguments)
    expected = value_and_gradients(Engine.INTERPRETER, power_method, w)
    with ow.replace_matmul(np.matmul):
        assert_all_close(value_and_gradients(Engine.COMPILED, bounded_power_method, w), expected)


@every_engine
def test_an_adjoint_runs_a_ragged_loop_once(engine, rng):
    """Its calls take operands whose sizes come from data."""
    arguments = rng.normal(size=(3, 6, 5)), rng.normal(size=(5, 5)), np.array([2, 0, 5])
    seed = rng.normal(size=(3, 5))
    expected = _testing.vjp(Engine.INTERPRETER, ragged_rnn, *arguments)[1](seed).values()
    with ow.replace_matmul(np.matmul) as report:
        actual = _testing.call(engine, ow.adjoint(ragged_rnn), *arguments, [seed])
    assert_all_close(actual, expected)
    assert [p.runs for p in report.products] == [5, 5, 5]


@every_engine
def test_forward_mode_replaces_the_products_of_tangents(engine, rng):
    x, w = arguments_of(lstm, 4)
    dw = rng.normal(size=w.shape)
    expected = _testing.jvp(Engine.INTERPRETER, lstm, x, w / 2, tangents={"w": dw / 2})[1]
    with ow.replace_matmul(halved):
        assert_all_close(_testing.jvp(engine, lstm, x, w, tangents={"w": dw})[1], expected)


def product_gradient(h, w, dy):
    return dy @ w.T, h.T @ dy


@ow.op(gradient=product_gradient)
def product(h: Tensor, w: Tensor) -> Tensor:
    return h @ w


@ow.op
def rounds(x: Tensor, w: Tensor, *, by_rule: bool) -> Tensor:
    h = x.copy()
    for _ in range(len(x)):
        h = tanh(product(h, w) if by_rule else h @ w)
    return h


def test_a_gradient_of_your_own_runs_only_backward_and_has_a_gradient(rng):
    x, w, seed = rng.normal(size=(3, 5)), rng.normal(size=(5, 5)), rng.normal(size=(3, 5))
    with ow.replace_matmul(np.matmul) as report:
        _testing.vjp(Engine.INTERPRETER, rounds, x, w, by_rule=True)[1](seed)
    assert report.backward_multiply_adds == 2 * report.forward_multiply_adds == 2 * 3 * 75

    def second_order(by_rule):
        adjoint, wrt = ow.adjoint(rounds), ["x", "w"]
        _, back = _testing.vjp(Engine.INTERPRETER, adjoint, x, w, [seed], wrt=wrt, by_rule=by_rule)
        return back(x, w).values()

    assert_all_close(second_order(True), second_order(False))


@ow.op
def integer_powers(w: Tensor, n: int) -> Tensor:
    v = w[0].copy()
    for _ in range(n):
        v = v @ w % 7
    return v


def test_a_product_of_a_step_that_cannot_be_replaced_is_refused():
    w = np.arange(25).reshape(5, 5)
    with ow.replace_matmul(halved), pytest.raises(ow.UnreplacedProductError, match="integers"):
        integer_powers(w, 3)
    with ow.replace_matmul(halved, allow=True) as report:
        assert_array_equal(integer_powers(w, 3), integer_powers.reference(w, 3))
    assert list(report.unreplaced) == ["integer_powers"]


@ow.op
def cell(h: Tensor, x: Tensor, w: Tensor) -> Tensor:
    return tanh(x + h @ w)


@ow.op
def cells(x: Tensor, w: Tensor, lengths: Tensor) -> Tensor:
    y = zeros_like(x)
    for b in range(len(x)):
        h = zeros(len(w), x.dtype)
        for t in range(x.shape[1]):
            if t >= lengths[b]:
                break
            h = cell(h, x[b, t], w)
            y[b, t] = h
    return y


@every_engine
@pytest.mark.parametrize("declines", [False, True])
def test_a_call_is_offered_in_each_step_that_reaches_it(engine, declines, rng):
    x, w, lengths = rng.normal(size=(3, 6, 5)), rng.normal(size=(5, 5)), [2, 0, 5]
    arguments = x, w, np.array(lengths)
    seen = []

    def function(h, row, w):
        seen.append(row)
        return NotImplemented if declines else np.tanh(row + h @ w)

    with ow.override(cell, function):
        actual = value_and_gradients(engine, cells, *arguments)
    assert_all_close(actual, value_and_gradients(Engine.INTERPRETER, cells, *arguments))
    if not declines:
        assert_array_equal(seen, [x[b, t] for t in range(6) for b in range(3) if t < lengths[b]])


def test_a_call_that_is_taken_keeps_its_products_from_the_other_hook(rng):
    x, w, lengths = rng.normal(size=(1, 6, 5)), rng.normal(size=(5, 5)), np.array([6])
    turns = iter([True, False] * 3)

    def function(h, row, w):
        return np.tanh(row + halved(h, w)) if next(turns) else NotImplemented

    with ow.replace_matmul(halved) as report, ow.override(cell, function):
        assert_close(cells(x, w, lengths), cells.reference(x, w / 2, lengths))
    assert report.multiply_adds == 3 * w.size


@ow.op
def squared_sums(x: Tensor) -> Tensor:
    return running_sum(x) ** 2


@pytest.mark.parametrize("shift", [1, None])
def test_an_op_with_state_is_overridden(shift, rng):
    x = rng.normal(size=9)
    with ow.override(running_sum, lambda x: x.cumsum() + shift if shift else NotImplemented):
        y, pullback = ow.vjp(squared_sums, x)
    sums = x.cumsum() + (shift or 0)
    assert_close(y, sums**2)
    assert_close(pullback(np.ones(9))["x"], (2 * sums)[::-1].cumsum()[::-1])


@pytest.mark.soak
@pytest.mark.parametrize("op", CALLS, ids=lambda op: op.__name__)
def test_the_ideal_product_changes_nothing(op):
    arguments = arguments_of(op, 9)
    expected = value_and_gradients(Engine.INTERPRETER, op, *arguments)
    with ow.replace_matmul(np.matmul, allow=True):
        assert_all_close(value_and_gradients(Engine.COMPILED, op, *arguments), expected)
