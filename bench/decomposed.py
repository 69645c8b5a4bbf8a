"""Times PyTorch's decomposed route against the same ops composed by hand, and weighs their memory.

Run it with `./dev python -m bench.decomposed [WORKLOAD...]`. Of several ways to compose an op, the
fastest is the peer. Memory is the peak of all that a call allocates, its results included.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from bench.measure import agree
from bench.runners import Entry, Formula, on_torch
from opwright.torch import with_sparse_gradient
from workloads import ops
from workloads.catalogue import Workload, all_workloads, main_workloads

MODES = ("forward", "training")


def embedding_bag(table: Tensor, ids: Tensor, splits: Tensor, weights: Tensor) -> Tensor:
    bags = torch.repeat_interleave(splits.diff(), output_size=len(ids))
    terms = table.index_select(0, ids) * weights[:, None]
    return table.new_zeros(len(splits) - 1, table.shape[1]).index_add_(0, bags, terms)


def batch_norm(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    centred = x - x.mean((0, 1, 2))
    return centred * (scale * torch.rsqrt(centred.square().mean((0, 1, 2)) + 1e-3)) + offset


def cross_entropy(labels: Tensor, logits: Tensor) -> Tensor:
    return logits.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]


# The benchmark's peer for each of these is one kernel, which PyTorch has for just that op.
COMPOSED: dict[str, Formula] = {
    "embedding_bag": embedding_bag,
    "batch_norm": batch_norm,
    "cross_entropy": cross_entropy,
}


def medians(calls: Sequence[Callable[[], Any]], rounds: int, clock: Any) -> list[float]:
    """In milliseconds, from alternating rounds."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times):
            start = clock()
            call()
            own.append(1e3 * (clock() - start))
    return list(map(statistics.median, times))


def peak_megabytes(call: Callable[[], Any]) -> float:
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())]
    return float(max(itertools.accumulate(changes)) / 1e6)


def entry_of(workload: Workload) -> Entry:
    problem, cotangent = workload.build()
    op = ops.find(workload.op)
    function = with_sparse_gradient(op, workload.sparse) if workload.sparse else op
    call = partial(function, **problem.numbers, **workload.attributes)

    def first_result(*tensors: Any) -> Any:
        results = call(*tensors)
        return results[0] if isinstance(results, tuple) else results

    return on_torch.entry_for(first_result, list(problem.inputs.values()), cotangent, "torch")


def rows_of(workload: Workload, rounds: int, clock: Any) -> Iterator[str]:
    ours, peers = entry_of(workload), on_torch.entries(workload, "torch")
    name = f"`{workload.name}`"
    if workload.formula in COMPOSED and not workload.layout:
        problem, cotangent = workload.build()
        arrays = list(problem.inputs.values())
        by_hand = on_torch.entry_for(COMPOSED[workload.formula], arrays, cotangent, "torch")
        yield row_of(name, [ours, by_hand], rounds, clock)
        name += ", against PyTorch's own kernel"
    yield row_of(name, [ours, *peers], rounds, clock)


def row_of(name: str, entries: Sequence[Entry], rounds: int, clock: Any) -> str:
    cells = []
    for mode in MODES:
        calls = [entry.calls[mode] for entry in entries]
        ours, *theirs = [list(map(e.to_numpy, call())) for e, call in zip(entries, calls)]
        if not all(agree(ours, results) for results in theirs):
            raise SystemExit(f"the results of {name} differ in {mode}")
        own, *others = medians(calls, rounds, clock)
        peer = calls[1 + others.index(min(others))]
        for a, b in [(own, min(others)), (peak_megabytes(calls[0]), peak_megabytes(peer))]:
            cells.append(f"{a:.1f} / {b:.1f} = {a / b:.2f}")
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.decomposed", description=__doc__)
    parser.add_argument("workloads", nargs="*", help="by default, the main ones")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--one-thread", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    os.environ["OPWRIGHT_ROUTE"] = "decomposed"
    os.environ.setdefault("KINETO_LOG_LEVEL", "99")
    if options.one_thread:
        torch.set_num_threads(1)
    clock = time.process_time if options.one_thread else time.perf_counter
    named = {workload.name: workload for workload in all_workloads()}
    print("| Workload | Forward: ours / by hand (ms) | (MB) | Training (ms) | (MB) |")
    print("|---|---|---|---|---|")
    for workload in [named[name] for name in options.workloads] or main_workloads():
        print(*rows_of(workload, options.rounds, clock), sep="\n", flush=True)


if __name__ == "__main__":
    main()
