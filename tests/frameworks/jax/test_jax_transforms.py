"""`grad`, `jvp`, `vmap` and `shard_map`, alone and composed, against stock ops."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from host_ops import energy, layer, lookup, peak, quantise, ramp, snap, wave


@pytest.fixture(autouse=True)
def _in_float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def arrays(rng):
    return [jnp.asarray(rng.normal(size=shape)) for shape in [(8, 4), (4, 2), (2,)]]


def stock_layer(x, w, bias):
    return jnp.tanh(x @ w) * bias


def assert_close(ours, expected):
    jax.tree.map(functools.partial(assert_allclose, atol=1e-12, strict=True), ours, expected)


def loss_of(f):
    return lambda *arrays: jnp.square(f(*arrays)).sum()


def pushed(f):
    return lambda *arrays: jax.jvp(f, arrays, arrays)[1]


def transposed_twice(f):
    def run(*arrays):
        y, pull = jax.vjp(f, *arrays)
        return jax.linear_transpose(pull, y)(arrays)

    return run


def scanned(f):
    def run(x, w, bias):
        return jax.lax.scan(lambda bias, row: (f(row, w, bias), bias), bias, x)[1]

    return run


def by_rows(f):
    return jax.vmap(f, (0, None, None))


TRANSFORMS = {
    "grad": lambda f: jax.grad(loss_of(f), (0, 1, 2)),
    "jvp": pushed,
    "jvp of jvp": lambda f: pushed(pushed(f)),
    "grad of jvp": lambda f: jax.grad(loss_of(pushed(f)), (0, 2)),
    "grad of grad": lambda f: jax.grad(loss_of(jax.grad(loss_of(f), 1))),
    "jacrev": lambda f: jax.jacrev(f, 1),
    "jacfwd": lambda f: jax.jacfwd(f, (0, 2)),
    "hessian": lambda f: jax.hessian(loss_of(f), 1),
    "transposed twice": transposed_twice,
    "checkpoint": lambda f: jax.grad(loss_of(jax.checkpoint(f)), 1),
    "grad of scan": lambda f: jax.grad(loss_of(scanned(f)), (1, 2)),
    "vmap of inner axes": lambda f: jax.vmap(f, (None, 1, 0), 1),
    "nested vmap": lambda f: by_rows(jax.vmap(f, (None, None, 0))),
    "per-sample gradients": lambda f: by_rows(jax.grad(loss_of(f), 1)),
    "grad of vmap": lambda f: jax.grad(loss_of(by_rows(f)), (0, 1)),
    "grad of vmap of jvp": lambda f: jax.grad(loss_of(by_rows(pushed(f))), 1),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_agrees_with_stock_ops(name, arrays):
    assert_close(*(jax.jit(TRANSFORMS[name](f))(*arrays) for f in (layer, stock_layer)))


@pytest.mark.parametrize(
    "function",
    [lambda x: peak(x)[1:], lambda x: peak(x)[2], lambda x: ramp(x[0], 5, 0.3) ** 2],
    ids=["after an integer result", "one result of several", "scalars"],
)
def test_eager_derivatives_to_second_order(function, arrays):
    check_grads(lambda x: function(jnp.asarray(x)), arrays[:1], order=2)


def kernels_of(function, *arrays):
    """The shapes of the results of each use of the primitive."""
    equations = jax.make_jaxpr(function)(*arrays).eqns
    return [[v.aval.shape for v in e.outvars] for e in equations if e.primitive.name == "opwright"]


def test_only_the_needed_gradients_are_computed(arrays):
    assert kernels_of(jax.grad(loss_of(layer), 1), *arrays)[1:] == [[(4, 2)]]


def test_the_backward_pass_does_not_repeat_a_reduction():
    """The gradient is `2 * x / total`. The pullback is given another `x`, and keeps its total."""
    _, pullback = jax.vjp(energy, jnp.ones((3, 5)))
    altered = jax.tree.map(lambda kept: 2 * kept if kept.shape == (3, 5) else kept, pullback)
    assert_close(altered(jnp.ones(3)), (jnp.full((3, 5), 2 * 2 / 5),))


def test_vmap_is_one_kernel(arrays):
    assert kernels_of(by_rows(layer), *arrays) == [[(8, 2)]]


def test_vmap_over_indices_and_a_run_time_scalar(arrays):
    ids, slopes = jnp.array([[1, 1], [7, 0]]), jnp.array([1.0, 3.0])
    assert_array_equal(jax.vmap(lookup, (None, 0))(arrays[0], ids), arrays[0][ids])
    assert jax.vmap(lambda s: ramp(jnp.ones(1), 3, s))(slopes).tolist() == [[0, 1, 2], [0, 3, 6]]


def test_a_gradient_of_ones_own_serves_reverse_mode_only():
    seeds = jnp.array([[0.5, 3.0], [-2.0, 0.0]])
    weighted = jax.grad(lambda x, seed: (quantise(x) * seed).sum())
    assert_array_equal(jax.vmap(weighted, (None, 0))(seeds[0], seeds), seeds.clip(-1, 1))
    total = jax.grad(lambda xs: (jax.vmap(quantise)(xs) * seeds).sum())
    assert_array_equal(total(seeds), seeds.clip(-1, 1))
    with pytest.raises(jax.errors.JaxRuntimeError, match="forward mode"):
        pushed(quantise)(seeds).block_until_ready()


def test_a_run_time_scalar_has_no_gradient():
    with pytest.raises(TypeError, match=r"`slope` .* has no gradient"):
        jax.grad(lambda slope: ramp(jnp.ones(2), 3, slope).sum())(1.0)


def mesh_of(kind):
    return jax.make_mesh((4,), ("data",), axis_types=(kind,))


@pytest.mark.parametrize("check_vma", [True, False])
def test_shard_map_sums_the_gradient_of_shared_weights(arrays, check_vma):
    specs = dict(in_specs=(P("data"), P(), P()), out_specs=P("data"), check_vma=check_vma)
    sharded = jax.shard_map(layer, mesh=mesh_of(jax.sharding.AxisType.Auto), **specs)
    step = functools.partial(jax.value_and_grad, argnums=(0, 1, 2))
    assert_close(jax.jit(step(loss_of(sharded)))(*arrays), step(loss_of(stock_layer))(*arrays))


@pytest.mark.parametrize("kind", ["Auto", "Explicit"])
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_an_array_that_is_split_along_a_variance_is_gathered(arrays, kind, wrap):
    def step(f, x):
        return wrap(jax.value_and_grad(lambda x: f(x).std()))(x)

    expected = step(lambda x: x.var(0), arrays[0])
    with jax.set_mesh(mesh_of(getattr(jax.sharding.AxisType, kind))):
        x = jax.device_put(arrays[0], P("data"))
        ours = step(lambda x: ow.ops.reduce_variance(x, axis=0), x)
    assert_close(jax.tree.map(np.asarray, ours), expected)


def test_a_linear_op_has_a_transpose(arrays):
    x, w, bias = arrays
    ids = jnp.array([3, 0, 3])
    for ours, stock, at in [
        (lambda x: lookup(x, ids), lambda x: x[ids], x),
        (lambda w: ow.ops.matmul(x, w), lambda w: x @ w, w),
        (lambda bias: layer(x, w, bias), lambda bias: jnp.tanh(x @ w) * bias, bias),
        (lambda x: jax.vmap(wave, (None, 0))(w[:, 0], x), lambda x: jnp.sin(w[:, 0]) * x, x),
    ]:
        assert_allclose(*(jax.linear_transpose(f, at)(stock(at))[0] for f in (ours, stock)))


@pytest.mark.parametrize(
    "function",
    [
        energy,
        lambda x: wave(x, x),
        lambda x: ow.ops.matmul(x, x),
        lambda x: peak(x)[1],
        lambda x: ow.ops.unsorted_segment_max(x, jnp.array([0, 0]), 1),
        lambda x: snap(x, 0.5),
    ],
)
def test_no_other_op_has(function):
    x = jnp.ones((2, 2))
    with pytest.raises(TypeError, match="has no transpose"):
        jax.linear_transpose(function, x)(jnp.ones(jax.eval_shape(function, x).shape))


def test_the_backward_pass_keeps_no_input_that_it_ignores():
    table, ids = jnp.ones((1000, 4)), jnp.array([3, 0, 3])
    y, pull = jax.vjp(lambda table: lookup(table * 2, ids), table)
    assert sum(leaf.size for leaf in jax.tree.leaves(pull)) < 100
    assert_array_equal(pull(y)[0][:4, 0], [4, 0, 0, 8])
