"""Runs a range of seeds, each in a process of its own, so that a crash or a hang is a finding."""

import argparse
import collections
import math
import multiprocessing
import os
import pathlib
import pickle
import sys
import time

import numpy as np

from .cases import arguments_of, cases_of
from .checks import ENGINES, Disagreement, check_case
from .generator import FAMILIES, family_of, generate
from .shrink import shrink

SECONDS_FOR_A_CASE = 120


def first_failure(program, cases, engines):
    """The case that fails, the check and the message; or None."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=_report, args=(sender, program, cases, engines)
    )
    child.start()
    sender.close()
    try:
        for case in cases:
            if not receiver.poll(SECONDS_FOR_A_CASE):
                return case, "hang", f"no answer in {SECONDS_FOR_A_CASE} s"
            try:
                if failure := receiver.recv():
                    return case, *failure
            except EOFError:
                child.join()
                return case, "crash", f"the process ended with status {child.exitcode}"
        return None
    finally:
        child.kill()
        child.join()


def _report(sender, program, cases, engines):
    for case in cases:
        try:
            check_case(program, case, engines)
            sender.send(None)
        except Disagreement as failure:
            sender.send((failure.check, str(failure)))
        except Exception as error:
            sender.send(("fault in the checks", repr(error)))


def describe(program, case, message):
    lines = [f"==== seed {program.seed}, {case}", message, "", program.text]
    for name, value in arguments_of(program, case).items():
        if not isinstance(value, np.ndarray):
            lines.append(f"{name} = {value!r}")
            continue
        strides = "" if value.flags.c_contiguous else f", strides {value.strides}"
        elements = f" = {value.tolist()}" if value.size <= 24 else ""
        lines.append(f"{name}: {value.dtype}{list(value.shape)}{strides}{elements}")
    return "\n".join(lines)


def shrunk(program, case, check, engines):
    def still_fails(program, case):
        failure = first_failure(program, [case], engines)
        return failure is not None and failure[1] == check

    return shrink(program, case, still_fails)


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.random_programs", description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("stop", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--interpreted", action="store_true", help="compile nothing: much faster")
    parser.add_argument("--family", choices=sorted(set(FAMILIES)), help="skip the others")
    parser.add_argument("--cases", nargs="+", help="of small, smooth, edge, tails and large")
    parser.add_argument("--seconds", type=float, default=math.inf, help="start no seed after this")
    parser.add_argument("--shrink", type=int, default=1, help="how many failures of each check")
    parser.add_argument("--save", type=pathlib.Path, help="a folder for the failures")
    parser.add_argument("--replay", type=pathlib.Path, nargs="+", help="failures that were saved")
    return parser.parse_args()


def trials(options):
    for path in options.replay or []:
        program, case = pickle.loads(path.read_bytes())
        yield program, [case]
    if not options.replay:
        seeds = range(options.first, options.stop or options.first + 1)
        for program in (generate(s) for s in seeds if options.family in (None, family_of(s))):
            yield program, [c for c in cases_of(program) if c.name in (options.cases or [c.name])]


def main():
    options = parse_options()
    os.environ.setdefault("OPWRIGHT_GUARD_PAGES", "1")
    engines = ENGINES[:1] if options.interpreted else ENGINES
    failures, passed = collections.defaultdict(list), 0
    deadline = time.monotonic() + options.seconds
    for program, cases in trials(options):
        if time.monotonic() > deadline:
            print(f"stopped before seed {program.seed}")
            break
        failure = first_failure(program, cases, engines)
        if failure is None:
            passed += 1
            continue
        case, check, message = failure
        failures[check].append(program.seed)
        if len(failures[check]) <= options.shrink and check != "hang" and not options.replay:
            program, case = shrunk(program, case, check, engines)
            message = (first_failure(program, [case], engines) or failure)[2]
        print(describe(program, case, message), end="\n\n", flush=True)
        if options.save:
            options.save.mkdir(parents=True, exist_ok=True)
            (options.save / f"{program.seed}.pickle").write_bytes(pickle.dumps((program, case)))
    for check, seeds in failures.items():
        print(f"{check}: seeds {seeds}")
    print(f"{passed} passed, {sum(map(len, failures.values()))} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
