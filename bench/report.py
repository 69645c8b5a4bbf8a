"""The measurements, as Markdown."""

from importlib import metadata

from bench.machine import Machine
from bench.measure import ONE_THREAD, Measurement
from bench.worker import OURS

PACKAGES = {"torch": "torch", "jax": "jax", "tf": "tensorflow"}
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


def speed_row(m: Measurement, peers: list[str]) -> list[str]:
    times = [figure(1e3 * m.seconds[n]) if n in m.seconds else "" for n in [OURS, *peers]]
    fastest = m.fastest_peer()
    if m.disagreeing:
        verdict = f"**differs from {', '.join(m.disagreeing)}**"
    else:
        verdict = f"**{m.seconds[fastest] / m.seconds[OURS]:.2f}x**" if fastest else ""
    return [m.workload.name, m.mode, *times, *([verdict] if peers else [])]


def cost_row(m: Measurement, machine: Machine) -> list[str]:
    problem, _ = m.workload.build()
    least = machine.least_seconds(problem, m.mode)
    return [
        m.workload.name,
        m.mode,
        " ".join(f"{name}={size}" for name, size in m.workload.sizes.items()),
        # A bound that counts a dense gradient says nothing of a sparse one.
        "" if m.workload.sparse and m.mode == "training" else f"{least / m.seconds[OURS]:.0%}",
        f"{m.seconds[ONE_THREAD] / m.seconds[OURS]:.2f}x",
        f"{m.scratch_bytes / 2**20:.1f}",
        f"{m.first_call_seconds:.2f}",
    ]


def report(
    measurements: list[Measurement], peers: list[str], machine: Machine, overhead: float
) -> str:
    packages = sorted({PACKAGES[peer.split(".")[0]] for peer in peers})
    versions = ", ".join(
        f"{package} {metadata.version(package)}" for package in ["numpy", *packages]
    )
    speed = ["Workload", "Pass", OURS, *peers, *(["Over the fastest peer"] if peers else [])]
    cost = [
        "Workload",
        "Pass",
        "Sizes",
        "Of the limit",
        "Over one thread",
        "Scratch (MiB)",
        "First call (s)",
    ]
    paragraphs = [
        f"{machine.name}, {machine.threads} threads: {machine.flops_per_second / 1e9:.0f} GFLOP/s "
        f"and {machine.bytes_per_second / 1e9:.0f} GB/s measured. {versions}.",
        "Median times in ms, in float32. Training is the forward pass and every gradient.",
        table(speed, [speed_row(m, peers) for m in measurements], text_columns=2),
        "opwright alone. The limit is the time for the arithmetic or, if longer, the time to move\n"
        "each array once through memory, so arrays that stay in cache can pass 100%.",
        table(cost, [cost_row(m, machine) for m in measurements], text_columns=3),
        f"A call on 2x2 arrays takes {overhead * 1e6:.1f} µs.",
        *warnings(measurements),
    ]
    return "\n\n".join(paragraphs)
