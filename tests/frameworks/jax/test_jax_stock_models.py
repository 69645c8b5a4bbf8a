"""Stock JAX functions under `replace_matmul`."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import PartitionSpec

import opwright as ow
from comparison import normal
from opwright.jax import _lowering, replace_matmul
from sampling import quick_every
from stock_models import (
    EQUATIONS,
    Multiplier,
    assert_all_close,
    check_replaced,
    lopsided,
    operands_for,
)

LAST = ("NHWC", "HWIO", "NHWC")


def conv(stride, padding, **options):
    return functools.partial(
        lax.conv_general_dilated, window_strides=stride, padding=padding, **options
    )


def separable(x, depthwise, pointwise):
    x = conv((1, 1), "VALID", dimension_numbers=LAST, feature_group_count=5)(x, depthwise)
    return conv((1, 1), "VALID", dimension_numbers=LAST)(x, pointwise)


def attention(x, projections, out):
    q, k, v = jnp.einsum("btc,pchd->pbthd", x, projections)
    return jnp.einsum("bthd,hdc->btc", jax.nn.dot_product_attention(q / 4, k / 4, v), out)


def lstm(xs, w, u):
    def step(state, x):
        i, f, g, o = jnp.split(x @ w + state[0] @ u, 4, axis=1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    return lax.scan(step, (jnp.zeros((2, 6)),) * 2, xs)[1]


def gru(xs, w, u):
    def step(h, x):
        (xr, xz, xn), (hr, hz, hn) = jnp.split(x @ w, 3, axis=1), jnp.split(h @ u, 3, axis=1)
        z = jax.nn.sigmoid(xz + hz)
        h = z * h + (1 - z) * jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
        return h, h

    return lax.scan(step, jnp.zeros((2, 6)), xs)[1]


# The function, its arguments' shapes, and the multiply-adds of the forward pass. Those of a
# convolution are the result's pixels (the input's, if it is transposed) x the weight's size.
CASES = {
    "dense": (jnp.dot, [(3, 5), (5, 7)], 3 * 5 * 7),
    "einsum": (functools.partial(jnp.einsum, "cab,dce->ebad"), [(5, 2, 3), (2, 5, 4)], 6 * 5 * 8),
    "conv1d": (conv((1,), [(-1, 2)], rhs_dilation=(2,)), [(2, 5, 9), (6, 5, 3)], 12 * 90),
    "conv2d": (
        conv((2, 2), "SAME", dimension_numbers=("WNCH", "OWIH", "CHNW")),
        [(7, 2, 5, 8), (6, 2, 5, 3)],
        (2 * 4 * 4) * 180,
    ),
    "conv3d": (conv((1, 1, 1), "VALID"), [(1, 5, 3, 4, 5), (6, 5, 2, 2, 2)], (2 * 3 * 4) * 240),
    "transposed": (
        lambda x, w: lax.conv_transpose(x, w, (2, 2), "SAME"),
        [(2, 4, 3, 5), (5, 3, 5, 6)],
        24 * 450,
    ),
    "grouped": (
        conv((1, 1), "VALID", dimension_numbers=LAST, feature_group_count=2),
        [(2, 5, 6, 10), (3, 3, 5, 6)],
        (2 * 3 * 4) * 270,
    ),
    "depthwise": (
        conv((1, 1), "VALID", dimension_numbers=LAST, feature_group_count=5),
        [(2, 5, 6, 5), (3, 3, 1, 10)],
        (2 * 3 * 4) * 90,
    ),
    "separable": (separable, [(2, 5, 6, 5), (3, 3, 1, 5), (1, 1, 5, 6)], (2 * 3 * 4) * (45 + 30)),
    # Four projections, then the scores and the weighted sum of each of 2 x 2 heads.
    "attention": (
        attention,
        [(2, 4, 5), (3, 5, 2, 3), (2, 3, 5)],
        4 * (8 * 5 * 6) + 2 * (4 * 4 * 4 * 3),
    ),
    "lstm": (lstm, [(4, 2, 5), (5, 24), (6, 24)], 8 * (5 + 6) * 24),
    "gru": (gru, [(4, 2, 5), (5, 18), (6, 18)], 8 * (5 + 6) * 18),
}


def output_and_gradients(function, *arguments):
    def both(*arguments):
        y, pullback = jax.vjp(function, *arguments)
        return [y, *pullback(normal(np.random.default_rng(0), *y.shape))]

    return jax.block_until_ready(jax.jit(both)(*arguments))


@pytest.mark.parametrize("name", quick_every(2, CASES))
def test_a_layer(rng, name):
    function, shapes, multiply_adds = CASES[name]
    arrays = [normal(rng, *shape) for shape in shapes]
    check_replaced(
        replace_matmul, function, lambda f: output_and_gradients(f, *arrays), multiply_adds
    )


@pytest.mark.parametrize(
    "window",
    [dict(stride=(2,)), dict(stride=(1,), lhs_dilation=(3,)), dict(stride=(2,), lhs_dilation=(3,))],
    ids=["strided", "spread", "both"],
)
def test_the_convolutions_that_a_gradient_holds(rng, window):
    """They have batch groups, negative padding, and gaps between pixels."""
    function = conv(padding=[(2, -1)], feature_group_count=2, **window)
    gradients = jax.grad(lambda x, w: jnp.sin(function(x, w)).sum(), (0, 1))
    x, w = normal(rng, 3, 4, 9), normal(rng, 6, 2, 3)
    replaced = jax.jit(replace_matmul(gradients, np.matmul))
    assert_all_close(replaced(x, w), jax.jit(gradients)(x, w))
    assert "conv_general_dilated[" not in str(jax.make_jaxpr(replaced)(x, w))


# The rules double the gradients, which tells them from the derivative of the value.
with_vjp = jax.custom_vjp(lambda a, b, n: a @ b)
with_vjp.defvjp(
    lambda a, b, n: (a @ b, (a, b, n)), lambda s, dy: (s[2] * dy @ s[1].T, s[2] * s[0].T @ dy, None)
)
with_jvp = jax.custom_jvp(lambda a, b: a @ b)
with_jvp.defjvp(lambda p, t: (with_jvp(*p), 2 * (t[0] @ p[1] + p[0] @ t[1])))


def sharded(a, b):
    mesh = jax.sharding.Mesh(jax.devices()[:3], "rows")
    rows = PartitionSpec("rows")
    return jax.shard_map(jnp.dot, mesh=mesh, in_specs=(rows, PartitionSpec()), out_specs=rows)(a, b)


@pytest.mark.parametrize(
    ("function", "products"),
    [
        (lambda a, b: with_vjp(a, b, jnp.int32(2)), 3),
        (lambda a, b: jax.nn.relu(with_jvp(a, b)), 3),
        (jax.checkpoint(jnp.dot), 3),
        (lambda a, b: lax.cond((a * a).sum() > 0, jax.jit(jnp.dot), lambda a, b: a, a, b), 3),
        (sharded, 3),
        (lambda a, b: ow.ops.tensordot(a, b, axes=1), 3),
    ],
    ids=["custom_vjp", "custom_jvp", "checkpoint", "cond", "shard_map", "our_op"],
)
def test_products_are_found_inside(rng, function, products):
    a, b, fn = normal(rng, 3, 5), normal(rng, 5, 5), Multiplier()
    actual = output_and_gradients(replace_matmul(function, fn), a, b)
    assert_all_close(actual, output_and_gradients(function, a, b))
    assert fn.multiply_adds == products * 3 * 5 * 5


@pytest.mark.parametrize(
    "function", [jnp.dot, with_jvp, lambda a, b: with_vjp(a, b, 2)], ids=["stock", "jvp", "vjp"]
)
def test_forward_only_gives_the_ideal_gradient(rng, function):
    a, b = normal(rng, 3, 5), normal(rng, 5, 5)
    replaced = replace_matmul(function, Multiplier(2.0), forward_only=True)
    y, *gradients = output_and_gradients(replaced, a, b)
    assert_all_close([y / 2, *gradients], output_and_gradients(function, a, b))


def test_pytrees_static_arguments_and_vmap(rng):
    def apply(weights, x, *, mode):
        return {mode: lax.fori_loop(0, x.argmin() * 0 + 2, lambda _, x: x @ weights["w"], x)}

    w, x = normal(rng, 5, 5), normal(rng, 4, 3, 5)
    replaced = replace_matmul(jax.tree_util.Partial(apply, {"w": jnp.asarray(w)}), Multiplier(2.0))
    assert_all_close(jax.tree.leaves(replaced), [w])
    assert_all_close([jax.vmap(lambda x: replaced(x, mode="y"))(x)["y"]], [4 * x @ w @ w])


def test_the_result_keeps_its_dtype(rng):
    a = jnp.asarray(normal(rng, 5, 5), jnp.bfloat16)
    wide = functools.partial(jnp.dot, preferred_element_type=jnp.float32)
    assert_all_close([replace_matmul(wide, np.matmul)(a, a)], [wide(a, a)])
    assert replace_matmul(jnp.dot, np.matmul)(a, a).dtype == jnp.bfloat16


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("cholesky", jnp.linalg.cholesky),
        ("dot_general", lambda x: x.astype(int) @ x.astype(int)),
        ("pure_callback", lambda x: jax.pure_callback(lambda x: x @ x, x, x)),
    ],
)
def test_what_cannot_be_replaced_is_refused_unless_allowed(name, function):
    x = jnp.array([[2.0, 1.0], [1.0, 4.0]])
    with pytest.raises(ow.UnreplacedProductError, match=name):
        replace_matmul(function, np.matmul)(x)
    replaced = replace_matmul(function, np.matmul, allow=[name])
    assert_all_close([replaced(x)], [function(x)])
    assert list(replaced.report.unreplaced) == [name]


@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum_keeps_its_factors_in_order(rng, equation):
    a, b, expected = operands_for(equation, rng)
    assert_all_close([replace_matmul(jnp.einsum, lopsided)(equation, a, b)], [expected])


@pytest.mark.parametrize(
    ("equation", "of_a", "of_b"),
    [
        ("bij,bjk->bik", (1, 3, 4), (2, 4, 5)),
        ("bij,bjk->bik", (2, 3, 4), (1, 4, 5)),
        ("...ij,...jk->...ik", (3, 4), (2, 4, 5)),
        ("...ij,...jk->...ik", (2, 1, 3, 4), (6, 4, 5)),
        ("hij,jk->ki", (2, 3, 4), (4, 5)),
    ],
)
def test_einsum_keeps_the_order_of_factors_that_it_reshapes(rng, equation, of_a, of_b):
    a, b = np.abs(normal(rng, *of_a)), normal(rng, *of_b)
    model = jax.jit(functools.partial(jnp.einsum, equation))
    expected = model(a, b)  # JAX now has a trace of it.
    assert_all_close([replace_matmul(model, lopsided)(-a, b)], [expected])


def test_einsum_keeps_the_order_of_factors_with_lists_for_subscripts(rng):
    a, b, expected = operands_for("ij,jk->ki", rng)
    replaced = replace_matmul(lambda a, b: jnp.einsum(a, [0, 1], b, [1, 2], [2, 0]), lopsided)
    assert_all_close([replaced(a, b)], [expected])


def test_einsum_keeps_its_factors_in_order_under_vmap(rng):
    a, b, expected = operands_for("bij,bjk->bki", rng)
    mapped = jax.vmap(lambda a, b: jnp.einsum("ij,jk->ki", a, b))
    assert_all_close([replace_matmul(mapped, lopsided)(a, b)], [expected])


def test_an_accelerator_sends_its_products_to_the_host(rng, monkeypatch):
    """The CPU stands in for it, by taking its rule for lowering."""
    monkeypatch.setattr(_lowering, "_as_custom_call", None)
    lower = _lowering._lower
    monkeypatch.setattr(_lowering, "_lower", lambda *given, **_: lower(*given[:3], False))
    arrays = normal(rng, 3, 5), normal(rng, 5, 7)
    for wrap in (jax.jit, lambda f: f):

        def evaluate(f, wrap=wrap):
            return wrap(lambda *given: output_and_gradients(f, *given))(*arrays)

        check_replaced(replace_matmul, lambda a, b: jnp.tanh(a @ b), evaluate, 3 * 5 * 7)


def test_a_program_with_a_hook_cannot_be_exported_for_an_accelerator(rng):
    replaced = jax.jit(replace_matmul(lambda a: a @ a, np.matmul))
    with pytest.raises(ValueError, match=r"`replace_matmul`.*cannot be lowered"):
        jax.export.export(replaced, platforms=["cuda"])(normal(rng, 2, 2))
