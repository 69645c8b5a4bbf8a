"""`torch.ops.opwright.call`: the one operator that runs every op and every derivative."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from opwright import _core
from opwright._errors import NoFormulaError
from opwright._outline import OperandType, Primitives, branch, stash_room, symbolic_results

LIBRARY = torch.library.Library("opwright", "DEF")
LIBRARY.define("call(str op, Tensor[] tensors, SymInt[] integers, float[] reals) -> Tensor[]")
call = torch.ops.opwright.call.default

_PRIMITIVES: Primitives = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "not": torch.sym_not,
    "select": branch,
}

_CPU, _META = torch.device("cpu"), torch.device("meta")

# A tensor's dtype and shape.
Form = tuple[Any, Sequence[Any]]


class Callee:
    """A bound op, and where the operator's three lists stand among its operands."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.bound = _core.BoundOp.load(text)
        self.is_hooked = bool(self.bound.hooks)
        derivation = self.bound.derivation
        # The places among an adjoint's gradients of those that are sparse.
        self.sparse = [derivation[1].index(i) for i in derivation[3]] if derivation else []
        self.kinds = [kind for _, kind in self.bound.parameters]
        self.names = [name for name, _ in self.bound.parameters]
        self.tensors = [i for i, k in enumerate(self.kinds) if k is _core.ParameterKind.TENSOR]
        self.returns_tuple: dict[tuple[Any, ...], bool] = {}

    def merge(self, tensors: list[Any], integers: Sequence[Any], reals: Sequence[Any]) -> list[Any]:
        given = len(tensors) + len(integers) + len(reals)
        if len(tensors) != len(self.tensors) or given != len(self.kinds):
            raise TypeError(f"the operands do not match `{self.bound.name}`")
        if given == len(tensors):
            return tensors
        sources = {
            _core.ParameterKind.TENSOR: iter(tensors),
            _core.ParameterKind.INT: iter(integers),
            _core.ParameterKind.FLOAT: iter(reals),
        }
        return [next(sources[kind], None) for kind in self.kinds]


callee_of = functools.lru_cache(maxsize=1024)(Callee)


def device_of(callee: Callee, tensors: Sequence[Any]) -> torch.device:
    """As in PyTorch's own ops, a CPU tensor of rank 0 goes with those of any device.

    `meta` tensors go with any, and stand for them all.
    """
    if all(tensor.is_cpu for tensor in tensors):
        return _CPU
    placed = {
        tensor.device: callee.names[position]
        for position, tensor in zip(callee.tensors, tensors)
        if tensor.ndim > 0 or not tensor.is_cpu
    }
    if _META in placed:
        return _META
    if len(placed) > 1:
        listed = " and ".join(f"`{name}` is on {device}" for device, name in placed.items())
        raise RuntimeError(f"the tensors of `{callee.bound.name}` must be on one device: {listed}")
    return next(iter(placed))


def forms_of(tensors: Sequence[Any]) -> tuple[Form, ...]:
    return tuple([(tensor.dtype, tensor.shape) for tensor in tensors])


def operand_types(
    callee: Callee, forms: Sequence[Form], integers: Sequence[Any], reals: Sequence[Any]
) -> list[OperandType]:
    return callee.merge(
        [OperandType(str(dtype).removeprefix("torch."), tuple(shape)) for dtype, shape in forms],
        [OperandType("int64", (), value) for value in integers],
        [OperandType("float64", (), value) for value in reals],
    )


def hint_of(value: Any) -> Any:
    """What a size is in the call that is being traced; None if it depends on data."""
    return value.node.hint if isinstance(value, torch.SymInt) else value


def example_of(value: Any) -> Any:
    hint = hint_of(value)
    return _core.EXAMPLE_SIZE if hint is None else hint


def _result_types(op: _core.BoundOp, types: list[OperandType]) -> list[tuple[str, list[Any]]]:
    sizes = [size for _, shape, value in types for size in (*shape, value)]
    symbols = [size for size in sizes if isinstance(size, torch.SymInt)]
    if symbols:
        strict = all(hint_of(symbol) is not None for symbol in symbols)
        try:
            results, conditions = symbolic_results(
                op, types, example_of, _PRIMITIVES, strict=strict, allows_data=True
            )
        except NoFormulaError:
            pass
        else:
            for condition in conditions:
                torch._check(condition)
            return results

    def fix(value: Any) -> Any:
        """Makes the graph that is being traced serve this value only."""
        return int(value) if isinstance(value, torch.SymInt) else value

    return op.result_types([(d, [*map(fix, shape)], fix(value)) for d, shape, value in types])


def room_for(stashing: Callee, types: Sequence[OperandType]) -> Any:
    """As `stash_room`. With symbolic sizes it is symbolic too, and adds no guard."""
    return stash_room(stashing.bound, types, example_of, _PRIMITIVES)


def unread_tensors(
    callee: Callee, types: Sequence[OperandType], wanted: Sequence[int]
) -> tuple[int, ...]:
    """The operands whose elements the gradients of `wanted` do not depend on.

    The call's own guards keep symbolic sizes on the way that their examples take through the text.
    """
    examples = [
        (d, [*map(example_of, shape)], None if v is None else example_of(v))
        for d, shape, v in types
    ]
    return tuple(callee.bound.unread_by_derivatives(examples, wanted))


def _traced_size(size: Any) -> Any:
    """One that depends on data gets a symbol of its own, as that of `torch.nonzero` does."""
    return torch.library.get_ctx().new_dynamic_size() if size is None else size


def _fake(text: str, tensors: list[Any], integers: list[Any], reals: list[float]) -> list[Any]:
    callee = callee_of(text)
    device = device_of(callee, tensors)
    results = _result_types(callee.bound, operand_types(callee, forms_of(tensors), integers, reals))
    if callee.sparse:
        raise NotImplementedError("a sparse gradient cannot be traced; ask for a dense one")
    return [
        torch.empty([*map(_traced_size, shape)], dtype=getattr(torch, dtype), device=device)
        for dtype, shape in results
    ]


torch.library.register_fake("opwright::call", _fake, lib=LIBRARY)
