"""Prints Markdown tables, and exits with 1 if any peer's results differ from ours."""

import argparse
import os
import sys
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from bench import worker
from bench.machine import measure_machine
from bench.measure import Measurement, measure
from bench.report import report, verdict_report
from bench.steps import STEP_WORKLOADS, keeping_channels, measure_step, step_report
from bench.targets import step_verdicts, workload_verdicts
from bench.trials import TRIALS, Setting
from bench.worker import OURS, PEERS, Worker
from workloads.assorted import assorted_workloads
from workloads.catalogue import all_workloads
from workloads.problem import Workload, shrunk
from workloads.recurrences import recurrence_workloads
from workloads.spelled import spelled_workloads

MODES = ["forward", "training"]


def size(text: str) -> tuple[str, int]:
    name, value = text.split("=")
    if int(value) < 1:
        raise ValueError(text)
    return name, int(value)


def make_parser(names: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "./dev bench", description=__doc__, epilog=f"names: {', '.join(names)}"
    )
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME", help="workloads, groups or trials; by default, all")
    add("--peers", nargs="+", choices=[*PEERS, "none"], default=PEERS)
    add("--modes", nargs="+", choices=MODES, default=MODES)
    add("--rounds", type=int, default=5)
    add("--sizes", nargs="+", type=size, default=[], metavar="AXIS=SIZE", help="such as H=57 C=96")
    add("--small", action="store_true", help="small odd sizes, to check the benchmark itself")
    add("--explain", action="store_true", help="print how ours is scheduled, and time nothing")
    add("--steps", action="store_true", help="only time our ops inside the peers' training steps")
    add("--chart", type=Path, metavar="FILE.svg", help="draw the ratios too")
    return parser


@dataclass(frozen=True)
class Plan:
    options: argparse.Namespace
    # All of them, at the sizes that the options ask for.
    workloads: dict[str, Workload]
    against_peers: list[Workload]
    in_steps: list[Workload]
    trials: list[str]


def make_plan() -> Plan:
    workloads = [
        *all_workloads(),
        *spelled_workloads(),
        *assorted_workloads(),
        *recurrence_workloads(),
    ]
    names = [*dict.fromkeys(w.group for w in workloads), *TRIALS, *(w.name for w in workloads)]
    parser = make_parser(names)
    options = parser.parse_args()
    if options.steps:
        names = STEP_WORKLOADS
    for pattern in options.patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            parser.error(f"nothing matches {pattern!r}; there are {', '.join(names)}")
    wanted = {n for n in names if any(fnmatchcase(n, p) for p in options.patterns or ["*"])}
    sized = {w.name: with_sizes(w, dict(options.sizes), options.small) for w in workloads}
    chosen = [w for w in sized.values() if {w.name, w.group} & wanted]
    for axis, _ in options.sizes:
        if not any(axis in workload.sizes for workload in chosen):
            parser.error(f"no chosen workload has an axis {axis!r}")
    if options.rounds < 1:
        parser.error("--rounds must be positive")
    in_steps = [keeping_channels(w) for w in chosen if w.name in STEP_WORKLOADS]
    if options.steps:
        return Plan(options, sized, [], in_steps, [])
    trials = [name for name in TRIALS if name in wanted]
    return Plan(options, sized, chosen, [] if options.patterns else in_steps, trials)


def with_sizes(workload: Workload, chosen: dict[str, int], small: bool) -> Workload:
    sizes = (shrunk(workload) if small else workload).sizes
    return replace(workload, sizes={axis: chosen.get(axis, n) for axis, n in sizes.items()})


def compare_with_peers(plan: Plan, ours: Worker, peers: list[Worker]) -> list[Measurement]:
    if not plan.against_peers:
        return []
    machine = measure_machine(ours.ask(worker.thread_count))
    measurements = []
    for workload in plan.against_peers:
        print(workload.name, file=sys.stderr)
        for m in measure(workload, plan.options.modes, ours, peers, plan.options.rounds):
            times = ", ".join(f"{name} {1e3 * s:.2f}" for name, s in m.seconds.items())
            print(f"  {m.mode} (ms): {times}", file=sys.stderr)
            measurements.append(m)
    print(report(measurements, [p.name for p in peers], machine), end="\n\n", flush=True)
    return measurements


def compare_with_steps(plan: Plan, ours: Worker, peers: list[Worker]) -> list[Measurement]:
    if not plan.in_steps or not peers:
        return []
    measurements = []
    for workload in plan.in_steps:
        print(f"{workload.name} in a step", file=sys.stderr)
        measurements.append(measure_step(workload, ours, peers, plan.options.rounds))
    print("### Inside a framework", end="\n\n")
    print(step_report(measurements, [p.name for p in peers]), end="\n\n", flush=True)
    return [*measurements]


def main() -> int:
    plan = make_plan()
    options = plan.options
    if options.explain:
        for workload in plan.against_peers:
            print(f"# {workload.name}\n{worker.explain(workload)}")
        return 0
    names = [OURS, *(name for name in PEERS if name in options.peers)]
    with ExitStack() as stack:
        # First calls must find no kernel of ours on disk, and the peers no accelerator.
        # torch.compile keeps its own cache between runs, which saves most of a later run's time.
        os.environ["OPWRIGHT_CACHE_DIR"] = ""
        os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu", TF_CPP_MIN_LOG_LEVEL="3")
        ours, *peers = [stack.enter_context(closing(Worker(name))) for name in names]
        measurements = compare_with_peers(plan, ours, peers)
        if options.chart:
            from bench.chart import draw

            draw(measurements, options.chart)
        verdicts = workload_verdicts(measurements)
        for name in plan.trials:
            print(name, file=sys.stderr)
            verdicts += TRIALS[name](Setting(ours, plan.workloads, options.modes, options.rounds))
        # Last, since it brings opwright into the peers' processes.
        steps = compare_with_steps(plan, ours, [peer for peer in peers if peer.name != "scipy"])
    if verdicts := verdicts + step_verdicts(steps):
        print(verdict_report(verdicts))
    return int(any(m.disagreeing for m in measurements + steps))


if __name__ == "__main__":
    sys.exit(main())
