"""Reverse mode, forward mode and `vmap`. Each is another call of the same operator."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd import forward_ad

from opwright.torch import _native, _operator, _wrappers
from opwright.torch._operator import (
    Callee,
    Form,
    callee_of,
    device_of,
    forms_of,
    operand_types,
    room_for,
    unread_tensors,
)
from opwright.torch._plain import are_plain
from opwright.torch._routes import route_of
from opwright.torch._sharding import are_distributed, run_on_shards

Indices = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Call:
    """All of a call but its tensors. `sparse` names the operands whose gradients are to be so."""

    callee: Callee
    integers: Sequence[Any]
    reals: Sequence[float]
    sparse: Indices = ()

    def __call__(self, *tensors: Any) -> tuple[Any, ...]:
        is_plain = are_plain(tensors)
        if not is_plain and any(map(_wrappers.is_gradient_batch, tensors)):
            return _wrappers.call_on_gradient_batch(lambda i: self.derived("batched", i), tensors)
        wanted, is_transformed = _requiring_gradients(tensors), _is_transformed()
        if not wanted and not is_transformed:
            return self._run_natively(tensors) if is_plain else self.run(tensors)
        if is_transformed and _wrappers.is_functionalising():
            return _wrappers.call_functionalised(self, tensors)
        function = _Function if is_transformed else _QuickFunction
        stashing = self._stashing(wanted, tensors)
        results: tuple[Any, ...] = function.apply(self, stashing, *tensors)
        return results if stashing is None else results[:-1]

    def run(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        """The call, unseen by autograd."""
        if are_plain(tensors):
            return self._run_natively(tensors)
        if are_distributed(tensors):
            return run_on_shards(self.callee, tensors, self.integers, self.reals)
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(_operator.call(self.callee.text, tensors, self.integers, self.reals))

    def _run_natively(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(_native.run(self.callee, tensors, self.integers, self.reals))

    def derived(self, step: str, tensors: Sequence[int], *more: Indices) -> Call:
        """The call that a method of the bound op derives for some of this one's tensors."""
        operands = tuple(self.callee.tensors[i] for i in tensors)
        return Call(_derive(self.callee, step, operands, *more), self.integers, self.reals)

    def resuming(self) -> Call:
        return Call(_derive(self.callee, "resuming"), self.integers, self.reals)

    def _stashing(self, wanted: Indices, tensors: Sequence[Any]) -> Call | None:
        """The call that also gives a stash for these tensors' gradients, if one would help."""
        # An exported program holds the plain op, which comes through here when it runs.
        if not wanted or self.sparse or torch.compiler.is_exporting():
            return None
        if route_of(self.callee, device_of(self.callee, tensors)) == "decomposed":
            return None
        # A stash serves only the shards that filled it, and the adjoint may be given others.
        if are_distributed(tensors):
            return None
        stashing, room = self.ask(_plan_stash, wanted, tensors)
        return None if room is None else Call(stashing, (*self.integers, room), self.reals)

    def ask(self, cached: Any, wanted: Indices, tensors: Sequence[Any]) -> Any:
        """What a cached function says of the gradients of some of the call's tensors."""
        key = self.callee, wanted, forms_of(tensors), tuple(self.integers), tuple(self.reals)
        try:
            return cached(*key)
        except TypeError:  # A symbolic size has no hash.
            return cached.__wrapped__(*key)


@functools.lru_cache(maxsize=1024)
def _plan_stash(
    callee: Callee, wanted: Indices, forms: Sequence[Form], integers: Any, reals: Any
) -> tuple[Callee, Any]:
    stashing = _derive(callee, "stashing", tuple(callee.tensors[i] for i in wanted))
    return stashing, room_for(stashing, operand_types(callee, forms, integers, reals))


@functools.lru_cache(maxsize=1024)
def _find_unread(
    callee: Callee, wanted: Indices, forms: Sequence[Form], integers: Any, reals: Any
) -> Indices:
    types = operand_types(callee, forms, integers, reals)
    return unread_tensors(callee, types, [callee.tensors[i] for i in wanted])


def _requiring_gradients(tensors: Sequence[Any]) -> Indices:
    if not torch.is_grad_enabled():
        return ()
    return tuple([i for i, tensor in enumerate(tensors) if tensor.requires_grad])


def _is_transformed() -> bool:
    """Whether forward mode or `torch.func` may follow a tensor that requires no gradient."""
    return bool(forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active())


@functools.lru_cache(maxsize=1024)
def _derive(callee: Callee, step: str, *lists: Indices) -> Callee:
    return callee_of(getattr(callee.bound, step)(*lists).text)


def _present(values: Sequence[Any]) -> Indices:
    return tuple(i for i, value in enumerate(values) if value is not None)


def _sparse_gradient(rows: Any, values: Any, shape: Any) -> Any:
    return torch.sparse_coo_tensor(
        rows[None], values, shape, is_coalesced=True, check_invariants=False
    )


class _Function(torch.autograd.Function):  # type: ignore[misc]
    """Gives the results of `call`; and then a stash, if it has a call that fills one."""

    @staticmethod
    def forward(call: Call, stashing: Call | None, *tensors: Any) -> tuple[Any, ...]:
        return (stashing or call).run(tensors)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.call, stashing, *tensors = inputs
        ctx.is_float = [result.is_floating_point() for result in output]
        wanted = tuple([i for i, needed in enumerate(ctx.needs_input_grad[2:]) if needed])
        # What is not saved may be freed, and may be changed in place.
        ctx.unread = ctx.call.ask(_find_unread, wanted, tensors) if wanted else ()
        ctx.forms = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
        operands = zip(ctx.call.callee.tensors, tensors)
        saved = [None if position in ctx.unread else tensor for position, tensor in operands]
        ctx.save_for_backward(*saved, stashing and output[-1])
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        call, (*tensors, stash) = ctx.call, ctx.saved_tensors
        gradients: list[Any] = [None] * len(tensors)
        wanted = [i for i, needed in enumerate(ctx.needs_input_grad[2:]) if needed]
        given = tuple(i for i in _present(cotangents) if ctx.is_float[i])
        if not wanted or not given:
            return None, None, *gradients
        # With `create_graph`, the gradient is differentiated in turn, which takes a dense one.
        positions = () if torch.is_grad_enabled() else [call.callee.tensors[i] for i in wanted]
        sparse = tuple(position for position in positions if position in call.sparse)
        adjoint = call.derived("adjoint", wanted, given, sparse, ctx.unread)
        for i, (shape, dtype, device) in enumerate(ctx.forms):
            if tensors[i] is None:
                tensors[i] = torch.empty((0, *shape), dtype=dtype, device=device)
        seeds = [
            cotangents[i].to_dense() if cotangents[i].is_sparse else cotangents[i] for i in given
        ]
        if stash is None:
            results = iter(adjoint(*tensors, *seeds))
        else:
            results = iter(adjoint.resuming()(*tensors, *seeds, stash))
        for i in wanted:
            gradients[i] = next(results)
            if call.callee.tensors[i] in sparse:
                gradients[i] = _sparse_gradient(gradients[i], next(results), ctx.forms[i][0])
        return None, None, *gradients

    @staticmethod
    def jvp(ctx: Any, _: None, __: None, *tangents: Any) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        given = [i for i in _present(tangents) if tensors[i].is_floating_point()]
        tangent = ctx.call.derived("tangent", given)
        results = iter(tangent(*tensors, *(tangents[i] for i in given)))
        return tuple(next(results) if is_float else None for is_float in ctx.is_float)

    @staticmethod
    def vmap(
        _: Any, axes: tuple[Any, ...], call: Call, stashing: Call | None, *tensors: Any
    ) -> tuple[Any, Any]:
        moved = [t if axis is None else t.movedim(axis, 0) for t, axis in zip(tensors, axes[2:])]
        results = call.derived("batched", _present(axes[2:]))(*moved)
        if stashing is None:
            return results, (0,) * len(results)
        # The samples' adjoints will run as one batch, which reads no stash.
        return (*results, results[0].new_empty(0, dtype=torch.uint8)), (*[0] * len(results), None)


class _QuickFunction(_Function):
    """The same in the older style, which `torch.func` refuses and which costs less to apply."""

    setup_context = staticmethod(torch.autograd.Function.setup_context)

    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Any, ...]:
        output = _Function.forward(*inputs)
        _Function.setup_context(ctx, inputs, output)
        return output


class _Constant(torch.autograd.Function):  # type: ignore[misc]
    """Raises if a derivative reaches it. Only a `Function` sees every level of `torch.func`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(value: Any, refusal: str, is_recording: bool) -> Any:
        return value.clone()

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _, ctx.refusal, is_recording = inputs
        if is_recording and ctx.needs_input_grad[0]:
            raise TypeError(ctx.refusal)

    @staticmethod
    def jvp(ctx: Any, *_: Any) -> Any:
        raise TypeError(ctx.refusal)


def require_constant(name: str, value: Any) -> None:
    """Refuses a tensor for a run-time scalar if its derivative would be lost."""
    refusal = (
        f"`{name}` is a run-time scalar, so it has no gradient; detach it, or declare it a `Tensor`"
    )
    _Constant.apply(value, refusal, torch.is_grad_enabled())


def _differentiable(text: str, tensors: list[Any], integers: Any, reals: Any) -> list[Any]:
    return list(Call(callee_of(text), integers, reals)(*tensors))


# For graphs that hold the operator. An op goes straight to `_Function`, as `torch.func` needs.
_operator.LIBRARY.impl("call", _differentiable, "Autograd")
