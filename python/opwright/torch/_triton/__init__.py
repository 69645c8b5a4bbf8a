"""Runs ops as Triton kernels: on CUDA and ROCm devices, and for tests in Triton's interpreter."""

from __future__ import annotations

import atexit
import os
import sys
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from opwright import _core
from opwright._versions import is_at_least
from opwright.torch import _decomposed
from opwright.torch._operator import Callee
from opwright.torch._triton import runner
from opwright.torch._triton.device import Device, Interpreted, Unavailable

OLDEST = {"torch": "2.11", "triton": "3.6"}

DEVICES: dict[Any, Device] = {}
# Why Triton cannot serve a device.
_refusals: dict[Any, str] = {}
# The devices, and the pairs of a device and an op's text, that have fallen back.
_warned: set[Any] = set()
_opening = threading.Lock()


def run(place: Any, callee: Callee, tensors: Sequence[Any], *scalars: Any) -> list[Any]:
    """Raises `Unavailable` if Triton cannot do it."""
    device = DEVICES.get(place) or _opened(place)
    for other in tuple(DEVICES.values()):
        other.errors.raise_pending(is_late=True)
    with device.current():
        results = runner.run(device, callee.bound, callee.merge(list(tensors), *scalars))
        if (device.is_synchronous or _are_checks_immediate()) and device.wait():
            device.errors.raise_pending()
    return results


def run_or_fall_back(
    place: Any, callee: Callee, tensors: Sequence[Any], *scalars: Any
) -> list[Any]:
    """The decomposition serves where Triton cannot. One warning says why."""
    subjects = place, (place, callee.text)
    if not _warned or _warned.isdisjoint(subjects):
        try:
            return run(place, callee, tensors, *scalars)
        except Unavailable as cause:
            is_device = place in _refusals
            _warned.add(subjects[0] if is_device else subjects[1])
            subject = "ops run" if is_device else f"`{callee.bound.name}` runs"
            message = f"{subject} on {place} as PyTorch's own ops, which is slower: {cause}"
            warnings.warn(f"opwright: {message}", RuntimeWarning, stacklevel=1)
    return _decomposed.run(callee, tensors, *scalars)


def synchronize() -> None:
    """Waits for every GPU that has run an op, and raises the error of any check that failed."""
    for device in tuple(DEVICES.values()):
        device.wait()
        device.errors.raise_pending(is_late=True)


def _are_checks_immediate() -> bool:
    setting = os.environ.get("OPWRIGHT_CHECKS") or "deferred"
    if setting not in ("deferred", "immediate"):
        raise ValueError(f"OPWRIGHT_CHECKS is {setting!r}, which is not deferred or immediate")
    return setting == "immediate"


def _opened(place: Any) -> Device:
    with _opening:
        if place in _refusals:
            raise Unavailable(_refusals[place])
        if place not in DEVICES:
            DEVICES[place] = _open(place)
        return DEVICES[place]


def _open(place: Any) -> Device:
    if place.type == "cuda":
        return _open_gpu(place)
    if place.type != "cpu":
        raise Unavailable(f"Triton serves CUDA and ROCm devices, and not {place}")
    if not _triton().knobs.runtime.interpret:
        raise Unavailable("on the CPU, OPWRIGHT_ROUTE=triton needs TRITON_INTERPRET=1")
    return Interpreted()


def _open_gpu(place: Any) -> Device:
    if torch.cuda.is_current_stream_capturing():
        raise RuntimeError(
            f"the first op on {place} cannot be captured in a CUDA graph; run the step once before"
        )
    # A new thread has none of the caller's modes, streams or memory pools.
    with ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(_tested_gpu, place).result()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, Unavailable) else f"Triton failed: {error!r}"
            _refusals[place] = cause
            raise Unavailable(cause) from error


def _tested_gpu(place: Any) -> Device:
    if _triton().knobs.runtime.interpret:
        raise Unavailable("TRITON_INTERPRET is set, and the interpreter takes only CPU tensors")
    if not is_at_least(torch, OLDEST["torch"]):
        raise Unavailable(f"the kernels need PyTorch {OLDEST['torch']}, not {torch.__version__}")

    from opwright.torch._triton.gpu import Gpu
    from opwright.torch._triton.self_test import self_test

    torch.cuda.set_device(place)
    gpu = Gpu(place)
    fact = f"the self-test passed on {gpu.description}"
    if not _core.is_remembered(fact):
        self_test(gpu)
        _core.remember(fact)
    return gpu


def _triton() -> Any:
    try:
        import triton
    except ImportError as error:
        raise Unavailable(f"Triton cannot be imported: {error}") from error
    if not is_at_least(triton, OLDEST["triton"]):
        raise Unavailable(f"the kernels need Triton {OLDEST['triton']}, not {triton.__version__}")
    return triton


@atexit.register
def _raise_at_exit() -> None:
    # After an uncaught exception, a collective that another process never joins may hold the GPU.
    if not hasattr(sys, "last_value"):
        synchronize()


os.register_at_fork(after_in_child=DEVICES.clear)
