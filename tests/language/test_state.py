"""Loops with state give what CPython does, and their derivatives what finite differences do."""

import inspect

import numpy as np
import pytest

import opwright as ow
import stateful_ops
from comparison import as_tuple, assert_close, is_float
from opwright import _testing
from opwright._testing import Engine
from sampling import quick_every
from short_ops import op_of
from stateful_ops import CALLS, arguments_of

ENGINES = (Engine.INTERPRETER, Engine.TRANSFORMED_INTERPRETER, Engine.COMPILED)
every_op = pytest.mark.parametrize("op", CALLS, ids=lambda op: op.__name__)
NOT_SMOOTH = ("components", "greedy_points", "binary_search", "edit_distance", "spiking")
SMOOTH = [op for op in CALLS if op.__name__ not in NOT_SMOOTH]


def names_of(op, arguments):
    names = inspect.signature(op).parameters
    return [name for name, x in zip(names, arguments, strict=False) if is_float(x)]


def like(rng, arrays):
    return [rng.normal(size=x.shape) if is_float(x) else None for x in arrays]


def dot(left, right):
    return sum(float((a * b).sum()) for a, b in zip(left, right, strict=True) if b is not None)


def slope(function, arguments, direction, weights, step=1e-6):
    def at(by):
        moved = [x if d is None else x + by * d for x, d in zip(arguments, direction, strict=True)]
        return dot(as_tuple(function(*moved)), weights)

    return (at(step) - at(-step)) / (2 * step)


@every_op
@pytest.mark.parametrize("length", [0, 1, 37])
def test_the_values_are_those_of_cpython(op, length):
    arguments = arguments_of(op, length)
    expected = as_tuple(op.reference(*arguments))
    for engine in ENGINES:
        actual = as_tuple(_testing.call(engine, op, *arguments))
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs, engine.name)


@pytest.mark.parametrize("op", SMOOTH, ids=lambda op: op.__name__)
@pytest.mark.parametrize("length", [pytest.param(1, marks=pytest.mark.soak), 6, 70])
def test_both_modes_give_the_slope(op, length):
    rng = np.random.default_rng(0)
    arguments = arguments_of(op, length)
    weights, direction = like(rng, as_tuple(op(*arguments))), like(rng, arguments)
    floats = [d for d in direction if d is not None]
    expected = pytest.approx(slope(op, arguments, direction, weights), rel=1e-5, abs=1e-6)
    tangents = dict(zip(names_of(op, arguments), floats, strict=True))
    for engine in ENGINES if length < 10 else [Engine.COMPILED]:
        gradients = _testing.vjp(engine, op, *arguments)[1](*weights)
        assert dot(gradients.values(), floats) == expected, engine.name
        pushed = as_tuple(_testing.jvp(engine, op, *arguments, tangents=tangents)[1])
        assert dot(pushed, weights) == expected, engine.name


@pytest.mark.parametrize("op", quick_every(3, SMOOTH), ids=lambda op: op.__name__)
def test_the_gradient_has_a_gradient(op):
    rng = np.random.default_rng(1)
    arguments = arguments_of(op, 35)
    seeds = [w for w in like(rng, as_tuple(op(*arguments))) if w is not None]
    adjoint = ow.adjoint(op)

    def gradient(*given):
        return adjoint(*given, seeds)

    values, pullback = ow.vjp(adjoint, *arguments, seeds, wrt=names_of(op, arguments))
    weights, direction = like(rng, as_tuple(values)), like(rng, arguments)
    derived = dot(pullback(*weights).values(), [d for d in direction if d is not None])
    assert derived == pytest.approx(slope(gradient, arguments, direction, weights), 1e-4, 1e-5)


def test_a_gradient_of_your_own_serves_in_each_step():
    (x,) = arguments_of(stateful_ops.spiking)
    potentials, v = [], 0
    for row in x:
        v = 0.9 * v + row
        potentials.append(v - 1)
        v = v - (v >= 1)
    expected, carried = np.zeros_like(x), 0
    for t in reversed(range(len(x))):
        expected[t] = carried + (1 - carried) / (1 + potentials[t] ** 2)
        carried = 0.9 * expected[t]
    y, pullback = ow.vjp(stateful_ops.spiking, x)
    assert_close(pullback(np.ones_like(y))["x"], expected)


EACH = "y = zeros(len(x))\nfor i in range(len(x)):\n    "


@pytest.mark.parametrize(
    "body",
    [
        EACH + "y[i] = y.get(i - 1) + 1\nreturn y",
        EACH + "y[ids[i]] *= 2\n    y[0] += 1\nreturn y",
        EACH + "y[i] = 1\n    y[ids[i]] += 1\nreturn y",
        "t = 0\n" + EACH + "t = t * 2 + 1\nreturn t",
        "t = x[0]\n" + EACH + "t = t[::-1] + x[i]\nreturn t",
        "t = 0.0\n" + EACH + "t = t / 2 + x[i]\nreturn t",
        "a, b = 0, 1\n" + EACH + "a, b = b, a + b\nreturn b",
        "z = [0.0, 1.0]\n" + EACH + "z[0], z[1] = z[1], z[0] + x[i, 0]\nreturn z[1]",
        "for v in ids:\n    if v > 2:\n        return v\nreturn -1",
        "for v in ids:\n    if v > 2:\n        r = v\n        break\nelse:\n    r = 0\nreturn r",
        "for v in ids:\n    if v > 9:\n        r = v\n        break\nelse:\n    r = 7\nreturn r",
        "k = 0\nwhile True:\n    k += 1\n    if ids[k] > 2: r = x[k]; break\nreturn r",
        EACH + "if ids[i] == 3:\n        break\nreturn i",
        "y = zeros(5, int8)\nfor v in ids:\n    y[v] += 100\n    y[0] ^= y[v]\nreturn y",
    ],
)
def test_a_spelling_of_state(body):
    op = op_of("x, ids", body)
    x, ids = np.arange(35.0).reshape(7, 5), np.array([1, 0, 1, 4, 3, 1, 2])
    np.testing.assert_array_equal(op(x, ids), op.reference(x, ids), strict=True)
