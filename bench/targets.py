"""What opwright sets out to reach against its peers, and whether a run's measurements reach it."""

import statistics
from dataclasses import dataclass

from bench.measure import Measurement
from bench.worker import OURS

# The least ratio over the fastest peer, by workload and pass.
RATIOS = {
    name: {"forward": forward, "training": training}
    for name, forward, training in [
        ("deform_conv2d", 2.5, 4.5),
        ("embedding_bag", 1.1, 3.5),
        ("depthwise_conv3d", 1.5, 9),
        ("owa_pool", 40, 14),
        ("strip_pool_combine", 1.8, 7.4),
        ("batch_norm", 1.3, 1.25),
        ("cross_entropy", 1.3, 1.2),
        ("conv", 1, 1.15),
        ("matmul", 1, 1),
    ]
}
# For a group in training: its title, the geometric mean of the ratios, and the least of them.
GROUPS = {
    "user": ("Users' ops", 2.6, 0.9),
    "spelled": ("Ops in several spellings", 1.8, 0.9),
    "assorted": ("Ops of other kinds", 1.8, 0.9),
    "recurrence": ("Recurrences", 4, 1),
}
# The least ratio over one peer's own kernel, by workload and pass.
KERNELS = {
    ("ctc_loss", "training"): ("torch", "PyTorch's", 1.5),
    ("nms", "forward"): ("torch", "torchvision's", 1),
    ("lfilter_long", "forward"): ("scipy", "SciPy's", 0.67),
}


@dataclass(frozen=True)
class Verdict:
    subject: str
    measured: str
    target: str
    met: bool


def at_least(subject: str, value: float, bound: float, unit: str = "x") -> Verdict:
    return Verdict(subject, f"{value:.3g}{unit}", f"at least {bound:g}{unit}", value >= bound)


def at_most(subject: str, value: float, bound: float, unit: str = "x") -> Verdict:
    return Verdict(subject, f"{value:.3g}{unit}", f"at most {bound:g}{unit}", value <= bound)


def least_ratio(m: Measurement) -> float | None:
    if m.workload.group in GROUPS:
        return GROUPS[m.workload.group][2] if m.mode == "training" else None
    return RATIOS.get(m.workload.name, {}).get(m.mode)


def group_verdicts(measurements: list[Measurement], group: str) -> list[Verdict]:
    title, least_mean, floor = GROUPS[group]
    ratios = {
        m.workload.name: ratio
        for m in measurements
        if m.workload.group == group and m.mode == "training" and (ratio := m.ratio())
    }
    if not ratios:
        return []
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.__getitem__)
    return [
        at_least(f"{title} in training: geometric mean of {len(ratios)}", mean, least_mean),
        at_least(f"{title} in training: the worst, `{worst}`", ratios[worst], floor),
    ]


def verdicts_on(m: Measurement) -> list[Verdict]:
    name, verdicts = m.workload.name, []
    subject = f"`{name}` {m.mode}"
    if name in ("deform_conv2d", "matmul"):
        verdicts.append(at_least(f"{subject}: speed over one thread", m.thread_gain(), 1.7))
    if name in ("deform_conv2d", "owa_pool"):
        share = m.scratch_bytes / m.work.moved_bytes
        verdicts.append(at_most(f"{subject}: scratch over inputs and results", share, 3))
    if m.workload.sparse and m.mode == "training" and (ratio := m.ratio()):
        verdicts.append(at_most(f"{subject}: time over PyTorch's `sparse=True`", 1 / ratio, 1.5))
    if (name, m.mode) in KERNELS and not m.disagreeing:
        peer, whose, least = KERNELS[name, m.mode]
        if peer in m.seconds:
            speed = m.seconds[peer] / m.seconds[OURS]
            verdicts.append(at_least(f"{subject}: speed over {whose}", speed, least))
    return verdicts


def workload_verdicts(measurements: list[Measurement]) -> list[Verdict]:
    """The targets that the workloads' own measurements decide, apart from `least_ratio`."""
    of_groups = [v for group in GROUPS for v in group_verdicts(measurements, group)]
    return of_groups + [v for m in measurements for v in verdicts_on(m)]


def step_verdicts(steps: list[Measurement]) -> list[Verdict]:
    """The worst workload in each framework."""
    verdicts = []
    for peer in dict.fromkeys(name for m in steps for name in m.seconds if name != OURS):
        ratio, name = max(
            (m.seconds[peer] / m.seconds[OURS], m.workload.name) for m in steps if peer in m.seconds
        )
        subject = f"In a training step of {peer}, over the op alone: the worst, `{name}`"
        verdicts.append(at_most(subject, ratio, 1.2))
    return verdicts
