"""The targets that compare opwright with itself: in other forms, at other sizes, cold and warm."""

import math
import statistics
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from bench import worker
from bench.measure import Contestant, run_rounds
from bench.targets import Verdict, at_least, at_most
from bench.worker import OURS, Worker
from workloads.problem import Workload, resized, shrunk


@dataclass(frozen=True)
class Setting:
    ours: Worker
    workloads: dict[str, Workload]
    modes: list[str]
    rounds: int

    def medians(self, contestants: list[Contestant]) -> list[float]:
        for c in contestants:
            self.ours.ask(worker.take_turn, c.index, c.mode)
        run_rounds(contestants, self.rounds)
        return [statistics.median(c.times) for c in contestants]

    def side_by_side(self, workloads: list[Workload], modes: list[str]) -> dict[str, list[float]]:
        """By mode, each workload's time. They alternate, as times drift too much for less."""
        self.ours.ask(worker.load_side_by_side, workloads)
        indices = range(len(workloads))
        return {
            m: self.medians([Contestant(OURS, self.ours, i, m) for i in indices]) for m in modes
        }


def forms(setting: Setting) -> list[Verdict]:
    suffix = "_channels_first"
    families = {
        f"`{name.removesuffix(suffix)}` in two layouts": [name.removesuffix(suffix), name]
        for name in setting.workloads
        if name.endswith(suffix)
    }
    orders = ["deform_conv", "deform_conv_reversed", "deform_conv_nested"]
    families["`deform_conv` in three loop orders"] = orders
    for workload in setting.workloads.values():
        if workload.group == "spelled" and workload.name == workload.op != workload.formula:
            subject = f"`{workload.formula}` in its spellings"
            families.setdefault(subject, [workload.formula]).append(workload.name)
    verdicts = []
    for subject, names in families.items():
        family = [setting.workloads[name] for name in names]
        modes = [mode for mode in setting.modes if mode in family[0].modes]
        for mode, times in setting.side_by_side(family, modes).items():
            spread = max(times) / min(times)
            verdicts.append(at_most(f"{subject}, {mode}: slowest over fastest", spread, 1.4))
    return verdicts


def three_channels(setting: Setting) -> list[Verdict]:
    verdicts = []
    for name, workload in setting.workloads.items():
        if workload.group != "variant" or not name.endswith("_rgb"):
            continue
        scalar = setting.ours.ask(worker.explain, workload).count("scalar, as")
        setting.ours.ask(worker.load, workload, OURS)
        turns = worker.take_turn, worker.take_turn_on_one_thread
        both, one = setting.medians(
            [Contestant(OURS, setting.ours, 0, "training", t) for t in turns]
        )
        verdicts += [
            at_most(f"`{name}`: scalar stages in `explain`", scalar, 0, unit=""),
            at_least(f"`{name}` training: speed over one thread", one / both, 1.5),
        ]
    return verdicts


def table_size(setting: Setting) -> list[Verdict]:
    bags = setting.workloads["embedding_bag_sparse"]
    larger = resized(bags, "large", V=10 * bags.sizes["V"])
    small, large = setting.side_by_side([bags, larger], ["training"])["training"]
    # "The same", to within the noise and the larger table's extra cache misses and distinct rows.
    subject = "`embedding_bag_sparse` training: time for a table ten times as large"
    return [at_most(subject, large / small, 1.5)]


def tenfold(setting: Setting, pair: list[Workload], subject: str) -> list[Verdict]:
    """The second workload is ten times the first."""
    small, large = setting.side_by_side(pair, ["training"])["training"]
    less, more = (setting.ours.ask(worker.footprint_bytes, i, "training") for i in (0, 1))
    return [
        at_most(f"{subject}: time", large / small, 12),
        at_most(f"{subject}: results and scratch", more / less, 12),
    ]


def growth(setting: Setting) -> list[Verdict]:
    verdicts = []
    for name, axis in [("deform_conv2d", "N"), ("batch_norm", "N"), ("segment_mean", "E")]:
        base = setting.workloads[name]
        # At twice its usual size, a pass's arrays are past the caches.
        pair = [resized(base, f"{n}", **{axis: n * base.sizes[axis]}) for n in (2, 20)]
        verdicts += tenfold(setting, pair, f"`{name}` training on ten times the data")
    return verdicts


def long_scans(setting: Setting) -> list[Verdict]:
    mamba = resized(setting.workloads["selective_scan"], "long", N=1, T=4096)
    setting.ours.ask(worker.load, mamba, OURS)
    held = setting.ours.ask(worker.peak_scratch_bytes, 0, "training")
    share = held / (4 * math.prod(mamba.sizes.values()))
    subject = "`selective_scan` training on 4,096 steps: scratch over its states"
    verdicts = [at_most(subject, share, 0.1)]
    for name in ("selective_scan", "ctc_loss", "lfilter"):
        base = setting.workloads[name]
        pair = [base, resized(base, "longer", T=10 * base.sizes["T"])]
        verdicts += tenfold(setting, pair, f"`{name}` training on ten times the steps")
    return verdicts


def first_call(setting: Setting) -> list[Verdict]:
    def in_new_process(workload: Workload, mode: str, cache: str) -> float:
        with closing(Worker(OURS)) as process:
            process.ask(worker.cache_kernels_in, cache)
            process.ask(worker.load, shrunk(workload), OURS)
            return process.ask(worker.first_call, 0, mode).seconds

    verdicts = []
    for name, mode, bound in [("softmax", "forward", 0.5), ("deform_conv2d", "training", 3)]:
        with tempfile.TemporaryDirectory() as cache:
            cold, *warm = (in_new_process(setting.workloads[name], mode, cache) for _ in range(4))
        subject = f"`{name}` {mode}: first call of a process"
        verdicts.append(at_most(subject, cold, bound, " s"))
        cached = 1e3 * statistics.median(warm)
        verdicts.append(at_most(f"{subject}, from the disk cache", cached, 20, " ms"))
    return verdicts


def overhead(setting: Setting) -> list[Verdict]:
    return [at_most("A call on 2x2 arrays", 1e6 * setting.ours.ask(worker.call_overhead), 5, " µs")]


TRIALS: dict[str, Callable[[Setting], list[Verdict]]] = {
    trial.__name__: trial
    for trial in (forms, three_channels, table_size, growth, long_scans, first_call, overhead)
}
