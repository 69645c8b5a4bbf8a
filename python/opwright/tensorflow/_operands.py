"""Turns a call's arguments into the tensors and attributes that the core takes."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from opwright import _core
from opwright._dtypes import DTYPES

OperandType: TypeAlias = tuple[str, list[int | None], int | float | None]

_TENSOR = _core.ParameterKind.TENSOR
_DTYPE_NAMES = {tf.as_dtype(name): name for name in DTYPES}
TF_DTYPES = {name: dtype for dtype, name in _DTYPE_NAMES.items()}


def to_attribute(value: Any) -> Any:
    if isinstance(value, tf.DType) and value in _DTYPE_NAMES:
        return DTYPES[_DTYPE_NAMES[value]]
    if isinstance(value, tf.TensorShape):
        return value.as_list()
    return value


def to_numpy(value: Any) -> Any:
    if isinstance(value, tf.SparseTensor | tf.RaggedTensor):
        raise TypeError(f"a {type(value).__name__} cannot be this argument; pass a dense tensor")
    if not tf.is_tensor(value):
        return to_attribute(value)
    tensor = tf.convert_to_tensor(value)
    if tf.is_symbolic_tensor(tensor):
        raise TypeError("a traced tensor has no values; pass an eager one, outside `tf.function`")
    return np.asarray(tensor)


def to_tensors(bound: _core.BoundOp, values: list[Any]) -> list[tf.Tensor]:
    """A Python float for a tensor takes the call's float dtype, as it does in TensorFlow's ops."""
    tensors: list[tf.Tensor] = []
    literals = []
    for value, (name, kind) in zip(values, bound.parameters):
        tensor = _to_tensor(value, name)
        if kind is _TENSOR and tensor.dtype.is_floating and _is_literal(value):
            literals.append(len(tensors))
        tensors.append(tensor)
    if literals:
        floats = (
            tensor.dtype
            for i, (tensor, (_, kind)) in enumerate(zip(tensors, bound.parameters))
            if kind is _TENSOR and tensor.dtype.is_floating and i not in literals
        )
        dtype = max(floats, key=lambda dtype: dtype.size, default=tf.float32)
        for i in literals:
            tensors[i] = tf.cast(tensors[i], dtype)
    return tensors


def types_of(bound: _core.BoundOp, operands: list[tf.Tensor]) -> list[OperandType]:
    types: list[OperandType] = []
    for operand, (name, kind) in zip(operands, bound.parameters):
        shape = operand.shape
        if shape.rank is None:
            if kind is _TENSOR:
                raise ValueError(
                    f"{bound.name}() must know the rank of `{name}` while it is traced; give it "
                    "with tf.ensure_shape or a TensorSpec, in which any size may be None"
                )
            shape = tf.TensorShape([])
        value = None if kind is _TENSOR or shape.rank else tf.get_static_value(operand)
        known = None if value is None else np.asarray(value).item()
        types.append((_DTYPE_NAMES[operand.dtype], shape.as_list(), known))
    return types


def _is_literal(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(_is_literal(item) for item in value)
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def _to_tensor(value: Any, name: str) -> tf.Tensor:
    if isinstance(value, tf.Tensor):
        tensor = value
    elif isinstance(value, tf.SparseTensor | tf.RaggedTensor):
        raise TypeError(f"`{name}` must be a dense tensor, not a {type(value).__name__}")
    else:
        # Through NumPy, which keeps 64 bits where TensorFlow would choose 32.
        tensor = tf.convert_to_tensor(np.asarray(value) if _is_literal(value) else value)
    if tensor.dtype not in _DTYPE_NAMES:
        raise TypeError(f"`{name}` has dtype {tensor.dtype.name}; ops take {', '.join(DTYPES)}")
    return tensor
