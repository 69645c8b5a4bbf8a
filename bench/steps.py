"""What an op costs inside a framework's training step, against what it costs alone.

A step is a dense layer, the op and another dense layer, with every gradient. The op's cost there is
the time that it adds to the two layers, so it includes the framework's dispatch, and whatever the
op's threads and the framework's take from each other.
"""

import importlib
import statistics
from dataclasses import replace
from typing import Any

import numpy as np

from bench import worker
from bench.measure import Contestant, Measurement, admit, run_rounds
from bench.report import figure, table, warnings
from bench.runners import Entry
from bench.worker import OURS, Worker
from bench.workloads import Workload, normal

# Their results have the shape of their first inputs, so the step can also run without the op.
STEP_WORKLOADS = ["deform_conv2d", "depthwise_conv3d", "batch_norm", "conv"]
BINDINGS = {"torch": "opwright.torch", "jax": "opwright.jax", "tf": "opwright.tensorflow"}


def keeping_channels(workload: Workload) -> Workload:
    sizes = workload.sizes
    return replace(workload, sizes={**sizes, "K": sizes["C"]}) if "K" in sizes else workload


def load_step(workload: Workload, peer: str) -> None:
    """In a worker, makes entry 0 the step, and entry 1 the step without the op."""
    import opwright as ow

    op, attributes = getattr(ow.ops, workload.op), dict(workload.attributes)

    def step(x: Any, before: Any, after: Any, *others: Any) -> Any:
        results = op(x @ before, *others, **attributes)
        return (results[0] if isinstance(results, tuple) else results) @ after

    def bare_step(x: Any, before: Any, after: Any) -> Any:
        return (x @ before) @ after

    problem, cotangent = workload.build()
    x, *others = problem.inputs.values()
    rng, channels = np.random.default_rng(1), x.shape[-1]
    arrays = [x, *(normal(rng, channels, channels) for _ in range(2))]
    if peer == OURS:
        worker.entries[1:] = [Entry({"forward": lambda: [step(*arrays, *others)]})]
        return
    importlib.import_module(BINDINGS[peer.split(".")[0]])
    worker.entries[:] = [
        worker.runner(peer).entry_for(function, inputs, cotangent, peer)
        for function, inputs in [(step, arrays + others), (bare_step, arrays)]
    ]


def measure_step(workload: Workload, ours: Worker, peers: list[Worker], rounds: int) -> Measurement:
    """Its times are those that the op adds to each peer's step."""
    result = Measurement(workload, "step")
    ours.ask(worker.load, workload, OURS)
    for process in [ours, *peers]:
        process.ask(load_step, workload, process.name)
    expected = ours.ask(worker.first_call, 1, "forward").results
    able = admit([Contestant(p.name, p, 0, "forward") for p in peers], expected, result)

    alone = Contestant(OURS, ours, 0, "training")
    pairs = {
        c.name: [Contestant(f"{c.name} step", c.process, index, "training") for index in (0, 1)]
        for c in able
    }
    contestants = [alone, *(c for pair in pairs.values() for c in pair)]
    for c in contestants:
        c.process.ask(worker.first_call, c.index, c.mode)
    result.disturbance = run_rounds(contestants, rounds)
    result.seconds[OURS] = statistics.median(alone.times)
    for name, (step, bare) in pairs.items():
        result.seconds[name] = statistics.median(a - b for a, b in zip(step.times, bare.times))
    return result


def step_row(m: Measurement, peers: list[str]) -> list[str]:
    def cell(peer: str) -> str:
        if peer in m.disagreeing:
            return "**differs**"
        if peer not in m.seconds:
            return ""
        return f"{figure(1e3 * m.seconds[peer])} (**{m.seconds[peer] / m.seconds[OURS]:.2f}x**)"

    return [m.workload.name, figure(1e3 * m.seconds[OURS]), *map(cell, peers)]


def step_report(measurements: list[Measurement], peers: list[str]) -> str:
    rows = [step_row(m, peers) for m in measurements]
    paragraphs = [
        "Median times in ms for an op and all its gradients: alone, on NumPy arrays, and as the\n"
        "time that it adds to a training step of two dense layers in each framework.",
        table(["Workload", "Alone", *peers], rows, text_columns=1),
        *warnings(measurements),
    ]
    return "\n\n".join(paragraphs)
