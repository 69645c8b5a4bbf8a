"""What the workers of `python -m bench.gpu` do. Each imports its framework at its first job."""

import importlib.util
import os
import statistics
import sys
import time
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bench.measure import TOLERANCE
from bench.runners import Entry
from workloads.problem import Workload

OURS = "opwright"
MODES = ("forward", "training")
ROUNDS = 5
SECONDS_IN_A_TURN = 0.01


@dataclass
class Timing:
    least_bytes: int = 0
    """That the forward pass must move."""
    seconds: dict[str, dict[str, float]] = field(default_factory=dict)
    """By mode and by contestant, the best of its formulas."""
    disagreeing: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)


device = "cuda"
entries: list[tuple[str, Entry]] = []
timing = Timing()


def start(chosen_device: str) -> None:
    global device
    device = chosen_device
    # No fallback may pass for a kernel.
    os.environ.update(OPWRIGHT_ROUTE="triton", TRITON_INTERPRET=str(int(device == "cpu")))
    os.environ.update(TORCHINDUCTOR_COMPILE_THREADS="1", OMP_NUM_THREADS="1")
    sys.path.append(str(Path(__file__).parents[2] / "tests"))
    import torch  # noqa: F401

    if importlib.util.find_spec("ml_dtypes") is None:  # Random programs then do without bfloat16.
        sys.modules["ml_dtypes"] = types.SimpleNamespace(bfloat16=np.float16)  # type: ignore[assignment]


def describe() -> tuple[str, int]:
    """The machine in words, and the bytes free on its device. This runs the self-test."""
    import torch
    import triton

    import opwright as ow

    ow.ops.reduce_logsumexp(torch.ones(3, device=device)).item()
    versions = f"PyTorch {torch.__version__} and Triton {triton.__version__}"
    if device == "cpu":
        return f"Triton's interpreter, with {versions}", 0
    return f"{torch.cuda.get_device_name()}, with {versions}", torch.cuda.mem_get_info()[0]


def check(kind: str, name: Any) -> None:
    """Raises unless a library op or a random program agrees with the IR's interpreter."""
    from tests.gpu import on_device

    getattr(on_device, f"check_{kind}")(name, device)


def wait() -> None:
    import torch

    if device != "cpu":
        torch.cuda.synchronize()


def prepare(workload: Workload, compiles: bool, allows_tf32: bool) -> None:
    """Compiles for each contestant, and compares the results."""
    import torch

    from bench.gpu.entries import our_entry, peer_entries

    global timing
    built = workload.build()
    timing = Timing(built[0].work("forward").moved_bytes)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allows_tf32
    torch.set_default_device(device)  # The peers' formulas make tensors of indices.
    ours = our_entry(workload, *built, device)
    ours.calls["forward"]()
    expected = ours.calls["training"]()
    entries[:] = [(OURS, ours)]
    for name, entry in peer_entries(workload, *built, device, compiles):
        try:
            entry.calls["forward"]()
            results = entry.calls["training"]()
        except Exception as error:
            timing.absent.append(f"{name} ({type(error).__name__})")
            continue
        entries.append((name, entry))
        if not agree(expected, results):
            timing.disagreeing.append(name)
        del results
    del expected
    torch.cuda.empty_cache()


def agree(ours: Sequence[Any], theirs: Sequence[Any]) -> bool:
    import torch

    tolerance = max(TOLERANCE, 1e-2 * torch.backends.cuda.matmul.allow_tf32)
    pairs = ((a.detach().to_dense(), b.detach().to_dense()) for a, b in zip(ours, theirs))
    return len(ours) == len(theirs) and all(
        a.shape == b.shape and bool((a - b).abs().max() <= tolerance * b.abs().max())
        for a, b in pairs
    )


def seconds_for(call: Callable[[], Any], count: int) -> float:
    wait()
    begun = time.perf_counter()
    for _ in range(count):
        call()
    wait()
    return (time.perf_counter() - begun) / count


def measure() -> Timing:
    """Medians of alternating rounds, launch overhead included."""
    import torch

    for mode in MODES:
        calls = [entry.calls[mode] for _, entry in entries]
        counts = [int(SECONDS_IN_A_TURN / min(seconds_for(c, 1) for _ in range(2))) for c in calls]
        rounds = [[seconds_for(c, n + 1) for c, n in zip(calls, counts)] for _ in range(ROUNDS)]
        best = timing.seconds[mode] = {}
        for (name, _), times in zip(entries, zip(*rounds)):
            best[name] = min(statistics.median(times), best.get(name, float("inf")))
    entries.clear()
    torch.set_default_device(None)
    torch.cuda.empty_cache()
    return timing


def copy_bandwidth() -> float:
    """Bytes read and written in a second."""
    import torch

    source = torch.zeros(2**20 if device == "cpu" else 2**28, device=device)
    target = torch.zeros_like(source)
    return float(
        2 * source.nbytes / min(seconds_for(lambda: target.copy_(source), 9) for _ in "12")
    )
