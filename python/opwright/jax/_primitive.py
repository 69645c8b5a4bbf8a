"""The one primitive that stands for every op and every derivative, and its kernel's types."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import jax
from jax.extend.core import Primitive

from opwright import _core
from opwright._errors import NoFormulaError
from opwright._outline import OperandType, Primitives, branch, symbolic_results

CUSTOM_CALL_TARGET = "opwright_call"

primitive = Primitive("opwright")
primitive.multiple_results = True

_PRIMITIVES: Primitives = {
    "min": jax.core.min_dim,
    "max": jax.core.max_dim,
    "not": operator.not_,
    "select": branch,
}

Results = list[tuple[str, list[Any]]]


@dataclass(frozen=True)
class Call:
    """All of a call but its arrays. It is the primitive's parameter.

    `constants` has the value of each run-time scalar that is known while tracing, by operand, as it
    may decide a shape. The other operands are the primitive's arguments.
    """

    text: str
    constants: tuple[tuple[int, Any], ...]
    route: str
    bound: _core.BoundOp = field(compare=False)
    # It is one step of a loop that stands for a `vmap`.
    is_sample: bool = False
    # As StableHLO, it has a last result that says whether a check failed.
    reports_failure: bool = False
    # It runs on one device's shards, and is not to be split again.
    is_shard: bool = False
    # As a custom call, it does not fail, and has a last result with its error. See `plugins/xla`.
    defers_failure: bool = False
    # Tells 0.0 from -0.0, which are equal.
    spelling: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "spelling", repr(self.constants))

    def __repr__(self) -> str:
        return self.bound.name

    def __call__(self, *arrays: Any) -> list[Any]:
        return list(primitive.bind(*arrays, call=self))

    @property
    def identity(self) -> tuple[Any, ...]:
        """What tells it from other calls, in any process."""
        return tuple(getattr(self, own.name) for own in fields(self) if own.compare)

    @property
    def is_in_vmap(self) -> bool:
        bound = self.bound
        while bound.derivation and bound.derivation[0] != "batch":
            bound = bound.parent
        return self.is_sample or bound.derivation is not None

    def moved_to(self, bound: _core.BoundOp) -> Call:
        """The same constants and route, for a related op."""
        return Call(bound.text, self.constants, self.route, bound, self.is_sample)

    def operands(self, arguments: Sequence[int]) -> list[int]:
        """Where some of the primitive's arguments stand among the op's operands."""
        fixed = dict(self.constants)
        positions = [i for i in range(len(self.bound.parameters)) if i not in fixed]
        return [positions[argument] for argument in arguments]

    def with_constants(self, arguments: Sequence[Any], convert: Any) -> list[Any]:
        """An item for each operand: one of `arguments`, or a converted constant."""
        items = list(arguments)
        for position, value in self.constants:
            items.insert(position, convert(value))
        return items

    def operand_types(self, avals: Sequence[Any]) -> tuple[OperandType, ...]:
        types = [OperandType(aval.dtype.name, aval.shape) for aval in avals]
        return tuple(self.with_constants(types, _constant_type))


def _constant_type(value: Any) -> OperandType:
    return OperandType("float64" if isinstance(value, float) else "int64", (), value)


@functools.lru_cache(maxsize=1024)
def result_types(call: Call, types: tuple[OperandType, ...]) -> Results:
    """The types that the kernel gives, which may be wider than JAX allows."""
    sizes = (size for _, shape, value in types for size in (*shape, value))
    symbols = list(dict.fromkeys(filter(jax.export.is_symbolic_dim, sizes)))
    if symbols:
        return _symbolic_types(call, types, symbols)
    results = call.bound.result_types(types)
    if any(size is None for _, shape in results for size in shape):
        traced = [
            f"`{name}`"
            for (name, kind), given in zip(call.bound.parameters, types)
            if kind is not _core.ParameterKind.TENSOR and given.value is None
        ]
        if not traced:
            raise TypeError(
                f"the size of a result of `{call}` depends on a tensor's values, and JAX must know "
                "it beforehand; return a buffer of a known size instead, and the count of its "
                "elements that are in use"
            )
        raise TypeError(
            f"the shape of a result of `{call}` depends on {' or '.join(traced)}, which is traced; "
            "pass a Python number, or name it in `static_argnames`"
        )
    return results


def _symbolic_types(call: Call, types: Sequence[OperandType], symbols: list[Any]) -> Results:
    def example(size: Any) -> Any:
        is_symbolic = jax.export.is_symbolic_dim(size)
        return _core.EXAMPLE_SIZE * (symbols.index(size) + 101) if is_symbolic else size

    refusal = f"the shapes of the results of `{call}` cannot be told from the sizes {symbols}"
    try:
        results, conditions = symbolic_results(
            call.bound, types, example, _PRIMITIVES, strict=False
        )
    except NoFormulaError:
        raise TypeError(refusal) from None
    if not all(conditions):
        raise TypeError(refusal)
    return results
