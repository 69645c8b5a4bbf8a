"""Sees every op of a call, and later every op of that call's backward pass.

A dispatch mode lies below autograd, which therefore records the stock ops. Each node that the call
adds to the autograd graph enters the mode again when it runs, so a custom `Function` and a
checkpoint are seen too, and nothing outside the call is.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opwright import MatmulScope
from opwright._stock import UnknownOp, Unreplaceable
from opwright.torch._stock import fused
from opwright.torch._stock.plain import is_plain
from opwright.torch._stock.products import rule_for


@contextlib.contextmanager
def intercepted(hook: MatmulScope) -> Iterator[None]:
    if not hasattr(torch.autograd.graph, "node_creation_hook"):
        raise NotImplementedError(
            "replace_matmul needs torch.autograd.graph.node_creation_hook, which PyTorch "
            f"{torch.__version__} lacks; upgrade PyTorch"
        )
    _enter(hook)
    try:
        yield
    finally:
        _leave()


def _enter(hook: MatmulScope) -> None:
    """If a node raises, nothing calls `_leave`, but autograd restores these two stacks itself."""
    mode = _Mode(hook)
    torch._C._push_on_torch_dispatch_stack(mode)
    torch._C._autograd._push_node_creation_hook(lambda node: _follow(hook, node))


def _leave() -> None:
    torch._C._autograd._pop_node_creation_hook()
    torch._C._pop_torch_dispatch_stack(None).allow_fused_ops()


def _follow(hook: MatmulScope, node: Any) -> None:
    # A leaf's node outlives the call.
    if isinstance(node, torch._C._functions.AccumulateGrad) or hook in node.metadata:
        return
    node.metadata[hook] = True
    node.register_prehook(lambda _: _enter(hook))
    node.register_hook(lambda *_: _leave())


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, hook: MatmulScope) -> None:
        super().__init__()
        self._hook = hook
        fused.forbid()
        self.allow_fused_ops = weakref.finalize(self, fused.allow)

    def __torch_dispatch__(
        self, op: Any, types: Any, positional: tuple[Any, ...] = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        backward = torch._C._current_autograd_node() is not None
        if is_plain(op) or (backward and self._hook.forward_only):
            return op(*positional, **keywords)
        rule = rule_for(op)
        if rule is None and op.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
            with self:  # Under `inference_mode`, such an op arrives whole.
                return op.decompose(*positional, **keywords)
        name = str(op.overloadpacket)
        try:
            if rule is None:
                raise UnknownOp
            return rule(self._hook.labelled(name, backward=backward), *positional, **keywords)
        except Unreplaceable as cause:
            self._hook.refuse(name, str(cause))
        return op(*positional, **keywords)
