"""What an op costs inside a framework's training step, against what it costs alone.

A step is a dense layer, the op, a second dense layer and a square, with their gradients. The second
layer is frozen, or a framework would compute its gradient beside the op's, on the same cores.

A kernel finds its data where the layers left it, and not where its own last run did. So *alone* is
the same step with no framework, on NumPy arrays.
"""

import importlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bench import worker
from bench.measure import Contestant, Measurement, admit, run_rounds
from bench.report import figure, table, warnings
from bench.runners import Entry
from bench.worker import OURS, Worker
from workloads.problem import Array, Workload, normal, read_only

# Their results have the shape of their first inputs, so the step can also run without the op.
STEP_WORKLOADS = ["deform_conv2d", "depthwise_conv3d", "batch_norm", "conv"]
# For each framework: our package for it, its own, and its function that makes a tensor.
FRAMEWORKS = {
    "torch": ("opwright.torch", "torch", "tensor"),
    "jax": ("opwright.jax", "jax.numpy", "asarray"),
    "tf": ("opwright.tensorflow", "tensorflow", "constant"),
}
# A worker's entries. Ours has the op by itself where a peer's has the step without the op.
OTHER, STEP = 0, 1
CALLS_IN_A_TURN = 4


@dataclass
class StepMeasurement(Measurement):
    """Its `seconds` are those spent inside the op, in each contestant's step."""

    # Of the op and its gradients, run over and over with nothing between.
    in_a_loop: float = 0
    # For each peer, its step's time less that of the step without the op.
    added: dict[str, float] = field(default_factory=dict)


class OpClock:
    """The seconds that a worker has spent inside the op."""

    on_numpy = 0.0

    @classmethod
    def read(cls) -> float:
        from opwright import _core

        return cls.on_numpy + _core.seconds_in_hosted_ops()

    @classmethod
    @contextmanager
    def running(cls) -> Iterator[None]:
        start = time.perf_counter()
        yield
        cls.on_numpy += time.perf_counter() - start


def keeping_channels(workload: Workload) -> Workload:
    sizes = workload.sizes
    return replace(workload, sizes={**sizes, "K": sizes["C"]}) if "K" in sizes else workload


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def our_step(workload: Workload, arrays: list[Array], after: Array, cotangent: Array) -> Entry:
    import opwright as ow

    op, (x, before, *others) = getattr(ow.ops, workload.op), map(read_only, arrays)

    def training() -> list[Any]:
        hidden, pull_first = ow.vjp(ow.ops.matmul, x, before)
        hidden.flags.writeable = False
        with OpClock.running():
            results, pull_op = ow.vjp(op, hidden, *others, **workload.attributes)
        y, *unused = as_tuple(results)
        z = ow.ops.matmul(y, after)
        d_y = ow.ops.matmul(2 * z * cotangent, after.T)
        with OpClock.running():
            d_hidden, *d_others = pull_op(d_y, *[None] * len(unused)).values()
        return [z * z, *pull_first(d_hidden).values(), *d_others]

    return Entry({"forward": lambda: training()[:1], "training": training})


def peer_steps(
    workload: Workload, peer: str, arrays: list[Array], after: Array, cotangent: Array
) -> list[Entry]:
    import opwright as ow

    ours, theirs, maker = FRAMEWORKS[peer.split(".")[0]]
    importlib.import_module(ours)
    op, frozen = (
        getattr(ow.ops, workload.op),
        getattr(importlib.import_module(theirs), maker)(after),
    )

    def bare_step(x: Any, before: Any) -> Any:
        z = (x @ before) @ frozen
        return z * z

    def step(x: Any, before: Any, *others: Any) -> Any:
        z = as_tuple(op(x @ before, *others, **workload.attributes))[0] @ frozen
        return z * z

    entry_for = worker.runner(peer).entry_for
    steps: list[tuple[Callable[..., Any], list[Array]]] = [(bare_step, arrays[:2]), (step, arrays)]
    return [entry_for(function, inputs, cotangent, peer) for function, inputs in steps]


def load_step(workload: Workload, name: str) -> None:
    """In a worker, makes its entries."""
    problem, cotangent = workload.build()
    x, *others = problem.inputs.values()
    rng, channels = np.random.default_rng(1), x.shape[-1]
    before, after = (normal(rng, channels, channels) for _ in range(2))
    arrays = [x, before, *others]
    if name == OURS:
        worker.load(workload, OURS)
        worker.entries[STEP:] = [our_step(workload, arrays, after, cotangent)]
    else:
        worker.entries[:] = peer_steps(workload, name, arrays, after, cotangent)


def take_turn_inside_op(index: int, mode: str) -> float:
    """The median time that a few calls spend inside the op, but for the first."""
    readings = []
    for _ in range(CALLS_IN_A_TURN + 1):
        worker.entries[index].calls[mode]()
        readings.append(OpClock.read())
    return float(np.median(np.diff(readings)))


def measure_step(
    workload: Workload, ours: Worker, peers: list[Worker], rounds: int
) -> StepMeasurement:
    result = StepMeasurement(workload, "step")
    for process in [ours, *peers]:
        process.ask(load_step, workload, process.name)
    expected = ours.ask(worker.first_call, STEP, "forward").results
    able = admit([Contestant(p.name, p, STEP, "forward") for p in peers], expected, result)

    contestants: list[Contestant] = []

    def timed(process: Worker, index: int, turn: Callable[[int, str], float]) -> Contestant:
        process.ask(worker.first_call, index, "training")
        contestants.append(Contestant(f"{process.name} step", process, index, "training", turn))
        return contestants[-1]

    loop = timed(ours, OTHER, worker.take_turn)
    inside, whole = {OURS: timed(ours, STEP, take_turn_inside_op)}, {}
    for c in able:
        inside[c.name] = timed(c.process, STEP, take_turn_inside_op)
        whole[c.name] = [timed(c.process, index, worker.take_turn) for index in (STEP, OTHER)]
    result.disturbance = run_rounds(contestants, rounds)
    result.in_a_loop = statistics.median(loop.times)
    result.seconds = {name: statistics.median(c.times) for name, c in inside.items()}
    for name, (step, bare) in whole.items():
        result.added[name] = statistics.median(a - b for a, b in zip(step.times, bare.times))
    return result


def step_row(m: StepMeasurement, peers: list[str]) -> list[str]:
    def cell(peer: str) -> str:
        if peer in m.disagreeing:
            return "**differs**"
        if peer not in m.seconds:
            return ""
        inside, ratio = figure(1e3 * m.seconds[peer]), m.seconds[peer] / m.seconds[OURS]
        return f"{inside} (**{ratio:.2f}x**), adds {1e3 * m.added[peer]:.1f}"

    ours = [figure(1e3 * m.in_a_loop), figure(1e3 * m.seconds[OURS])]
    return [m.workload.name, *ours, *map(cell, peers)]


def step_report(measurements: Sequence[StepMeasurement], peers: list[str]) -> str:
    rows = [step_row(m, peers) for m in measurements]
    paragraphs = [
        "Median times in ms for an op and all its gradients: in a loop of nothing else; between\n"
        "two dense layers with no framework; and in each framework's step, with the ratio to the\n"
        "time alone and the time that the op adds to the whole step.",
        table(["Workload", "In a loop", "Alone", *peers], rows, text_columns=1),
        *warnings([*measurements]),
    ]
    return "\n\n".join(paragraphs)
