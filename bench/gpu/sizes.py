"""The workloads at other sizes than a CPU's."""

from dataclasses import replace

from workloads.problem import Workload

# The first of these that a workload has whole is what a larger job has more of.
BATCH_AXES = [("N", "B"), ("V", "B"), ("V", "E"), ("E", "S"), ("N",), ("T",), ("P",)]


def scaled(workload: Workload, factor: float) -> Workload:
    """With about `factor` times the data."""
    sizes = workload.sizes
    if workload.op == "matmul":
        axes = tuple(axis for axis, size in sizes.items() if size > 1000)
        factor = factor ** (1 / min(len(axes), 2))
    else:
        axes = next(axes for axes in BATCH_AXES if all(axis in sizes for axis in axes))
    grown = {axis: max(round(sizes[axis] * factor), 1) for axis in axes}
    return replace(workload, sizes={**sizes, **grown})
