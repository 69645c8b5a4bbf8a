"""Finds the gradients of `mm` that PyTorch computes as the transpose of another product.

For a column-major factor, as the weight of a `Linear` is, it takes `(dc.T @ a).T` and not
`a.T @ dc`. A hook that treats its two operands differently must be given the latter.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import torch

from opwright.torch._stock.layers import unwrapped

_aten = torch.ops.aten


@dataclass
class Transposes:
    """Watches the ops of one autograd node."""

    cotangent: Any = None
    """None unless the node is that of a product."""
    node_is_exchanged: bool = False
    """Whether that product had its factors exchanged, which exchanges those of its gradients."""
    was_exchanged: bool = False
    """The same, of the last product that the node has computed."""
    _is_transposed: bool = False

    @classmethod
    def within(cls, node: Any, cotangents: tuple[Any, ...], is_exchanged: bool) -> Transposes:
        if node.name() not in ("MmBackward0", "AddmmBackward0") or cotangents[0] is None:
            return cls()
        return cls(unwrapped(cotangents[0]), is_exchanged)

    def exchanges(self, op: Any, positional: tuple[Any, ...]) -> bool:
        """Takes each op in turn, and says whether it is an `mm` whose factors are exchanged."""
        if op is _aten.t.default and positional[0] is self.cotangent:
            self._is_transposed = True
        if op is not _aten.mm.default:
            return False
        self.was_exchanged = self._is_transposed != self.node_is_exchanged
        self._is_transposed = False
        return self.was_exchanged
