"""Sees every op of a call, and later every op of that call's backward pass.

A dispatch mode lies below autograd, which therefore records the stock ops. Each node that the call
adds to the autograd graph enters the mode again when it runs, so a custom `Function` and a
checkpoint are seen too, and nothing outside the call is.
"""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
import weakref
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch.autograd.function import BackwardCFunction
from torch.utils._python_dispatch import TorchDispatchMode

from opwright._recomputation import carry_hooks, recomputing
from opwright._stock import Replacement, UnknownOp, Unreplaceable
from opwright._stock_layers import owner_within, weight_of
from opwright.torch._stock import fused
from opwright.torch._stock.contractions import ContractionMode
from opwright.torch._stock.layers import Layers
from opwright.torch._stock.plain import is_plain
from opwright.torch._stock.products import exchanged_mm, rule_for
from opwright.torch._stock.threads import run_between_products
from opwright.torch._stock.transposes import Transposes


@contextlib.contextmanager
def intercepted(replacement: Replacement, layers: Layers, caller: FrameType) -> Iterator[None]:
    if not hasattr(torch.autograd.graph, "node_creation_hook"):
        raise NotImplementedError(
            "replace_matmul needs torch.autograd.graph.node_creation_hook, which PyTorch "
            f"{torch.__version__} lacks; it needs PyTorch 2.14 or later"
        )
    carry_hooks()
    # A checkpoint around the model calls it from within a node.
    place = _Place(replacement, layers, "")
    _enter(_Mode(place, id(caller), torch._C._current_autograd_node(), Transposes()))
    try:
        yield
    finally:
        _leave()


def _enter(mode: _Mode) -> None:
    """If a node raises, nothing calls `_leave`, but autograd restores these three stacks itself."""
    torch._C._push_on_torch_function_stack(ContractionMode())
    torch._C._push_on_torch_dispatch_stack(mode)
    torch._C._autograd._push_node_creation_hook(mode.follow)


def _leave() -> None:
    torch._C._autograd._pop_node_creation_hook()
    torch._C._pop_torch_dispatch_stack(None).allow_fused_ops()
    torch._C._pop_torch_function_stack()


class _Place(NamedTuple):
    """Where in which call an autograd node was made."""

    replacement: Replacement
    layers: Layers
    layer: str


def _enter_node(place: _Place, is_exchanged: bool, cotangents: tuple[Any, ...]) -> None:
    node = torch._C._current_autograd_node()
    # The gradients of a reentrant checkpoint come from the nodes of a backward pass of its own.
    recomputes = node.name() == "CheckpointFunctionBackward"
    transposes = Transposes.within(node, cotangents, is_exchanged)
    _enter(_Mode(place, id(sys._getframe().f_back), node if recomputes else None, transposes))


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    """What runs for `forward_node` is forward work, as is what runs for no node.

    The modules that count are those called from within the frame whose id is `base`.
    """

    def __init__(self, place: _Place, base: int, forward_node: Any, transposes: Transposes) -> None:
        super().__init__()
        self._place = place
        self._hook, self._choice = place.replacement
        self._layers = place.layers
        self._base = base
        self._node = torch._C._current_autograd_node()
        self._forward_node = forward_node
        self._transposes = transposes
        # The module that ran the last product, and the layer that the product belongs to.
        self._last_product = ("", "")
        fused.forbid()
        self.allow_fused_ops = weakref.finalize(self, fused.allow)

    def follow(self, node: Any) -> None:
        # A leaf's node outlives the call.
        if isinstance(node, torch._C._functions.AccumulateGrad) or self._hook in node.metadata:
            return
        node.metadata[self._hook] = True
        layer = self._running()
        if layer == self._last_product[0] and not isinstance(node, BackwardCFunction):
            layer = self._last_product[1]
        place = self._place._replace(layer=layer)
        node.register_prehook(functools.partial(_enter_node, place, self._transposes.was_exchanged))
        node.register_hook(lambda *_: _leave())

    def __torch_dispatch__(
        self, op: Any, types: Any, positional: tuple[Any, ...] = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        node = torch._C._current_autograd_node()
        backward = all(node is not other for other in (None, self._forward_node, recomputing.node))
        is_exchanged = backward and self._transposes.exchanges(op, positional)
        if backward and self._hook.forward_only:
            return op(*positional, **keywords)
        if is_plain(op):
            run = operator.call if op.is_view else run_between_products
            results = run(op, *positional, **keywords)
            self._layers.note(op, positional, results)
            return results
        rule = exchanged_mm if is_exchanged else rule_for(op)
        if rule is None and op.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
            with self:  # Under `inference_mode`, such an op arrives whole.
                return op.decompose(*positional, **keywords)
        results = self._product(op, rule, backward, positional, keywords)
        self._layers.set_origin(results, None)
        return results

    def _running(self) -> str:
        return self._layers.running(self._base, self._node, self._place.layer)

    def _product(
        self, op: Any, rule: Any, backward: bool, positional: tuple[Any, ...], keywords: Any
    ) -> Any:
        running, origin_of = self._running(), self._layers.origin_of
        layer = owner_within(running, map(origin_of, filter(torch.is_tensor, positional)))
        self._last_product = running, layer
        name = str(op.overloadpacket)

        def hook_for(a: Any = None, b: Any = None) -> Any:
            weight = None if a is None else weight_of(origin_of(a), origin_of(b))
            return self._hook.labelled(name, backward=backward, layer=layer, weight=weight)

        if self._choice.takes(layer):
            try:
                if rule is None:
                    raise UnknownOp
                return rule(hook_for, *positional, **keywords)
            except Unreplaceable as cause:
                self._hook.refuse(name, str(cause), label=layer or None)
        return op(*positional, **keywords)
