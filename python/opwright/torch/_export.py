"""Under OPWRIGHT_ROUTE=decomposed, `run_decompositions` leaves no call of ours in a program.

`torch.export` itself records the operator, so that its program still has the op's own gradients.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.utils._pytree import tree_leaves

from opwright._decomposition import Region, Table, Target, decompose
from opwright._outline import Primitives
from opwright._route import requested_route
from opwright.torch._decomposed import owned, target_for
from opwright.torch._operator import (
    LIBRARY,
    Callee,
    call,
    callee_of,
    device_of,
    example_of,
    forms_of,
    operand_types,
)
from opwright.torch._primitives import traceable_table_for

_UNUSUAL = (
    "`{}` was given data that its exported form does not serve, such as row splits that decrease, "
    "or a sum that is not finite and skips terms"
)


def _target_for(device: torch.device) -> Target:
    """The program may run anywhere, and in a runtime that drops assertions."""
    return target_for(device)._replace(
        control_flow=False,
        capacity=0,
        fills=True,
        knows_scalars=False,
        sparse_products=False,
    )


def _require(holds: Any, message: str) -> None:
    """Asserts it when the program runs. A guard would narrow the sizes that the user declared."""
    from torch.fx.experimental.symbolic_shapes import statically_known_true

    if not statically_known_true(holds):
        torch.ops.aten._assert_scalar(holds, message)


def _select(condition: Any, then: Any, otherwise: Any) -> Any:
    """Decides it as the example does."""
    holds = condition if isinstance(condition, bool) else condition.node.hint
    _require(condition if holds else torch.sym_not(condition), "an op was exported for other sizes")
    return then if holds else otherwise


_ARITHMETIC: Primitives = {
    "min": torch.sym_min,
    "max": torch.sym_max,
    "not": torch.sym_not,
    "select": _select,
}


def _known(number: Any) -> Any:
    if not isinstance(number, torch.SymInt):
        return number
    return int(number) if number.node.expr.is_number else None


def _symbolic_sizes(region: Region) -> Iterator[torch.SymInt]:
    for step in region.steps:
        yield from (n for n in tree_leaves(step.attributes) if isinstance(n, torch.SymInt))
        for inner in step.regions.values():
            yield from _symbolic_sizes(inner)


def _loop(
    sizes: Sequence[Any], *operands: Any, proceeds: Any, body: Any, shapes: Any, count: Any = None
) -> Sequence[Any]:
    """Its graphs see only their arguments, so `sizes` are among those. No result may be a view."""

    def fresh(tensors: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(x.clone(memory_format=torch.contiguous_format) for x in tensors)

    def test(*given: Any) -> Any:
        return fresh(proceeds(*given[: len(operands)]))[0]

    def take_step(*given: Any) -> tuple[Any, ...]:
        return given[0] + 1, *fresh(body(*given[: len(operands)]))

    carried, captured = operands[: len(shapes) + 1], operands[len(shapes) + 1 :]
    loop = torch.ops.higher_order.while_loop
    return list(loop(test, take_step, fresh(carried), (*fresh(captured), *sizes))[1:])


def inlined(callee: Callee, tensors: Sequence[Any], integers: Any, reals: Any) -> list[Any]:
    """The call as ops that a tracer can record. Sizes and ints may be symbolic."""
    device = device_of(callee, tensors)
    types = operand_types(callee, forms_of(tensors), integers, reals)
    known, examples = (
        [(dtype, [*map(f, shape)], None if v is None else f(v)) for dtype, shape, v in types]
        for f in (_known, example_of)
    )
    program = decompose(callee.bound, known, _target_for(device), examples)
    operands = callee.merge([tensor.to(device) for tensor in tensors], integers, reals)
    shapes = [shape for _, shape, _ in types]
    for holds, message in program.conditions(operands, shapes, _ARITHMETIC):
        _require(holds, message)
    body = program.resolved(operands, shapes, _ARITHMETIC)
    sizes = list({id(size): size for size in _symbolic_sizes(body)}.values())
    table: Table = {**traceable_table_for(device), "loop": functools.partial(_loop, sizes)}
    with torch._C._DisableAutocast():
        outcome = program.replay(body, table, operands)
    for check, has_failed in zip(program.checks, outcome.failures):
        torch._assert_async(~has_failed, check.message)
    if outcome.doubt is not None:
        torch._assert_async(~outcome.doubt, _UNUSUAL.format(program.name))
    return owned(program, outcome.results)


def _functionalised(mode: Any, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
    """Of the tracers, only those that lower a graph functionalise it."""
    if not torch.compiler.is_exporting() or requested_route() != "decomposed":
        return mode.__torch_dispatch__(function, types, arguments, keywords)
    text, *operands = arguments
    with mode:
        return inlined(callee_of(text), *operands)


torch.library.register_torch_dispatch(call, FunctionalTensorMode, _functionalised, lib=LIBRARY)
