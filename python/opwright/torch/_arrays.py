"""Gives a tensor's values to the tools that work on NumPy's arrays."""

from __future__ import annotations

from typing import Any

import torch

from opwright._dtypes import bfloat16
from opwright.torch._call import _attribute
from opwright.torch._sharding import are_distributed


def to_numpy(value: Any) -> Any:
    if isinstance(value, torch.dtype):
        return _attribute(value)
    if not isinstance(value, torch.Tensor):
        return value
    if value.is_meta:
        raise TypeError("a `meta` tensor has no values; pass one on another device")
    if are_distributed([value]):
        raise TypeError("a DTensor has only a part of its values here; pass its `full_tensor()`")
    if value.layout is not torch.strided or value.is_nested:
        raise TypeError("a sparse or nested tensor cannot be an op's argument; pass a dense one")
    tensor = value.detach().cpu().resolve_neg()
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(bfloat16.dtype)
    return tensor.numpy(force=True)
