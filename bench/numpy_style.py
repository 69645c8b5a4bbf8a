"""Times functions that were written for NumPy or Numba: under `ow.op`, under Numba with
`parallel=True`, and as they are where Numba refuses them. Arguments choose some by name."""

import statistics
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

import opwright as ow
from bench.measure import REST_SECONDS
from workloads import numpy_style

ROUNDS = 5


def peer_of(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[str, Any]:
    compiled = numba.njit(parallel=True)(function)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled(*arguments)
    except numba.NumbaError:
        return "NumPy", function
    return "Numba", compiled


def best_seconds(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float:
    time.sleep(REST_SECONDS)  # The other's threads go to sleep.
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        function(*arguments)
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def agree(ours: Any, theirs: Any) -> bool:
    pairs = zip(ours, theirs) if isinstance(ours, tuple) else [(ours, theirs)]
    return all(np.isclose(a, b, 1e-3, 1e-3).mean() > 0.999 for a, b in pairs)


def main(names: list[str]) -> None:
    ratios = []
    print("| Function | opwright, ms | Peer | Peer, ms | Ratio |\n|---|---:|---|---:|---:|")
    for function, arguments in numpy_style.calls(is_small=False).items():
        if names and function.__name__ not in names:
            continue
        op = ow.op(function)
        try:
            results = op(*arguments)
        except ow.CompileError:
            print(f"| `{function.__name__}` | refused | | | |")
            continue
        name, peer = peer_of(function, arguments)
        note = "" if agree(results, peer(*arguments)) else ", which disagrees"
        rounds = [[best_seconds(f, arguments) for f in (op, peer)] for _ in range(ROUNDS)]
        ours, theirs = (1000 * statistics.median(times) for times in zip(*rounds))
        ratios.append(theirs / ours)
        row = f"`{function.__name__}` | {ours:.2f} | {name}{note} | {theirs:.2f} | {ratios[-1]:.2f}"
        print(f"| {row} |", flush=True)
    print(f"\nThe geometric mean of the ratios is {statistics.geometric_mean(ratios):.2f}.")


if __name__ == "__main__":
    main(sys.argv[1:])
