"""Loops with state on the Triton route: each is one launch, without a race."""

import re
import textwrap
from unittest import mock

import numpy as np
import pytest
import torch

import opwright as ow
import stateful_ops
from opwright._triton.explain import passes_of, scratch_bytes
from opwright._triton.offline import TARGETS, resources_of
from opwright.torch import _triton
from opwright.torch._operator import callee_of
from opwright.torch._triton.device import Unavailable
from sampling import quick_every
from stateful_ops import CALLS, arguments_of

from .harness import check, settings, watched
from .memory import Fault
from .test_schedules import blank, described, launches_in, op_of, plans_of

NAMES = [op.__name__ for op in CALLS]


def call_of(name, length, dtype=np.float64):
    op = getattr(stateful_ops, name)
    return op, *arguments_of(op, length, dtype)


def scans_in(plans):
    return [launch for launch in launches_in(plans) if "sequential" in launch.description]


@pytest.mark.parametrize("name", quick_every(6, NAMES, first=1))
def test_an_algorithm_and_its_gradients(name):
    check(*call_of(name, 6, np.float32))


@pytest.mark.parametrize("name", quick_every(8, NAMES, first=3))
def test_an_algorithm_cut_into_minute_blocks(name):
    check(*call_of(name, 3), minute=True, deterministic=True)


@pytest.mark.soak
@pytest.mark.parametrize("name", NAMES)
def test_an_algorithm_on_nothing(name):
    check(*call_of(name, 0))


@pytest.mark.soak
@pytest.mark.parametrize("name", ["state_space", "relax", "render"])
def test_more_steps_than_lie_between_two_checkpoints(name):
    check(*call_of(name, 35))


# What the schedules are.

LARGE = {
    "moving_average": [blank(4096, 1000), blank(1)],
    "state_space": [*[blank(8, 2048, 1536)] * 2, blank(1536, 16), *[blank(8, 2048, 16)] * 2],
    "newton_root": [blank(1_000_000)],
}


@pytest.mark.parametrize("name", LARGE)
def test_state_that_fits_in_registers_never_reaches_memory(name):
    (plan,) = plans_of(getattr(stateful_ops, name), *LARGE[name], wrt=())
    (launch,) = plan.steps
    assert scratch_bytes(plan) == 0 and "debug_barrier" not in plan.source
    assert launch.programs >= 128


def test_sums_over_rows_do_not_tie_the_rows_together_unless_equal_bits_are_wanted():
    def programs():
        backward = plans_of(stateful_ops.state_space, *LARGE["state_space"])[-1]
        return scans_in([backward])[-1].programs

    assert programs() >= 1024
    with settings(minute=False, deterministic=True):
        assert programs() == 8


@pytest.mark.parametrize(("steps", "minute"), quick_every(3, [(3, False), (3, True), (34, False)]))
def test_programs_add_to_a_sum_together(steps, minute, rng):
    channels = 7 if minute else 35
    shapes = [*[(2, steps, channels)] * 2, (channels, 15), *[(2, steps, 15)] * 2]
    arguments = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    device = check(stateful_ops.state_space, *arguments, minute=minute)
    assert "d_B_wide (atomic)" in described(device.plans)


def test_it_says_which_loop_is_sequential_and_why():
    text = described(plans_of(stateful_ops.moving_average, *LARGE["moving_average"]))
    place = r"\(stateful_ops\.py:\d+\)"
    assert re.search(rf"sequential over t {place}, as `h` is used .* {place}", text)
    assert re.search(rf"sequential over t {place}, in reverse", text)


@pytest.mark.parametrize("width", [48, 512])
def test_a_product_in_a_step_takes_tensor_cores(width):
    arguments = blank(100, 64, 32), blank(32, width), blank(width, width)
    (scan,) = scans_in(plans_of(stateful_ops.elman, *arguments, wrt=()))
    assert "product into" in scan.description and scan.programs == 4
    assert ("barrier" in scan.description) == (width > 64)


def test_a_program_stops_at_the_limit_of_its_own_rows(device):
    op = op_of("x: Tensor, below: Tensor", "y = zeros_like(x)", "for i in range(len(x)):",
               "    n = x[i]", "    while n > 0:", "        n = below.get((n,))", "    y[i] = n",
               "return y")  # fmt: skip
    x = torch.zeros(128, dtype=torch.int64)
    x[0] = 40
    with mock.patch.object(device.interpreter, "_access", wraps=device.interpreter._access) as seen:
        assert not op(x, torch.arange(41) - 1).any()
    # There is a load in each step, and only one of the programs takes many.
    assert scans_in(device.plans)[0].programs == 4 and 40 < seen.call_count < 2 * 40


def test_the_race_check_needs_the_barriers(device):
    op, cost = call_of("warping", 3)
    launch = device.launch
    device.launch = lambda source, *more: launch(
        source.replace("tl.debug_barrier()", "pass"), *more
    )
    with pytest.raises(Fault, match="missing barrier"):
        op(torch.tensor(cost))


# Each way to run a stage within a step. `x` is [T, B, N], and `ids` has its shape, below N.

STEPS = {
    "colliding stores": """
        h = x[0].copy()
        for t, b in grid(T, B):
            old = h[b].copy()
            for n in range(N):
                h[b, ids[t, b, n]] = old[n] + x[t, b, n]
        return h""",
    "colliding sums in place": """
        h = x[0].copy()
        for t, b in grid(T, B):
            scale = tanh(h[b, 0])
            for n in range(N):
                h[b, ids[t, b, n]] += scale * x[t, b, n]
        return h""",
    "colliding sums from zero": """
        h = x[0].copy()
        for t in range(T):
            g = zeros_like(h)
            for b, n in grid(B, N):
                g[b, ids[t, b, n]] += h[b, n] * x[t, b, n]
            h = tanh(g)
        return h""",
    "colliding maxima": """
        h = x[0].copy()
        for t, b in grid(T, B):
            first = h[b, 0]
            for n in range(N):
                h[b, ids[t, b, n]] = max(h[b, ids[t, b, n]], x[t, b, n] - first)
        return h""",
    "narrow integers and bools": """
        counts, seen = zeros((B, N), int8), zeros((B, N), bool)
        for t, b in grid(T, B):
            by = 100 if seen[b, 0] else counts[b, 1] + 77
            for n in range(N):
                counts[b, ids[t, b, n]] += by
                seen[b, ids[t, b, n]] |= by > 90
        return counts, seen""",
    "state in 16 bits": """
        h = cast(x[0], float16)
        for t in range(T):
            h = cast(h * 0.5 + floor(4 * x[t]), float16)
        return cast(h, x.dtype)""",
    "neighbours": """
        h = x[0].copy()
        for t in range(T):
            g = zeros_like(h)
            for b, n in grid(B, N):
                g[b, n] = 0.5 * h.get((b, n - 1)) + x[t, b, n] * h.get((b, n + 1))
            h = g
        return h""",
    "a swap": """
        a, b = x[0], x[1]
        for t in range(T):
            a, b = b, a
        return a - 2 * b""",
    "state that all rows share": """
        h, taps, count = x[0].copy(), zeros(3, x.dtype), 0
        for t in range(T):
            taps[count % 3] += x[t, 0, 0]
            count += ids[t, 0, 0]
            h = tanh(h + taps[t % 3])
        return h, taps, count""",
    "a size from the step": """
        y = x[:, :, 0].copy()
        for t in range(1, T):
            weights = exp(tanh(y[:t] * y[t - 1]))
            y[t] += (weights * y[:t]).sum(0) / weights.sum(0)
        return y""",
    "a size from the state": """
        total, count = 0.0, 1
        for t in range(T):
            part = exp(tanh(x[t, 0, :count] + total))
            total = (part / part.sum()).max() + (part * part).sum()
            count = 1 + (count + ids[t, 0, 0]) % N
        return total""",
    "a sort": """
        h = x[0].copy()
        for t in range(T):
            h = sort(0.5 * h + x[t])
        return h""",
    "a product": """
        h = x[0].copy()
        for t in range(T):
            h = tanh(h @ (x[t].T @ x[t]) * 0.01)
        return h""",
    "a product for each row": """
        h = zeros((T, N, N), x.dtype)
        for b in range(B):
            for t in range(T):
                h[t] = tanh(0.1 * (h[t] @ h[t]) + x[t, b, :, None] * x[t, b])
        return h""",
}


def op_with(step):
    return op_of("x: Tensor, ids: Tensor", "T, B, N = x.shape", textwrap.dedent(STEPS[step]))


@pytest.mark.parametrize(
    ("step", "minute"), quick_every(5, [(s, minute) for s in STEPS for minute in (True, False)])
)
def test_a_kind_of_step(step, minute, rng):
    shape = (2, 5, 18) if step == "a product" else (3, 5, 6)
    x, ids = rng.normal(size=shape).astype(np.float32), rng.integers(0, shape[2], shape)
    device = check(op_with(step), x, ids, minute=minute, deterministic=minute)
    assert scans_in(device.plans)


def test_a_step_has_no_float_atomics_that_collide_under_determinism():
    op, x = op_with("colliding sums in place"), blank(3, 5, 6)
    assert "atomic_add" in op.triton(x, x.astype(np.int64))
    with settings(minute=False, deterministic=True):
        assert "atomic_add" not in op.triton(x, x.astype(np.int64))


# Errors.


def test_a_bad_index_in_a_step_raises_its_error():
    with watched(), pytest.raises(IndexError, match="index 1000000000 is out of range"):
        stateful_ops.components(torch.tensor([[0, 1], [2, 10**9], [1, 2]]), 3)


@pytest.mark.parametrize("loop", ["while n != 0:", "for _ in range(abs(n - 1) << 60):"])
def test_a_failed_check_stops_the_loop_after_it(loop):
    """The masked load gives 0, from which neither loop would end."""
    op = op_of("table: Tensor, i: Tensor", "n = table[i[0]] - 2", "steps = 0", loop,
               "    n -= 1", "    steps = 2 * steps + n", "return steps")  # fmt: skip
    table = np.array([3, 3])
    check(op, table, np.array([1]))
    with watched(), pytest.raises(IndexError, match="index 7"):
        op(torch.tensor(table), torch.tensor([7]))


def test_a_failed_check_stops_a_while_that_only_counts_its_trips(device):
    """The first loop's checks must wait for the size of its history."""
    body = """
        y = zeros_like(x)
        for r in range(len(splits) - 1):
            h = 1.0
            for s in range(splits[r], splits[r + 1]):
                h = tanh(h + x[s])
                y[s] = h
                if h < 0:
                    break
        n, z = table[i[0]] - 2, x[0]
        while n != 0:
            n, z = n - 1, sin(z)
        return y * z"""
    op = op_of("x: Tensor, splits: Tensor, table: Tensor, i: Tensor", body)
    x, splits, table = torch.ones(4), torch.tensor([0, 2, 4]), torch.tensor([3, 3])
    with pytest.raises(IndexError, match="index 7"):
        ow.adjoint(op)(x, splits, table, torch.tensor([7]), [x])
    assert device.plans[0].measures


def test_a_long_sort_in_a_step_falls_back(device, monkeypatch):
    monkeypatch.setattr(_triton, "_warned", set())
    op, x = op_with("a sort"), torch.randn(2, 1, 1025)
    operands = [x, x.long()]
    with pytest.raises(Unavailable, match=r"(?s)op\.py:\d+.*sorts more than 1024 keys"):
        op(*operands)
    callee = callee_of(op._operator.bind_operands(tuple(operands), {})[0].text)
    with pytest.warns(RuntimeWarning, match="sorts more than 1024 keys"):
        (result,) = _triton.run_or_fall_back(x.device, callee, operands, [], [])
    torch.testing.assert_close(result, (0.5 * (1.5 * x[0]).sort().values + x[1]).sort().values)


# Only the compiler minds the types and the shapes that a loop carries.


@pytest.mark.parametrize("target", quick_every(3, TARGETS, first=1))
def test_a_selective_scan_and_a_while_compile_without_spills(target):
    for name in ("state_space", "newton_root"):
        text = getattr(stateful_ops, name).explain(*LARGE[name], target=target, wrt=())
        assert "sequential over" in text and "no spills" in text


@pytest.mark.soak
@pytest.mark.parametrize("target", TARGETS)
def test_the_algorithms_and_their_gradients_compile(target):
    turn = slice(TARGETS.index(target), None, len(TARGETS))
    calls = [call_of(name, 37, np.float32) for name in NAMES[turn]]
    calls += [
        (op_with(s), blank(9, 40, 24), blank(9, 40, 24, dtype=int)) for s in list(STEPS)[turn]
    ]
    plans = [
        plan
        for op, *arguments in calls
        for _, plan in passes_of(*op._operator.bind_operands(tuple(arguments), {}), None, target)
    ]
    launches = [(plan, scan) for plan in plans for scan in scans_in([plan])]
    assert len(launches) > len(calls)
    assert all(resources.registers > 0 for resources in resources_of(launches, target))


@ow.op
def compact(x: ow.lang.Tensor) -> tuple[ow.lang.Tensor, ow.lang.Tensor]:
    ranks, kept = ow.lang.zeros(len(x), int), 0
    for i in range(len(x)):
        ranks[i] = kept
        if x[i] > 0:
            kept += 1
    return ranks, kept


@pytest.mark.parametrize("op", [ow.ops.cumsum, compact], ids=lambda op: op.__name__)
def test_a_lone_running_sum_is_cut_into_blocks(op):
    x = np.random.default_rng(0).integers(-9, 9, 150).astype(np.float32)
    assert len(scans_in(check(op, x).plans[:1])) > 1
