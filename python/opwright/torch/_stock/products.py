"""PyTorch's product ops, each as a call of the library."""

from __future__ import annotations

import functools
import string
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

import opwright as ow
from opwright import MatmulScope, _core
from opwright._op import Op
from opwright._stock import Unreplaceable, adjoint_of, require_floats
from opwright.torch import _operator
from opwright.torch._sharding import are_distributed
from opwright.torch._stock.threads import run_between_products

_Rule: TypeAlias = Callable[..., Any]
# Gives the hook for a product of two tensors, or of none if they are not known.
_HookFor: TypeAlias = Callable[..., MatmulScope]


@functools.cache
def rule_for(op: Any) -> _Rule | None:
    """What computes the op's results from a `_HookFor` and the op's arguments."""
    if op is _operator.call:
        return _own_op
    name = op.overloadpacket.__name__
    rule = _RULES.get(name.removesuffix("_")) if op.namespace == "aten" else None
    if rule is None or op._overloadname not in ("default", "out"):
        return None
    return functools.partial(_apply, rule, name.endswith("_"))


def _apply(
    rule: _Rule,
    is_in_place: bool,
    hook_for: _HookFor,
    *positional: Any,
    out: Any = None,
    **keywords: Any,
) -> Any:
    tensors = [value for value in positional if isinstance(value, torch.Tensor)]
    if any(t.layout is not torch.strided or t.is_nested for t in tensors):
        raise Unreplaceable("an operand is sparse or nested")
    _require_elements(tensors)
    dtypes = sorted({str(tensor.dtype).removeprefix("torch.") for tensor in tensors})
    if len(dtypes) > 1:
        raise RuntimeError(f"the operands of a product must have one dtype, but have {dtypes}")
    require_floats(dtypes[0])
    result = rule(hook_for, *positional, **keywords)
    if out is not None:
        return out.resize_(result.shape).copy_(result)
    return positional[0].copy_(result) if is_in_place else result


def _require_elements(tensors: Sequence[Any]) -> None:
    """The operator brings the tensors of any other device to the hook, and its results back."""
    if any(tensor.is_meta for tensor in tensors):
        raise Unreplaceable("an operand is a meta tensor, which has no elements to give `fn`")
    if are_distributed(tensors):
        raise Unreplaceable("an operand is a DTensor, so no rank has the whole matrices for `fn`")


def _run(hook: MatmulScope, op: Op, *positional: Any, **attributes: Any) -> Any:
    """The op's results as a list. It goes straight to the operator, as we are below autograd."""
    bound, tensors = op._operator.bind_operands(positional, attributes)
    return _operator.call(hook.attach(bound).text, tensors, [], [])


def _own_op(hook_for: _HookFor, text: str, *operands: Any) -> Any:
    """An op of ours that the model calls."""
    return _operator.call(hook_for().attach(_core.BoundOp.load(text)).text, *operands)


def _product(equation: str, hook_for: _HookFor, a: Any, b: Any) -> Any:
    return _run(hook_for(a, b), ow.ops.einsum, a, b, equation=equation)[0]


def _added_product(
    equation: str, hook_for: _HookFor, addend: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    y = _product(equation, hook_for, a, b)
    if alpha != 1:
        run_between_products(torch.Tensor.mul_, y, alpha)
    return y if beta == 0 else run_between_products(torch.Tensor.add_, y, addend, alpha=beta)


def _trilinear(hook_for: _HookFor, *arguments: Any) -> Any:
    """Three tensors, the axes that each lacks, and the axes to sum over, as two products."""
    tensors, (*lacking, summed) = arguments[:3], arguments[3:7]
    labels = string.ascii_letters[: tensors[0].ndim + len(lacking[0])]

    def without(axes: Sequence[int]) -> str:
        return "".join(label for label in labels if label not in [labels[a] for a in axes])

    first, second, third, result = map(without, (*lacking, summed))
    between = "".join(c for c in labels if c in first + second and c in third + result)
    partial = _product(f"{first},{second}->{between}", hook_for, *tensors[:2])
    return _product(f"{between},{third}->{result}", hook_for, partial, tensors[2])


def _window(*arguments: Any) -> tuple[Op, dict[str, Any]]:
    """The op and its attributes, from the arguments that a convolution shares with its gradient."""
    stride, padding, dilation, transposed, output_padding, groups = arguments

    def per_axis(values: Sequence[int]) -> int | tuple[int, ...]:
        return values[0] if len(values) == 1 else tuple(values)

    attributes = dict(
        stride=per_axis(stride),
        padding=per_axis(padding),
        dilation=per_axis(dilation),
        data_format="channels_first",
    )
    if not transposed:
        return ow.ops.conv, attributes
    attributes.update(output_padding=per_axis(output_padding), groups=groups)
    return ow.ops.conv_transpose, attributes


def _convolution(hook_for: _HookFor, x: Any, weight: Any, bias: Any, *window: Any) -> Any:
    op, attributes = _window(*window[:6])
    groups = window[5]
    # The library would take other channels for another number of groups.
    if op is ow.ops.conv and x.shape[1] != groups * weight.shape[1]:
        raise RuntimeError(
            f"a weight of shape {tuple(weight.shape)} in {groups} groups takes "
            f"{groups * weight.shape[1]} channels, but the input has {x.shape[1]}"
        )
    return _run(hook_for(x, weight), op, x, weight, bias, **attributes)[0]


def _convolution_backward(
    hook_for: _HookFor, dy: Any, x: Any, weight: Any, _: Any, *rest: Any
) -> Any:
    *window, (for_x, for_weight, for_bias) = rest
    op, attributes = _window(*window)
    wanted = ("x",) * for_x + ("weight",) * for_weight
    hook = hook_for(x, weight)
    results = (
        _run(hook, adjoint_of(op, wanted), x, weight, None, [dy], **attributes) if wanted else []
    )
    gradients = dict(zip(wanted, results))
    d_bias = dy.sum([0, *range(2, dy.ndim)]) if for_bias else None
    return gradients.get("x"), gradients.get("weight"), d_bias


_RULES: dict[str, _Rule] = {
    "dot": functools.partial(_product, "k,k->"),
    "vdot": functools.partial(_product, "k,k->"),
    "mv": functools.partial(_product, "ik,k->i"),
    "mm": functools.partial(_product, "ik,kj->ij"),
    "bmm": functools.partial(_product, "nik,nkj->nij"),
    "addmv": functools.partial(_added_product, "ik,k->i"),
    "addmm": functools.partial(_added_product, "ik,kj->ij"),
    "addbmm": functools.partial(_added_product, "nik,nkj->ij"),
    "baddbmm": functools.partial(_added_product, "nik,nkj->nij"),
    "_trilinear": _trilinear,
    "convolution": _convolution,
    "_convolution": _convolution,
    "convolution_backward": _convolution_backward,
}


def _exchanged_product(hook_for: _HookFor, a: Any, b: Any) -> Any:
    return _product("kj,ik->ij", hook_for, b, a)


# `a @ b` as `fn(b.T, a.T).T`.
exchanged_mm: _Rule = functools.partial(_apply, _exchanged_product, False)
