import re

import jax
import jax.numpy as jnp
import pytest

import opwright as ow
from host_tools import assert_tools_take, größe


def test_the_tools_take_arrays():
    assert_tools_take(jnp.asarray, jnp.float16)


def test_a_tracer_is_refused():
    with pytest.raises(TypeError, match="traced array has no values"):
        jax.jit(ow.ops.cumsum.explain)(jnp.ones(3))


def test_a_trace_names_each_op(tmp_path):
    step = jax.jit(jax.value_and_grad(lambda x: ow.ops.cumprod(größe([x, x], x, 2)).sum()))
    with jax.profiler.trace(tmp_path):
        jax.block_until_ready(step(jnp.ones(5)))
    trace = jax.profiler.ProfileData.from_file(str(next(tmp_path.rglob("*.xplane.pb"))))
    events = [event for plane in trace.planes for line in plane.lines for event in line.events]
    names = {re.sub(r"\.\d+$", "", event.name) for event in events}
    assert {"opwright_cumprod", "opwright_cumprod_adjoint"} <= names


def test_stablehlo_s_instructions_name_their_op(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")
    compiled = jax.jit(lambda x: ow.ops.l2_normalize(x)).lower(jnp.ones(5)).compile()
    assert re.search(r'op_name="[^"]*opwright_l2_normalize', compiled.as_text())
