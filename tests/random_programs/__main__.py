"""Runs a range of seeds, and shrinks what fails."""

import argparse
import collections
import itertools
import math
import os
import pathlib
import pickle
import random
import sys
import time

import numpy as np

from .cases import arguments_of, cases_of
from .checks import ENGINES
from .corners import CORNERS
from .generator import FAMILIES, corner_of, family_of, generate
from .shrink import shrink
from .worker import Worker


def describe(program, case, message):
    lines = [f"==== seed {program.seed} of {program.family}, {case}", message, "", program.text]
    for name, value in arguments_of(program, case).items():
        if not isinstance(value, np.ndarray):
            lines.append(f"{name} = {value!r}")
            continue
        strides = "" if value.flags.c_contiguous else f", strides {value.strides}"
        elements = f" = {value.tolist()}" if value.size <= 24 else ""
        lines.append(f"{name}: {value.dtype}{list(value.shape)}{strides}{elements}")
    return "\n".join(lines)


def shrunk(program, case, check, worker):
    def still_fails(program, case):
        failure = worker.first_failure(program, [case])
        return failure is not None and failure[1] == check

    return shrink(program, case, still_fails)


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.random_programs", description=__doc__)
    parser.add_argument("first", type=int, nargs="?", help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--minutes", type=float, help="go on to further seeds for this long")
    parser.add_argument("--first-seed", type=int, help="with --minutes; by default, a new one")
    parser.add_argument("--interpreted", action="store_true", help="compile nothing: much faster")
    parser.add_argument("--decomposed", action="store_true", help="run them as PyTorch's own ops")
    families = [*sorted(set(FAMILIES)), "state", *CORNERS]
    parser.add_argument("--family", choices=families, help="in place of each seed's own three")
    parser.add_argument("--cases", nargs="+", help="of small, smooth, edge, tails, large, relaid")
    parser.add_argument("--draw", type=int, help="run only so many of each program's cases")
    parser.add_argument("--shrink", type=int, default=1, help="how many failures of each check")
    parser.add_argument("--save", type=pathlib.Path, help="a folder for the failures")
    parser.add_argument("--replay", type=pathlib.Path, nargs="+", help="failures that were saved")
    return parser.parse_args()


def trials(options):
    for path in options.replay or []:
        program, case = pickle.loads(path.read_bytes())
        yield program, [case]
    if not options.replay:
        for seed in seeds_of(options):
            for family in (
                [options.family] if options.family else [family_of(seed), corner_of(seed), "state"]
            ):
                program = generate(seed, family)
                yield program, chosen_cases(program, options)


def seeds_of(options):
    given = options.first if options.first_seed is None else options.first_seed
    first = int(time.time()) * 1000 if given is None else given
    print(f"from seed {first}", flush=True)
    if options.stop is None and options.minutes is not None:
        return itertools.count(first)
    return range(first, options.stop or first + 1)


def chosen_cases(program, options):
    cases = [case for case in cases_of(program) if case.name in (options.cases or [case.name])]
    cases = [
        case
        for case in cases
        if case.values != "rough" or not (options.interpreted or options.decomposed)
    ]
    count = min(options.draw or len(cases), len(cases))
    return [cases[i] for i in sorted(random.Random(program.seed).sample(range(len(cases)), count))]


def engines_of(options):
    if options.decomposed:
        from . import decomposed

        return decomposed.ENGINES
    return ENGINES[:1] if options.interpreted else ENGINES


def summarise(passed, failures):
    """Prints the seeds that failed each check, and the counts. Returns whether any failed."""
    for check, seeds in failures.items():
        print(f"{check}: seeds {', '.join(seeds)}")
    print(f"{passed} passed, {sum(map(len, failures.values()))} failed")
    return bool(failures)


def main():
    options = parse_options()
    os.environ.setdefault("OPWRIGHT_GUARD_PAGES", "1")
    worker = Worker(engines_of(options))
    failures, passed = collections.defaultdict(list), 0
    deadline = time.monotonic() + 60 * (options.minutes or math.inf)
    for program, cases in trials(options):
        if time.monotonic() > deadline:
            print(f"stopped before seed {program.seed}")
            break
        failure = worker.first_failure(program, cases)
        if failure is None:
            passed += 1
            continue
        case, check, message = failure
        failures[check].append(f"{program.seed} of {program.family}")
        if len(failures[check]) <= options.shrink and check != "hang" and not options.replay:
            program, case = shrunk(program, case, check, worker)
            message = (worker.first_failure(program, [case]) or failure)[2]
        print(describe(program, case, message), end="\n\n", flush=True)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{program.seed}-{program.family}.pickle").write_bytes(
                pickle.dumps((program, case))
            )
    worker.stop()
    return summarise(passed, failures)


if __name__ == "__main__":
    sys.exit(main())
