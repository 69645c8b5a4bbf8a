"""The choice between the native kernel and StableHLO."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import opwright as ow
from host_ops import layer, lookup, peak, pool, ramp
from library_calls import NO_GRADIENT, call_of, map_arrays
from opwright.jax import CUSTOM_CALL_TARGET

X = jnp.linspace(-2, 3, 12).reshape(3, 4) ** 3
W = jnp.linspace(-0.1, 0.2, 8).reshape(4, 2)


def model(x):
    rows = jax.vmap(layer, (0, None))(x, W)
    return pool(rows).sum() + peak(x)[1].sum() + ramp(x[0], 2 * x.shape[0], 0.5).sum()


def step():
    """A new function each time, as `jit` keeps the route that it first traced."""
    return jax.jit(jax.value_and_grad(lambda x: model(x)))


def assert_close(ours, expected):
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-5, atol=1e-6), ours, expected)


def test_the_cpu_takes_the_kernel_unless_told_otherwise(monkeypatch):
    monkeypatch.delenv("OPWRIGHT_ROUTE", raising=False)
    assert CUSTOM_CALL_TARGET in step().lower(X).as_text()
    expected = step()(X)
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    assert CUSTOM_CALL_TARGET not in step().lower(X).as_text()
    assert_close(step()(X), expected)


def test_stablehlo_with_symbolic_sizes(monkeypatch):
    expected = [step()(x) for x in (X, X[:2])]
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    sizes = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), jnp.float32)
    exported = jax.export.export(step())(sizes)
    assert_close([exported.call(x) for x in (X, X[:2])], expected)


def test_a_failed_check_gives_nan_in_stablehlo(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    assert jnp.isnan(lookup(X, jnp.array([0, 3]))).all()


def test_one_export_has_the_kernel_for_the_cpu_and_stablehlo_for_the_rest():
    allowed = [jax.export.DisabledSafetyCheck.custom_call(CUSTOM_CALL_TARGET)]
    exported = jax.export.export(step(), platforms=["cpu", "tpu"], disabled_checks=allowed)(X)
    assert CUSTOM_CALL_TARGET in exported.mlir_module()
    assert "stablehlo.composite" in exported.mlir_module()
    assert_close(exported.call(X), step()(X))


def test_the_native_route_refuses_an_accelerator(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "native")
    with pytest.raises(NotImplementedError, match="only on the CPU"):
        jax.export.export(step(), platforms=["cuda"])(X)


@pytest.mark.parametrize("name", sorted(set(ow.ops.__all__) - NO_GRADIENT))
def test_a_training_step_exports_for_accelerators_with_no_call_out(name, rng):
    arguments, attributes = call_of(name, rng)
    floats = [a for a in jax.tree.leaves(arguments) if np.result_type(a).kind == "f"]

    def loss(tensors):
        given = iter(tensors)
        traced = map_arrays(lambda a: next(given) if a.dtype.kind == "f" else a, arguments)
        return jax.tree.leaves(getattr(ow.ops, name)(*traced, **attributes))[0].sum()

    exported = jax.export.export(jax.jit(jax.value_and_grad(loss)), platforms=["cuda", "tpu"])
    text = exported(floats).mlir_module()
    assert "stablehlo.composite" in text
    assert "custom_call" not in text
