"""What a plan needs of the place where it runs."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opwright import _core
from opwright._triton.kernels import kernels_of
from opwright._triton.plan import Launch, Settings, current_settings

# More than the streams that PyTorch makes for a device. Any beyond share records.
_RECORDS = 256
_LATE = "An earlier call's kernel found this. With OPWRIGHT_CHECKS=immediate, that call raises it."


class Unavailable(RuntimeError):
    """Triton cannot serve a device or an op, and this says why."""


class Device(abc.ABC):
    is_amd = False
    has_tf32 = True
    is_synchronous = True

    def __init__(self, place: Any) -> None:
        self.place = place
        self.errors = Errors(self)

    def settings(self) -> Settings:
        return current_settings(self.is_amd, self.has_tf32)

    @abc.abstractmethod
    def empty(self, shape: Sequence[int], dtype: Any) -> Any: ...

    @abc.abstractmethod
    def launch(self, source: str, step: Launch, tensors: list[Any]) -> None: ...

    def current(self) -> Any:
        """A scope in which launches go to this device."""
        return contextlib.nullcontext()

    def shared(self, tensor: Any) -> Any:
        """A CPU tensor's elements, in memory that both the host and the kernels reach."""
        return tensor

    def table(self, contents: bytes) -> Any:
        return torch.from_numpy(np.frombuffer(contents, np.uint8).copy())

    def stream(self) -> int:
        return 0

    def wait(self) -> bool:
        """Until all kernels have ended. False if that is not allowed now."""
        return True


class Errors:
    """Where kernels report failed checks: a record for each stream, in the host's memory.

    A good call writes nothing there, and the host sees a failure without waiting for the device.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        words = torch.from_numpy(np.zeros((_RECORDS, _core.GPU_RECORD_WORDS), np.int64))
        self._records = device.shared(words)
        self._words = self._records.numpy()
        self._flags = self._words[:, 0]
        self._streams: dict[int, int] = {}
        self._views: dict[tuple[int, Any], Any] = {}

    def record(self, dtype: Any) -> Any:
        key = self._device.stream(), dtype
        if key not in self._views:
            row = self._streams.setdefault(key[0], len(self._streams) % _RECORDS)
            self._views[key] = self._records[row].view(dtype)
        return self._views[key]

    def raise_pending(self, is_late: bool = False) -> None:
        """Raises the error that a kernel has reported, if any, and forgets those that followed."""
        if np.count_nonzero(self._flags) and self._device.wait():
            failed = self._words[self._flags != 0].tolist()
            self._words.fill(0)
            try:
                if failed:  # Unless another thread came first.
                    _core.raise_gpu_error(failed[0])
            except Exception as error:
                if is_late:
                    error.add_note(_LATE)
                raise


class Interpreted(Device):
    """The CPU, through Triton's interpreter."""

    def __init__(self) -> None:
        from opwright._triton.interpreter import Interpreter

        super().__init__(torch.device("cpu"))
        self.interpreter = Interpreter()

    def empty(self, shape: Sequence[int], dtype: Any) -> Any:
        # The native kernel, if it is given a stash of ours, must find no stamp in it.
        return torch.zeros(shape, dtype=dtype, device=self.place)

    def launch(self, source: str, step: Launch, tensors: list[Any]) -> None:
        kernel = kernels_of(source)[step.name]
        self.interpreter.launch(kernel, step.programs, tensors, step.scalars)
