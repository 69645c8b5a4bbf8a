"""Runs the tests as suites side by side, one process to a core. `./dev test` calls this.

A process holds one framework: their libraries clash, and Keras picks its back end once.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
PROGRAMS = "tests/random_programs/test_random_programs.py"
NO_TESTS_COLLECTED = 5
# The suites share the cores, and threads that spin would starve each other.
NO_SPINNING = {"OMP_WAIT_POLICY": "passive", "OPENBLAS_NUM_THREADS": "1"}


class Suite(NamedTuple):
    name: str
    command: list[str]
    environment: dict[str, str]


class Outcome(NamedTuple):
    status: int
    output: str
    seconds: float
    cpu_seconds: float
    was_cut_short: bool


def pytest_suite(name, *arguments, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--durations=15"]
    return Suite(name, [*command, "--durations-min=1", *arguments], environment)


def framework_suites():
    return [
        *(
            pytest_suite(name, f"tests/frameworks/{name}")
            for name in ("torch", "tensorflow", "jax")
        ),
        *(
            pytest_suite(f"keras on {backend}", "tests/frameworks/keras", KERAS_BACKEND=backend)
            for backend in ("tensorflow", "jax", "torch")
        ),
    ]


def python_suites():
    """Every pytest test but those of packaging. Long suites come first, to even out the cores."""
    named = [
        pytest_suite("ops", "tests/ops", "--ignore=tests/ops/tensorflow"),
        pytest_suite("compiler", "tests/compiler", "tests/random_programs"),
        *framework_suites(),
        pytest_suite("stablehlo", "tests/stablehlo"),
        pytest_suite("gpu", "tests/gpu"),
        pytest_suite("ops against tensorflow", "tests/ops/tensorflow"),
    ]
    taken = {word for suite in named for word in suite.command if word.startswith("tests/")}
    ignored = [f"--ignore={path}" for path in sorted({*taken, "tests/package"})]
    return [pytest_suite("the rest", "tests", *ignored), *named, *rerun_suites()]


def rerun_suites():
    """Some tests again, with the compiler set for other targets and costs than this CPU's own."""
    schedules = "tests/compiler/test_schedules.py"
    programs = [
        f"{PROGRAMS}::test_every_engine_agrees_in_a_corner",
        "tests/random_programs/test_hooks.py",
    ]
    programs.append("tests/compiler/test_spellings.py::test_small_sizes_and_odd_numbers")
    any_costs = [*programs, "tests/stablehlo/test_stablehlo_products.py"]
    return [
        pytest_suite("minute grains", *programs, OPWRIGHT_MINUTE_GRAINS="1"),
        pytest_suite("random estimates", *any_costs, OPWRIGHT_RANDOM_ESTIMATES="1"),
        pytest_suite("baseline vectors", schedules, OPWRIGHT_CPU="baseline"),
        pytest_suite("avx2 vectors", schedules, OPWRIGHT_CPU="avx2"),
        pytest_suite("cheap masks", schedules, OPWRIGHT_CHEAP_MASKS="1"),
    ]


def long_suites():
    """For `./dev soak`: the marked tests of the suites above, and one long rerun."""
    paths = [
        f"{PROGRAMS}::test_every_engine_agrees",
        "tests/ops/test_deform_conv.py",
        "tests/compiler/test_naive_ops.py",
    ]
    return [
        *with_options(python_suites(), "-m", "soak"),
        pytest_suite("minute grains, long", *paths, OPWRIGHT_MINUTE_GRAINS="1"),
        pytest_suite("random estimates, long", *paths, OPWRIGHT_RANDOM_ESTIMATES="2"),
    ]


def native_suites(build, kernels):
    maven = ["mvn", "--batch-mode", "--no-transfer-progress", "-f", "java/pom.xml", "verify"]
    # Java's expected values come from the Python package.
    maven += [f"-Dopwright.build={build}", f"-Dopwright.python={sys.executable}"]
    ctest = ["ctest", "--test-dir", build, "--output-on-failure", "--no-tests=error"]
    return [Suite("java", maven, {"OPWRIGHT_CACHE_DIR": kernels}), Suite("ctest", ctest, {})]


def with_options(suites, *options):
    return [suite._replace(command=[*suite.command, *options]) for suite in suites]


def shared_kernels():
    """A kernel cache that lasts for one run, so that no run relies on an earlier one."""
    return tempfile.TemporaryDirectory(prefix="opwright-kernels-")


def run_suite(suite, deadline):
    start = time.time()
    if start > deadline:
        return Outcome(0, "", 0, 0, True)
    environment = os.environ | NO_SPINNING | suite.environment
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        streams = dict(stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        process = subprocess.Popen(suite.command, cwd=ROOT, env=environment, **streams)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        end, cpu_seconds = time.time(), usage.ru_utime + usage.ru_stime
        return Outcome(process.returncode, output.read(), end - start, cpu_seconds, end > deadline)


def run(suites, *, may_be_empty=False, deadline=math.inf):
    """Prints each suite's output when it ends and then a table, and says whether none failed."""
    accepted = {0, NO_TESTS_COLLECTED} if may_be_empty else {0}
    print("running", ", ".join(suite.name for suite in suites), flush=True)
    start, pool = time.time(), ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        names = {pool.submit(run_suite, suite, deadline): suite.name for suite in suites}
        for future in as_completed(names):
            if output := future.result().output:
                print(f"\n==== {names[future]}\n{output}", end="", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)

    outcomes = {name: future.result() for future, name in names.items()}
    print(f"\n{'suite':24}{'seconds':>8}{'of CPU':>8}")
    for name, outcome in outcomes.items():
        verdict = "ran out of time" if outcome.was_cut_short else "passed"
        if outcome.status == NO_TESTS_COLLECTED:
            verdict = "had no tests"
        if outcome.status not in accepted:
            verdict = f"FAILED, with status {outcome.status}"
        print(f"{name:24}{outcome.seconds:8.0f}{outcome.cpu_seconds:8.0f}  {verdict}")
    cpu_seconds = sum(outcome.cpu_seconds for outcome in outcomes.values())
    print(f"{'all':24}{time.time() - start:8.0f}{cpu_seconds:8.0f}", flush=True)
    statuses = {outcome.status for outcome in outcomes.values()}
    return 0 in statuses and statuses <= accepted


def print_versions():
    packages = ["numpy", "torch", "jax", "tensorflow", "keras"]
    found = [f"{package} {metadata.version(package)}" for package in packages]
    print(f"Python {sys.version.split()[0]}", *found, sep=", ")


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to pytest.")
    kinds = parser.add_subparsers(dest="kind", required=True)
    kinds.add_parser("all").add_argument("--build", required=True)
    kinds.add_parser("versions", help="what depends on the release of a framework or of Python")
    options, for_pytest = parser.parse_known_args()
    print_versions()
    with shared_kernels() as kernels:
        common = ["-m", "not soak", f"--kernels={kernels}", *for_pytest]
        if options.kind == "all":
            suites = [
                *native_suites(options.build, kernels),
                *with_options(python_suites(), *common),
            ]
        else:
            language = pytest_suite("python", "tests/language", "tests/api")
            suites = with_options([*framework_suites(), language], *common)
        return 0 if run(suites, may_be_empty=bool(for_pytest)) else 1


if __name__ == "__main__":
    sys.exit(main())
