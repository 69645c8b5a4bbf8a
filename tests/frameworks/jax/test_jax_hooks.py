"""`ow.replace_matmul` and `ow.override` around ops on JAX's arrays."""

from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import opwright as ow
from hooked_layer import (
    MULTIPLY_ADDS,
    W,
    X,
    assert_all_close,
    broken,
    expected,
    halved,
    layer,
    noisy,
)


def step(x, w):
    y, pullback = jax.vjp(layer, x, w)
    return y, *pullback(jnp.ones_like(y))


def test_a_jitted_function_follows_the_scope_of_its_thread():
    function = jax.jit(step)
    assert_all_close(function(X, W), expected())
    with ow.replace_matmul(halved) as report, ThreadPoolExecutor(1) as pool:
        assert_all_close(function(X, W), expected(halved))
        assert_all_close(pool.submit(function, X, W).result(), expected())
    assert report.multiply_adds == 3 * MULTIPLY_ADDS
    with ow.replace_matmul(halved, forward_only=True):
        assert_all_close(function(X, W), expected(halved, np.matmul))
    assert_all_close(function(X, W), expected())


def test_a_scope_that_is_entered_again_traces_nothing():
    traces, scope = [], ow.replace_matmul(halved)
    function = jax.jit(lambda x, w: traces.append(1) or layer(x, w))
    for _ in range(3):
        with scope:
            function(X, W).block_until_ready()
    assert len(traces) == 1 and scope.report.multiply_adds == 3 * MULTIPLY_ADDS


def test_a_pullback_keeps_its_hook():
    with ow.replace_matmul(halved):
        y, pullback = jax.vjp(layer, jnp.asarray(X), jnp.asarray(W))
    assert_all_close([y, *pullback(jnp.ones_like(y))], expected(halved))


def test_vmap_joins_the_samples_as_rows():
    with ow.replace_matmul(halved) as report:
        y = jax.vmap(layer, (0, None))(jnp.reshape(X, (3, 2, 5)), W)
    assert_all_close([y.reshape(6, 7)], expected(halved)[:1])
    assert [(p.batch, p.rows) for p in report.products] == [(1, 6)]


def test_a_function_that_was_compiled_outside_the_scope_is_refused():
    outside = jax.jit(lambda x, w: layer(x, w)).lower(X, W).compile()
    with ow.replace_matmul(halved):
        inside = jax.jit(lambda x, w: layer(x, w)).lower(X, W).compile()
        assert_all_close([inside(X, W)], expected(halved)[:1])
        with pytest.raises(RuntimeError, match="traced outside"):
            outside(X, W)
    assert_all_close([outside(X, W)], expected()[:1])


def test_an_override():
    with ow.override(layer, lambda x, w: x @ w):
        assert_all_close(jax.jit(step)(X, W), [X @ W, *expected()[1:]])


def test_stablehlo_is_refused(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    with ow.replace_matmul(halved), pytest.raises(ValueError, match="cannot be lowered"):
        layer(jnp.asarray(X), W)


def test_an_error_has_the_functions_message():
    with ow.replace_matmul(broken), pytest.raises(RuntimeError, match="the laser is off"):
        layer(jnp.asarray(X), W).block_until_ready()


def test_jax_must_be_imported_before_the_scope(run_script):
    script = """
        import numpy as np, opwright as ow, pytest
        with ow.replace_matmul(np.matmul), pytest.raises(RuntimeError) as raised:
            import jax
            jax.jit(lambda x: ow.ops.matmul(x, x))(np.eye(2))
        print(raised.value)
    """
    assert "jax was imported inside" in run_script(script)


@jax.custom_vjp
def with_reverse_rule(x, w):
    return layer(x, w)


def reverse_rule(operands, dy):
    x, w = operands
    dz = dy * (1 - layer(x, w) ** 2)
    return ow.ops.matmul(dz, w.T), ow.ops.matmul(x.T, dz)


with_reverse_rule.defvjp(lambda x, w: (layer(x, w), (x, w)), reverse_rule)
with_forward_rule = jax.custom_jvp(lambda x, w: layer(x, w))
with_forward_rule.defjvp(lambda primals, tangents: jax.jvp(layer, primals, tangents))
RECOMPUTING = [jax.checkpoint(lambda x, w: layer(x, w)), with_reverse_rule, with_forward_rule]


@pytest.mark.parametrize("function", RECOMPUTING, ids=["checkpoint", "custom_vjp", "custom_jvp"])
def test_a_recomputation_has_the_hooks_of_the_forward_pass(function):
    def hooked_inside(x, w):
        with ow.replace_matmul(halved):
            return function(x, w)

    arrays, seed = (jnp.asarray(X), jnp.asarray(W)), jnp.ones((6, 7))
    _, plain = jax.vjp(function, *arrays)
    with ow.replace_matmul(halved):
        _, hooked = jax.vjp(function, *arrays)
        assert_all_close(plain(seed), expected()[1:])
    assert_all_close(hooked(seed), expected(halved)[1:])
    assert_all_close(jax.vjp(jax.jit(hooked_inside), *arrays)[1](seed), expected(halved)[1:])


def test_an_export_from_outside_the_scope_is_refused():
    allowed = [jax.export.DisabledSafetyCheck.custom_call("opwright_call")]
    exported = jax.export.export(jax.jit(lambda x, w: layer(x, w)), disabled_checks=allowed)(X, W)
    with ow.replace_matmul(halved), pytest.raises(RuntimeError, match="traced outside"):
        layer(jnp.asarray(X), W)
        exported.call(X, W)


def test_what_holds_an_op_as_stablehlo_is_refused_too(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("OPWRIGHT_ROUTE", "stablehlo")
        function = jax.jit(lambda x, w: layer(x, w))
        finished = [function.lower(X, W).compile(), jax.export.export(function)(X, W).call]
    without_ops = jax.jit(jnp.add).lower(X, X).compile()
    with ow.replace_matmul(halved):
        layer(jnp.asarray(X), W)
        assert_all_close([without_ops(X, X)], [2 * X])
        for call in finished:
            with pytest.raises(RuntimeError, match="traced outside"):
                call(X, W)


def test_equal_calls_are_neither_merged_nor_moved_out_of_a_loop():
    def function(x, w):
        _, rows = jax.lax.scan(lambda *_: (None, layer(x, w)), None, length=2)
        return jnp.stack([layer(x, w), layer(x, w), *rows])

    with ow.replace_matmul(noisy()) as report:
        assert len(np.unique(jax.jit(function)(X, W), axis=0)) == 4
    assert report.multiply_adds == 4 * MULTIPLY_ADDS
