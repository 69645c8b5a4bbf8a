"""Times exported libraries against the kernels that are compiled at run time, in one process.

Run it with `./dev python -m bench.export [WORKLOAD...]`, after `./dev test native` or any other
build of the `opwright` command.
"""

import ctypes
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import opwright as ow
from workloads.catalogue import all_workloads
from workloads.problem import Array, Workload, read_only

COMMAND = Path(ow.__file__).parents[2] / "bin" / "opwright"
DEFAULTS = ["deform_conv2d"]
ROUNDS = 21


def export(workload: Workload, inputs: dict[str, Array], folder: Path) -> tuple[ctypes.CDLL, int]:
    """The library, and the bytes of its archive."""
    arguments = [f"{name}={x.dtype}{list(x.shape)}".replace(" ", "") for name, x in inputs.items()]
    arguments += [f"{name}={value!r}" for name, value in workload.attributes.items()]
    command = [str(COMMAND), "export", workload.op, *arguments, "--name", "op", "-o", str(folder)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    whole = ["-Wl,--whole-archive", "libop.a", "-Wl,--no-whole-archive"]
    subprocess.run(["cc", "-shared", *whole, "-lm", "-o", "libop.so"], cwd=folder, check=True)
    return ctypes.CDLL(str(folder / "libop.so")), (folder / "libop.a").stat().st_size


def binding(function: Callable[..., int], arrays: list[Array]) -> Callable[[], None]:
    pointers = [array.ctypes for array in arrays]

    def call() -> None:
        if function(*pointers) != 0:
            raise RuntimeError("the exported function failed")

    return call


def with_shapes(*arrays: Array) -> list[Array]:
    return [part for x in arrays for part in (x, np.array(x.shape, np.int64))]


def compare(exported: Callable[[], object], compiled: Callable[[], object]) -> str:
    """Medians of alternating rounds, each of which first runs its call once untimed."""
    times: tuple[list[float], list[float]] = [], []
    for _ in range(ROUNDS):
        for call, own in zip((exported, compiled), times):
            call()
            start = time.perf_counter()
            call()
            own.append(1e3 * (time.perf_counter() - start))
    ours, theirs = (statistics.median(own) for own in times)
    return f"{ours:.1f} / {theirs:.1f} = {ours / theirs:.2f}"


def row_of(workload: Workload, folder: Path) -> str:
    """For an op with one result, whose operands are all tensors and are listed in order."""
    problem, cotangent = workload.build()
    op, inputs = getattr(ow.ops, workload.op), [*map(read_only, problem.inputs.values())]
    library, size = export(workload, problem.inputs, folder)
    result = np.empty_like(cotangent)
    gradients = [np.empty_like(x) for x in inputs if x.dtype.kind == "f"]
    forward = binding(library.op_forward, with_shapes(*inputs, result))
    backward = binding(library.op_gradients, with_shapes(*inputs, cotangent) + gradients)

    def train_exported() -> list[Array]:
        forward()
        backward()
        return [result, *gradients]

    def train_compiled() -> list[Array]:
        out, pullback = ow.vjp(op, *inputs, **workload.attributes)
        return [out, *pullback(cotangent).values()]

    for ours, theirs in zip(train_exported(), train_compiled(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * np.abs(theirs).max())
    cells = [
        compare(forward, lambda: op(*inputs, **workload.attributes)),
        compare(train_exported, train_compiled),
    ]
    return f"| `{workload.name}` | {size / 1000:.0f} | {' | '.join(cells)} |"


def main() -> None:
    workloads = {workload.name: workload for workload in all_workloads()}
    print("| Workload | Library (kB) | Forward: exported / JIT (ms) | Training |")
    print("| --- | --- | --- | --- |")
    for name in sys.argv[1:] or DEFAULTS:
        with tempfile.TemporaryDirectory() as folder:
            print(row_of(workloads[name], Path(folder)), flush=True)


if __name__ == "__main__":
    main()
