"""A GPU of make-believe under the real `Gpu` and Triton's real compiler.

Kernels are compiled for a real target. A launch is only queued, as on a device, and the watched
interpreter runs it at the next synchronisation. Memory is the CPU's.
"""

import contextlib
import os
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from opwright.torch import _triton

from .harness import _interpreter

TARGETS = {"sm_90": GPUTarget("cuda", 90, 32), "gfx942": GPUTarget("hip", "gfx942", 64)}


class MockGpu:
    """It stands for Triton's driver, and for the few functions of `torch.cuda` that are used."""

    def __init__(self, target, shared_memory, is_eager):
        self.is_eager = is_eager
        self.target, self.shared_memory = TARGETS[target], shared_memory
        self.utils = self
        self.queue, self.streams, self.loaded = [], [], set()
        self.stream, self.waits, self.is_capturing = 0, 0, False

    def get_current_target(self):
        return self.target

    def get_current_device(self):
        return self  # Triton keeps its kernels by this.

    def get_current_stream(self, device):
        return self.stream

    def get_device_properties(self, device):
        return {"max_shared_mem": self.shared_memory}

    def load_binary(self, name, binary, shared, device):
        return None, name, 0, 0, 1024

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, function, packed, more, entering, leaving, *arguments):
            assert (y, z) == (1, 1) and not metadata.enable_fp_fusion
            tensors = [value for value in arguments if torch.is_tensor(value)]
            for position, tensor in enumerate(tensors):
                is_aligned = ["tt.divisibility", 16] in source.attrs.get((position,), [])
                assert tensor.data_ptr() % 16 == 0 or not is_aligned
            self.streams.append(stream)
            self.queue.append((source.fn, x, tensors, arguments[len(tensors) :]))
            if self.is_eager:
                self.finish()

        self.loaded.add(metadata.hash)
        return launch

    def synchronize(self, device=None):
        assert not self.is_capturing, "a capture may not wait for the device"
        self.waits += 1
        self.finish()

    def finish(self):
        """Lets the device catch up, unknown to the host."""
        _interpreter().read_only = set()
        while self.queue:
            _interpreter().launch(*self.queue.pop(0))

    @contextlib.contextmanager
    def capture(self):
        """Gives a function that replays the launches."""
        self.synchronize()
        self.is_capturing, graph = True, []
        try:
            yield lambda: self.queue.extend(graph)
        finally:
            self.is_capturing, graph[:], self.queue = False, self.queue, []


@contextlib.contextmanager
def mock_gpu(target="sm_90", shared_memory=227 * 1024, is_tested=True, is_eager=False):
    """CPU tensors then take the route of a GPU's. PyTorch's own ops do not wait in the queue, so
    for plans that have any, an eager GPU runs each kernel at once."""
    gpu = MockGpu(target, shared_memory, is_eager)
    cuda = dict(
        device=lambda place: contextlib.nullcontext(),
        get_device_name=lambda place: "Mock",
        is_current_stream_capturing=lambda: gpu.is_capturing,
        set_device=lambda place: None,
        synchronize=gpu.synchronize,
    )
    with contextlib.ExitStack() as stack:
        for patch in (
            mock.patch.dict(os.environ, OPWRIGHT_ROUTE="triton", TRITON_INTERPRET="0"),
            mock.patch.dict(_triton.DEVICES, clear=True),
            mock.patch.dict(_triton._refusals, clear=True),
            mock.patch.object(_triton, "_warned", set()),
            mock.patch.object(_triton, "_open", _triton._open_gpu),
            mock.patch.object(triton.runtime.driver, "_active", gpu),
            mock.patch.object(torch.Tensor, "pin_memory", torch.Tensor.clone),
            mock.patch.multiple(torch.cuda, **cuda),
        ):
            stack.enter_context(patch)
        if is_tested:
            stack.enter_context(mock.patch.object(_triton._core, "is_remembered", lambda _: True))
        yield gpu
