"""Compiles the workloads for three GPUs, and counts what their kernels do. It needs no GPU."""

import argparse
import contextlib
import itertools
import math
import signal
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from bench.gpu.page import write_section
from bench.gpu.sizes import scaled
from bench.gpu.traffic import delegated_bytes, has_product, most_bytes
from bench.report import table
from opwright._triton.explain import passes_of, scratch_bytes
from opwright._triton.offline import TARGETS, Resources, resources_of
from opwright._triton.plan import Launch, Matmul, Plan
from workloads import ops
from workloads.catalogue import all_workloads
from workloads.problem import Problem, Workload, shrunk

MODES = ("forward", "training")


class Kernel(NamedTuple):
    plan: Plan
    step: Launch
    used: Resources


def plans_of(workload: Workload, problem: Problem, mode: str, target: str) -> list[Plan]:
    named = {**problem.inputs, **problem.numbers, **workload.attributes}
    call = ops.find(workload.op)._operator.bind_operands((), named)
    wrt = () if mode == "forward" else None
    return [plan for _, plan in passes_of(*call, wrt, target, seeded=[0])]


@contextlib.contextmanager
def at_most(seconds: float) -> Iterator[None]:
    """Of CPU time, after which the block is left."""

    def stop(*_: Any) -> None:
        raise TimeoutError

    signal.signal(signal.SIGPROF, stop)
    with contextlib.suppress(TimeoutError):
        signal.setitimer(signal.ITIMER_PROF, min(seconds, 1e6))
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)


def interpreted(workload: Workload, mode: str, seconds: float) -> tuple[list[Plan], int] | None:
    """The plans that a real call runs, and the distinct bytes that their steps touch."""
    from bench.gpu.entries import our_entry
    from tests.gpu.harness import watched

    entry = our_entry(workload, *workload.build(), "cpu")
    with watched() as device, at_most(seconds):
        entry.calls[mode]()
        return device.plans, sum(device.moved) + sum(map(delegated_bytes, device.plans))
    return None


class Counted(NamedTuple):
    """What is known before anything is compiled."""

    cells: list[str]
    plans: dict[str, list[Plan]]
    """Of both passes, by target."""


def count(workload: Workload, targets: list[str], seconds: float) -> Counted:
    if workload.sparse:  # Its plans depend on data, so it must be run.
        workload, seconds = scaled(workload, 1 / 16), math.inf
    problem, _ = workload.build()
    plans = {t: {mode: plans_of(workload, problem, mode, t) for mode in MODES} for t in targets}
    first, ratios = plans[targets[0]], []
    for mode in MODES:
        least = problem.work(mode).moved_bytes
        moved, sign = sum(map(most_bytes, first[mode])), "≤ "
        if mode == "training":
            least -= problem.unread_bytes * len(workload.sparse)
        # The bound is loose where much of an input is not read.
        is_wanted = workload.sparse or (workload.group == "main" and problem.unread_bytes)
        if is_wanted and seconds and (found := interpreted(workload, mode, seconds)):
            moved, sign = found[1], ""
            for by_mode in plans.values() if workload.sparse else ():
                by_mode[mode] = found[0]
        ratios.append(f"{sign}{moved / least:.1f}")
    cells = [
        f"`{workload.name}`",
        " / ".join(str(sum(len(plan.steps) for plan in first[mode])) for mode in MODES),
        " / ".join(ratios),
        " / ".join(f"{max(map(scratch_bytes, first[mode])) / 1e6:.1f}" for mode in MODES),
    ]
    return Counted(cells, {t: [p for mode in MODES for p in plans[t][mode]] for t in targets})


def compiled(everything: list[Counted], target: str) -> list[list[Kernel]]:
    """By workload. One process compiles them all, as starting Triton costs as much as a kernel."""
    launches = [
        [(plan, s) for plan in counted.plans[target] for s in plan.steps if isinstance(s, Launch)]
        for counted in everything
    ]
    print(f"compiling {sum(map(len, launches))} kernels for {target}", file=sys.stderr)
    resources = iter(resources_of(itertools.chain(*launches), target))
    return [[Kernel(plan, step, next(resources)) for plan, step in own] for own in launches]


def row_of(counted: Counted, *by_target: list[Kernel]) -> list[str]:
    kernels = list(itertools.chain(*by_target))
    return [
        *counted.cells,
        " / ".join(str(max((k.used.registers for k in own), default="-")) for own in by_target),
        " / ".join(str(max((k.used.spilled_bytes for k in own), default=0)) for own in by_target),
        products_cell(next(iter(counted.plans.values())), kernels),
        " / ".join(f"{sum(is_wide(k.used) for k in own)} of {len(own)}" for own in by_target),
    ]


def is_wide(resources: Resources) -> bool:
    return any(width == 16 for width, _ in (*resources.loads, *resources.stores))


def products_cell(plans: list[Plan], kernels: list[Kernel]) -> str:
    cores = [
        bool(used.tensor_cores) for plan, s, used in kernels if has_product(plan.source, s.name)
    ]
    words = ["yes" if all(cores) else f"{sum(cores)} of {len(cores)}"] if cores else []
    words += ["`bmm`"] * any(isinstance(step, Matmul) for plan in plans for step in plan.steps)
    return ", ".join(words) or "-"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gpu.counts", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME", default=["*"], help="workloads; by default, all")
    add("--targets", nargs="+", default=list(TARGETS))
    add("--seconds", type=float, default=300, help="for the interpreter to count one pass's bytes")
    add("--small", action="store_true", help="small odd sizes, to check this command")
    add("--write", type=Path, metavar="PAGE", help="put the table in docs/gpu-counts.md")
    options = parser.parse_args()
    chosen = [w for w in all_workloads() if any(fnmatchcase(w.name, p) for p in options.patterns)]
    if not chosen:
        parser.error(f"nothing matches; there are {', '.join(w.name for w in all_workloads())}")
    chosen = [*map(shrunk, chosen)] if options.small else chosen
    everything = [count(workload, options.targets, options.seconds) for workload in chosen]
    rows = [*map(row_of, everything, *(compiled(everything, t) for t in options.targets))]
    header = ["Workload", "Launches", "Bytes over the least", "Scratch (MB)", "Registers"]
    header += ["Spilled bytes", "Tensor cores", "Kernels with 16-byte accesses"]
    setting = f"Compiled by Triton {metadata.version('triton')} for {' / '.join(options.targets)}."
    text = f"{setting}\n\n{table(header, rows, 1)}"
    print(text)
    if options.write:
        write_section(options.write, "counts", text)


if __name__ == "__main__":
    main()
