"""Prints Markdown tables, and exits with 1 if any peer's results differ from ours."""

import argparse
import os
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from fnmatch import fnmatchcase

from bench import worker
from bench.machine import measure_machine
from bench.measure import Measurement, measure
from bench.report import report
from bench.steps import STEP_WORKLOADS, keeping_channels, measure_step, step_report
from bench.worker import OURS, PEERS, Worker
from bench.workloads import Workload, all_workloads

MODES = ["forward", "training"]


def size(text: str) -> tuple[str, int]:
    name, value = text.split("=")
    if int(value) < 1:
        raise ValueError(text)
    return name, int(value)


def parse_options() -> tuple[argparse.Namespace, list[Workload]]:
    workloads = all_workloads()
    names = [workload.name for workload in workloads]
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, epilog=f"workloads: {', '.join(names)}"
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="WORKLOAD", help="names or patterns; by default, all")
    add("--peers", nargs="+", choices=[*PEERS, "none"], default=PEERS)
    add("--modes", nargs="+", choices=MODES, default=MODES)
    add("--rounds", type=int, default=7)
    add("--sizes", nargs="+", type=size, default=[], metavar="AXIS=SIZE", help="such as H=57 C=96")
    add("--small", action="store_true", help="small odd sizes, to check the benchmark itself")
    add("--steps", action="store_true", help="time our ops inside the peers' training steps")
    options = parser.parse_args()

    if options.steps:
        workloads, names = [w for w in workloads if w.name in STEP_WORKLOADS], STEP_WORKLOADS
    patterns = options.patterns or ["*"]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            parser.error(f"no workload matches {pattern!r}; there are {', '.join(names)}")
    workloads = [w for w in workloads if any(fnmatchcase(w.name, p) for p in patterns)]
    for axis, _ in options.sizes:
        if not any(axis in workload.sizes for workload in workloads):
            parser.error(f"no chosen workload has an axis {axis!r}")
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    workloads = [with_sizes(w, dict(options.sizes), options.small) for w in workloads]
    return options, [keeping_channels(w) for w in workloads] if options.steps else workloads


def with_sizes(workload: Workload, chosen: dict[str, int], small: bool) -> Workload:
    sizes = {
        axis: chosen.get(axis, min(extent, 5 + 2 * i) if small else extent)
        for i, (axis, extent) in enumerate(workload.sizes.items())
    }
    return replace(workload, sizes=sizes)


def compare_with_peers(
    options: argparse.Namespace, workloads: list[Workload], ours: Worker, peers: list[Worker]
) -> list[Measurement]:
    machine = measure_machine(ours.ask(worker.thread_count))
    measurements = []
    for workload in workloads:
        print(workload.name, file=sys.stderr)
        for m in measure(workload, options.modes, ours, peers, options.rounds):
            times = ", ".join(f"{name} {1e3 * s:.2f}" for name, s in m.seconds.items())
            print(f"  {m.mode} (ms): {times}", file=sys.stderr)
            measurements.append(m)
    print(report(measurements, [p.name for p in peers], machine, ours.ask(worker.call_overhead)))
    return measurements


def compare_with_steps(
    options: argparse.Namespace, workloads: list[Workload], ours: Worker, peers: list[Worker]
) -> list[Measurement]:
    measurements = []
    for workload in workloads:
        print(workload.name, file=sys.stderr)
        measurements.append(measure_step(workload, ours, peers, options.rounds))
    print(step_report(measurements, [p.name for p in peers]))
    return measurements


def main() -> int:
    options, workloads = parse_options()
    names = [OURS, *(name for name in PEERS if name in options.peers)]
    with ExitStack() as stack:
        # First calls must find no kernel on disk, and the peers no accelerator.
        os.environ["OPWRIGHT_CACHE_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu", TF_CPP_MIN_LOG_LEVEL="3")
        ours, *peers = [stack.enter_context(closing(Worker(name))) for name in names]
        compare = compare_with_steps if options.steps else compare_with_peers
        measurements = compare(options, workloads, ours, peers)
    return int(any(m.disagreeing for m in measurements))


if __name__ == "__main__":
    sys.exit(main())
