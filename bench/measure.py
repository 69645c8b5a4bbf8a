"""Checks that the contestants agree, and then times them in alternating rounds."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from bench import worker
from bench.machine import busy_seconds
from bench.worker import OURS, Worker
from workloads.problem import Array, Work, Workload

# Of the largest magnitude in the array.
TOLERANCE = 1e-3
# For the last contestant's threads to stop spinning.
REST_SECONDS = 0.03
# After so many rounds, a peer drops out if its best time is so many times the fastest's median.
HOPELESS_FACTORS = {1: 6, 2: 2.5, 3: 1.5}
ONE_THREAD = "opwright on one thread"


@dataclass
class Measurement:
    workload: Workload
    mode: str
    # Medians, each of a contestant's fastest way.
    seconds: dict[str, float] = field(default_factory=dict)
    work: Work = field(default_factory=Work)
    # None if an earlier workload had compiled its kernels.
    first_call_seconds: float | None = None
    scratch_bytes: int = 0
    # The peers whose results are not ours.
    disagreeing: list[str] = field(default_factory=list)
    # The share of the CPUs' time that went to other programs during the rounds.
    disturbance: float = 0

    def fastest_peer(self) -> str | None:
        peers = [name for name in self.seconds if name in worker.PEERS]
        return min(peers, key=self.seconds.__getitem__, default=None)

    def ratio(self) -> float | None:
        """How many times as fast as the fastest peer we are, where all agree."""
        fastest = self.fastest_peer()
        if fastest is None or self.disagreeing:
            return None
        return self.seconds[fastest] / self.seconds[OURS]

    def thread_gain(self) -> float:
        return self.seconds[ONE_THREAD] / self.seconds[OURS]


@dataclass
class Contestant:
    name: str
    process: Worker
    index: int
    mode: str
    turn: Callable[[int, str], float] = worker.take_turn
    times: list[float] = field(default_factory=list)


def agree(ours: list[Array], theirs: list[Array]) -> bool:
    def bound(b: Array) -> float:
        return TOLERANCE * float(np.abs(b).max()) if b.dtype.kind == "f" else 0

    return len(ours) == len(theirs) and all(
        a.shape == b.shape and np.abs(a - b).max() <= bound(b) for a, b in zip(ours, theirs)
    )


def admit(peers: list[Contestant], expected: list[Array], into: Measurement) -> list[Contestant]:
    """Those that can run the workload. One that disagrees with us is recorded."""
    admitted = []
    for peer in peers:
        try:
            results = peer.process.ask(worker.first_call, peer.index, peer.mode).results
        except Exception as error:
            print(f"  {peer.name} cannot run it: {error!r:.300}", file=sys.stderr)
            continue
        admitted.append(peer)
        if not agree(expected, results):
            into.disagreeing.append(peer.name)
    return admitted


def seconds_of_others(processes: set[Worker]) -> float:
    own = time.process_time() + sum(process.ask(time.process_time) for process in processes)
    return busy_seconds() - own


def run_rounds(contestants: list[Contestant], rounds: int) -> float:
    """Returns the share of the CPUs' time that other programs took meanwhile."""
    processes = {c.process for c in contestants}
    start, others = time.perf_counter(), seconds_of_others(processes)
    peers = [c for c in contestants if c.name in worker.PEERS]
    for done in range(rounds):
        if done in HOPELESS_FACTORS and peers:
            limit = HOPELESS_FACTORS[done] * min(statistics.median(peer.times) for peer in peers)
            contestants = [c for c in contestants if c not in peers or min(c.times) < limit]
        for before, c in pairwise([contestants[-1], *contestants]):
            time.sleep(0 if c.process is before.process else REST_SECONDS)
            c.times.append(c.process.ask(c.turn, c.index, c.mode))
    available = (time.perf_counter() - start) * len(os.sched_getaffinity(0))
    return (seconds_of_others(processes) - others) / available


def measure(
    workload: Workload, modes: list[str], ours: Worker, peers: list[Worker], rounds: int
) -> list[Measurement]:
    ours.ask(worker.load, workload, OURS)
    ways = [(peer, i) for peer in peers for i in range(peer.ask(worker.load, workload, peer.name))]
    problem, _ = workload.build()
    measurements = []
    for mode in (mode for mode in modes if mode in workload.modes):
        result = Measurement(workload, mode, work=problem.work(mode))
        compilations = ours.ask(worker.compilation_count)
        first = ours.ask(worker.first_call, 0, mode)
        if ours.ask(worker.compilation_count) > compilations:
            result.first_call_seconds = first.seconds
        result.scratch_bytes = ours.ask(worker.peak_scratch_bytes, 0, mode)
        contestants = [
            Contestant(OURS, ours, 0, mode),
            Contestant(ONE_THREAD, ours, 0, mode, worker.take_turn_on_one_thread),
            *admit([Contestant(p.name, p, i, mode) for p, i in ways], first.results, result),
        ]
        result.disturbance = run_rounds(contestants, rounds)
        for contestant in contestants:
            median = statistics.median(contestant.times)
            result.seconds[contestant.name] = min(
                median, result.seconds.get(contestant.name, median)
            )
        measurements.append(result)
    return measurements
