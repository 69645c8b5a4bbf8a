"""What Triton's interpreter lacks, does otherwise than a GPU, or does an element at a time."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from numpy.typing import NDArray
from triton.language.extra import libdevice
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

Patch = tuple[Any, str, Any]
"""An object, the name of a member, and what stands for it during a launch."""

Array = NDArray[Any]

_numpy_dtype = functools.cache(interpreter._get_np_dtype)


def supplement() -> Iterator[Patch]:
    builder = interpreter.interpreter_builder
    precisions = (*builder.options.allowed_dot_input_precisions, "bf16x3", "bf16x6")
    changes = {"sanitize_overflow": False, "allowed_dot_input_precisions": precisions}
    yield builder, "options", dataclasses.replace(builder.options, **changes)
    yield builder, "binary_op", _binary
    yield builder, "cast_impl", _cast
    yield builder, "create_fp_to_fp", lambda value, to, _: _cast(value, to)
    yield builder, "get_bf16", lambda value: _cast(builder.get_fp64(value), tl.bfloat16)
    yield builder, "create_minnumf", functools.partial(_binary, function=np.fmin)
    yield builder, "create_maxnumf", functools.partial(_binary, function=np.fmax)
    yield builder, "create_dot", _dot
    yield builder, "create_atomic_rmw", atomic
    yield interpreter, "_get_np_dtype", lambda dtype: _dtype_of(dtype.scalar)
    yield TensorHandle, "__post_init__", lambda self: None
    yield interpreter.ReduceOps, "generic_reduce", _reduce
    yield interpreter.ReduceOps, "sum", _sum
    yield interpreter.ScanOps, "generic_scan", _scan
    yield tl, "range", counted
    yield tl.tensor, "__index__", lambda self: int(self.handle.data.item())
    yield tl.tensor, "__bool__", _truth
    for name, function in _LIBDEVICE.items():
        yield libdevice, name, functools.partial(_in_float64, function)


def _dtype_of(dtype: Any) -> Any:
    return np.dtype(np.uint64) if dtype.is_ptr() else _numpy_dtype(dtype)


def scalar(value: int, dtype: Any) -> Any:
    return tl.tensor(TensorHandle(np.array([value], _dtype_of(dtype)), dtype), dtype)


def counted(*bounds: Any, **_: Any) -> Iterator[Any]:
    """`range`, whose counter is a tensor, as it is in compiled code."""
    semantic = interpreter.interpreter_semantic
    dtypes = [semantic.to_tensor(bound).dtype for bound in bounds]
    dtype = functools.reduce(semantic.integer_promote_impl, dtypes, tl.int32)
    return (scalar(i, dtype) for i in range(*map(operator.index, bounds)))


def _truth(tensor: Any) -> bool:
    """A kernel asks for a scalar's value. Triton's own code asks only whether it is not None."""
    is_kernel = sys._getframe(1).f_globals.get("range") is counted
    return bool(tensor.handle.data.item()) if is_kernel else True


def _block(data: Array, dtype: Any) -> Any:
    kind = tl.block_type(dtype, list(data.shape)) if data.ndim else dtype
    return tl.tensor(TensorHandle(np.atleast_1d(data), dtype), kind)


def _binary(left: Any, right: Any, function: Any) -> Any:
    a, b = left.data, right.data
    if a.dtype == bool:  # One bit wraps around, where NumPy's bools would saturate.
        return TensorHandle(function(a.view(np.int8), b.view(np.int8)) & 1 == 1, tl.int1)
    if left.dtype is tl.bfloat16:
        raise NotImplementedError("Triton's interpreter has no arithmetic on bfloat16")
    data = function(a, b)
    if data.dtype == bool:
        return TensorHandle(data, tl.int1)
    return TensorHandle(data.astype(a.dtype, copy=False), left.dtype.scalar)


def _values(handle: Any) -> Any:
    """The interpreter holds a bfloat16 as its bits."""
    if handle.dtype.scalar.is_bf16():
        return (handle.data.astype(np.uint32) << 16).view(np.float32)
    return handle.data


def _bfloat16_bits(values: Array) -> Any:
    """To nearest even. Rounding to odd on the way, in float32, keeps it to one rounding."""
    wide, narrow = values.astype(np.float64), values.astype(np.float32)
    bits = (narrow.view(np.uint32) - (abs(narrow) > abs(wide))) | (narrow != wide)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(narrow), 0x7FFF, rounded).astype(np.uint16)


def _cast(handle: Any, to: Any) -> Any:
    values, dtype = _values(handle), to.scalar
    data = _bfloat16_bits(values) if dtype.is_bf16() else values.astype(_dtype_of(dtype))
    return TensorHandle(data, dtype)


def _dot(left: Any, right: Any, total: Any, precision: Any, _: Any) -> Any:
    factors = [_values(left), _values(right)]
    if precision.name == "TF32" and left.dtype.is_fp32():  # Tensor cores ignore the last 13 bits.
        factors = [(f.view(np.uint32) & 0xFFFFE000).view(np.float32) for f in factors]
    a, b = (factor.astype(total.data.dtype, copy=False) for factor in factors)
    return TensorHandle(a @ b + total.data, total.dtype.scalar)


def atomic(kind: Any, pointers: Any, values: Any, mask: Any, *ordering: Any) -> Any:
    """The interpreter's own reads its arrays as if they were dense."""
    dense = (TensorHandle(np.ascontiguousarray(h.data), h.dtype) for h in (pointers, values, mask))
    builder = interpreter.interpreter_builder
    return InterpreterBuilder.create_atomic_rmw(builder, kind, *dense, *ordering)


def _combined(step: Any, tensors: Sequence[Any], *halves: Sequence[Array]) -> list[Array]:
    blocks = [_block(data, t.dtype) for half in halves for data, t in zip(half, tensors)]
    results = step.combine_fn(*blocks)
    results = results if isinstance(results, tuple) else (results,)
    return [np.broadcast_to(result.handle.data, halves[0][0].shape) for result in results]


def _reduce(step: Any, tensors: Sequence[Any]) -> list[Any]:
    """Folds whole blocks in half, as a warp does."""
    arrays = [t.handle.data for t in tensors]
    rank, axis = arrays[0].ndim, step.axis
    parts = [a.ravel() if axis is None else np.moveaxis(a, axis, 0) for a in arrays]
    while half := len(parts[0]) // 2:
        parts = _combined(step, tensors, [p[:half] for p in parts], [p[half:] for p in parts])
    kept = (tuple(range(rank)) if axis is None else axis) if step.keep_dims else ()
    return [_block(np.expand_dims(p[0], kept), t.dtype) for p, t in zip(parts, tensors)]


def _sum(step: Any, tensor: Any) -> Any:
    """NumPy adds pairwise, as a GPU does, only along the axis that is contiguous."""
    data, axis = tensor.handle.data, step.axis
    if axis is not None:
        data = np.moveaxis(np.ascontiguousarray(np.moveaxis(data, axis, -1)), -1, axis)
    return step.to_tensor(data.sum(axis, keepdims=step.keep_dims), tensor.dtype)


def _scan(step: Any, tensors: Sequence[Any]) -> list[Any]:
    """Hillis and Steele's, on whole blocks."""
    parts = [np.moveaxis(t.handle.data, step.axis, 0) for t in tensors]
    for shift in (1 << i for i in range(len(parts[0]).bit_length() - 1)):
        sums = _combined(step, tensors, [np.roll(p, shift, 0) for p in parts], parts)
        parts = [np.concatenate([p[:shift], s[shift:]]) for p, s in zip(parts, sums)]
    return [_block(np.moveaxis(p, 0, step.axis), t.dtype) for p, t in zip(parts, tensors)]


def _lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (OverflowError, ValueError):
        return math.inf


_LIBDEVICE: dict[str, Any] = {
    **{n: getattr(np, n) for n in ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos")},
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "fmod": np.fmod,
    "lgamma": np.vectorize(_lgamma, otypes=[np.float64]),
    "pow": np.power,
    "nearbyint": np.rint,
}


def _in_float64(function: Callable[..., Array], *operands: Any) -> Any:
    semantic = interpreter.interpreter_semantic
    first, *others = map(semantic.to_tensor, operands)
    if first.dtype not in (tl.float32, tl.float64) or any(t.dtype != first.dtype for t in others):
        raise TypeError("libdevice takes float32 or float64, and the same for all operands")
    tensors = semantic.broadcast_impl_value(first, *others) if others else (first,)
    data = function(*(t.handle.data.astype(np.float64) for t in tensors))
    return tl.tensor(
        TensorHandle(data.astype(_dtype_of(first.dtype)), first.dtype), tensors[0].type
    )
