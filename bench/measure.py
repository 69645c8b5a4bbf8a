"""Checks that the contestants agree, and then times them in alternating rounds."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bench import worker
from bench.worker import OURS, Worker
from bench.workloads import Array, Workload

# Of the largest magnitude in the array.
TOLERANCE = 1e-3
# For the last contestant's threads to stop spinning.
REST_SECONDS = 0.05
# A contestant this many times slower than the fastest peer is timed in the first rounds only.
HOPELESS_FACTOR, HOPELESS_ROUNDS = 4, 3
ONE_THREAD = "opwright on one thread"


@dataclass
class Measurement:
    workload: Workload
    mode: str
    # Medians, each of a contestant's fastest way.
    seconds: dict[str, float] = field(default_factory=dict)
    first_call_seconds: float = 0
    scratch_bytes: int = 0
    # The peers whose results are not ours.
    disagreeing: list[str] = field(default_factory=list)

    def fastest_peer(self) -> str | None:
        peers = [name for name in self.seconds if name in worker.PEERS]
        return min(peers, key=self.seconds.__getitem__, default=None)


@dataclass
class Contestant:
    name: str
    process: Worker
    index: int
    turn: Callable[[int, str], float] = worker.take_turn
    times: list[float] = field(default_factory=list)


def agree(ours: list[Array], theirs: list[Array]) -> bool:
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and np.abs(a - b).max() <= TOLERANCE * np.abs(b).max()
        for a, b in zip(ours, theirs)
    )


def admit(peers: list[Contestant], expected: list[Array], into: Measurement) -> list[Contestant]:
    """Those that can run the workload. One that disagrees with us is recorded."""
    admitted = []
    for peer in peers:
        try:
            results = peer.process.ask(worker.first_call, peer.index, into.mode).results
        except Exception as error:
            print(f"  {peer.name} cannot run it: {error!r:.300}", file=sys.stderr)
            continue
        admitted.append(peer)
        if not agree(expected, results):
            into.disagreeing.append(peer.name)
    return admitted


def run_rounds(contestants: list[Contestant], mode: str, rounds: int) -> None:
    peers = [c for c in contestants if c.name in worker.PEERS]
    for done in range(rounds):
        if done == HOPELESS_ROUNDS and peers:
            limit = HOPELESS_FACTOR * min(statistics.median(peer.times) for peer in peers)
            contestants = [c for c in contestants if c not in peers or min(c.times) < limit]
        for contestant in contestants:
            time.sleep(REST_SECONDS if peers else 0)
            contestant.times.append(contestant.process.ask(contestant.turn, contestant.index, mode))


def measure(
    workload: Workload, modes: list[str], ours: Worker, peers: list[Worker], rounds: int
) -> list[Measurement]:
    ours.ask(worker.load, workload, OURS)
    ways = [(peer, i) for peer in peers for i in range(peer.ask(worker.load, workload, peer.name))]
    measurements = []
    for mode in modes:
        first = ours.ask(worker.first_call, 0, mode)
        scratch_bytes = ours.ask(worker.peak_scratch_bytes, mode)
        result = Measurement(workload, mode, {}, first.seconds, scratch_bytes)
        contestants = [
            Contestant(OURS, ours, 0),
            Contestant(ONE_THREAD, ours, 0, worker.take_turn_on_one_thread),
            *admit([Contestant(peer.name, peer, i) for peer, i in ways], first.results, result),
        ]
        run_rounds(contestants, mode, rounds)
        for contestant in contestants:
            median = statistics.median(contestant.times)
            result.seconds[contestant.name] = min(
                median, result.seconds.get(contestant.name, median)
            )
        measurements.append(result)
    return measurements
