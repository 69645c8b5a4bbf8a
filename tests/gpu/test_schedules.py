"""What the GPU's schedules do at sizes that fill a device, and that each rare path is right."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import opwright as ow
import stablehlo_edge_cases
from opwright._triton.explain import passes_of, scratch_bytes
from opwright._triton.plan import Launch, Matmul
from opwright.torch._triton import runner
from opwright.torch._triton.device import Interpreted
from workloads import ops
from workloads.catalogue import all_workloads, main_workloads

from .harness import check, watched

WORKLOADS = {workload.name: workload for workload in all_workloads()}


def op_of(parameters, *lines):
    return stablehlo_edge_cases.op_of(parameters, "\n".join(lines))


def plans_of(op, *arguments, wrt=None, **attributes):
    call = op._operator.bind_operands(arguments, attributes)
    return [plan for _, plan in passes_of(*call, wrt, "sm_90")]


def plans_of_workload(name, wrt=None):
    workload = WORKLOADS[name]
    problem, _ = workload.build()
    attributes = {**problem.numbers, **workload.attributes}
    return plans_of(ops.find(workload.op), *problem.inputs.values(), wrt=wrt, **attributes)


def launches_in(plans):
    return [step for plan in plans for step in plan.steps if isinstance(step, Launch)]


def described(plans):
    return "".join(launch.description for launch in launches_in(plans))


def blank(*shape, dtype=np.float32):
    return np.empty(shape, dtype)


@pytest.mark.parametrize("name", [workload.name for workload in main_workloads()])
def test_the_main_workloads_take_few_launches(name):
    (forward,) = plans_of_workload(name, wrt=())
    assert len(forward.steps) <= 3
    assert sum(len(plan.steps) for plan in plans_of_workload(name)) <= 8


@pytest.mark.parametrize("name", ["deform_conv2d", "deform_conv2d_channels_first", "deform_conv"])
def test_deformable_convolution_holds_no_patches(name):
    sizes = WORKLOADS[name].sizes
    patches = sizes["N"] * sizes["H"] * sizes["W"] * 9 * sizes["C"]
    forward, backward = plans_of_workload(name)
    assert scratch_bytes(forward) == 0
    assert max(np.prod(buffer.shape) for buffer in backward.buffers) < patches / 4
    assert described([forward, backward]).count("product into") == 3


@pytest.mark.parametrize("name", ["softmax", "rms_norm", "channel_norm"])
def test_steps_along_a_row_share_a_launch(name):
    (forward,) = plans_of_workload(name, wrt=())
    assert len(forward.steps) == 1 and scratch_bytes(forward) == 0


def test_a_short_row_is_loaded_once():
    op = op_of("x: Tensor", "e = exp(x - 1)", "return e / e.sum(1, keepdims=True)")
    (plan,) = plans_of(op, blank(4096, 200), wrt=())
    assert plan.source.count("tl.load(") == 1


def test_a_long_sum_fills_the_device():
    (plan,) = plans_of(op_of("x: Tensor", "return x.sum()"), blank(1 << 24), wrt=())
    assert [step.programs >= 512 for step in plan.steps] == [True, False]


def test_one_long_bag_fills_the_device_and_is_right(rng):
    table, splits = rng.normal(size=(9, 4)), np.array([0, 300])
    device = check(ow.ops.embedding_bag, table, rng.integers(0, 9, 300), splits, minute=True)
    assert "y_parts" in described(device.plans)
    ids = blank(10**6, dtype=np.int32)
    for plan in plans_of(ow.ops.embedding_bag, blank(1000, 64), ids, splits):
        assert max(step.programs for step in plan.steps) >= 256


def test_an_epilogue_joins_its_product():
    op = op_of("a: Tensor, b: Tensor", "return tanh(a @ b + 1)")
    (plan,) = plans_of(
        op, blank(2048, 64, dtype=np.float16), blank(64, 2048, dtype=np.float16), wrt=()
    )
    assert len(plan.steps) == 1 and scratch_bytes(plan) == 0 and "tf32" not in plan.source


def test_only_a_large_plain_product_goes_to_the_library():
    def goes(op, size):
        (plan,) = plans_of(op, blank(size, size), blank(size, size).T, wrt=())
        return any(isinstance(step, Matmul) for step in plan.steps)

    assert goes(ow.ops.matmul, 1024) and not goes(ow.ops.matmul, 128)
    assert not goes(op_of("a: Tensor, b: Tensor", "return abs(a) @ b"), 1024)


@pytest.mark.parametrize("name", ["cross_entropy", "max_pool", "conv"])
def test_scatters_that_can_be_gathers_have_no_atomics(name):
    assert "atomic" not in plans_of_workload(name)[1].source


def test_the_size_of_a_batch_makes_no_class():
    op = ops.find("rms_norm")
    sources = {plans_of(op, blank(n, 256), blank(256), wrt=())[0].source for n in range(61, 66)}
    assert len(sources) == 1


def test_hot_rows_are_summed_apart(rng):
    ids = np.where(rng.random(600) < 0.9, 3, rng.integers(0, 200, 600))
    x = np.full((len(ids), 4), 2.0**-24, np.float32)
    x[ids.tolist().index(3)] = 1
    device = check(ow.ops.unsorted_segment_sum, x, ids, 200, minute=True, wrt=())
    assert "_hot (atomic)" in described(device.plans)
    with watched(minute=True):
        sums = ow.ops.unsorted_segment_sum(torch.tensor(x), torch.tensor(ids), 200)
    assert_allclose(sums[3] - 1, x[ids == 3].sum(0, np.float64) - 1, rtol=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_deterministic_sums_keep_small_terms_and_infinities(dtype):
    x = np.array([1e12, 1, -1e12, 0.5, np.inf, 1, np.inf, -np.inf, np.nan, 1e-30], dtype)
    ids = np.array([0, 0, 0, 0, 1, 1, 2, 2, 3, 4])
    with watched(deterministic=True):
        sums = ow.ops.unsorted_segment_sum(torch.tensor(x), torch.tensor(ids), 6)
    assert_allclose(sums, [1.5, np.inf, np.nan, np.nan, x[-1], 0], rtol=1e-15)


@pytest.mark.parametrize("minute", [False, True])
def test_a_term_that_a_product_skips_meets_no_infinity(minute, rng):
    op = op_of(
        "a: Tensor, b: Tensor",
        "y = zeros((len(a), b.shape[1]), a.dtype)",
        "for i, j, k in grid(len(a), len(b), b.shape[1]):",
        "    if j <= i:",
        "        y[i, k] += a[i, j] * b[j, k]",
        "return y",
    )
    a, b = rng.normal(size=(2, 20, 20)).astype(np.float32)
    b[17, 2], a[3, 9] = np.inf, np.nan
    assert "tl.dot(" in check(op, a, b, minute=minute, wrt=()).plans[0].source


def test_the_last_of_colliding_stores_wins(rng):
    op = op_of(
        "x: Tensor, splits: Tensor, ids: Tensor",
        "y = zeros(5, x.dtype)",
        "for b in range(len(splits) - 1):",
        "    for j in range(splits[b], splits[b + 1]):",
        "        for k in range(2):",
        "            y[ids[j, k]] = x[j] + b + k",
        "return y",
    )
    arguments = rng.normal(size=30), np.array([0, 11, 11, 30]), rng.integers(0, 4, (30, 2))
    assert "last_writer" in described(check(op, *arguments, minute=True).plans)


class LastPrograms(Interpreted):
    """Runs only the last two programs of a launch."""

    def empty(self, shape, dtype):
        return torch.from_numpy(np.zeros(shape, np.int8))

    def launch(self, source, step, tensors):
        shifted = source.replace("tl.program_id(0)", f"(tl.program_id(0) + {step.programs - 2})")
        super().launch(shifted, step._replace(programs=2), tensors)


@pytest.mark.parametrize("shape", [(2**31 + 5,), (2**16 + 1, 2**15 + 3)], ids=str)
def test_tensors_of_over_2_to_the_31_elements(shape):
    """No page is touched but the last few."""
    x, row = np.zeros(shape, np.int8), np.zeros(shape[-1], np.int8)
    x.reshape(-1)[-3:], row[-3:] = (1, 2, 3), (10, 20, 30)
    (plan,) = plans_of(op_of("x: Tensor, r: Tensor", "return cast(x + r, 'int8')"), x, row, wrt=())
    (y,) = runner.execute(LastPrograms(), plan, [torch.from_numpy(x), torch.from_numpy(row)])
    assert y.reshape(-1)[-4:].tolist() == [0, 11, 22, 33]
