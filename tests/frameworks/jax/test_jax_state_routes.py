"""Loops with state under `vmap`, with a traced count, and on sharded arrays."""

import jax
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType
from test_jax_sharding import assert_same, collectives, compiled, placed, with_gradients

import opwright as ow
import stateful_ops
from comparison import normal
from sampling import quick_every
from stablehlo_edge_cases import floats, op_of
from stateful_conformance import network_by_lengths, network_by_splits, pacing, ragged_table

ROUTES = ["native", "stablehlo"]


@pytest.fixture(params=quick_every(2, ROUTES, first=1))
def _route(request, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", request.param)


@pytest.mark.soak
@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("name", ["newton_root", "running_sum", "relax"])
def test_vmap_of_a_gradient(name, rng):
    op, x = getattr(stateful_ops, name), normal(rng, 3, 40)

    def loss(row):
        return jax.tree.leaves(op(row))[0].sum()

    def natively(row):
        results, pullback = ow.vjp(op, row)
        y, *others = jax.tree.leaves(results)
        return pullback(np.ones_like(y), *[None] * len(others))["x"]

    assert_same(jax.jit(jax.vmap(jax.grad(loss)))(x), np.stack([*map(natively, x)]))


def test_a_sample_that_fails_a_check_does_not_keep_the_others_waiting(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    function = jax.jit(jax.vmap(pacing(), (None, 0)))
    np.testing.assert_array_equal(
        function(floats(3, 5), np.int32([[0], [2], [1]])), [12, np.nan, 10]
    )


@pytest.mark.soak
@pytest.mark.parametrize("corner", [network_by_lengths, network_by_splits, ragged_table])
def test_vmap_of_a_gradient_over_the_counts_too(corner, rng, monkeypatch):
    op, (x, *others, n) = corner(rng)
    counts = np.stack([n, n // 2])
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    with jax.enable_x64():
        each = jax.grad(lambda x, others, n: op(x, *others, n).sum(), (0, 1))
        actual = jax.jit(jax.vmap(each, (None, None, 0)))(x, others, counts)
    for sample, n in enumerate(counts):
        y, pullback = ow.vjp(op, x, *others, n)
        ours = [np.asarray(gradient)[sample] for gradient in jax.tree.leaves(actual)]
        assert_same(ours, [*pullback(np.ones_like(y)).values()])


@pytest.mark.soak
def test_a_count_may_be_traced(rng, monkeypatch):
    op = op_of("x: Tensor, n: int", "for _ in range(n):\n    x = x + 0.01 * sin(x)\nreturn x")
    x = normal(rng, 4)
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    step = jax.jit(jax.value_and_grad(lambda x, n: op(x, n).sum()))
    for n in (1, 3, 300):
        y, pullback = ow.vjp(op, x, n, wrt=["x"])
        assert_same(step(x, n), (y.sum(), pullback(np.ones_like(x))["x"]))


def state_space(rng):
    shapes = [(8, 70, 6), (8, 70, 6), (6, 5), (8, 70, 5), (8, 70, 5)]
    return stateful_ops.state_space, [normal(rng, *shape) / 2 for shape in shapes]


def moving_average(rng):
    return stateful_ops.moving_average, [normal(rng, 8, 40) / 4, normal(rng, 1)]


@pytest.mark.usefixtures("_route")
@pytest.mark.parametrize("kind", quick_every(2, ["Auto", "Explicit"]))
@pytest.mark.parametrize("call", quick_every(2, [moving_average, state_space]))
def test_a_training_step_on_a_split_batch_gathers_nothing(call, kind, rng):
    op, arrays = call(rng)
    mesh = jax.make_mesh((4,), ("data",), axis_types=(getattr(AxisType, kind),))
    given = placed(mesh, arrays, [P("data") if len(array) == 8 else P() for array in arrays])
    program = compiled(with_gradients(op, range(len(arrays))), mesh, given)
    assert collectives(program) == []
    y, pullback = ow.vjp(op, *arrays)
    _, gradients = program(*given)
    assert_same(gradients, [*pullback(np.cos(y)).values()])
    assert gradients[0].addressable_shards[0].data.shape[0] == 2
