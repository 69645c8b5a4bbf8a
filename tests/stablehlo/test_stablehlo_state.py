"""Scans as `while` ops: their size, what a step moves, unknown sizes and failed checks."""

import re

import jax
import numpy as np
import pytest

import opwright as ow
import stateful_ops
import xla
from sampling import quick_every
from stablehlo_edge_cases import floats, op_of
from stateful_conformance import CORNERS, pacing
from stateful_ops import CALLS, arguments_of


def test_a_module_does_not_grow_with_the_count():
    def ops_at(length):
        op = stateful_ops.moving_average
        return [*map(xla.ops_in, xla.texts_of(op, *arguments_of(op, length)))]

    forward, backward = ops_at(100)
    assert (forward, backward) == (*ops_at(100_000),)
    assert forward.count("while") == 1
    assert {"dynamic_slice", "dynamic_update_slice"} <= set(forward) - {"gather", "scatter"}


@pytest.mark.parametrize(
    "name", quick_every(9, ["recursive_filter", "warping", "viterbi", "state_space", "elman"])
)
def test_no_step_copies_what_grows_with_the_steps(name):
    op = getattr(stateful_ops, name)
    bound, operands = xla.bind(op, *arguments_of(op, 776))
    bound, operands = xla.adjoint_of(bound, operands, bound.run(operands))
    with jax.enable_x64():
        function = xla.jitted(xla.text_of(bound, operands), bound.run(operands))
        text = function.lower(*operands).compile().as_text()
    bodies = set(re.findall(r"body=(%[\w.]+)", text))
    steps = [part for part in text.split("\n\n") if part.split(" ")[0] in bodies]
    assert len(steps) == len(bodies) >= 2
    assert not re.findall(r".*\[[\d,]*77[67][\d,]*\]\S* copy\(.*", "\n".join(steps))


@pytest.mark.soak
@pytest.mark.parametrize("op", CALLS, ids=lambda op: op.__name__)
def test_an_op_with_state_and_an_unknown_length(op):
    bound, operands = xla.bind(op, *arguments_of(op))
    check = xla.check if op is stateful_ops.insertion_sort else xla.check_with_gradients
    shapes = [array.shape for array in (*operands, *filter(xla.is_float, bound.run(operands)))]
    check(bound, operands, unknown=lambda operand, axis: shapes[operand][axis] == 37)


@pytest.mark.soak
@pytest.mark.parametrize("corner", CORNERS)
def test_a_corner_with_an_unknown_first_size(corner, rng):
    op, arguments = corner(rng)
    xla.check_with_gradients(*xla.bind(op, *arguments), unknown=lambda *place: place == (0, 0))


def outcome(bound, operands, like):
    return xla.run(xla.text_of(bound, operands), operands, [like])[0]


def test_a_failed_check_ends_the_loop_that_follows():
    bound, (x, i) = xla.bind(pacing(), floats(3, 4), np.array([0]))
    assert outcome(bound, [x, i], np.float32(0)) == 12
    assert np.isnan(outcome(bound, [x, i + 2], np.float32(0)))
    assert np.isnan(outcome(bound.adjoint([0], [0]), [x, i + 2, np.float32(1)], x)).all()


@pytest.mark.soak
@pytest.mark.parametrize("wild", [2**62, -(2**62)])
def test_wild_splits_take_no_steps(wild):
    x = floats(1, 2, 3)
    bound, operands = xla.bind(stateful_ops.segment_scan, x, np.array([0, 1, wild, 3]))
    assert np.isnan(outcome(bound, operands, x)).all()
    assert np.isnan(outcome(bound.adjoint([0], [0]), [*operands, x], x)).all()


@pytest.mark.soak
def test_a_bad_index_in_a_step_fills_the_results():
    op = op_of("table: Tensor", "k = 0\nwhile table[k] != k:\n    k = table[k]\nreturn k")
    bound, (table,) = xla.bind(op, np.array([2, 1, 1]))
    assert outcome(bound, [table], np.int64(0)) == 1
    assert outcome(bound, [table + 1], np.int64(0)) == -(2**63)


@pytest.mark.soak
def test_a_history_that_an_axis_does_not_bound_fills_the_gradient():
    body = """
        h = x[n[1]]
        for t in range(n[0]):
            h = sin(h + x.get((t,)))
        return h
    """
    bound, operands = xla.bind(op_of("x: Tensor, n: Tensor", body), floats(1, 2), np.array([2, 0]))
    xla.check_with_gradients(bound, operands)
    operands = [operands[0], np.array([3, 0])]
    xla.check(bound, operands)
    assert np.isnan(outcome(bound.adjoint([0], [0]), [*operands, np.float32(1)], operands[0])).all()


def test_a_history_with_no_bound_is_refused_and_its_remedy_serves(rng):
    op, x = stateful_ops.insertion_sort, rng.normal(size=40)
    with pytest.raises(ow.CompileError, match=r"a greatest count and a `break`\n *while j > 0"):
        xla.texts_of(op, x)
    body = """
        a = x.copy()
        for i in range(1, len(a)):
            for j in range(i, 0, -1):
                if a[j - 1] <= a[j]:
                    break
                a[j - 1], a[j] = a[j], a[j - 1]
        return a
    """
    xla.check_with_gradients(*xla.bind(op_of("x: Tensor", body), x))


@pytest.mark.parametrize("length", quick_every(2, [4100, 129, 64 * 64 * 3]))
@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_running_sum_is_cut_into_blocks(length, reverse, rng):
    x = rng.integers(-9, 9, (2, length)).astype(np.float32)
    bound, operands = xla.bind(ow.ops.cumsum, x, reverse=reverse)
    xla.check_with_gradients(bound, operands)
    for text in xla.texts_of(ow.ops.cumsum, x, reverse=reverse):
        assert xla.ops_in(text).count("while") > 1
