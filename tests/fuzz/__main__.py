"""Runs the fuzzers and the random programs on a build with sanitizers. `./dev fuzz` calls it."""

import argparse
import keyword
import os
import random
import re
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# Each one's share of the time.
SHARES = {"source": 0.15, "bound_op": 0.1, "npy": 0.05, "compiler": 0.35, "programs": 0.35}
EXTREMES = ["2**31", "2**62", "-2**63", "1e308", "[::-1]", "[None]", "[...]", "-1"]


def write_dictionary(path):
    """Python's keywords, and every name that the manual of the language has in code."""
    spans = re.findall(r"`([^`\n]+)`", (ROOT / "docs/language.md").read_text())
    names = {name for span in spans for name in re.findall(r"[A-Za-z_]\w+", span)}
    path.write_text("".join(f'"{w}"\n' for w in sorted({*names, *keyword.kwlist, *EXTREMES})))


def run_fuzzer(name, build, seconds, seed):
    folder = build / "fuzz"
    corpus = folder / name
    corpus.mkdir(parents=True, exist_ok=True)
    write_dictionary(folder / "words")
    more = [ROOT / "ops", ROOT / "workloads/ops"] if name == "source" else []
    options = {
        "max_total_time": seconds,
        "seed": seed,
        "max_len": 4096 if name == "source" else 1024,
        "timeout": 120,
        "dict": folder / "words",
        "artifact_prefix": folder / f"{name}-",
        # A size that cannot be allocated is an error of the op's, and no fault of ours.
        "malloc_limit_mb": 1 << 20,
        "rss_limit_mb": 4096,
    }
    command = [build / "tests/fuzz" / f"fuzz_{name}", corpus, HERE / "inputs" / name, *more]
    return subprocess.call([*command, *(f"-{key}={value}" for key, value in options.items())])


def run_programs(build, compiler, seconds, seed):
    """Python has no sanitizer of its own, so the runtime goes in first, and it leaks by design."""
    ask = [compiler, "-print-file-name=libclang_rt.asan-" + os.uname().machine + ".so"]
    environment = os.environ | {
        "LD_PRELOAD": subprocess.check_output(ask, text=True).strip() + " libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
        "PYTHONPATH": str(build / "python"),
    }
    seeds = [str(seed), str(seed + 10**6), "--minutes", str(seconds / 60)]
    # Under the sanitizers, the interpreter takes minutes on a large case.
    seeds += ["--cases", "small", "smooth", "edge", "tails"]
    command = [sys.executable, "-m", "tests.random_programs", *seeds, "--save", build / "fuzz"]
    return subprocess.call(command, cwd=ROOT, env=environment)


def main():
    parser = argparse.ArgumentParser("./dev fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(SHARES)}; by default, all")
    parser.add_argument("--minutes", type=float, default=30, help="for all of them together")
    parser.add_argument("--seed", type=int, default=random.randrange(1, 10**9))
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--compiler", required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    targets = options.targets or list(SHARES)
    if unknown := set(targets) - set(SHARES):
        parser.error(f"there is no target {min(unknown)!r}")

    os.environ.update(OPWRIGHT_CACHE_DIR="", OPWRIGHT_GUARD_PAGES="1")
    os.environ.setdefault("ASAN_OPTIONS", "allocator_may_return_null=1")
    build, failed = options.build.resolve(), []
    for name in targets:
        share = SHARES[name] / sum(SHARES[other] for other in targets)
        seconds = max(1, round(60 * options.minutes * share))
        print(f"==== {name}, for {seconds} s from seed {options.seed}", flush=True)
        if name == "programs":
            status = run_programs(build, options.compiler, seconds, options.seed)
        else:
            status = run_fuzzer(name, build, seconds, options.seed)
        failed += [name] if status else []
    print(f"faults in {', '.join(failed)}: see {build}/fuzz" if failed else "no faults")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
