"""Keeps PyTorch's threads from fighting those of `fn` for the cores.

After a product, the threads of NumPy's BLAS spin for a while, and so do OpenMP's after an op. Each
team then waits a time slice for a member that has no core. A short op gains less than that.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

import torch

from opwright.torch._stock.layers import tensors_in

# An elementwise op on this many elements takes one thread about a time slice.
_SHORT = 1 << 22


def run_between_products(op: Callable[..., Any], /, *positional: Any, **keywords: Any) -> Any:
    """On this thread alone, if it is short."""
    count, set_count = torch.get_num_threads(), _openmp_setter()
    if set_count is None or count == 1 or any(t.numel() > _SHORT for t in tensors_in(positional)):
        return op(*positional, **keywords)
    set_count(1)
    try:
        return op(*positional, **keywords)
    finally:
        set_count(count)


@functools.cache
def _openmp_setter() -> Callable[[int], Any] | None:
    """It holds for the calling thread, where `torch.set_num_threads` changes the whole process."""
    try:
        return ctypes.PyDLL("libtorch_cpu.so", os.RTLD_NOLOAD).omp_set_num_threads
    except (AttributeError, OSError):
        return None
