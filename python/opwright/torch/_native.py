"""Runs an op as its own kernel, on the CPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from opwright import _core
from opwright.torch._operator import Callee


def run(
    callee: Callee, tensors: Sequence[Any], integers: Sequence[int], reals: Sequence[float]
) -> list[Any]:
    operands = callee.merge([to_dlpack(tensor) for tensor in tensors], integers, reals)
    results = _core.run_for_torch(callee.text, operands, torch.get_num_threads())
    return [from_dlpack(result) for result in results]
