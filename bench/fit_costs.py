"""Fits the scheduler's `Weights` to the workloads' measured times on this machine.

It scales one weight at a time, and keeps what lowers the geometric mean of the times. A schedule is
timed once, on one thread, so most trials cost only the schedules that they change.
"""

import argparse
import os
import re
import statistics
import time
from fnmatch import fnmatchcase
from pathlib import Path

import opwright as ow
from workloads import ops
from workloads.assorted import assorted_workloads
from workloads.catalogue import all_workloads
from workloads.problem import Workload, read_only
from workloads.spelled import spelled_workloads

COSTS = Path(__file__).parents[1] / "src/cpu/schedule/costs.h"
# Less than this may be noise.
LEAST_GAIN = 0.003


def present_weights() -> dict[str, float]:
    fields = COSTS.read_text().partition("struct Weights {")[2].partition("};")[0]
    return {name: float(value) for name, value in re.findall(r"double (\w+) = ([\d.]+);", fields)}


class Subject:
    """A workload, with the time of each schedule that it has had."""

    def __init__(self, workload: Workload) -> None:
        problem, self._cotangent = workload.build()
        self.name = workload.name
        self._op = ops.find(workload.op)
        self._inputs = [read_only(array) for array in problem.inputs.values()]
        self._attributes = {**problem.numbers, **workload.attributes}
        self._times: dict[str, float] = {}

    def seconds(self) -> float:
        schedule = self._op.explain(*self._inputs, **self._attributes)
        if schedule not in self._times:
            # An op keeps its kernels, so it takes a new one to compile anew.
            op = getattr(ow.parse(self._op.source), self._op.__name__)
            self._times[schedule] = min(self._train(op) for _ in range(5))
        return self._times[schedule]

    def _train(self, op: ow.Op) -> float:
        start = time.perf_counter()
        results, pullback = ow.vjp(op, *self._inputs, **self._attributes)
        pullback(self._cotangent, *[None] * (len(results) - 1 if isinstance(results, tuple) else 0))
        return time.perf_counter() - start


def times_with(weights: dict[str, float], subjects: list[Subject]) -> list[float]:
    os.environ["OPWRIGHT_WEIGHTS"] = " ".join(map(str, weights.values()))
    return [subject.seconds() for subject in subjects]


def main() -> None:
    weights = present_weights()
    parser = argparse.ArgumentParser("./dev python -m bench.fit_costs", description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], metavar="WORKLOAD")
    parser.add_argument("--weights", nargs="+", choices=list(weights), default=list(weights))
    parser.add_argument("--factors", nargs="+", type=float, default=[2, 0.5])
    options = parser.parse_args()
    os.environ["OPWRIGHT_CACHE_DIR"] = ""
    ow.set_num_threads(1)
    subjects = [
        Subject(workload)
        for workload in [*all_workloads(), *spelled_workloads(), *assorted_workloads()]
        if "training" in workload.modes
        and any(fnmatchcase(workload.name, p) for p in options.patterns)
    ]
    best = times_with(weights, subjects)
    for name in options.weights:
        for factor in options.factors:
            trial = weights | {name: weights[name] * factor}
            times = times_with(trial, subjects)
            ratios = {s.name: new / old for s, new, old in zip(subjects, times, best)}
            mean = statistics.geometric_mean(ratios.values())
            changed = ", ".join(f"{key} {ratio:.2f}" for key, ratio in ratios.items() if ratio != 1)
            print(f"{name} = {trial[name]:g}: {mean:.3f} of the time; {changed}", flush=True)
            if mean < 1 - LEAST_GAIN:
                weights, best = trial, times
                break
    print("\n".join(f"  double {name} = {value:g};" for name, value in weights.items()))


if __name__ == "__main__":
    main()
