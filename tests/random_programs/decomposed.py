"""PyTorch's decomposed route as engines. Importing this imports PyTorch."""

import contextlib
from unittest import mock

import torch

from opwright import _variants
from opwright._route import forced_route
from opwright.torch import _decomposed

try:
    from torch_engine import TorchEngine
except ImportError:  # Run as `tests.random_programs`.
    from ..torch_engine import TorchEngine


class DecomposedEngine(TorchEngine):
    """On the CPU, with the programs that a kind of device is given.

    Only the first `exact` shapes of an op are lowered for their sizes alone.
    """

    def __init__(self, kind, exact):
        super().__init__(f"DECOMPOSED_FOR_{kind.upper()}")
        self.target, self.exact = _decomposed.target_for(torch.device(kind)), exact

    @contextlib.contextmanager
    def _settings(self):
        with (
            forced_route("decomposed"),
            mock.patch.object(_decomposed, "target_for", lambda device: self.target),
            mock.patch.object(_variants, "_EXACT", self.exact),
        ):
            yield

    def call(self, *arguments):
        with self._settings():
            return super().call(*arguments)

    def vjp(self, *arguments):
        with self._settings():
            results, pullback = super().vjp(*arguments)
        return results, self._settings()(pullback)

    def jvp(self, *arguments):
        with self._settings():
            return super().jvp(*arguments)


ENGINES = (DecomposedEngine("cpu", 1), DecomposedEngine("cuda", 8), DecomposedEngine("mps", 2))
