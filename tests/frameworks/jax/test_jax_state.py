"""Ops with state on JAX's arrays, against its derivatives of a plain loop."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import opwright as ow
import plain_loops
from comparison import assert_close
from hooked_layer import halved
from stateful_ops import arguments_of, elman, newton_root


def arrays_of(op):
    return [jnp.asarray(x) for x in arguments_of(op, 4, np.float32)]


def step(function, *arrays):
    y, pullback = jax.vjp(function, *arrays)
    return y, *pullback(jnp.cos(y))


@pytest.mark.parametrize("op", [elman, newton_root], ids=lambda op: op.__name__)
@pytest.mark.parametrize("maps", [False, True])
def test_a_jitted_training_step(op, maps):
    def run(function):
        x, *weights = arrays_of(op)

        def each(sample):
            return step(function, sample, *weights)

        return jax.jit(jax.vmap(each))(jnp.stack([x, 3 * x])) if maps else jax.jit(each)(x)

    expected = run(functools.partial(getattr(plain_loops, op.__name__), jnp))
    for ours, theirs in zip(run(op), expected, strict=True):
        assert_close(np.asarray(ours), theirs)


def test_the_backward_pass_takes_the_states_from_the_stash():
    """So it calls no hook for them again."""
    x, u, w = arrays_of(elman)
    with ow.replace_matmul(halved) as report:
        y, *_ = jax.block_until_ready(step(elman, x, u, w))
    assert_close(np.asarray(y), plain_loops.elman(np, *map(np.asarray, (x, u / 2, w / 2))))
    assert [p.runs for p in report.products] == [4] * 6


@pytest.mark.soak
def test_vmap_joins_the_samples_as_rows_of_a_step():
    x, u, w = arrays_of(elman)
    with ow.replace_matmul(halved) as report:
        y = np.asarray(jax.vmap(elman, (0, None, None))(jnp.stack([x, 3 * x]), u, w))
    assert_close(y[1], plain_loops.elman(jnp, 3 * x, u / 2, w / 2))
    assert [(p.batch, p.rows, p.runs) for p in report.products] == [(1, 10, 4)] * 2
