"""Counts that stand for speed: passes over memory, lanes, scratch and arithmetic."""

import functools
import os
from itertools import chain

import numpy as np
import pytest

import opwright as ow
import scheduled_ops
from comparison import as_tuple, normal
from language.short_ops import op_of
from opwright import _testing
from steps import forward_steps, kinds, leaves, nests, written
from workloads import ops
from workloads.catalogue import all_workloads

WORKLOADS = {workload.name: workload for workload in all_workloads()}

# Forward and backward.
PASSES = {
    "deform_conv2d": (1, 3),
    "embedding_bag": (1, 2),
    "depthwise_conv3d": (1, 2),
    "owa_pool": (1, 2),
    "strip_pool_combine": (1, 1),
    "batch_norm": (3, 2),
    "cross_entropy": (1, 1),
    "conv": (1, 2),
    "matmul": (1, 2),
    "batch_norm_channels_first": (1, 1),
    "grid_sample": (2, 2),
    "flow_warp_rgb": (2, 2),
    "grouped_conv": (1, 4),  # Its gradient runs along the batch, between two transpositions.
    "sliding_attention": (2, 2),
    "rms_norm": (1, 1),
    "channel_norm": (1, 1),
    "group_norm": (2, 3),
    "softmax": (1, 1),
}


@functools.cache
def halves(name):
    """The steps of the forward and of the backward pass."""
    workload = WORKLOADS[name]
    problem, _ = workload.build()
    attributes = {**problem.numbers, **workload.attributes}
    return _testing.schedules(ops.find(workload.op), *problem.inputs.values(), **attributes)


def large_steps(steps, rank=2):
    """Those with several loops, that screen no check: the rest are over one short axis."""
    return [
        step
        for step in steps
        if any(len(nest.extents) >= rank for nest in nests([step]))
        and not any("may_fail" in name for name in written([step]))
    ]


@pytest.mark.parametrize("name", PASSES)
def test_passes_over_memory(name):
    rank = 4 if name == "group_norm" else 2  # Its statistics have several axes too.
    assert tuple(len(large_steps(steps, rank)) for steps in halves(name)) == PASSES[name]


def test_a_strided_window_takes_one_pass_besides_any_transposed_copy():
    """With narrow vectors, the copy pays."""
    for steps in map(large_steps, halves("max_pool")):
        assert (
            len([step for step in steps if (step.kind, step.writes) != ("nest", ["x_transposed"])])
            == 1
        )


@pytest.mark.parametrize("name", [name for name in [*PASSES, "max_pool"] if "rgb" not in name])
def test_large_steps_use_the_whole_vector(name):
    plain = forward_steps(scheduled_ops.product, *np.ones((2, 64, 64), np.float32))
    widest = max(nest.lanes for nest in nests(plain))
    assert widest >= (8 if os.environ.get("OPWRIGHT_CPU") == "avx2" else 4)
    for step in large_steps(chain(*halves(name))):
        lanes = [nest.lanes for nest in nests([step])]
        assert min(lanes) > 1 and max(lanes) == widest, step
        assert all(leaf.is_parallel for leaf in leaves([step])), step


@pytest.mark.parametrize("name", ["flow_warp_rgb", "involution_rgb"])
def test_three_channels_are_known_when_they_come_first(name):
    assert any(3 in nest.extents for nest in nests(halves(name)[1]))


@pytest.mark.parametrize(
    ("name", "share"),
    [
        ("depthwise_conv3d", 0.05),
        ("owa_pool", 0.05),
        ("batch_norm", 0.05),
        ("strip_pool_combine", 0.05),
        ("deform_conv2d", 0.5),
        ("channel_response_norm", 0.05),
        ("softmax", 0.05),
    ],
)
def test_scratch_as_a_share_of_inputs_and_outputs(name, share):
    workload = WORKLOADS[name]
    problem, cotangent = workload.build()
    ow.set_num_threads(2)
    ow.stats(reset_peak=True)
    results, pullback = ow.vjp(
        ops.find(workload.op), *problem.inputs.values(), **workload.attributes
    )
    pullback(cotangent, *[None] * len(as_tuple(results)[1:]))
    data = 2 * (cotangent.nbytes + sum(x.nbytes for x in problem.inputs.values()))
    assert ow.stats().peak_scratch_bytes <= share * data


def test_a_chain_of_products_in_one_nest_is_two_products(rng):
    a, b, c = normal(rng, 20, 30), normal(rng, 30, 10), normal(rng, 10, 40)
    assert kinds(forward_steps(scheduled_ops.chain, a, b, c)).count("product") == 2
    assert _testing.arithmetic(scheduled_ops.chain, a, b, c).forward == 2 * 20 * 10 * (30 + 40)


def test_nothing_is_copied_for_the_loops_behind_a_chain(rng):
    steps = forward_steps(scheduled_ops.chain, *normal(rng, 3, 20, 20))
    assert set(written(steps)) == {"reduction", "y_nested", "redo", "y"}


def test_a_chain_in_an_odd_order_costs_no_more_for_a_nan(rng):
    op = ow.parse(
        "import opwright as ow\nfrom opwright.lang import *\n@ow.op\n"
        "def f(a: Tensor, b: Tensor, c: Tensor):\n"
        "    y = zeros((len(a), c.shape[1]), a.dtype)\n"
        "    for i, j, k, n in grid(*a.shape, *c.shape):\n"
        "        y[i, n] += a[i, j] * c[k, n] * b[j, k]\n"
        "    return y\n"
    ).f
    a, b, c = normal(rng, 3, 12, 12)
    ordinary = _testing.arithmetic(op, a, b, c).forward
    b[0, 0] = np.nan
    assert np.isnan(op(a, b, c)).all()
    assert _testing.arithmetic(op, a, b, c).forward == ordinary < 12**4


def test_the_gradient_of_a_sum_within_an_operand_is_nested_too(rng):
    body = """
        rows = broadcast_to(tanh(exp(a) * sin(a)), (len(s), len(a)))
        return (rows * s[:, None]) @ w
    """
    op = op_of("a, s, w", body)
    a, s, w = normal(rng, 30), normal(rng, 40), normal(rng, 30, 50)
    cost = _testing.arithmetic(op, a, s, w, wrt=["a"])
    assert cost.forward + cost.backward < 30 * 40 * 50


def test_the_gradients_of_a_chain_are_four_products(rng):
    a, b, c = normal(rng, 20, 30), normal(rng, 30, 10), normal(rng, 10, 40)
    assert _testing.arithmetic(scheduled_ops.chain, a, b, c).backward == 4 * 20 * 10 * (30 + 40)


def test_the_gradient_of_a_long_constant_window_is_linear_in_the_signal(rng):
    body = """
        y = zeros(x.shape, x.dtype)
        for i, r in grid(len(x), 100):
            y[i] += x.get(i + r) * w[r]
        return y
    """
    _, backward = _testing.schedules(op_of("x, w", body), *normal(rng, 2, 500), wrt=["x"])
    assert [set(nest.extents) for nest in nests(backward)] == [{None, 100}]


def test_scores_in_a_cut_window_are_computed_once(rng):
    q, k, v = normal(rng, 3, 1, 1, 40, 32)
    cost = _testing.arithmetic(ops.find("sliding_attention"), q, k, v, radius=2)
    multiply_adds = 2 * 40 * 5 * 32
    assert cost.forward < 3 * multiply_adds and cost.backward < 6 * multiply_adds


@pytest.mark.parametrize("name", [name for name, w in WORKLOADS.items() if w.group == "user"])
def test_no_op_falls_into_a_crowd_of_stages(name):
    assert sum(nest.lanes > 1 for nest in nests(chain(*halves(name)))) <= 45


def test_the_gradient_of_a_reshape_into_groups_is_written_once():
    assert sum(name.startswith("d_x") for name in written(halves("group_norm")[1])) == 1


def test_the_winners_of_assignments_never_exist_whole():
    forward, backward = halves("max_unpool")
    assert not any("winner" in name for name in written(forward))
    assert "y_winner" in written(backward)
    assert not any("y_winner" in step.writes for step in backward)


def test_a_large_group_is_a_matrix_product(rng):
    x, w = normal(rng, 1, 32, 9, 9), normal(rng, 32, 16, 3, 3)
    assert ["k_group"] in [
        step.batch for step in leaves(forward_steps(ops.find("grouped_conv"), x, w))
    ]
