"""opwright, on NumPy arrays."""

from typing import Any

import opwright as ow
from bench.runners import Entry
from workloads import ops
from workloads.problem import Array, Workload, read_only


def entries(workload: Workload, peer: str) -> list[Entry]:
    op = ops.find(workload.op)
    problem, cotangent = workload.build()
    inputs, attributes = problem.inputs, {**problem.numbers, **workload.attributes}
    tensors = [read_only(array) for array in inputs.values()]

    def forward() -> list[Any]:
        results = op(*tensors, **attributes)
        return [results[0] if isinstance(results, tuple) else results]

    def training() -> list[Any]:
        results, pullback = ow.vjp(op, *tensors, sparse=workload.sparse, **attributes)
        first, *others = results if isinstance(results, tuple) else (results,)
        gradients = pullback(cotangent, *[None] * len(others))
        return [first, *(gradients[name] for name in inputs if name in gradients)]

    return [Entry({"forward": forward, "training": training}, to_numpy)]


def to_numpy(value: Array | ow.RowSparse) -> Array:
    return value.to_dense() if isinstance(value, ow.RowSparse) else value
