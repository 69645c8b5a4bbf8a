"""How loops with state are scheduled, what they cost, and how they fail."""

from pathlib import Path

import numpy as np
import pytest

import opwright as ow
import stateful_ops
from comparison import as_tuple, assert_close
from opwright import _core, _testing
from opwright.lang import Tensor, grid, inf, int64, zeros, zeros_like
from stateful_ops import arguments_of


def kinds(steps):
    return [kind for step in steps for kind in (step.kind, *kinds(step.steps))]


def recurrences(op, *arguments):
    halves = _testing.schedules(op, *arguments)
    return [[step for step in steps if step.kind == "recurrence"] for steps in halves]


@ow.op
def nearest(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    least, where, latest = zeros_like(x[:, 0, 0]), zeros((len(x), 2), int64), zeros(len(x), int64)
    for b in range(len(x)):
        best, row, column = inf, -1, -1
        for i, j in grid(x.shape[1], x.shape[1]):
            if x[b, i, j] < best:
                best, row, column = x[b, i, j], i, j
        least[b], where[b, 0], where[b, 1] = best, row, column
        top, at = x[b, 0, 0], 0
        for j in range(x.shape[2]):
            if j % 3 and x[b, 1, j] >= top:
                top, at = x[b, 1, j], j
        latest[b] = at
    return least, where, latest


@ow.op
def depth_buffer(x: Tensor) -> Tensor:
    y = zeros(5, x.dtype)
    for b, i in grid(len(x), x.shape[1]):
        if x[b, i, 0] > y[(b + i) % 5]:
            y[(b + i) % 5] = x[b, i, 0]
    return y


@ow.op
def with_scratch_row(x: Tensor) -> tuple[Tensor, Tensor]:
    y, row = zeros_like(x), zeros(x.shape[2], x.dtype)
    for b, i in grid(len(x), x.shape[1]):
        for j in range(len(row)):
            row[j] = 2 * x[b, i, j]
        row[0] += 1
        y[b, i] = row[::-1]
    return y, row


@pytest.mark.parametrize(
    "op", [nearest, depth_buffer, with_scratch_row], ids=lambda op: op.__name__
)
@pytest.mark.parametrize("rows", [0, 9])
def test_what_only_looks_like_state_runs_in_parallel(op, rows):
    rng = np.random.default_rng(0)
    x = rng.choice([-1, 0, 1, 2, np.nan, np.inf], (rows, 6, 7))
    for ours, theirs in zip(as_tuple(op(x)), as_tuple(op.reference(x)), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    assert recurrences(op, x) == [[], []]


@pytest.mark.parametrize("name", ["moving_average", "state_space", "warping", "discounted_loss"])
def test_independent_rows_run_in_parallel_both_ways(name):
    op = getattr(stateful_ops, name)
    for half in recurrences(op, *arguments_of(op)):
        assert half and all(step.rows > 0 for step in half)


def test_only_the_recurrent_products_stay_in_the_steps():
    shapes = (40, 20, 30), (30, 50), (50, 50)
    halves = _testing.schedules(stateful_ops.elman, *(np.ones(s, np.float32) for s in shapes))
    within = [kinds([s for s in steps if s.kind == "recurrence"]) for steps in halves]
    outside = [[step.kind for step in steps] for steps in halves]
    assert [found.count("product") for found in within] == [1, 1]
    assert [found.count("product") for found in outside] == [1, 3]


def test_explain_says_which_loop_is_sequential_and_why():
    text = stateful_ops.warping.explain(*arguments_of(stateful_ops.warping))
    assert "sequential over i" in text and "sequential over j" in text
    assert "sequential over b" not in text
    assert "`R` is written here and read on line" in text


@pytest.mark.parametrize("name", ["recursive_filter", "viterbi", "state_space", "segment_scan"])
def test_the_arithmetic_is_linear_in_the_steps(name):
    op = getattr(stateful_ops, name)
    short, long = (sum(_testing.arithmetic(op, *arguments_of(op, n))) for n in (20, 200))
    assert long < 12 * short


def test_each_box_of_a_ragged_scan_has_limits_of_its_own():
    """They are the limits that its steps read."""
    text = stateful_ops.segment_scan.explain(*arguments_of(stateful_ops.segment_scan))
    assert "< limit[" in text.split("sequential over s")[1]


def test_the_bits_do_not_depend_on_the_threads():
    rng = np.random.default_rng(0)
    shapes = (5, 70, 40), (5, 70, 40), (40, 16), (5, 70, 16), (5, 70, 16)
    arguments = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    outcomes, before = set(), ow.get_num_threads()
    try:
        for threads in (1, 2, 7):
            ow.set_num_threads(threads)
            y, pullback = ow.vjp(stateful_ops.state_space, *arguments)
            outcomes.add(b"".join(x.tobytes() for x in (y, *pullback(y).values())))
    finally:
        ow.set_num_threads(before)
    assert len(outcomes) == 1


def test_a_sum_over_many_steps_stays_accurate():
    reward = np.full((2, 300_000), 0.1, np.float32)
    exact = stateful_ops.discounted_loss(reward.astype(np.float64))
    assert_close(stateful_ops.discounted_loss(reward), exact)
    x, a = np.full((2, 300_000), 0.1, np.float32), np.zeros(1, np.float32)
    gradients = [
        ow.vjp(stateful_ops.moving_average, x.astype(t), a.astype(t))[1](np.ones(x.shape, t))["a"]
        for t in (np.float32, np.float64)
    ]
    assert_close(*gradients)


@ow.op
def nested_decay(x: Tensor, n: int) -> Tensor:
    h = 0.0
    for _, j in grid(n, len(x)):
        h = 0.999999 * h + x[j]
    return h


def test_a_gradient_through_nested_scans_stays_accurate():
    x = np.ones(40, np.float32)
    gradient = ow.vjp(nested_decay, x, 100_000)[1](np.float32(1))["x"]
    terms = np.cumprod(np.r_[1, np.full(4_000_000 - 1, 0.999999)].astype(np.float32))
    assert_close(gradient, terms[::-1].reshape(-1, 40).sum(0, np.float64))


@ow.op
def chase(table: Tensor, other: Tensor, starts: Tensor) -> Tensor:
    y = zeros_like(starts)
    for b in range(len(starts)):
        k = starts[b]
        while k != 2:
            y[b] += other[k]
            k = table[k]
    return y


@pytest.mark.parametrize(
    ("table", "other", "message"),
    [
        ([1, 9, 0], 20, "index 9 is out of range for axis 0 of `table`"),
        ([1, 5, 0, 0, 0, 77], 4, "index 5 is out of range for axis 0 of `other`"),
    ],
)
def test_a_bad_index_in_a_scan_raises_its_first_failure(table, other, message):
    arguments = np.array(table), np.ones(other, np.int64), np.array([2, 0, 1])
    for function in (chase, chase.reference):
        with pytest.raises(IndexError, match=message):
            function(*arguments)


@ow.op
def stores_through_an_alias(x: Tensor) -> Tensor:
    previous, current = x.copy(), x.copy()
    for t in range(len(x)):
        current[t] = previous[::-1][t] + 1
        previous = current
    return previous


def test_a_store_that_another_name_would_see_is_refused():
    with pytest.raises(ow.CompileError, match=r"binds `previous` .* `.copy\(\)`"):
        stores_through_an_alias(np.ones(9))


@ow.op
def reads_what_may_be_an_alias(x: Tensor, n: int) -> Tensor:
    y = first = x.copy()
    for _ in range(n):
        y = y * y + 1
    total = 0.0
    for _ in range(len(x)):
        total += first[0]
        y[0] += 1
    return total


def test_a_read_that_may_follow_such_a_store_is_refused():
    with pytest.raises(ow.CompileError, match="two names"):
        reads_what_may_be_an_alias(np.ones(9), 0)


@ow.op
def visits(moves: Tensor, n: int) -> Tensor:
    counts = zeros(len(moves), int64)
    for start in range(len(moves)):
        state = start
        for _ in range(n):
            state = moves[state] % len(moves)
            counts[state] += 1
    return counts


def test_steps_that_stream_nothing_keep_no_history():
    _core.reset_peak_scratch()
    assert visits(np.arange(9) + 1, 100_000).tolist() == [100_000] * 9
    assert _core.peak_scratch_bytes() < 100_000


@ow.op
def pyramid(x: Tensor) -> Tensor:
    size = 1
    for _ in range(40):
        size = size % 5 + 1
    total = 0.0
    while len(x) > size:
        x = x[::2] + x[1::2]
        total = 0.5 * total + x[0]
    return zeros(size, x.dtype) + total


def test_state_that_fixes_a_size_is_unrolled():
    x = np.arange(16.0)
    assert_close(pyramid(x), pyramid.reference(x))


def test_a_long_scan_holds_under_a_tenth_of_its_states(run_script):
    run_script(f"""
import resource, sys
sys.path.insert(0, {str(Path(stateful_ops.__file__).parent)!r})
import numpy as np, opwright as ow, stateful_ops

def arguments(T, D=192, N=192):
    return [np.full(s, 0.5, np.float32) for s in [(1, T, D)] * 2 + [(D, N)] + [(1, T, N)] * 2]

def peak_after(given):
    y, pullback = ow.vjp(stateful_ops.state_space, *given, wrt=["A"])
    pullback(y)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024

long = arguments(4096)
before = peak_after(arguments(40))
assert peak_after(long) - before < 4096 * 192 * 192 * 4 / 10
""")
