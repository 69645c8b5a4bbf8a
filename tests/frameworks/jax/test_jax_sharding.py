"""Sharded arrays on four virtual devices: what XLA moves, and that the values are the same."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P
from jax.sharding import AxisType, NamedSharding

import opwright as ow
from comparison import assert_close, normal
from conformance import NAMES
from host_ops import energy, layer, lookup, peak, ramp, wave
from library_calls import arrays_in, call_of, map_arrays
from opwright.jax import CUSTOM_CALL_TARGET
from sampling import quick_every

MOVES = "all-gather|all-to-all|collective-permute"
ALLOWED = [jax.export.DisabledSafetyCheck.custom_call(CUSTOM_CALL_TARGET)]


@pytest.fixture(params=["Auto", "Explicit"])
def kind(request):
    return getattr(AxisType, request.param)


@pytest.fixture(params=["native", "stablehlo"])
def route(request, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", request.param)
    return request.param


@pytest.fixture
def mesh(kind):
    return jax.make_mesh((4,), ("data",), axis_types=(kind,))


@pytest.fixture
def grid(kind):
    return jax.make_mesh((2, 2), ("data", "model"), axis_types=(kind, kind))


def placed(mesh, arrays, specs):
    return [jax.device_put(a, NamedSharding(mesh, s)) for a, s in zip(arrays, specs, strict=True)]


def compiled(function, mesh, arrays):
    with jax.set_mesh(mesh):
        return jax.jit(lambda *given: function(*given)).lower(*arrays).compile()


def collectives(program, names=MOVES):
    return re.findall(rf"^.* (?:{names})(?:-start)?\(.*$", program.as_text(), re.MULTILINE)


def shard_shape(array):
    return array.addressable_shards[0].data.shape


def assert_same(actual, expected):
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert_close(np.asarray(ours), np.asarray(theirs))


def with_gradients(function, argnums=(0, 1)):
    return jax.value_and_grad(lambda *arrays: jnp.sin(function(*arrays)).sum(), argnums)


def stock_layer(x, w):
    return jnp.tanh(x @ w)


@pytest.mark.parametrize("route", quick_every(2, ["native", "stablehlo"]), indirect=True)
def test_a_training_step_of_deformable_convolution_gathers_nothing(rng, mesh, route):
    arrays, attributes = call_of("deform_conv2d", rng, 8, 4, 3)
    target = normal(rng, 8, 4, 4, 3)

    def step(x, offset, weight, bias, mask, target):
        def loss(*tensors):
            return ((ow.ops.deform_conv2d(*tensors, **attributes) - target) ** 2).mean()

        dx, d_offset, d_weight, d_bias, d_mask = jax.grad(loss, range(5))(
            x, offset, weight, bias, mask
        )
        return dx, d_offset, weight - d_weight, bias - d_bias, d_mask

    specs = [P("data"), P("data"), P(), P(), P("data"), P("data")]
    given = placed(mesh, [*arrays, target], specs)
    program = compiled(step, mesh, given)
    assert collectives(program) == []
    summed = re.findall(r"f32\[([\d,]*)\]", " ".join(collectives(program, "all-reduce")))
    assert sorted(math.prod(map(int, shape.split(","))) for shape in summed) == [3, 81]

    y, pullback = ow.vjp(ow.ops.deform_conv2d, *arrays, **attributes)
    d = pullback(2 * (y - target) / y.size)
    actual = program(*given)
    weight, bias = arrays[2:4]
    assert_same(actual, [d["x"], d["offset"], weight - d["weight"], bias - d["bias"], d["mask"]])
    assert [shard_shape(array)[0] for array in actual] == [2, 2, 3, 3, 2]


@pytest.mark.parametrize(
    "specs",
    [
        pytest.param((P("data"), P(None, "model")), marks=pytest.mark.soak),
        pytest.param((P(("model", "data")), P()), marks=pytest.mark.soak),
        (P("data", "model"), P("model")),
    ],
    ids=["rows and columns", "rows over both", "rows and terms"],
)
def test_two_axes_of_a_mesh(rng, grid, specs):
    arrays = normal(rng, 4, 6), normal(rng, 6, 2)
    given = placed(grid, arrays, specs)
    program = compiled(with_gradients(ow.ops.matmul), grid, given)
    assert collectives(program) == []
    assert_same(program(*given), with_gradients(jnp.matmul)(*arrays))


@pytest.mark.soak
def test_a_weight_that_is_split_as_the_batch_is_gathered_in_its_place(rng, mesh):
    arrays = normal(rng, 32, 4), normal(rng, 4, 12)
    given = placed(mesh, arrays, [P("data"), P(None, "data")])
    program = compiled(with_gradients(layer), mesh, given)
    assert collectives(program) and all("f32[4,12]" in line for line in collectives(program))
    assert_same(program(*given), with_gradients(stock_layer)(*arrays))


def test_batch_norm_uses_the_moments_of_the_whole_batch(rng, mesh):
    def stock(x, scale):
        return (x - x.mean(0)) / jnp.sqrt(x.var(0) + 1e-3) * scale + scale

    arrays = normal(rng, 8, 4), normal(rng, 4)
    step = with_gradients(lambda x, scale: ow.ops.batch_norm_training(x, scale, scale)[0])
    given = placed(mesh, arrays, [P("data"), P()])
    assert_same(compiled(step, mesh, given)(*given), with_gradients(stock)(*arrays))


def test_an_eager_call_and_its_gradient_stay_split(rng, mesh, route):
    arrays = normal(rng, 4, 3), normal(rng, 3, 2)
    x, w = placed(mesh, arrays, [P("data"), P()])
    assert shard_shape(layer(x, w)) == (1, 2)
    with jax.set_mesh(mesh):
        y, pullback = jax.vjp(layer, x, w)
        gradients = pullback(y)
    assert [*map(shard_shape, gradients)] == [(1, 3), (3, 2)]
    expected, stock_pullback = jax.vjp(stock_layer, *arrays)
    assert_same([y, gradients], [expected, stock_pullback(expected)])


def test_shardings_that_only_jit_names(rng):
    """No type names the mesh, and an op that would fill a stash is split all the same."""
    mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=(AxisType.Auto,) * 2)
    rows, x = NamedSharding(mesh, P("b")), normal(rng, 8, 3)
    step = jax.jit(with_gradients(energy, 0), in_shardings=rows)
    assert collectives(step.lower(x).compile()) == []
    assert_same(step(x), with_gradients(lambda x: jnp.log((x * x).sum(1)), 0)(x))


@pytest.mark.soak
def test_rows_that_do_not_divide_among_the_devices(rng):
    mesh = jax.make_mesh((4,), ("data",), axis_types=(AxisType.Auto,))

    def total(x, w):
        x = jax.lax.with_sharding_constraint(x[:6], NamedSharding(mesh, P("data")))
        return ow.ops.einsum(jnp.exp(x), x @ w, equation="ni,n->i")

    arrays = normal(rng, 8, 3), normal(rng, 3)
    given = placed(mesh, arrays, [P("data"), P()])
    expected = with_gradients(lambda x, w: jnp.exp(x[:6]).T @ (x[:6] @ w))(*arrays)
    assert_same(jax.jit(with_gradients(total))(*given), expected)


@pytest.mark.soak
def test_a_split_axis_may_be_merged_with_another(rng, mesh):
    flat = ow.parse("""
        import opwright as ow
        from opwright.lang import *

        @ow.op
        def flat(x: Tensor, w: Tensor) -> Tensor:
            return x.reshape(-1, len(w)) @ w
    """).flat
    arrays = normal(rng, 4, 3, 2), normal(rng, 2, 5)
    given = placed(mesh, arrays, [P("data"), P()])
    program = compiled(with_gradients(flat), mesh, given)
    assert collectives(program) == []
    assert_same(program(*given), with_gradients(lambda x, w: x @ w)(*arrays))


TRANSFORMS = {
    "vmap of the batch": lambda f, x, w: jax.vmap(f, (0, None))(x[:, None], w),
    "vmap of weights": lambda f, x, w: jax.vmap(f, (None, 0))(x, jnp.stack([w, 2 * w])),
    "per sample": lambda f, x, w: jax.vmap(jax.grad(lambda r: f(r[None], w).sum()))(x),
    "jvp": lambda f, x, w: jax.jvp(f, (x, w), (x, w))[1],
    "second order": lambda f, x, w: jax.grad(lambda w: jax.checkpoint(f)(x, w).sum())(w),
    "scan": lambda f, x, w: jax.lax.scan(lambda h, _: (h + f(h, w), None), x, length=2)[0],
}


@pytest.mark.parametrize("name", quick_every(6, TRANSFORMS, 2))
def test_transforms_keep_the_batch_split(rng, mesh, name, route):
    def step(function):
        return with_gradients(functools.partial(TRANSFORMS[name], function))

    arrays = normal(rng, 8, 3), normal(rng, 3, 3)
    given = placed(mesh, arrays, [P("data"), P()])
    program = compiled(step(layer), mesh, given)
    assert collectives(program) == []
    assert_same(program(*given), jax.jit(step(stock_layer))(*arrays))


@pytest.mark.soak
def test_a_split_table_that_derivatives_do_not_read(rng, mesh):
    def step(function):
        def gradient(table, ids):
            return jax.grad(lambda table: jnp.sin(function(table, ids)).sum())(table)

        return with_gradients(jax.vmap(gradient, (0, None)), 0)

    arrays = normal(rng, 2, 5, 4), np.int32([3, 0, 3])
    given = placed(mesh, arrays, [P(None, None, "data"), P()])
    program = compiled(step(lookup), mesh, given)
    assert collectives(program) == []
    assert_same(program(*given), jax.jit(step(lambda table, ids: table[ids]))(*arrays))


@pytest.mark.soak
def test_a_vmap_over_split_scalars(rng, mesh):
    x, slopes = normal(rng, 3), normal(rng, 4)
    given = placed(mesh, [x, slopes], [P(), P("data")])
    ramps = jax.vmap(lambda x, slope: ramp(x, 3, slope), (None, 0))
    assert_same(compiled(ramps, mesh, given)(*given), np.outer(slopes, x * np.arange(3)))


@pytest.mark.soak
def test_within_a_shard_map_of_one_axis(rng, grid):
    arrays = normal(rng, 4, 6), normal(rng, 6, 2)
    given = placed(grid, arrays, [P("data"), P(None, "model")])
    specs = dict(in_specs=(P("data"), P()), out_specs=P("data"), axis_names={"data"})
    program = compiled(with_gradients(jax.shard_map(layer, **specs)), grid, given)
    assert_same(program(*given), with_gradients(stock_layer)(*arrays))


@pytest.mark.soak
def test_explicit_and_automatic_axes_together(rng):
    mesh = jax.make_mesh((2, 2), ("data", "model"), axis_types=(AxisType.Explicit, AxisType.Auto))
    arrays = normal(rng, 4, 6), normal(rng, 6, 2)
    for specs in [(P("data"), P(None, "model")), (P("model"), P())]:
        given = placed(mesh, arrays, specs)
        actual = compiled(with_gradients(layer), mesh, given)(*given)
        assert_same(actual, with_gradients(stock_layer)(*arrays))


@pytest.mark.soak
@pytest.mark.parametrize("is_global", [True, False])
def test_results_of_64_bits(rng, mesh, is_global, request):
    if is_global:
        jax.config.update("jax_enable_x64", True)
        request.addfinalizer(lambda: jax.config.update("jax_enable_x64", False))
    with jax.enable_x64(True):
        x = rng.normal(size=(8, 3))
        given = placed(mesh, [x], [P("data")])
        program = compiled(peak, mesh, given)
        assert not is_global or collectives(program) == []
        assert_same(program(*given), [x.argmax(1), x.max(1), (x * x).sum(1)])


def test_partial_sums_of_16_bits_are_added_in_32(mesh):
    halves = np.float16([[1024], [0.5], [0.5], [1]])
    given = placed(mesh, [halves.T, np.ones((4, 1), np.float16)], [P(None, "data"), P("data")])
    assert compiled(ow.ops.matmul, mesh, given)(*given).item() == 1026


def test_a_bad_index_on_one_shard_raises_on_all(rng, mesh):
    table, ids = normal(rng, 5, 3), np.int32([0, 1, 2, 3, 4, 9, 7, 0])
    given = placed(mesh, [table, ids], [P(), P("data")])
    program = compiled(with_gradients(lookup, 0), mesh, given)
    assert collectives(program) == []
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"(?s)host_ops.py.*index 9 is out of"):
        jax.block_until_ready(program(*given))
    given = placed(mesh, [table, ids % 5], [P(), P("data")])
    assert_same(program(*given), with_gradients(lambda t, i: t[i], 0)(jnp.asarray(table), ids % 5))


def test_a_bad_index_in_stablehlo_fills_its_shard_or_raises(rng, mesh, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    given = placed(mesh, [normal(rng, 5, 1), np.int32([0, 1, 9, 2])], [P(), P("data")])
    assert np.isnan(compiled(lookup, mesh, given)(*given)).ravel().tolist() == [0, 0, 1, 0]
    with pytest.raises(jax.errors.JaxRuntimeError, match="failed a check on its data"):
        lookup(*given)


def test_an_integer_sum_that_is_too_wide_for_jax_raises(mesh):
    text = "import opwright as ow\nfrom opwright.lang import *\n@ow.op\ndef total(x: Tensor):\n"
    total = ow.parse(text + "    return cast(x, int64).sum()\n").total
    given = placed(mesh, [np.full(4, 2**30, np.int32)], [P("data")])
    with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit"):
        compiled(total, mesh, given)(*given).item()


def test_a_hook_is_given_shards_only_under_shard_map(rng, mesh):
    shapes = []

    def multiply(a, b):
        shapes.append(a.shape)
        return a @ b

    arrays = normal(rng, 8, 3), normal(rng, 3, 2)
    given = placed(mesh, arrays, [P("data"), P()])
    mapped = jax.shard_map(layer, mesh=mesh, in_specs=(P("data"), P()), out_specs=P("data"))
    with ow.replace_matmul(multiply):
        with pytest.raises(NotImplementedError, match=r"several devices.*shard_map"):
            compiled(layer, mesh, given)
        assert_same(compiled(mapped, mesh, given)(*given), stock_layer(*arrays))
    assert shapes == [(2, 3)] * 4


def test_a_sharded_program_is_exported(rng, mesh, route):
    arrays = normal(rng, 5, 3), np.int32([0, 1, 2, 3, 4, 1, 1, 0])
    given = placed(mesh, arrays, [P(), P("data")])
    checks = dict(disabled_checks=ALLOWED if route == "native" else [])
    with jax.set_mesh(mesh):
        exported = jax.export.export(jax.jit(with_gradients(lookup, 0)), **checks)(*given)
    program = compiled(jax.export.deserialize(exported.serialize()).call, mesh, given)
    assert_same(program(*given), with_gradients(lambda t, i: t[i], 0)(*map(jnp.asarray, arrays)))
    assert mesh.axis_types == (AxisType.Auto,) or collectives(program) == []


@pytest.mark.soak
def test_an_export_for_an_abstract_mesh_and_a_symbolic_batch(rng, mesh):
    arrays = normal(rng, 8, 3), normal(rng, 3, 2)
    given = placed(mesh, arrays, [P("data"), P()])
    for rows in (8, *jax.export.symbolic_shape("4 * n")):
        types = [
            jax.ShapeDtypeStruct(
                shape, np.float32, sharding=NamedSharding(mesh.abstract_mesh, spec)
            )
            for shape, spec in [((rows, 3), P("data")), ((3, 2), P())]
        ]
        export = jax.export.export(
            jax.jit(layer), platforms=["cpu", "tpu"], disabled_checks=ALLOWED
        )
        assert_same(compiled(export(*types).call, mesh, given)(*given), stock_layer(*arrays))


def test_two_ops_of_one_type_differ_to_the_cache_of_compiled_programs(rng):
    mesh = jax.make_mesh((4,), ("data",), axis_types=(AxisType.Auto,))
    given = placed(mesh, [normal(rng, 4), normal(rng, 4)], [P("data")] * 2)

    def key(op):
        text = jax.jit(lambda *arrays: op(*arrays)).lower(*given).as_text()
        return re.sub(r'backend_config = "\d+"', "", text)

    text = "import opwright as ow\nfrom opwright.lang import *\n@ow.op\n"
    other = ow.parse(text + "def wave(x: Tensor, y: Tensor):\n    return cos(x) * y\n").wave
    assert key(wave) == key(wave) != key(other)


@pytest.mark.parametrize("name", quick_every(len(NAMES), NAMES, NAMES.index("top_k")))
def test_library_ops_with_every_array_split(rng, mesh, name):
    arguments, attributes = call_of(name, rng, 4, 4, 4)
    arrays = arrays_in(arguments)
    floats = [i for i, array in enumerate(arrays) if array.dtype.kind == "f"]

    def loss(*tensors):
        given = iter(tensors)
        results = getattr(ow.ops, name)(*map_arrays(lambda _: next(given), arguments), **attributes)
        return sum(jnp.sin(r * 0.125).sum() for r in jax.tree.leaves(results)), results

    step = jax.grad(loss, floats, has_aux=True) if floats else lambda *tensors: loss(*tensors)[1]
    specs = [P("data") if array.ndim and len(array) % 4 == 0 else P() for array in arrays]
    given = placed(mesh, arrays, specs)
    assert_same(compiled(step, mesh, given)(*given), jax.jit(step)(*arrays))
