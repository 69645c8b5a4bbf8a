"""The long runs: the tests that `./dev test` leaves out, and then random programs on new seeds.

The tests get at most half of the time. A program that fails is shrunk.
"""

import argparse
import math
import random
import subprocess
import sys
import time

from . import suites

TESTS_SHARE = {None: 0.5, "tests": 1, "programs": 0}


def run_tests(deadline):
    with suites.shared_kernels() as kernels:
        options = [f"--kernels={kernels}", f"--deadline={deadline}"]
        long = suites.with_options(suites.long_suites(), *options)
        # So that runs which are too short for all the tests do not all take the same ones.
        random.shuffle(long)
        return suites.run(long, may_be_empty=True, deadline=deadline)


def run_programs(minutes, first_seed):
    def passes(share, *words):
        command = [sys.executable, "-m", *words, seed, "--minutes", f"{share * minutes:g}"]
        return subprocess.call(command, cwd=suites.ROOT) == 0

    seed = str(int(time.time()) * 1000 if first_seed is None else first_seed)
    outcomes = [
        passes(0.5, "tests.random_programs"),
        passes(0.15, "tests.random_programs", "--decomposed"),
        passes(0.15, "tests.gpu", "programs"),
        passes(0.2, "tests.random_programs.routes"),
    ]
    return all(outcomes)


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("minutes", type=float, nargs="?", default=60, help="default: 60")
    parser.add_argument("--only", choices=["tests", "programs"], help="give one part all the time")
    parser.add_argument("--first-seed", type=int, help="to repeat a run of random programs")
    options = parser.parse_args()
    if not 0 < options.minutes < math.inf:
        parser.error("the minutes must be a positive number")

    start, passed = time.time(), True
    for_tests = TESTS_SHARE[options.only] * options.minutes
    if options.only != "programs":
        passed = run_tests(start + 60 * for_tests)
    if options.only != "tests":
        spent = min((time.time() - start) / 60, for_tests)
        passed &= run_programs(options.minutes - spent, options.first_seed)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
