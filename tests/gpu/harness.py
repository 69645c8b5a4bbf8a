"""Runs ops on the Triton route under the watched interpreter, against the IR's interpreter."""

import contextlib
import ctypes
import functools
import math
import mmap
import os
from unittest import mock

import numpy as np
import torch

from opwright import _testing
from opwright._testing import Engine
from opwright._triton.plan import Launch
from opwright.torch import _triton
from opwright.torch._triton import runner
from opwright.torch._triton.device import Interpreted
from tests.random_programs.agreement import compare, flat, is_float, mapped, within
from tests.random_programs.cases import lattice
from tests.random_programs.checks import USER_ERRORS
from tests.torch_engine import TorchEngine

from .memory import Watched, poison

TRITON = TorchEngine("TRITON")
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class WatchedDevice(Interpreted):
    """It keeps each plan that it ran, and the bytes that each step moved."""

    def __init__(self, interpreter):
        super().__init__()
        self.interpreter, self.plans, self.moved = interpreter, [], []

    def empty(self, shape, dtype):
        """Poisoned, and ending at an inaccessible page."""
        size = math.prod(shape) * dtype.itemsize
        if size == 0:
            return torch.empty(shape, dtype=dtype)
        length = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, length + mmap.PAGESIZE), np.uint8)
        assert _mprotect(pages.ctypes.data + length, mmap.PAGESIZE, 0) == 0
        memory = pages[(length - size) // 16 * 16 :][:size]
        memory.fill(poison(dtype))
        storage = torch.from_numpy(memory).untyped_storage()
        return torch.empty(0, dtype=dtype).set_(storage, 0, shape)

    def execute(self, plan, operands, slots=(), execute=runner.execute):
        self.plans.append(plan)
        given = [value for value in (*operands, *slots) if torch.is_tensor(value) and value.numel()]
        self.interpreter.read_only = {tensor.data_ptr() for tensor in given}
        return execute(self, plan, operands, slots)

    def launch(self, source, step, tensors):
        super().launch(source, step, tensors)
        self.moved.append(self.interpreter.moved_bytes())

    def launches(self):
        return [(p, step) for p in self.plans for step in p.steps if isinstance(step, Launch)]


_interpreter = functools.cache(Watched)


@contextlib.contextmanager
def watched(minute=False, deterministic=False):
    """Sends CPU tensors down the Triton route, and gives the device."""
    device = WatchedDevice(_interpreter())
    device.interpreter.random.seed(0)
    with (
        mock.patch.dict(os.environ, OPWRIGHT_ROUTE="triton", TRITON_INTERPRET="1"),
        mock.patch.dict(_triton.DEVICES, {device.place: device}),
        mock.patch.object(runner, "execute", WatchedDevice.execute),
        settings(minute, deterministic),
    ):
        yield device


@contextlib.contextmanager
def settings(minute, deterministic):
    def allowing(device, settings=_triton.Device.settings):
        chosen = settings(device)
        return chosen._replace(has_minute_grains=minute or chosen.has_minute_grains)

    before = torch.are_deterministic_algorithms_enabled()
    # The public function imports all of Inductor.
    torch._C._set_deterministic_algorithms(deterministic)
    try:
        with mock.patch.object(_triton.Device, "settings", allowing):
            yield
    finally:
        torch._C._set_deterministic_algorithms(before)


def check(op, /, *arguments, minute=False, deterministic=False, **more):
    """As `assert_agrees`, and gives the device."""
    with watched(minute, deterministic) as device:
        assert_agrees(TRITON, op, *arguments, **more)
    return device


def assert_agrees(engine, op, /, *arguments, wrt=None, sparse=(), **attributes):
    """On results or errors, and on the gradients of `wrt`, which may be ()."""

    def forward(engine, arguments):
        return _testing.call(engine, op, *arguments, **attributes)

    def training(engine, arguments):
        options = dict(wrt=wrt, sparse=sparse, **attributes)
        values, pullback = _testing.vjp(engine, op, *arguments, **options)
        gradients = pullback(*cotangents)
        return values, {n: g.to_dense() if n in sparse else g for n, g in gradients.items()}

    results = _compare("forward", engine, forward, arguments)
    if wrt != () and any(map(is_float, flat(results))) and any(map(is_float, flat(arguments))):
        rng = np.random.default_rng(0)
        cotangents = [
            lattice(rng, r.shape, r.dtype) if is_float(r) else None for r in flat(results)
        ]
        _compare("training", engine, training, arguments)


def _compare(name, engine, run, arguments):
    def outcome(engine, arguments):
        try:
            return run(engine, arguments)
        except USER_ERRORS as error:
            return error

    def nudged(x):
        return (x * (1 + rng.uniform(-1, 1, x.shape) * tolerance / 100)).astype(x.dtype)

    @functools.cache
    def neighbours():
        runs = [outcome(Engine.INTERPRETER, mapped(nudged, arguments)) for _ in range(4)]
        return [flat(found) for found in runs if not isinstance(found, Exception)]

    def is_close(position, a, e):
        return within(a, e, tolerance, lambda: [found[position] for found in neighbours()])

    rng = np.random.default_rng(0)
    widths = {array.itemsize for array in flat(arguments) if is_float(array)}
    tolerance = 1e-9 if widths == {8} else 1e-4
    expected = outcome(Engine.INTERPRETER, arguments)
    actual = (
        outcome(engine, arguments) if isinstance(expected, Exception) else run(engine, arguments)
    )
    compare(name, actual, expected, is_close)
    if isinstance(expected, Exception):
        assert type(actual) is type(expected), f"{actual!r}, but expected {expected!r}"
    return expected
