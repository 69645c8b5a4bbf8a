"""Measures the machine's two limits: its rate of multiply-adds, and its rate of copying."""

import ctypes
import os
import platform
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from workloads.problem import Work

# Well past the last-level cache.
COPY_BYTES = 256 << 20


@dataclass(frozen=True)
class Machine:
    name: str
    threads: int
    flops_per_second: float
    # Reads and writes both count.
    bytes_per_second: float

    def least_seconds(self, work: Work) -> float:
        """The time that the arithmetic takes, or to move each array once, whichever is longer."""
        return max(work.flops / self.flops_per_second, work.moved_bytes / self.bytes_per_second)


def best_rate(work: Callable[[int], int], threads: int, trials: int) -> float:
    """`work(thread)` releases the interpreter's lock, and returns how much it did."""
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(trials):
            start = time.perf_counter()
            rates.append(sum(pool.map(work, range(threads))) / (time.perf_counter() - start))
    return max(rates)


def multiply_add_rate(threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        library, source = f"{folder}/peak.so", Path(__file__).with_name("peak.c")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", library], check=True)
        spin = ctypes.CDLL(library).spin
    spin.argtypes, spin.restype = [ctypes.c_long], ctypes.c_long
    return best_rate(lambda _: int(spin(10_000_000)), threads, trials=15)


def copy_rate(threads: int) -> float:
    source, destination = np.ones((2, threads, COPY_BYTES // threads), np.uint8)

    def copy(thread: int) -> int:
        np.copyto(destination[thread], source[thread])
        return 2 * COPY_BYTES // threads

    return best_rate(copy, threads, trials=10)


def measure_machine(threads: int) -> Machine:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = model[1] if model else platform.machine()
    return Machine(name, threads, multiply_add_rate(threads), copy_rate(threads))


def busy_seconds() -> float:
    """The time so far that our CPUs spent on any process, or lost to another virtual machine."""
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    ticks = 0
    for name, *columns in map(str.split, Path("/proc/stat").read_text().splitlines()):
        if name in ours:
            user, nice, system, _idle, _waiting, hard, soft, stolen = map(int, columns[:8])
            ticks += user + nice + system + hard + soft + stolen
    return ticks / os.sysconf("SC_CLK_TCK")
