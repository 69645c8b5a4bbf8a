"""Checks the Triton route on this machine's GPU, times it, and prints the section for the docs.

It needs PyTorch, Triton and opwright, and uses torchvision and JAX if they are there. It stops at
its deadline, says what it left out, and exits with 1 if anything went wrong.
"""

import argparse
import importlib.util
import itertools
import math
import os
import statistics
import subprocess
import sys
import time
from fnmatch import fnmatchcase
from pathlib import Path

import opwright as ow
from bench.gpu import jobs
from bench.gpu.crew import LATE, Failure, Member, seconds_until, share_out
from bench.gpu.jobs import MODES, OURS, Timing
from bench.gpu.page import write_section
from bench.gpu.sizes import scaled
from bench.report import figure, table
from workloads.catalogue import all_workloads
from workloads.problem import Workload, shrunk

BYTES_FOR_A_WORKER = 6 << 30
SECONDS_FOR_A_ROUND = 90
PEERS = ("torchvision", "PyTorch", "torch.compile")


class Report:
    def __init__(self) -> None:
        self.paragraphs: list[str] = []
        self.has_failed = False

    def add(self, paragraph: str) -> None:
        self.paragraphs.append(paragraph)
        print(paragraph, end="\n\n", flush=True)

    def fail(self, subject: str, detail: str) -> None:
        self.has_failed = True
        print(f"{subject}: {detail}", file=sys.stderr, flush=True)


def run_checks(crew: list[Member], count: int, deadline: float, report: Report) -> None:
    names = [name for name in ow.ops.__all__ if name != "sobol_sample"][:count]
    features = ["errors", "compiler", *["streams", "graphs", "devices"] * (crew[0].device != "cpu")]
    rules = [("feature", name) for name in features]
    pairs = itertools.zip_longest(names, range(count))
    mixed = [t for n, s in pairs for t in [("library_op", n), ("program", s)] if t[1] is not None]
    answers = share_out(crew, jobs.check, [*rules, *mixed], deadline)
    rows = []
    titles = {
        "library_op": "Library ops",
        "program": "Random programs",
        "feature": "PyTorch's features",
    }
    for kind, title in titles.items():
        own = {name: a for (k, name), a in answers.items() if k == kind and a is not LATE}
        wrong = [name for name, answer in own.items() if isinstance(answer, Failure)]
        for name in wrong:
            report.fail(f"{kind} {name}", own[name])
        total = sum(k == kind for k, _ in [*rules, *mixed])
        counts = [str(len(own) - len(wrong)), str(total - len(own))]
        rows.append([title, ", ".join(map(str, wrong)) or "none", *counts])
    report.add(table(["Values and gradients", "Failed", "Passed", "Not reached"], rows, 2))


def run_timings(
    crew: list[Member], workloads: list[Workload], settings: tuple[bool, bool], deadline: float
) -> dict[str, Timing | Failure]:
    """A round of workloads is compiled side by side, and then each has the GPU to itself."""
    outcomes: dict[str, Timing | Failure] = {workload.name: LATE for workload in workloads}
    for first in range(0, len(workloads), len(crew)):
        end = min(deadline - len(crew), time.monotonic() + SECONDS_FOR_A_ROUND)
        if not seconds_until(end):
            break
        turn = list(zip(crew, workloads[first:]))
        for member, workload in turn:
            member.give(jobs.prepare, workload, *settings)
        failures = [member.take(end) for member, _ in turn]
        for (member, workload), failure in zip(turn, failures):
            if failure is None and seconds_until(deadline):
                outcomes[workload.name] = member.ask(deadline, jobs.measure)
            elif failure is not None:
                outcomes[workload.name] = failure
    return outcomes


def ratio_of(timing: Timing, mode: str) -> float | None:
    seconds = timing.seconds[mode]
    peers = [seconds[peer] for peer in PEERS if peer in seconds]
    return min(peers) / seconds[OURS] if peers and not timing.disagreeing else None


def row_of(name: str, timing: Timing, bandwidth: float) -> list[str]:
    cells = [f"`{name}`"]
    for contestant in (OURS, *PEERS):
        times = [timing.seconds[mode].get(contestant) for mode in MODES]
        cells.append(" / ".join(figure(1e3 * t) for t in times if t is not None) or "-")
    ratios = [ratio_of(timing, mode) for mode in MODES]
    verdict = " / ".join(f"{ratio:.2f}x" for ratio in ratios if ratio is not None) or "-"
    share = timing.least_bytes / timing.seconds["forward"][OURS] / bandwidth
    return [*cells, "**results differ**" if timing.disagreeing else verdict, f"{share:.0%}"]


def report_timings(
    workloads: list[Workload],
    outcomes: dict[str, Timing | Failure],
    bandwidth: float,
    report: Report,
) -> None:
    timings = {name: found for name, found in outcomes.items() if isinstance(found, Timing)}
    header = ["Forward / training (ms)", OURS, *PEERS, "Over the fastest", "Of a copy's bandwidth"]
    report.add(table(header, [row_of(*item, bandwidth) for item in timings.items()], 1))
    users = [timings[w.name] for w in workloads if w.group == "user" and w.name in timings]
    if ratios := [ratio for timing in users if (ratio := ratio_of(timing, "training"))]:
        mean = f"a geometric mean of {statistics.geometric_mean(ratios):.2f}x"
        report.add(
            f"In training, {len(ratios)} users' ops have {mean}, and {min(ratios):.2f}x at worst."
        )
    late, broken, absent = [], [], []
    for name, outcome in outcomes.items():
        if outcome is LATE:
            late.append(f"`{name}`")
        elif isinstance(outcome, Failure):
            broken.append(f"`{name}`")
            report.fail(name, outcome)
        else:
            absent += [f"{peer} on `{name}`" for peer in outcome.absent]
            if outcome.disagreeing:
                report.fail(name, f"its results differ from those of {outcome.disagreeing}")
    for title, names in [("Failed", broken), ("Not reached", late), ("Could not run", absent)]:
        if names:
            report.add(f"{title}: {', '.join(names)}.")


def run_jax(names: list[str], factor: float, deadline: float, report: Report) -> None:
    command = [sys.executable, "-m", "bench.gpu.on_jax", str(factor), *names]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            output = process.communicate(timeout=seconds_until(deadline))[0]
        except subprocess.TimeoutExpired:
            process.kill()
            output = process.communicate()[0] + "\nThe rest of StableHLO was not reached."
        else:
            if process.returncode != 0:
                report.fail("StableHLO", f"it ended with status {process.returncode}")
    report.add(output.strip())


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", metavar="NAME", default=["*"], help="workloads; by default, all")
    add("--minutes", type=float, default=9.5, help="the deadline; default: 9.5")
    add("--scale", type=float, default=16, help="times the CPU benchmark's data; default: 16")
    add("--checks", type=int, default=100, help="the most library ops, and random programs")
    add("--workers", type=int, help="by default, as the cores and the GPU's memory allow")
    add("--tf32", action="store_true", help="allow it to every contestant")
    add("--without", nargs="+", default=[], choices=["torch.compile", "jax"])
    add("--rehearse", action="store_true", help="with no GPU: in the interpreter, at tiny sizes")
    add("--write", type=Path, metavar="PAGE", help="put the section in docs/performance.md")
    return parser.parse_args()


def main() -> int:
    options, report, start = parse_options(), Report(), time.monotonic()
    chosen = [w for w in all_workloads() if any(fnmatchcase(w.name, p) for p in options.patterns)]
    chosen.sort(key=lambda workload: workload.group == "variant")
    workloads = [shrunk(w) if options.rehearse else scaled(w, options.scale) for w in chosen]
    has_jax = "jax" not in options.without and importlib.util.find_spec("jax") is not None
    checked, timed, end = (start + 60 * options.minutes * s for s in (0.3, 1 - has_jax / 10, 1))

    device = "cpu" if options.rehearse else "cuda"
    first = Member(device)
    machine = first.ask(checked, jobs.describe)
    if isinstance(machine, Failure):
        report.fail("the first op did not run", machine)
        return 1
    fitting = min(len(os.sched_getaffinity(0)), machine[1] // BYTES_FOR_A_WORKER)
    crew = [first, *(Member(device) for _ in range((options.workers or fitting) - 1))]
    sizes = (
        "tiny sizes" if options.rehearse else f"{options.scale:g} times the CPU benchmark's data"
    )
    report.add(f"{machine[0]}. Times are for float32{' with tf32' * options.tf32}, on {sizes}.")
    run_checks(crew, options.checks, checked, report)
    bandwidth = first.ask(timed, jobs.copy_bandwidth)
    compiles = "torch.compile" not in options.without
    outcomes = run_timings(crew, workloads, (compiles, options.tf32), timed)
    report_timings(
        workloads, outcomes, bandwidth if isinstance(bandwidth, float) else math.nan, report
    )
    for member in crew:
        member.stop()
    if has_jax:
        run_jax([w.name for w in chosen], 0 if options.rehearse else options.scale, end, report)
    if options.write:
        write_section(options.write, "timings", "\n\n".join(report.paragraphs))
    return int(report.has_failed)


if __name__ == "__main__":
    sys.exit(main())
