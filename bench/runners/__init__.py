"""One module for each contestant. Each gives `entries(workload, peer)`, in a process of its own.
A framework's also gives `entry_for(function, arrays, cotangent, peer)`, for any function.

A peer's formulas take and give channels-last tensors. For another layout they are wrapped in
transposes, which are views in PyTorch and are there for the compiler to fold in the others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from workloads.problem import Array, Workload

Formula = Callable[..., Any]


@dataclass(frozen=True)
class Entry:
    """One way to compute a workload. Its calls return only when their results are ready."""

    # By mode: "forward" gives the result, and "training" that and each float input's gradient.
    calls: Mapping[str, Callable[[], Sequence[Any]]]
    to_numpy: Callable[[Any], Array] = np.asarray


def in_layout(
    formula: Formula, workload: Workload, names: Sequence[str], transpose: Formula
) -> Formula:
    """`formula`, for inputs with those names and a result that are all in the workload's layout."""
    inverses = [np.argsort(workload.layout.get(name, ())).tolist() for name in names]
    result_axes = workload.layout.get("result")

    def wrapped(*inputs: Any) -> Any:
        result = formula(*[transpose(x, axes) if axes else x for x, axes in zip(inputs, inverses)])
        return transpose(result, result_axes) if result_axes else result

    return wrapped
