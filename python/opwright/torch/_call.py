"""Turns a Python call of an op into a call of the operator."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from opwright import _core
from opwright._dtypes import DTYPES
from opwright._op import Op
from opwright.torch._autograd import Call, require_constant
from opwright.torch._onnx_traced import call_traced, is_traced_for_onnx
from opwright.torch._operator import Callee, callee_of, forms_of, hint_of, operand_types

_DTYPES = {getattr(torch, name): dtype for name, dtype in DTYPES.items()}
_CONSTANTS = (tuple, list, torch.dtype, torch.SymBool)
_CONCRETE = {torch.SymBool: bool, torch.SymFloat: float, torch.SymInt: int}


def call_eagerly(
    op: Op, positional: tuple[Any, ...], keywords: dict[str, Any], sparse: Sequence[str] = ()
) -> Any:
    given = keywords
    if keywords:
        kinds = op._operator.kinds
        keywords = {name: _argument(kinds.get(name), v) for name, v in keywords.items()}
    bound, operands = op._operator.bind_operands(_with_constants(op, positional), keywords)
    for operand in operands:
        if isinstance(operand, torch.fx.Proxy):
            return _record_node(operand.tracer, op, positional, given, sparse)
    callee = callee_of(bound.text)
    if is_traced_for_onnx():
        return call_traced(callee, _traced_operands(callee, operands))
    tensors, integers, reals = [], [], []
    for name, kind, operand in zip(callee.names, callee.kinds, operands):
        if kind is _core.ParameterKind.TENSOR:
            tensors.append(_tensor(name, operand, operands))
        elif kind is _core.ParameterKind.INT:
            integers.append(_integer(name, operand))
        else:
            reals.append(_real(name, operand))
    wanted = tuple(i for i, name in enumerate(callee.names) if name.partition("[")[0] in sparse)
    results = Call(callee, integers, reals, wanted)(*tensors)
    if len(results) != 1 or _returns_tuple(callee, tensors, integers, reals):
        return results
    return results[0]


def _traced_operands(callee: Callee, operands: list[Any]) -> list[Any]:
    """A scalar that is a tensor stays one, as TorchScript would take its value for a constant."""
    return [
        _tensor(name, operand, operands)
        if kind is _core.ParameterKind.TENSOR or torch.is_tensor(operand)
        else (_integer if kind is _core.ParameterKind.INT else _real)(name, operand)
        for name, kind, operand in zip(callee.names, callee.kinds, operands)
    ]


def _record_node(
    tracer: Any, op: Op, positional: Any, keywords: dict[str, Any], sparse: Sequence[str]
) -> Any:
    """For `torch.fx.symbolic_trace`, which knows no tensor's type."""
    if sparse:
        raise NotImplementedError("a sparse gradient cannot be traced; ask for a dense one")
    return tracer.create_proxy("call_function", op, positional, keywords)


def _returns_tuple(callee: Callee, tensors: list[Any], *scalars: list[Any]) -> bool:
    """Whether a lone result is in a tuple. Sizes are not in the key, as tracing is slow."""
    key = tuple([(tensor.dtype, tensor.ndim) for tensor in tensors])
    if key not in callee.returns_tuple:
        types = operand_types(callee, forms_of(tensors), *scalars)
        examples = [(d, [*map(hint_of, shape)], hint_of(value)) for d, shape, value in types]
        callee.returns_tuple[key] = callee.bound.returns_tuple(examples)
    return callee.returns_tuple[key]


def _with_constants(op: Op, positional: tuple[Any, ...]) -> tuple[Any, ...]:
    if not any(isinstance(value, _CONSTANTS) for value in positional):
        return positional
    converted = tuple(map(_argument, op._operator.kinds.values(), positional))
    return converted + positional[len(converted) :]


def _argument(kind: _core.ParameterKind | None, value: Any) -> Any:
    is_constant = kind is _core.ParameterKind.ANY and isinstance(value, _CONSTANTS)
    return _attribute(value) if is_constant or kind is _core.ParameterKind.ATTRIBUTE else value


def _attribute(value: Any) -> Any:
    """An attribute as the core takes it. A graph that is being traced serves this value only."""
    if type(value) in _CONCRETE:
        return _CONCRETE[type(value)](value)
    if isinstance(value, torch.dtype):
        if value not in _DTYPES:
            raise TypeError(f"{value} is not supported")
        return _DTYPES[value]
    if isinstance(value, tuple | list):
        return [_attribute(item) for item in value]
    return value


def _device_among(operands: list[Any]) -> Any:
    return next((t.device for t in operands if torch.is_tensor(t) and not t.is_cpu), "cpu")


def _tensor(name: str, value: Any, operands: list[Any]) -> Any:
    if type(value) in (float, torch.SymFloat):  # As in PyTorch's own ops, it widens nothing.
        dtypes = [t.dtype for t in operands if torch.is_tensor(t) and t.is_floating_point()]
        dtype = functools.reduce(torch.promote_types, dtypes or [torch.get_default_dtype()])
        return torch.full((), value, dtype=dtype, device=_device_among(operands))
    if isinstance(value, torch.SymInt):
        return torch.full((), value, dtype=torch.int64, device=_device_among(operands))
    if not isinstance(value, torch.Tensor):
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise TypeError(f"`{name}` must be a tensor, not {type(value).__name__}")
        copy = array.astype(array.dtype.newbyteorder("="), order="C")
        return torch.from_numpy(copy).to(_device_among(operands))
    if value.dtype not in _DTYPES:
        raise TypeError(f"`{name}` has dtype {value.dtype}, which is not supported")
    if value.layout is not torch.strided or value.is_nested:
        raise TypeError(f"`{name}` must be a dense tensor, and is sparse or nested")
    return value.to(_device_among(operands)) if value.ndim == 0 and value.is_cpu else value


def _number(name: str, value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    if value.ndim != 0:
        raise TypeError(f"`{name}` must be a number, not a tensor of shape {tuple(value.shape)}")
    require_constant(name, value)
    return value.item()


def _integer(name: str, value: Any) -> Any:
    value = _number(name, value)
    if isinstance(value, torch.SymInt):
        return value
    if not hasattr(value, "__index__"):
        raise TypeError(f"`{name}` must be an int, not {type(value).__name__}")
    if not -(2**62) <= operator.index(value) < 2**63:  # Below this, a SymInt holds a pointer.
        raise ValueError(f"`{name}` is {value}, which PyTorch cannot pass as an int")
    return operator.index(value)


def _real(name: str, value: Any) -> float:
    value = _number(name, value)
    if not hasattr(value, "__float__"):
        raise TypeError(f"`{name}` must be a float, not {type(value).__name__}")
    return float(value)
