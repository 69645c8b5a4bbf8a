"""Runs ops as Triton kernels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opwright import _core
from opwright.torch._triton import runner
from opwright.torch._triton.device import Device, Interpreted

DEVICES: dict[Any, Device] = {}


def run(bound: _core.BoundOp, operands: Sequence[Any], place: Any) -> list[Any]:
    if place not in DEVICES:
        DEVICES[place] = Interpreted()
    device = DEVICES[place]
    results = runner.run(device, bound, operands)
    device.errors.raise_pending()
    return results
