"""The watched interpreter finds each kind of fault, and its supplement computes as a GPU does."""

import math

import pytest
import torch
import triton.language as tl

from opwright._triton.offline import TARGETS, resources_of

from .memory import Fault
from .written_kernels import plan_of, run

FAULTS = {
    "out of bounds": [
        "tl.store(y + i, tl.load(x + i + 1))",
        "tl.store(y + i - 1, 0.0)",
        "tl.atomic_add(y + i + 4096, 1.0)",
        "tl.load(x + (n << 56))",
    ],
    "write to an operand": ["tl.store(x + i, 0.0)", "tl.atomic_add(x + i, 1.0)"],
    "race between programs": [
        "tl.store(y, 1.0)",
        "tl.store(y + i, tl.load(y + 31 - i))",
        "if p == 0:\n    tl.store(y, 0.0)\nelse:\n    tl.atomic_add(y, 1.0)",
        "if p == 0:\n    tl.load(y)\nelse:\n    tl.atomic_add(y, 1.0)",
    ],
    "race within a store": ["tl.store(y + p + i * 0, tl.load(x + i))"],
    "missing barrier": [
        "tl.store(y + i, 0.0)\ntl.load(y + (i ^ 1))",
        "tl.store(y + i, 0.0)\ntl.atomic_add(y + i, 1.0)",
        "tl.store(y + i, tl.load(y + (i ^ 1)))",
    ],
    "false hint": [
        "tl.multiple_of(n + 4, 16)",
        "tl.multiple_of(i + 1, 16)",
        "tl.max_contiguous(i % 4, 8)",
        "tl.max_constancy(i // 4, 8)",
    ],
}


@pytest.mark.parametrize(("cause", "body"), [(c, b) for c, some in FAULTS.items() for b in some])
def test_it_finds(device, cause, body):
    with pytest.raises(Fault, match=cause):
        run(device, body, programs=2)


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(y + i, tl.load(x + i + 1, i + 1 < n, 0.0))",
        "tl.store(y + i, tl.load(x) + tl.load(y + i))",
        "tl.atomic_add(y + i * 0, 1.0, (p >= 0) & (i < n))",
        "tl.store(y + i, 0.0)\ntl.debug_barrier()\ntl.atomic_add(y + (i ^ 1), 1.0)",
        "tl.max_contiguous(tl.multiple_of(i, 16), 16)\ntl.max_constancy(i // 4, 4)",
    ],
)
def test_it_accepts(device, body):
    assert run(device, body, programs=2).shape == (32,)


def test_what_was_not_written_or_not_loaded_is_poisoned(device):
    y = run(device, "tl.store(y + i, tl.load(x + i, i < 4), i < 8)")
    assert y[:4].tolist() == [0, 1, 2, 3] and y[4:].isnan().all()
    assert run(device, "tl.store(y, tl.load(x + 1, p < 0, 0.0))")[0] == 0
    assert (run(device, "pass", dtype=torch.int32) < -(10**9)).all()


def test_programs_run_in_shuffled_order(device):
    body = "tl.store(y + 1 + p, tl.atomic_add(y, 1))"
    turns = run(device, body, programs=8, dtype=torch.int32)[1:9]
    turns = (turns - turns.min()).tolist()
    assert sorted(turns) == list(range(8)) != turns


def test_it_counts_distinct_bytes(device):
    run(device, "tl.store(y + i, tl.load(x + i // 2) + tl.load(x), i < 20)", programs=2)
    assert device.moved == [4 * (16 + 20)]


def test_triton_is_left_as_it_was(device):
    before = dict(vars(tl)), dict(vars(tl.core)), dict(vars(tl.tensor))
    run(device, "tl.store(y, tl.sum(tl.load(x + i)))")
    assert (dict(vars(tl)), dict(vars(tl.core)), dict(vars(tl.tensor))) == before


def test_scalars_and_counters_have_their_types(device):
    body = """
        tl.store(y, n << 40)
        for k in range(-3, n - 18):
            tl.store(y + 1, (k // 2).to(tl.int64) << 40)
    """
    assert run(device, body, dtype=torch.int64)[:2].tolist() == [16 << 40, -1 << 40]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sin", "cos", "lgamma", "nearbyint"]
)
def test_libdevice(device, name, dtype):
    x = torch.tensor([*torch.arange(-6, 7) / 2, math.inf, -math.inf, math.nan], dtype=dtype)
    y = run(device, f"tl.store(y + i, libdevice.{name}(tl.load(x + i)))", x)
    expected = getattr(torch, name.replace("nearbyint", "round"))(x)
    torch.testing.assert_close(y, expected, equal_nan=True)


def test_bfloat16_rounds_to_nearest_even(device):
    bits = torch.randint(-(2**31), 2**31, (256,), generator=torch.Generator().manual_seed(0))
    bits[:128] = bits[:128] & ~0xFFFF | 0x8000
    x = torch.cat([bits.int().view(torch.float32), torch.tensor([3.4e38, math.nan] * 8)])
    y = run(device, "tl.store(y + i, tl.load(x + i).to(tl.bfloat16))", x, 17, torch.bfloat16)
    torch.testing.assert_close(y, x.bfloat16(), rtol=0, atol=0, equal_nan=True)


PRODUCT = """
    both = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    a = tl.load(x + both)
    tl.store(y + both, tl.dot(a, a{}))
"""


def test_products_have_the_precision_that_they_ask_for(device):
    def error(x, more):
        y = run(device, PRODUCT.format(more), x, dtype=torch.float32)
        return (y - x.double() @ x.double()).abs().max()

    x = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    assert error(x.bfloat16(), "") < 1e-4 and error(x, ", input_precision='ieee'") < 1e-4
    assert 1e-3 < error(x, "") < 1e-1


def test_reductions_scans_and_sorts_of_whole_blocks(device):
    def of(text):
        body = f"v = tl.load(x + i).reshape(2, 8)\ntl.store(y + i, ({text}).reshape(16))"
        return run(device, body, x.flatten()).view(2, 8)

    x = torch.tensor([[3.0, 1, 4, 1, 5, 9, 2, 6], [5, 3, 5, 8, 9, 7, 9, 3]])
    assert of("tl.associative_scan(v, 1, product)").equal(x.cumprod(1))
    assert of("v + tl.reduce(v, 1, product, keep_dims=True)").equal(x + x.prod(1, True))
    assert of("v + tl.reduce(v, 0, product)[None, :]").equal(x + x.prod(0))
    assert of("tl.sort(v, 1)").equal(x.sort(1).values)


@pytest.mark.parametrize("target", [pytest.param(t, marks=pytest.mark.soak) for t in TARGETS])
def test_resources_are_read_from_the_code(target):
    x = torch.zeros(64, 64, dtype=torch.float16)
    hoarding = """
        k = tl.arange(0, 65536)
        v = tl.load(x + k * 3)
        tl.store(y + k, v - tl.sum(v))
    """
    plans = [
        plan_of(PRODUCT.format(""), x, dtype=torch.float32),
        plan_of("tl.store(y + i * 2, libdevice.sin(tl.load(x + i * 2)))", x.float()),
        plan_of(hoarding, x.double()),
    ]
    product, sine, hoard = resources_of([(plan, plan.steps[0]) for plan in plans], target)
    assert product.tensor_cores and product.loads[0][0] == product.stores[0][0] == 16
    assert not sine.tensor_cores and sine.loads[0][0] == sine.stores[0][0] == 4
    assert product.spilled_bytes == sine.spilled_bytes == 0 < hoard.spilled_bytes
    assert 0 < sine.registers < product.registers
