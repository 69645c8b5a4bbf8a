"""Ops on JAX arrays: arguments, `jit`, exports and errors."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from host_ops import convert, layer, lookup, peak, pool, ramp, stretch, wave
from numpy_style_ops import positives
from opwright._dtypes import DTYPES

X = np.linspace(-2, 3, 12, dtype=np.float32).reshape(3, 4) ** 3
W = np.linspace(-0.1, 0.2, 8, dtype=np.float32).reshape(4, 2)


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_goes_in_and_comes_out(name):
    with jax.enable_x64(True):
        y = lookup(jnp.array([[0, 1], [1, 1], [1, 0]], name), jnp.array([2, 0]))
        assert isinstance(y, jax.Array) and y.dtype == name
        assert y.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_it_gives_the_bits_that_numpy_arrays_get(wrap):
    def model(x):
        return layer(x, w=W), peak(x), ow.ops.concat([x, x[:1]], axis=0), pool(x[:0])

    jax.tree.map(assert_array_equal, wrap(model)(jnp.asarray(X)), model(X))


def test_subnormal_numbers_are_kept():
    x = np.full((3000, 300), 1e-40, np.float32)
    assert_array_equal(jax.jit(pool)(x), np.full((3000, 150), 2 * x[0, 0]))


def test_64_bit_results_narrow_as_jaxs_own_do():
    assert peak(jnp.asarray(X))[0].dtype == jnp.int32
    (y,) = convert(jnp.asarray(X), dtype=jnp.float64)
    assert_array_equal(y, X, strict=True)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_a_python_float_widens_no_array(wrap):
    assert wrap(wave)(jnp.ones(2, jnp.bfloat16), 2.0).dtype == jnp.bfloat16


def test_a_run_time_scalar_keeps_its_64_bits():
    assert stretch(jnp.ones(3), 1 - 1e-12).tolist() == [1, 1]


def test_scalars_that_compare_equal_are_not_confused():
    signs = [jnp.signbit(ramp(jnp.ones(1), 2, zero)[1]) for zero in (0.0, -0.0)]
    assert signs == [False, True]


def test_a_traced_scalar_compiles_nothing_new():
    traced = jax.jit(lambda slope: ramp(jnp.ones(9), 20, slope))
    traced(1.0).block_until_ready()
    before = ow.stats().compilations
    assert_array_equal(traced(0.5), np.arange(20) / 2)
    assert_array_equal(ramp(jnp.ones(9), jnp.int32(30), 2), np.arange(30) * 2)
    assert ow.stats().compilations == before


def test_an_adjoint_op_takes_arrays():
    (gradient,) = ow.adjoint(wave, "x")(jnp.asarray(X), X, [X])
    assert_allclose(gradient, np.cos(X) * X * X, rtol=1e-5)


def test_inside_loops_and_branches():
    def step(x, flag):
        return jax.lax.cond(flag, lambda: wave(x, x), lambda: x), None

    y, _ = jax.lax.scan(step, jnp.asarray(X), jnp.array([True, False, True]))
    assert_array_equal(y, wave(wave(X, X), wave(X, X)))


def test_a_large_kernel_on_xlas_threads(rng):
    x = rng.normal(size=(3000, 300)).astype(np.float32)
    ow.set_num_threads(3)
    both = jax.jit(lambda x: [ow.ops.moments(x + i, axis=0) for i in range(6)])
    jax.tree.map(assert_array_equal, both(x), [ow.ops.moments(x + i, axis=0) for i in range(6)])


@pytest.mark.skipif(not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="none here")
def test_a_large_result_asks_for_huge_pages():
    y = wave(jnp.ones(10_000_000), 2.0).block_until_ready()
    middle = y.unsafe_buffer_pointer() + y.nbytes // 2
    mappings = re.findall(
        r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text(), re.M | re.S
    )
    (flags,) = [flags for start, end, flags in mappings if int(start, 16) <= middle < int(end, 16)]
    assert "hg" in flags.split()


def test_shapes_need_no_kernel():
    before = ow.stats().compilations
    y = jax.eval_shape(lambda x: pool(x, size=5), jax.ShapeDtypeStruct((7, 2**20), jnp.bfloat16))
    assert (y.shape, y.dtype) == ((7, 2**20 // 5), jnp.bfloat16)
    assert ow.stats().compilations == before


def test_an_export_with_symbolic_sizes():
    def model(x):
        return pool(x), ramp(x[0], 2 * x.shape[0])

    sizes = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 2 * c"), jnp.float32)
    allowed = [jax.export.DisabledSafetyCheck.custom_call("opwright_call")]
    exported = jax.export.export(jax.jit(model), disabled_checks=allowed)(sizes)
    assert [str(size) for aval in exported.out_avals for size in aval.shape] == ["n", "c", "2*n"]
    jax.tree.map(assert_array_equal, exported.call(X), model(X))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: lookup(x, [3]), jax.errors.JaxRuntimeError, r"host_ops.py:\d+.*index 3"),
        (lambda x: layer(x, x), ValueError, "host_ops.py"),
        (lambda x: wave(x, "two"), TypeError, "`y` must be an array"),
        (lambda x: wave(x, x * 1j), TypeError, "`y` has dtype complex64"),
        (lambda x: wave(x, jax.random.key(0)), TypeError, "`y` has dtype key"),
        (lambda x: ramp(x[0], 2.5), TypeError, "`count` must be an int"),
        (lambda x: ramp(x[0], 2**70), ValueError, "`count`"),
        (lambda x: ramp(x[0], 2, x), TypeError, "`slope` .* must be a float"),
        (lambda x: ramp(x[0], x.argmax()), TypeError, "depends on `count`, which is traced"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        jax.jit(call)(X).block_until_ready()


def test_a_result_sized_by_data_is_given_the_remedy():
    with pytest.raises(TypeError, match="return a buffer"):
        jax.jit(positives)(jnp.ones((3, 2)), jnp.ones(2))
