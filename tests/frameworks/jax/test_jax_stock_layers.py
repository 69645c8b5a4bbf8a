"""Layers' paths, weights, `only` and `skip`, and the members of a replaced JAX model."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from comparison import normal
from opwright.jax import replace_matmul
from stock_models import Multiplier, Witness, assert_all_close


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Linear:
    weight: jax.Array

    def __call__(self, x):
        return (self.weight @ x.T).T


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Network:
    blocks: list
    head: Linear
    steps: int = dataclasses.field(default=2, metadata=dict(static=True))

    def __call__(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x @ x.T @ x)

    def generate(self, x):
        return lax.fori_loop(0, self.steps, lambda _, x: self.head(x), x)

    def describe(self):
        return {"name": "network", "depth": len(self.blocks)}


@pytest.fixture
def model(rng):
    first, second, head = (Linear(jnp.asarray(normal(rng, 5, 5))) for _ in range(3))
    return Network([first, second], head)


def test_the_layers_of_a_pytree_are_named_by_their_keys(rng, model):
    fn, x = Witness(), normal(rng, 3, 5)
    replaced = replace_matmul(model, fn)
    _, (gradients, _) = jax.jit(jax.value_and_grad(lambda m, x: m(x).sum(), (0, 1)))(replaced, x)
    jax.block_until_ready(gradients)
    weighted = {("blocks/0", "a"), ("blocks/1", "a"), ("head", "a")}
    assert fn.told() == weighted | {("", None)}
    assert fn.told(backward=True) == weighted | {(layer, None) for layer, _ in fn.told()}
    layers = {"blocks/0": model.blocks[0], "blocks/1": model.blocks[1], "head": model.head}
    fn.check_weights({path: layer.weight for path, layer in layers.items()})
    assert gradients.head.weight.shape == (5, 5) and gradients.report is replaced.report


def test_only_and_skip(rng, model):
    x, doubled = normal(rng, 3, 5), Linear(2 * model.blocks[1].weight)
    replaced = replace_matmul(model, Multiplier(2.0), only="blocks", skip="*/0")
    expected = Network([model.blocks[0], doubled], model.head)
    assert_all_close(
        *(jax.jit(jax.value_and_grad(lambda x, m=m: m(x).sum()))(x) for m in (replaced, expected))
    )
    with pytest.warns(UserWarning, match=r"'haed'.*matches no layer.*\['head'"):
        jax.eval_shape(replace_matmul(model, np.matmul, skip="haed"), x)


def test_members_are_the_original_s_and_go_through_fn(rng, model):
    x, replaced = normal(rng, 3, 5), replace_matmul(model, Multiplier(2.0))
    assert replaced.steps == 2 and replaced.describe() == model.describe()
    assert_all_close([replaced.generate(x)], [4 * model.generate(x)])
    assert_all_close([replaced.blocks[1](x)], [2 * model.blocks[1](x)])
    assert list(replaced.report.layers) == ["head", "blocks/1"]
    assert jax.tree.leaves_with_path(replaced) == jax.tree.leaves_with_path(model)


dense = jax.jit(lambda w, x: x @ w.astype(x.dtype))
with_vjp = jax.custom_vjp(lambda w, x: x @ w)
with_vjp.defvjp(lambda w, x: (x @ w, (w, x)), lambda s, dy: (s[1].T @ dy, dy @ s[0].T))
with_jvp = jax.custom_jvp(lambda w, x: x @ w)
with_jvp.defjvp(lambda p, t: (p[1] @ p[0], t[1] @ p[0]))


@pytest.mark.parametrize(
    ("layer", "side"),
    [
        (dense, "b"),
        (lambda w, x: jnp.einsum("kj,ik->ij", w, x), "a"),
        (lambda w, x: lax.conv(x[..., None], w[..., None], (1,), "VALID")[..., 0], "b"),
        (lambda w, x: lax.scan(lambda x, w: (x @ w, None), x, jnp.stack([w, w]))[0], "b"),
        (lambda w, x: lax.cond(x.size > x.argmax(), dense, lambda w, x: x, w, x), "b"),
        (jax.checkpoint(dense), "b"),
        (with_vjp, "b"),
        (with_jvp, "b"),
    ],
    ids=["jit", "einsum", "conv", "scan", "cond", "checkpoint", "custom_vjp", "custom_jvp"],
)
def test_scopes_name_layers_and_the_first_argument_holds_weights(rng, layer, side):
    def apply(weights, x):
        for name, w in weights.items():
            with jax.named_scope("net"), jax.named_scope(name):
                x = layer(w, x)
        return x.sum()

    weights, fn = {name: normal(rng, 5, 5) for name in ("p", "q")}, Witness()
    step = jax.value_and_grad(replace_matmul(apply, fn), 1)
    jax.block_until_ready(jax.jit(step)(weights, normal(rng, 3, 5)))
    assert fn.told() == fn.told(backward=True) == {("net/p", side), ("net/q", side)}
    fn.check_weights({f"net/{name}": w for name, w in weights.items()})


def test_which_arrays_of_a_function_are_weights(rng):
    w, x = normal(rng, 5, 5), normal(rng, 5, 5)

    def weights_of(function, *arguments, **options):
        replaced = replace_matmul(function, np.matmul, **options)
        jax.block_until_ready(replaced(*arguments))
        return [(product.layer, product.weight) for product in replaced.report.products]

    assert weights_of(lambda x: w @ x.T, x) == [("", "a")]
    assert weights_of(jnp.dot, w, x) == [("", None)]
    assert weights_of(jnp.dot, x, w, weight_argnums=1) == [("", "b")]
    nested = {"fc": {"kernel": w}}
    assert weights_of(lambda p, x: x @ p["fc"]["kernel"], nested, x) == [("fc", "b")]
    assert weights_of(lambda p, x: x @ p[0], [w], x, weight_argnums=()) == [("", None)]
    with pytest.raises(TypeError, match="positions of arguments"):
        replace_matmul(jnp.dot, np.matmul, weight_argnums="w")


def test_flax_linen(rng):
    nn = pytest.importorskip("flax.linen")
    model, x = nn.Sequential([nn.Dense(5), nn.Dense(5)]), normal(rng, 3, 5)
    variables, fn = model.init(jax.random.key(0), x), Witness()
    y = replace_matmul(model, fn, skip="*/layers_0").apply(variables, x)
    assert_all_close([y], [2 * model.apply(variables, x)])
    assert fn.told() == {("Sequential/layers_1", "b")}


def test_flax_nnx(rng):
    nnx = pytest.importorskip("flax.nnx")
    model = nnx.Sequential(*(nnx.Linear(5, 5, rngs=nnx.Rngs(i)) for i in range(2)))
    x, fn = normal(rng, 3, 5), Witness()
    replaced = replace_matmul(model, fn, skip="layers/0")
    replaced.eval()
    assert_all_close([replaced(x)], [2 * model(x)])
    assert_all_close([replaced.layers[1](x)], [2 * model.layers[1](x)])
    assert fn.told() == {("layers/1", "b")}


def test_equinox(rng):
    eqx = pytest.importorskip("equinox")
    model = eqx.nn.MLP(5, 5, 5, 1, use_final_bias=False, key=jax.random.key(0))
    x, fn = normal(rng, 3, 5), Witness()
    y = eqx.filter_jit(lambda m: jax.vmap(m)(x))(replace_matmul(model, fn, skip="layers/0"))
    assert_all_close([y], [2 * jax.vmap(model)(x)])
    assert fn.told() == {("layers/1", "a")}
