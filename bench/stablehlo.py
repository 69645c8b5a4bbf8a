"""Times the StableHLO route against the same ops composed by hand, both under `jax.jit`.

Run it with `./dev python -m bench.stablehlo [WORKLOAD...]`.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import opwright as ow
from bench.runners.on_jax import FORMULAS, entry_for
from workloads.catalogue import Workload, all_workloads

ROUNDS = 7


def medians(calls: Sequence[Callable[[], Any]]) -> list[float]:
    """In milliseconds, from alternating rounds. The first round compiles, and is left out."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS + 1):
        for call, own in zip(calls, times):
            start = time.perf_counter()
            call()
            own.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in times]


def row_of(workload: Workload) -> str:
    problem, cotangent = workload.build()

    def lowered(*arrays: Any) -> Any:
        results = getattr(ow.ops, workload.op)(
            **dict(zip(problem.inputs, arrays)), **workload.attributes
        )
        return results[0] if isinstance(results, tuple) else results

    arrays = list(problem.inputs.values())
    entries = [
        entry_for(f, arrays, cotangent, "jax") for f in (lowered, FORMULAS[workload.formula])
    ]
    cells = []
    for phase in ("forward", "training"):
        ours, by_hand = medians([entry.calls[phase] for entry in entries])
        cells.append(f"{ours:.1f} / {by_hand:.1f} = {ours / by_hand:.2f}")
    return f"| `{workload.name}` | {' | '.join(cells)} |"


def main() -> None:
    os.environ["OPWRIGHT_ROUTE"] = "stablehlo"
    first_of_each_op: dict[str, Workload] = {}
    for workload in all_workloads():
        if workload.op in ow.ops.__all__:
            first_of_each_op.setdefault(workload.op, workload)
    print("| Workload | Forward: ours / by hand (ms) | Training |\n|---|---|---|")
    for workload in first_of_each_op.values():
        if workload.name in sys.argv[1:] or not sys.argv[1:]:
            print(row_of(workload), flush=True)


if __name__ == "__main__":
    main()
