"""Calls that PyTorch's dispatcher would only pass on to the native kernel, and so skip it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from opwright import _core
from opwright._dtypes import DTYPES
from opwright._op import Op
from opwright._route import requested_route

_keys_of = torch._C._dispatch_keys
_included_keys = torch._C._dispatch_tls_local_include_set
_DispatchKey, _KeySet = torch._C.DispatchKey, torch._C.DispatchKeySet


def _bits(*keys: Any) -> int:
    bits = 0
    for key in keys:
        bits |= _KeySet(key).raw_repr()
    return bits


# Any other key is of a wrapper, a device, a layout, a lazy view, a mode or a tracer.
_OTHER_ON_TENSOR = ~_bits(
    _DispatchKey.CPU,
    _DispatchKey.ADInplaceOrView,
    _DispatchKey.AutogradCPU,
    _DispatchKey.AutocastCPU,
)
_OTHER_ON_THREAD = ~_bits(_DispatchKey.BackendSelect, _DispatchKey.ADInplaceOrView)
_TYPES = (torch.Tensor, torch.nn.Parameter)
_ATTRIBUTES = (bool, int, float, str, type(None))
_DTYPES = frozenset(getattr(torch, name) for name in DTYPES)


def are_plain(tensors: Sequence[Any]) -> bool:
    """Whether they are dense tensors on the CPU, and nothing watches what is done with them."""
    for tensor in tensors:
        if type(tensor) not in _TYPES or _keys_of(tensor).raw_repr() & _OTHER_ON_TENSOR:
            return False
    return not (
        _included_keys().raw_repr() & _OTHER_ON_THREAD
        or torch._C._len_torch_function_stack()
        or torch.autograd.profiler._is_profiler_enabled
        or requested_route() not in ("auto", "native")
    )


def call_plainly(op: Op, tensors: tuple[Any, ...], attributes: dict[str, Any]) -> Any:
    """The op's results, if the call is plain and has no derivative; or else None."""
    if not are_plain(tensors) or forward_ad._current_level >= 0:
        return None
    for tensor in tensors:
        if (tensor.requires_grad and torch.is_grad_enabled()) or tensor.dtype not in _DTYPES:
            return None
    for value in attributes.values():
        if type(value) not in _ATTRIBUTES:
            return None
    capsules = tuple(map(torch._C._to_dlpack, tensors))
    results = _core.call_for_torch(op._operator, capsules, attributes, torch.get_num_threads())
    if type(results) is list:
        return tuple(map(torch._C._from_dlpack, results))
    return None if results is None else torch._C._from_dlpack(results)
