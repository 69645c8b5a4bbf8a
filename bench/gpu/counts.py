"""Compiles the workloads for three GPUs, and counts what their kernels do. It needs no GPU."""

import argparse
import contextlib
import signal
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.gpu.page import write_section
from bench.gpu.sizes import scaled
from bench.gpu.traffic import delegated_bytes, most_bytes
from bench.report import table
from opwright._triton.explain import passes_of, scratch_bytes
from opwright._triton.offline import TARGETS, Resources, resources_of
from opwright._triton.plan import Launch, Matmul, Plan
from workloads import ops
from workloads.catalogue import all_workloads
from workloads.problem import Problem, Workload, shrunk

MODES = ("forward", "training")
# Below this, running the kernels could lower the bound but little.
LOOSE_BOUND = 1.5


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
        signal.setitimer(signal.ITIMER_PROF, seconds)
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


def row_of(workload: Workload, targets: list[str], seconds: float) -> list[str]:
    if workload.sparse:  # Its plans depend on data, so it must be run.
        workload = scaled(workload, 1 / 16)
    problem, _ = workload.build()
    plans = {mode: plans_of(workload, problem, mode, targets[0]) for mode in MODES}
    ratios = []
    for mode in MODES:
        least = problem.work(mode).moved_bytes
        moved, sign = sum(map(most_bytes, plans[mode])), "≤ "
        if workload.sparse and mode == "training":
            least -= problem.unread_bytes * len(workload.sparse)
        if workload.sparse or (seconds and moved > LOOSE_BOUND * least):
            found = interpreted(workload, mode, 0 if workload.sparse else seconds)
            if found:
                (plans[mode], moved), sign = found, ""
        ratios.append(f"{sign}{moved / least:.1f}")

    used = {}
    for target in targets:
        own = [plan for mode in MODES for plan in plans_of(workload, problem, mode, target)]
        own = plans["training"] + plans["forward"] if workload.sparse else own
        launches = [(plan, s) for plan in own for s in plan.steps if isinstance(s, Launch)]
        used[target] = list(zip(launches, resources_of(launches, target)))
    everything = [resources for found in used.values() for _, resources in found]
    return [
        f"`{workload.name}`",
        " / ".join(str(sum(len(plan.steps) for plan in plans[mode])) for mode in MODES),
        " / ".join(ratios),
        " / ".join(f"{max(map(scratch_bytes, plans[mode])) / 1e6:.1f}" for mode in MODES),
        " / ".join(str(max((r.registers for _, r in used[t]), default="-")) for t in targets),
        str(max((resources.spilled_bytes for resources in everything), default=0)),
        products_cell(plans["training"], [pair for found in used.values() for pair in found]),
        " / ".join(f"{sum(is_wide(r) for _, r in used[t])}" for t in targets)
        + f" of {len(used[targets[0]])}",
    ]


def is_wide(resources: Resources) -> bool:
    return any(width == 16 for width, _ in (*resources.loads, *resources.stores))


def products_cell(plans: list[Plan], used: list[tuple[tuple[Plan, Launch], Resources]]) -> str:
    def has_product(plan: Plan, step: Launch) -> bool:
        return "tl.dot(" in plan.source.split(f"def {step.name}(")[1].split("\ndef ")[0]

    cores = [bool(r.tensor_cores) for launch, r in used if r.tensor_cores or has_product(*launch)]
    words = ["yes" if all(cores) else f"{sum(cores)} of {len(cores)}"] if cores else []
    words += ["`bmm`"] * any(isinstance(step, Matmul) for plan in plans for step in plan.steps)
    return ", ".join(words) or "-"


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.gpu.counts", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME", default=["*"], help="workloads; by default, all")
    add("--targets", nargs="+", default=list(TARGETS))
    add("--seconds", type=float, default=20, help="for the interpreter to count a pass's bytes")
    add("--small", action="store_true", help="small odd sizes, to check this command")
    add("--write", type=Path, metavar="PAGE", help="put the table in docs/gpu.md, or its like")
    options = parser.parse_args()
    chosen = [w for w in all_workloads() if any(fnmatchcase(w.name, p) for p in options.patterns)]
    if not chosen:
        parser.error(f"nothing matches; there are {', '.join(w.name for w in all_workloads())}")
    rows = []
    for workload in map(shrunk, chosen) if options.small else chosen:
        rows.append(row_of(workload, options.targets, options.seconds))
        print(*rows[-1], sep=" | ", file=sys.stderr, flush=True)
    header = ["Workload", "Launches", "Bytes over the least", "Scratch (MB)", "Registers"]
    header += ["Spilled bytes", "Tensor cores", "Kernels with 16-byte accesses"]
    setting = f"Compiled by Triton {metadata.version('triton')} for {' / '.join(options.targets)}."
    text = f"{setting}\n\n{table(header, rows, 1)}"
    print(text)
    if options.write:
        write_section(options.write, "counts", text)


if __name__ == "__main__":
    main()
