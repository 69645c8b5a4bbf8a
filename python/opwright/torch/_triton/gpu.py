"""An NVIDIA or AMD GPU. All that needs a real one is here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import triton

from opwright._triton.kernels import compiler_options, kernels_of
from opwright._triton.offline import has_tf32
from opwright._triton.plan import Launch
from opwright.torch._triton.device import Device, Unavailable


class Gpu(Device):
    """Its methods expect it to be the current device. It keeps nothing in the device's memory,
    which may be a CUDA graph's pool, and unloads no kernel, which a graph may hold."""

    is_synchronous = False

    def __init__(self, place: Any) -> None:
        self._driver = triton.runtime.driver.active
        target = self._driver.get_current_target()
        self.is_amd = target.backend == "hip"
        self.has_tf32 = has_tf32(target.arch if self.is_amd else f"sm_{target.arch}")
        versions = f"Triton {triton.__version__}, PyTorch {torch.__version__}"
        self.description = f"{torch.cuda.get_device_name(place)}, {target.arch}, {versions}"
        self._compiled: dict[tuple[Any, ...], Any] = {}
        self._tables: dict[bytes, Any] = {}
        super().__init__(place)

    def current(self) -> Any:
        return torch.cuda.device(self.place)

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        return torch.empty(shape, dtype=dtype, device=self.place)

    def shared(self, tensor: Any) -> Any:
        return tensor.pin_memory()

    def table(self, contents: bytes) -> Any:
        if contents not in self._tables:
            self._tables[contents] = self.shared(super().table(contents))
        return self._tables[contents].to(self.place, non_blocking=True)

    def stream(self) -> int:
        stream: int = self._driver.get_current_stream(self.place.index)
        return stream

    def wait(self) -> bool:
        if torch.cuda.is_current_stream_capturing():
            return False
        torch.cuda.synchronize(self.place)
        return True

    def launch(self, source: str, step: Launch, tensors: list[Any]) -> None:
        # What Triton specialises a kernel on. Asking it at each launch would be slow.
        key: tuple[Any, ...] = (source, step.name, step.warps, step.stages)
        key += tuple([(tensor.dtype, tensor.data_ptr() % 16 == 0) for tensor in tensors])
        if self.is_amd:
            key += tuple([tensor.untyped_storage().nbytes() < 2**31 for tensor in tensors])
        compiled = self._compiled.get(key)
        if compiled is None:
            compiled = self._compiled[key] = self._compile(source, step, tensors)
        compiled[step.programs, 1, 1](*tensors, *step.scalars, stream=self.stream())

    def _compile(self, source: str, step: Launch, tensors: list[Any]) -> Any:
        try:
            options = compiler_options(step.warps, step.stages, self.is_amd)
            kernel = kernels_of(source)[step.name]
            compiled = kernel.warmup(*tensors, *step.scalars, grid=(1,), **options)
            compiled[1, 1, 1]  # Loads it, or finds that it does not fit.
        except Exception as error:
            if isinstance(error, triton.OutOfResources) and step.stages > 1:
                return self._compile(source, step._replace(stages=step.stages - 1), tensors)
            raise Unavailable(f"Triton could not build a kernel: {error}") from error
        return compiled
