"""The composite functions whose products would not reach the dispatcher as they are written.

For some shapes and strides, PyTorch computes these as a multiplication and a sum, or exchanges the
factors. So they are caught above autograd, and become `mm` or `bmm` with the factors in order.
"""

from __future__ import annotations

import math
import string
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_LABELS = string.ascii_letters


class ContractionMode(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, types: Any, positional: tuple[Any, ...] = (), keywords: Any = None
    ) -> Any:
        keywords = keywords or {}
        name = getattr(function, "__name__", "").partition(".")[0].strip("_")
        if name not in _RULES:
            return function(*positional, **keywords)
        if isinstance(function, FunctionType):
            with self:  # It parses its arguments, and calls the op of the same name.
                return torch.overrides.redispatch_function(function, types, positional, keywords)
        others = dict(keywords)
        out = others.pop("out", None)
        result = _RULES[name](*positional, **others)
        if result is None:
            return function(*positional, **keywords)
        return result if out is None else out.resize_(result.shape).copy_(result)


def _are_dense(*values: Any) -> bool:
    return all(torch.is_tensor(v) and v.layout is torch.strided and not v.is_nested for v in values)


def _contract(a: Any, of_a: str, b: Any, of_b: str, result: str) -> Any:
    """`einsum`, in which a size of 1 broadcasts.

    Here and in each rule, None leaves the call to PyTorch: it holds no product, or is right as it
    is, or is an error.
    """
    sizes: dict[str, int] = {}
    for label, size in (*zip(of_a, a.shape), *zip(of_b, b.shape)):
        if sizes.setdefault(label, size) == 1:
            sizes[label] = size
        elif size not in (1, sizes[label]):
            return None
    left, right = (
        {label: None for label, size in zip(labels, tensor.shape) if size == sizes[label]}
        for tensor, labels in ((a, of_a), (b, of_b))
    )
    inner = [label for label in left if label in right and label not in result]
    batch = [label for label in result if label in left and label in right]
    rows = [label for label in result if label not in right]
    columns = [label for label in result if label not in left]
    if not inner:
        return None

    def matrices(tensor: Any, labels: str, *groups: list[str]) -> Any:
        arranged = torch.einsum(f"{labels}->{''.join(map(''.join, groups))}", tensor)
        return arranged.reshape([math.prod(sizes[label] for label in group) for group in groups])

    y = torch.bmm(matrices(a, of_a, batch, rows, inner), matrices(b, of_b, batch, inner, columns))
    order = [*batch, *rows, *columns]
    y = y.reshape([sizes[label] for label in order])
    return y.permute([order.index(label) for label in result]).contiguous()


def _last(labels: str, count: int) -> str:
    return labels[len(labels) - count :]


def _einsum(equation: str, tensors: Sequence[Any], *, path: Any = None) -> Any:
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if not len(terms) == len(tensors) == 2 or not _are_dense(*tensors):
        return None
    unused = "".join(label for label in _LABELS if label not in equation)
    spans = [max(t.ndim - len(term.replace("...", "")), 0) for t, term in zip(tensors, terms)]
    if not arrow:
        result = "..." + "".join(sorted(label for label in _LABELS if inputs.count(label) == 1))
    of_a, of_b = (term.replace("...", _last(unused, span)) for term, span in zip(terms, spans))
    result = result.replace("...", _last(unused, max(spans)))
    a, b = tensors
    is_valid = len(set(result)) == len(result) and set(result) <= set(of_a + of_b) <= set(_LABELS)
    if not is_valid or (len(of_a), len(of_b)) != (a.ndim, b.ndim):
        return None
    return _contract(a, of_a, b, of_b, result)


def _vecdot(x: Any, y: Any, *, dim: int = -1) -> Any:
    if not _are_dense(x, y) or not (x.is_floating_point() or x.is_complex()):
        return None
    labels = _LABELS[: max(x.ndim, y.ndim)]
    if not -len(labels) <= dim < len(labels):
        return None
    of_x, of_y = _last(labels, x.ndim), _last(labels, y.ndim)
    return _contract(x.conj(), of_x, y, of_y, labels.replace(labels[dim], ""))


def _cosine_similarity(x1: Any, x2: Any, dim: int = 1, eps: float = 1e-8) -> Any:
    dtype = torch.result_type(x1, x2)
    if not _are_dense(x1, x2) or not dtype.is_floating_point or eps < 0:
        return None
    units = [
        x / torch.linalg.vector_norm(x, dim=dim, keepdim=True).clamp_min(eps)
        for x in torch.broadcast_tensors(x1.to(dtype), x2.to(dtype))
    ]
    with torch._C._DisableAutocast():
        return _vecdot(*units, dim=dim)


def _tensordot(a: Any, b: Any, dims_a: Sequence[int], dims_b: Sequence[int]) -> Any:
    """Only a result of one element is not computed by `mm`, and autocast leaves that one alone."""
    if not _are_dense(a, b) or not dims_a:
        return None
    if not all(-t.ndim <= d < t.ndim for t, dims in ((a, dims_a), (b, dims_b)) for d in dims):
        return None
    summed = [a.shape[d] for d in dims_a]
    if summed != [b.shape[d] for d in dims_b] or not a.numel() == b.numel() == math.prod(summed):
        return None
    kept = a.ndim + b.ndim - 2 * len(summed)
    a, b = (t.movedim(tuple(d), tuple(range(len(d)))) for t, d in ((a, dims_a), (b, dims_b)))
    with torch._C._DisableAutocast():
        return torch.mm(a.reshape(1, a.numel()), b.reshape(b.numel(), 1)).reshape((1,) * kept)


def _inner(input: Any, other: Any) -> Any:
    return _tensordot(input, other, [-1], [-1])


def _matmul(input: Any, other: Any) -> Any:
    """PyTorch folds the batch of the second factor into rows, which makes that the first."""
    if not _are_dense(input, other) or not input.is_floating_point():
        return None
    # A batch of one is folded like a matrix.
    is_matrix = input.ndim in (1, 2) or (input.ndim == other.ndim == 3 and len(input) == 1)
    if not is_matrix or other.ndim < 3 or input.shape[-1] != other.shape[-2]:
        return None
    batch = string.ascii_uppercase[: other.ndim - 2]
    rows = "i" if input.ndim > 1 else ""
    return _contract(input, _last("Aik", input.ndim), other, f"{batch}kj", f"{batch}{rows}j")


_RULES: dict[str, Callable[..., Any]] = {
    "cosine_similarity": _cosine_similarity,
    "einsum": _einsum,
    "inner": _inner,
    "linalg_matmul": _matmul,
    "linalg_vecdot": _vecdot,
    "matmul": _matmul,
    "rmatmul": lambda input, other: _matmul(other, input),
    "tensordot": _tensordot,
}
