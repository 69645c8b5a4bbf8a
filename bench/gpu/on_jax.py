"""The StableHLO route on JAX's default device: checked at small sizes, and then timed."""

import os
import sys

import jax
import numpy as np

from bench import stablehlo
from bench.gpu.sizes import scaled
from bench.measure import agree
from bench.runners import on_opwright
from bench.runners.on_jax import entry_for
from workloads import ops
from workloads.catalogue import main_workloads
from workloads.problem import Workload, shrunk


def agrees(workload: Workload) -> bool:
    def lowered(*arrays: object) -> object:
        results = ops.find(workload.op)(*arrays, **workload.attributes)
        return results[0] if isinstance(results, tuple) else results

    problem, cotangent = workload.build()
    (native,) = on_opwright.entries(workload, "opwright")
    results = entry_for(lowered, list(problem.inputs.values()), cotangent, "jax").calls["training"]
    return agree([np.asarray(x) for x in results()], list(native.calls["training"]()))


def main(factor: float, names: list[str]) -> int:
    """A factor of 0 stands for small sizes."""
    os.environ["OPWRIGHT_ROUTE"] = "stablehlo"
    jax.config.update("jax_default_matmul_precision", "highest")
    print(f"StableHLO on {jax.devices()[0].device_kind}, with JAX {jax.__version__}:\n")
    print("| Workload | Forward: ours / by hand (ms) | Training |\n|---|---|---|", flush=True)
    is_right = True
    for workload in main_workloads():
        if workload.name not in names:
            continue
        if agrees(shrunk(workload)):
            row = stablehlo.row_of(scaled(workload, factor) if factor else shrunk(workload))
        else:
            row, is_right = f"| `{workload.name}` | **wrong** | |", False
        print(row, flush=True)
    return int(not is_right)


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), sys.argv[2:]))
