"""An op as a program of whole-tensor primitives, and the walker that replays it in a host's ops.

A host's evaluator is a table from primitives to functions, each called as
`function(*operands, **attributes)`. `src/portable/graph.h` says what the primitives mean.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from opwright import _core
from opwright._outline import Primitives

Table: TypeAlias = Mapping[str, Callable[..., Any]]
Types: TypeAlias = Sequence[tuple[str, Sequence[int | None], Any]]
"""Each operand's dtype, its shape and a scalar's value. None is an unknown size or value."""


class Target(NamedTuple):
    """What a host can do. `src/portable/target.h` explains each."""

    float64: bool = True
    control_flow: bool = True
    capacity: int = 0
    fills: bool = True
    keeps_nan: bool = False
    special_functions: bool = False
    knows_scalars: bool = False
    fused_ops: bool = False
    sparse_products: bool = False
    library: _core.Library = _core.Library.ANY
    opset: int = 0


class Unsupported(Exception):
    """A table's function raises this, with the reason, for what its host cannot express."""


@dataclass(frozen=True, slots=True)
class Formula:
    """Stands for a number that follows from the unknown sizes and scalars."""

    index: int


class Step(NamedTuple):
    """Values are known by their numbers."""

    primitive: str
    operands: list[int]
    result: int
    dtype: str
    shape: list[int | None]
    attributes: dict[str, Any]
    regions: dict[str, Region]
    """The table's function gets each as one more attribute, from tensors to a list of them."""
    place: str
    """The file and line in the op's source."""
    last_uses: list[int]
    donor: int | None
    """A value whose memory may take the result: an operand, or else one of as many elements."""
    borrowed: list[bool]
    """For each state of a loop, whether a host that works in place must copy it first."""


class Region(NamedTuple):
    """It uses no value from outside but its arguments."""

    arguments: list[int]
    steps: list[Step]
    results: list[int]
    shared: list[bool]
    """Whether each result may be a view of an argument, of another result or of a part."""


Observer: TypeAlias = Callable[[Step, Any], Any]
"""It is given each step with its result, and gives what is to stand for that."""


class Check(NamedTuple):
    error: type[Exception]
    message: str
    """With a question mark for each value. The native op's own error has them."""


class Outcome(NamedTuple):
    results: list[Any]
    failures: list[Any]
    """For each check, a bool of rank 0."""
    doubt: Any
    """Without control flow, a bool of rank 0 that says the rest may be wrong; or None."""


class Decomposition:
    """Its methods take the host's `operands`, and their `shapes` in the host's own sizes.

    An int of unknown value is given as such a size. A float of unknown value is a tensor of rank
    0, or a number if the target knows scalars. `arithmetic` is needed for sizes that are no ints.
    """

    def __init__(self, name: str, graph: _core.Graph) -> None:
        self.name = name
        self.body: Region = graph.body((Region, Step, Formula))
        self.checks = [Check(*check) for check in graph.checks]
        self.has_doubt = graph.has_doubt
        self.may_overflow = graph.may_overflow
        self.excluded_sizes = graph.excluded_sizes
        self._graph = graph
        self._symbols = graph.symbols

    def steps(self, region: Region | None = None) -> Iterator[Step]:
        """All of them, those of nested regions too."""
        for step in (region or self.body).steps:
            yield step
            for inner in step.regions.values():
                yield from self.steps(inner)

    def conditions(
        self,
        operands: Sequence[Any],
        shapes: Sequence[Sequence[Any]],
        arithmetic: Primitives | None = None,
    ) -> list[tuple[Any, str]]:
        """What must be true of the unknown sizes, each with the message for when it is not."""
        return self._graph.conditions(self._values(operands, shapes), arithmetic or {})

    def resolved(
        self,
        operands: Sequence[Any],
        shapes: Sequence[Sequence[Any]],
        arithmetic: Primitives | None = None,
    ) -> Region:
        """The body, with the host's number in place of each formula."""
        if not self._symbols:
            return self.body
        numbers = self._graph.formulas(self._values(operands, shapes), arithmetic or {})
        return _resolved(self.body, numbers)

    def run(
        self,
        table: Table,
        operands: Sequence[Any],
        shapes: Sequence[Sequence[Any]] = (),
        arithmetic: Primitives | None = None,
        each: Observer | None = None,
    ) -> Outcome:
        return self.replay(self.resolved(operands, shapes, arithmetic), table, operands, each=each)

    def replay(
        self,
        body: Region,
        table: Table,
        operands: Sequence[Any],
        in_place: Table | None = None,
        each: Observer | None = None,
    ) -> Outcome:
        """Runs a resolved body. A function of `in_place` first takes the step and its donor."""
        results = _Walker(self.name, table, in_place or {}, each).run(body, operands)
        doubt = results.pop() if self.has_doubt else None
        count = len(results) - len(self.checks)
        return Outcome(results[:count], results[count:], doubt)

    def _values(self, operands: Sequence[Any], shapes: Sequence[Sequence[Any]]) -> list[Any]:
        return [operands[i] if axis is None else shapes[i][axis] for i, axis in self._symbols]


def decompose(
    op: _core.BoundOp, types: Types, target: Target, examples: Types | None = None
) -> Decomposition:
    """`examples` are the types in a real call, with nothing unknown, if there is one."""
    return Decomposition(op.name, _core.decompose(op, types, target, examples or []))


def decompose_sparse(
    op: _core.BoundOp, types: Types, target: Target, examples: Types
) -> list[Decomposition]:
    """The three programs of an adjoint with sparse gradients: see `src/hosts/decomposition.h`."""
    graphs = _core.decompose_sparse(op, types, target, examples)
    return [Decomposition(op.name, graph) for graph in graphs]


def _resolved(region: Region, numbers: list[Any]) -> Region:
    def value_of(attribute: Any) -> Any:
        if type(attribute) is tuple:
            return tuple([value_of(item) for item in attribute])
        return numbers[attribute.index] if type(attribute) is Formula else attribute

    steps = [
        step._replace(
            attributes={name: value_of(value) for name, value in step.attributes.items()},
            regions={name: _resolved(inner, numbers) for name, inner in step.regions.items()},
        )
        if step.attributes or step.regions
        else step
        for step in region.steps
    ]
    return region._replace(steps=steps)


class _Walker(NamedTuple):
    name: str
    table: Table
    in_place: Table
    each: Observer | None

    def run(self, region: Region, arguments: Sequence[Any]) -> list[Any]:
        values = dict(zip(region.arguments, arguments, strict=True))
        for step in region.steps:
            values[step.result] = self._apply(step, values)
            if self.each is not None and step.primitive != "loop":
                values[step.result] = self.each(step, values[step.result])
            for number in step.last_uses:
                del values[number]
        return [values[number] for number in region.results]

    def _nested(self, region: Region, *arguments: Any) -> list[Any]:
        return self.run(region, arguments)

    def _apply(self, step: Step, values: dict[int, Any]) -> Any:
        operands, attributes = [values[i] for i in step.operands], step.attributes
        if step.primitive == "element":
            return operands[0][attributes["index"]]
        if step.regions:
            regions = {k: functools.partial(self._nested, r) for k, r in step.regions.items()}
            attributes = attributes | regions
        if (step.donor is not None or step.regions) and step.primitive in self.in_place:
            donor = None if step.donor is None else values[step.donor]
            return self.in_place[step.primitive](step, donor, *operands, **attributes)
        try:
            if step.primitive not in self.table:
                raise Unsupported(f"the host has no `{step.primitive}`")
            return self.table[step.primitive](*operands, **attributes)
        except Unsupported as reason:
            message = f"{step.place}: `{self.name}` cannot be decomposed here: {reason}"
            raise NotImplementedError(message) from None
