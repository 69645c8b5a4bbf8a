"""Checks the Triton route against the IR's interpreter, or compiles for a GPU. It needs none."""

import argparse
import collections
import dataclasses
import itertools
import math
import sys
import time
import traceback

from opwright._triton.offline import TARGETS, resources_of
from tests.random_programs.__main__ import describe, shrunk
from tests.random_programs.agreement import Disagreement
from tests.random_programs.generator import corner_of, family_of, generate
from tests.random_programs.worker import Worker
from workloads import ops, problem
from workloads.catalogue import all_workloads

from . import programs
from .harness import TRITON, check, watched


class WatchedWorker(Worker):
    def __init__(self, options):
        super().__init__(())
        self.options = options

    def _serve(self, pipe):
        self.pipe.close()
        while True:
            program, case = pipe.recv()
            chosen = programs.turn_of(program.seed) | settings_in(self.options)
            try:
                with watched(**chosen) as device:
                    programs.check_case(program, case, TRITON)
                for target in self.options.compile if case.name == "tails" else ():
                    resources_of(device.launches(), target)
                pipe.send(None)
            except Exception as error:
                is_known = isinstance(error, Disagreement)
                cause = (error.__cause__ if is_known else error) if self.options.trace else None
                lines = [
                    f"{chosen}\n{error}\n",
                    *(traceback.format_exception(cause) if cause else ()),
                ]
                if self.options.source:
                    lines += [plan.source for plan in device.plans[-2:]]
                pipe.send((error.check if is_known else type(error).__name__, "".join(lines)))


def settings_in(options):
    given = dict(minute=options.minute, deterministic=options.deterministic)
    return {name: value for name, value in given.items() if value is not None}


def run_programs(options):
    worker, failures, passed = WatchedWorker(options), collections.defaultdict(list), 0
    deadline = time.monotonic() + 60 * (options.minutes or math.inf)
    last = options.stop or options.first + 1
    for seed in itertools.count(options.first) if options.minutes else range(options.first, last):
        if time.monotonic() > deadline:
            break
        for family in (
            [options.family] if options.family else [family_of(seed), corner_of(seed), "state"]
        ):
            program = generate(seed, family)
            failure = worker.first_failure(program, programs.cases_for(program, options.cases))
            if failure is None:
                passed += 1
                continue
            case, name, message = failure
            failures[name].append(f"{seed} of {family}")
            if len(failures[name]) <= options.shrink and name != "hang":
                program, case = shrunk(program, case, name, worker)
                message = (worker.first_failure(program, [case]) or failure)[2]
            if len(failures[name]) <= max(options.shrink, 1):
                print(describe(program, case, message), end="\n\n", flush=True)
    worker.stop()
    for name, seeds in failures.items():
        print(f"{name}: seeds {', '.join(seeds)}")
    print(f"{passed} passed, {sum(map(len, failures.values()))} failed")
    return bool(failures)


def calls_of(options, resize):
    for workload in all_workloads():
        if workload.name in options.names or not options.names:
            sized = resize(workload)
            sized = dataclasses.replace(sized, sizes={**sized.sizes, **dict(options.size)})
            built, _ = sized.build()
            attributes = {**built.numbers, **workload.attributes}
            yield workload, ops.find(workload.op), list(built.inputs.values()), attributes


def run_workloads(options):
    failed = []
    for workload, op, inputs, attributes in calls_of(options, problem.shrunk):
        start = time.process_time()
        try:
            more = dict(sparse=workload.sparse, **settings_in(options), **attributes)
            steps = [len(plan.steps) for plan in check(op, *inputs, **more).plans]
            print(
                f"{workload.name}: steps {steps}, {time.process_time() - start:.1f} s", flush=True
            )
        except Exception as error:
            failed.append(workload.name)
            print(
                f"{workload.name}: FAILED", traceback.format_exc() if options.trace else repr(error)
            )
    print("failed:", *failed or ["none"])
    return bool(failed)


def run_compile(options):
    for workload, op, inputs, attributes in calls_of(options, lambda workload: workload):
        wrt = () if options.forward else None
        if options.source:
            print(op.triton(*inputs, wrt=wrt, **attributes))
        for target in options.target or ["sm_90"]:
            print(f"==== {workload.name}")
            print(op.explain(*inputs, wrt=wrt, target=target, **attributes), flush=True)


def parse_options():
    def size(text):
        name, value = text.split("=")
        return name, int(value)

    parser = argparse.ArgumentParser(prog="python -m tests.gpu", description=__doc__)
    commands = parser.add_subparsers(required=True)
    seeds = commands.add_parser("programs", help="random programs, shrinking those that fail")
    seeds.add_argument("first", type=int, help="the first seed")
    seeds.add_argument("stop", type=int, nargs="?", help="the seed after the last")
    seeds.add_argument("--minutes", type=float, help="go on to further seeds for this long")
    seeds.add_argument("--family", help="in place of each seed's own three")
    seeds.add_argument("--cases", nargs="+", default=programs.CASES, help="these, or large")
    seeds.add_argument("--shrink", type=int, default=1, help="how many failures of each check")
    seeds.add_argument("--compile", nargs="+", default=(), choices=TARGETS, help="as well")
    workloads = commands.add_parser("workloads", help="the benchmark's ops, at small sizes")
    compiling = commands.add_parser("compile", help="explain the same, at their real sizes")
    compiling.add_argument("--target", nargs="+", help=f"{', '.join(TARGETS)}; by default sm_90")
    compiling.add_argument("--forward", action="store_true", help="leave out the gradients")
    for command in (workloads, compiling):
        command.add_argument("names", nargs="*", help="by default, all")
        command.add_argument("--size", type=size, nargs="+", default=[], metavar="N=3")
    for command in (seeds, workloads):
        command.add_argument("--minute", action=argparse.BooleanOptionalAction, help="grains")
        command.add_argument("--deterministic", action=argparse.BooleanOptionalAction)
        command.add_argument("--trace", action="store_true", help="print tracebacks")
    for command in (seeds, compiling):
        command.add_argument("--source", action="store_true", help="print the kernels")
    for command, run in (
        (seeds, run_programs),
        (workloads, run_workloads),
        (compiling, run_compile),
    ):
        command.set_defaults(run=run)
    return parser.parse_args()


if __name__ == "__main__":
    options = parse_options()
    sys.exit(options.run(options))
