"""SciPy, which has no gradients."""

from scipy import signal

from bench.runners import Entry
from workloads.problem import Workload


def entries(workload: Workload, peer: str) -> list[Entry]:
    if workload.formula != "lfilter" or "training" in workload.modes:
        return []
    inputs = workload.build()[0].inputs
    return [Entry({"forward": lambda: [signal.lfilter(**inputs)]})]
