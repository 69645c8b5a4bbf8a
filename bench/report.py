"""The measurements, as Markdown."""

from collections.abc import Callable
from importlib import metadata
from itertools import groupby

from bench.machine import Machine
from bench.measure import Measurement
from bench.targets import Verdict, least_ratio
from bench.worker import OURS

TITLES = {
    "main": "Main workloads",
    "variant": "Other forms and awkward sizes",
    "user": "Users' ops, against PyTorch and torch.compile",
    "spelled": "Ops in several spellings, against PyTorch and torch.compile",
    "assorted": "Ops of other kinds, against PyTorch and torch.compile",
    "recurrence": "Recurrences, against PyTorch, jax.lax.scan and SciPy",
}
PACKAGES = {"torch": "torch", "jax": "jax", "tf": "tensorflow", "scipy": "scipy"}
# Past this share of the CPUs for other programs, threads that spin for each other lose whole time
# slices, and a ratio can be wrong many times over.
MOST_DISTURBANCE = 0.1


def table(header: list[str], rows: list[list[str]], text_columns: int) -> str:
    rule = ["---" if i < text_columns else "--:" for i in range(len(header))]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def figure(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def warnings(measurements: list[Measurement]) -> list[str]:
    disturbed = [
        f"{m.workload.name} {m.mode} ({m.disturbance:.0%})"
        for m in measurements
        if m.disturbance > MOST_DISTURBANCE
    ]
    warning = "**Unreliable**, since other programs took this much of the CPUs"
    return [f"{warning}: {', '.join(disturbed)}."] if disturbed else []


def peer_cell(m: Measurement) -> str:
    fastest = m.fastest_peer()
    return f"{figure(1e3 * m.seconds[fastest])} {fastest}" if fastest else "-"


def ratio_cell(m: Measurement) -> str:
    if m.disagreeing:
        return f"**differs from {', '.join(m.disagreeing)}**"
    return f"**{ratio:.2f}x**" if (ratio := m.ratio()) else "-"


def target_cell(m: Measurement) -> str:
    target, ratio = least_ratio(m), m.ratio()
    if target is None or ratio is None:
        return "-"
    return f"{target:g}x {mark(ratio >= target)}"


def mark(met: bool) -> str:
    return "met" if met else "**missed**"


def workload_table(measurements: list[Measurement], machine: Machine) -> str:
    """A row for each workload, in which each cell has a figure for each pass."""

    def limit_cell(m: Measurement) -> str:
        # A bound that counts a dense gradient says nothing of a sparse one.
        if m.workload.sparse and m.mode == "training":
            return "-"
        return f"{machine.least_seconds(m.work) / m.seconds[OURS]:.0%}"

    columns: dict[str, Callable[[Measurement], str]] = {
        f"{OURS} (ms)": lambda m: figure(1e3 * m.seconds[OURS]),
        "Fastest peer (ms)": peer_cell,
        "Over that peer": ratio_cell,
        "Target": target_cell,
        "Of the limit": limit_cell,
        "Over one thread": lambda m: f"{m.thread_gain():.1f}x",
        "Scratch (MiB)": lambda m: f"{m.scratch_bytes / 2**20:.1f}",
        "First call (s)": lambda m: f"{s:.2f}" if (s := m.first_call_seconds) else "-",
    }
    shown = {k: cell for k, cell in columns.items() if any(cell(m) != "-" for m in measurements)}
    rows = []
    for workload, group in groupby(measurements, lambda m: m.workload):
        passes = list(group)
        sizes = " ".join(f"{name}={size}" for name, size in workload.sizes.items())
        cells = [" / ".join(map(cell, passes)) for cell in shown.values()]
        rows.append([f"`{workload.name}`", sizes, *cells])
    return table(["Workload", "Sizes", *shown], rows, text_columns=2)


def report(measurements: list[Measurement], peers: list[str], machine: Machine) -> str:
    packages = sorted({PACKAGES[peer.split(".")[0]] for peer in peers})
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ["numpy", *packages])
    passes = " / ".join(dict.fromkeys(m.mode for m in measurements))
    paragraphs = [
        f"{machine.name}, {machine.threads} threads: {machine.flops_per_second / 1e9:.0f} GFLOP/s "
        f"and {machine.bytes_per_second / 1e9:.0f} GB/s measured. {versions}.",
        f"Medians in float32, as {passes}. Training is the forward pass and every gradient.\n"
        "The limit is the time for the arithmetic or, if longer, the time to move each array once\n"
        "through memory, so arrays that stay in cache can pass 100%. A first call is left out if\n"
        "an earlier workload compiled its kernels.",
    ]
    for group, members in groupby(measurements, lambda m: m.workload.group):
        paragraphs += [f"### {TITLES[group]}", workload_table(list(members), machine)]
    return "\n\n".join(paragraphs + warnings(measurements))


def verdict_report(verdicts: list[Verdict]) -> str:
    rows = [[v.subject, v.measured, v.target, mark(v.met)] for v in verdicts]
    header = ["Measure", "Figure", "Target", "Verdict"]
    return f"### Other targets\n\n{table(header, rows, text_columns=1)}"
