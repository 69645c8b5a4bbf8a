"""Tells which module is running, and which tensors are computed from weights.

The running modules are read off Python's stack, so the model gets no hooks, and other threads and
exceptions need no care.
"""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any

import torch
from torch._C import _functorch, _has_storage
from torch.utils.checkpoint import _CheckpointFrame

from opwright._recomputation import recomputing
from opwright._stock_layers import CONSTANT, WEIGHT, Anatomy, Origin, derived_from
from opwright._stock_proxy import Proxy

_CALL = torch.nn.Module._call_impl.__code__


def anatomy_of(root: Any) -> Anatomy:
    if root is None:
        return Anatomy()
    paths, weights = {}, []
    for path, module in root.named_modules():
        # A replaced module's original is what runs.
        paths[id(module.module if isinstance(module, Proxy) else module)] = path
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                weights.append((tensor, path if name == "weight" else ""))
    return Anatomy(weights, paths)


class Layers:
    """Follows one call of a model, and its backward pass."""

    def __init__(self, anatomy: Anatomy) -> None:
        _record_callers_of_checkpoints()
        # A weight that autocast has kept from an earlier call would not be recognised.
        torch.clear_autocast_cache()
        self._has_root = bool(anatomy.paths)
        self._paths: dict[int, str] = {}
        # By the id of the storage, so that a write to a view changes the origin of its base too.
        self._origins: dict[int, tuple[weakref.ref[Any], Origin]] = {}
        self._learn(anatomy)

    def running(self, base: int, node: Any, outer: str) -> str:
        """The innermost module below the frame whose id is `base`, or else `outer`."""
        modules = list(_calling_modules(base))
        if modules and not self._has_root and id(modules[-1]) not in self._paths:
            self._learn(anatomy_of(modules[-1]))
        callers = [id(module) for module in modules]
        if node is not None and node is recomputing.node:
            callers, outer = callers + getattr(recomputing.checkpoint, "_opwright_callers", []), ""
        return next((self._paths[caller] for caller in callers if caller in self._paths), outer)

    def origin_of(self, tensor: Any) -> Origin:
        origin = self._origin_in(_memory_of(tensor))
        if origin or type(tensor) is torch.Tensor:
            return origin
        return WEIGHT if isinstance(tensor, torch.nn.Parameter) else origin

    def note(self, op: Any, positional: tuple[Any, ...], results: Any) -> None:
        """Takes each op that holds no product, once it has run."""
        if op.is_view and type(positional[0]) is torch.Tensor and _has_storage(positional[0]):
            return
        origin = CONSTANT
        if not op.__name__.startswith("new_"):
            origin = derived_from(
                (self.origin_of(tensor), tensor.ndim == 0 and tensor.is_floating_point())
                for tensor in tensors_in(positional)
            )
        if origin is not None or op._schema.is_mutable:
            self.set_origin(results, origin)

    def set_origin(self, results: Any, origin: Origin) -> None:
        for tensor in tensors_in([results]):
            memory = _memory_of(tensor)
            self._origins[id(memory)] = weakref.ref(memory), origin

    def _origin_in(self, memory: Any) -> Origin:
        known = self._origins.get(id(memory))
        return known[1] if known is not None and known[0]() is memory else None

    def _learn(self, anatomy: Anatomy) -> None:
        self._paths.update(anatomy.paths)
        for tensor, owner in anatomy.weights:
            if not torch.nn.parameter.is_lazy(tensor):
                memory = _memory_of(unwrapped(tensor))
                owners = (self._origin_in(memory) or frozenset()) | {owner}
                self._origins[id(memory)] = weakref.ref(memory), owners


def unwrapped(tensor: Any) -> Any:
    """As a dispatch mode sees it, below `torch.func`."""
    while _functorch.is_functorch_wrapped_tensor(tensor):
        tensor = _functorch.get_unwrapped(tensor)
    return tensor


def _memory_of(tensor: Any) -> Any:
    return tensor.untyped_storage() if _has_storage(tensor) else tensor


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def _calling_modules(base: int) -> Iterator[Any]:
    """Innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and id(frame) != base:
        if frame.f_code is _CALL:
            yield frame.f_locals["self"]
        frame = frame.f_back


@functools.cache
def _record_callers_of_checkpoints() -> None:
    """A checkpoint runs its function again, from outside the modules that first called it."""
    initialise = _CheckpointFrame.__init__

    def recording(checkpoint: Any, /, *positional: Any, **keywords: Any) -> None:
        checkpoint._opwright_callers = [id(module) for module in _calling_modules(0)]
        checkpoint._opwright_callers += getattr(recomputing.checkpoint, "_opwright_callers", [])
        initialise(checkpoint, *positional, **keywords)

    _CheckpointFrame.__init__ = recording
