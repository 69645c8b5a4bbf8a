"""Tries each construct of the kernels on a GPU before any op relies on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from opwright import _core
from opwright._op import parse
from opwright.torch import _decomposed
from opwright.torch._operator import Callee
from opwright.torch._triton import runner
from opwright.torch._triton.device import Device, Unavailable

_PROGRAMS = """
import opwright as ow
from opwright.lang import *

@ow.op
def functions(x: Tensor, ids: Tensor, scale: float):
    smooth = exp(x) + log1p(abs(x)) + tanh(x) * erf(x) + sin(x * scale) / sqrt(x * x + 1)
    return smooth, maximum(x, x / x), ids // 3 - ids % -7

@ow.op
def rows(x: Tensor):
    powers = exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)

@ow.op
def total(x: Tensor):
    return x.sum()

@ow.op
def product(a: Tensor, b: Tensor):
    y = zeros((a.shape[0], b.shape[1]), a.dtype)
    for i, j, k in grid(*y.shape, b.shape[0]):
        y[i, j] += abs(a[i, k]) * b[k, j]
    return y

@ow.op
def scatters(x: Tensor, ids: Tensor):
    sums, most = zeros((50, x.shape[1]), x.dtype), full((50, x.shape[1]), -9, x.dtype)
    for i, d in grid(*x.shape):
        sums[ids[i], d] += x[i, d]
        most[ids[i], d] = max(most[ids[i], d], x[i, d])
    return sums, most

@ow.op
def bags(table: Tensor, ids: Tensor, splits: Tensor):
    y = zeros((len(splits) - 1, table.shape[1]), table.dtype)
    for b, d in grid(*y.shape):
        for j in range(splits[b], splits[b + 1]):
            y[b, d] += table[ids[j], d]
    return y

@ow.op
def ranks(x: Tensor):
    y = zeros(len(x), x.dtype)
    for i in range(len(x)):
        ranked = sorted(x[i, r] for r in range(5))
        y[i] = sum(ranked[k] * (k + 1) for k in range(5))
    return y

@ow.op
def steps(x: Tensor):
    y, h = zeros_like(x), zeros(x.shape[1:], x.dtype)
    for t in range(len(x)):
        h = 0.5 * h + x[t]
        for b, n in grid(*h.shape):
            y[t, b, n] = h[b, n] + y.get((t - 1, b, n - 1))
    return y

@ow.op
def trips(ids: Tensor):
    y = zeros_like(ids)
    for i in range(len(ids)):
        n, count = ids[i], 0
        while n > 0:
            n, count = n // 2, count + 1
        y[i] = count
    return y
"""


def self_test(device: Device) -> None:
    """Raises `Unavailable` unless the device agrees with the decomposition on the CPU."""
    ops = parse(_PROGRAMS, "self_test.py")
    for name, arguments in _calls():
        bound, operands = getattr(ops, name)._operator.bind_operands(arguments, {})
        tensors = [x for x in operands if isinstance(x, torch.Tensor)]
        reals = [x for x in operands if isinstance(x, float)]
        actual = _outcome(_on, device, bound, operands)
        expected = _outcome(_decomposed.run, Callee(bound.text), tensors, [], reals)
        if not _are_same(actual, expected):
            dtype = str(arguments[0].dtype).removeprefix("torch.")
            raise Unavailable(f"the self-test `{name}` went wrong in {dtype}")


def _calls() -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Inputs are multiples of a half, so that sums and products are exact even in tf32."""

    def below(limit: int, *shape: int) -> Any:
        return torch.randint(limit, shape, generator=generator, device="cpu")

    def halves(*shape: int) -> Any:
        return (below(9, *shape) - 4).float() / 2

    generator = torch.Generator("cpu").manual_seed(0)
    splits = below(300, 21).sort().values
    yield "functions", (halves(1001), below(99, 1001) - 50, 1.25)
    yield "rows", (halves(37, 200),)
    yield "total", (halves(300_001),)
    for dtype in (torch.float32, torch.bfloat16):
        yield "product", (halves(150, 72).to(dtype), halves(72, 80).to(dtype))
    yield "scatters", (halves(300, 24), below(50, 300))
    yield "ranks", (halves(333, 5),)
    yield "steps", (halves(9, 3, 200),)  # One warp must see what another has stored.
    yield "trips", (below(99, 100),)
    yield "bags", (halves(50, 24), below(50, 300), splits)
    yield "bags", (halves(50, 24), below(50, 300) + 25, splits)  # An error must reach the host.


def _on(device: Device, bound: _core.BoundOp, operands: Sequence[Any]) -> list[Any]:
    moved = [x.to(device.place) if isinstance(x, torch.Tensor) else x for x in operands]
    results = runner.run(device, bound, moved)
    device.wait()
    device.errors.raise_pending()
    return [result.cpu() for result in results]


def _outcome(run: Callable[..., list[Any]], *arguments: Any) -> list[Any] | None:
    try:
        return run(*arguments)
    except IndexError:
        return None


def _are_same(actual: list[Any] | None, expected: list[Any] | None) -> bool:
    if actual is None or expected is None:
        return actual is expected
    return all(
        ours.shape == theirs.shape
        and torch.allclose(ours.double(), theirs.double(), 1e-4, 1e-5, equal_nan=True)
        for ours, theirs in zip(actual, expected, strict=True)
    )
