"""A long-lived process for each contestant, since some frameworks cannot share one."""

import importlib
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from bench.runners import Entry
from workloads.problem import Array, Workload

OURS = "opwright"
RUNNERS = {
    OURS: "on_opwright",
    "torch": "on_torch",
    "torch.compile": "on_torch",
    "jax": "on_jax",
    "tf": "on_tensorflow",
    "tf.xla": "on_tensorflow",
    "scipy": "on_scipy",
}
PEERS = [name for name in RUNNERS if name != OURS]
TURN_SECONDS = 0.05

T = TypeVar("T")


class Worker:
    def __init__(self, name: str) -> None:
        self.name = name
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def ask(self, function: Callable[..., T], *arguments: Any) -> T:
        """Calls one of the functions below in the worker's process."""
        return self._process.submit(function, *arguments).result()

    def close(self) -> None:
        self._process.shutdown()


@dataclass(frozen=True)
class FirstCall:
    seconds: float
    results: list[Array]


# In a worker, its ways to compute the current workload.
entries: list[Entry] = []


def runner(name: str) -> ModuleType:
    return importlib.import_module(f"bench.runners.{RUNNERS[name]}")


def load(workload: Workload, name: str) -> int:
    """Returns how many ways the contestant has to compute the workload."""
    entries.clear()
    entries.extend(runner(name).entries(workload, name))
    return len(entries)


def load_side_by_side(workloads: list[Workload]) -> None:
    """Makes each workload, as we compute it, the entry at its own index."""
    entries.clear()
    entries.extend(runner(OURS).entries(workload, OURS)[0] for workload in workloads)


def cache_kernels_in(folder: str) -> None:
    os.environ["OPWRIGHT_CACHE_DIR"] = folder


def first_call(index: int, mode: str) -> FirstCall:
    start = time.perf_counter()
    results = entries[index].calls[mode]()
    return FirstCall(time.perf_counter() - start, [entries[index].to_numpy(r) for r in results])


def take_turn(index: int, mode: str) -> float:
    """The median time of the calls that fit in a turn. Each frees its results on the clock."""
    call = entries[index].calls[mode]
    times: list[float] = []
    deadline = time.perf_counter() + TURN_SECONDS
    while (start := time.perf_counter()) < deadline or not times:
        call()
        times.append(time.perf_counter() - start)
    # The first call finds the threads asleep and the caches cold.
    return statistics.median(times[1:] or times)


def take_turn_on_one_thread(index: int, mode: str) -> float:
    import opwright as ow

    threads = ow.get_num_threads()
    ow.set_num_threads(1)
    seconds = take_turn(index, mode)
    ow.set_num_threads(threads)
    return seconds


def peak_scratch_bytes(index: int, mode: str) -> int:
    import opwright as ow

    ow.stats(reset_peak=True)
    entries[index].calls[mode]()
    return ow.stats().peak_scratch_bytes


def footprint_bytes(index: int, mode: str) -> int:
    """All that a call allocates: its scratch and its results."""
    results = entries[index].calls[mode]()
    return peak_scratch_bytes(index, mode) + sum(int(result.nbytes) for result in results)


def compilation_count() -> int:
    import opwright as ow

    return ow.stats().compilations


def explain(workload: Workload) -> str:
    from workloads import ops

    problem, _ = workload.build()
    named: dict[str, Any] = {**problem.inputs, **problem.numbers, **workload.attributes}
    return ops.find(workload.op).explain(**named)


def thread_count() -> int:
    import opwright as ow

    return ow.get_num_threads()


def call_overhead() -> float:
    """The seconds that a call on tiny arrays takes."""
    import opwright as ow

    matmul, tiny = ow.ops.matmul, np.ones((2, 2), np.float32)
    times = []
    for _ in range(21):
        start = time.perf_counter()
        for _ in range(1000):
            matmul(tiny, tiny)
        times.append((time.perf_counter() - start) / 1000)
    return statistics.median(times)
