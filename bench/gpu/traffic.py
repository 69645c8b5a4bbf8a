"""What a plan's source tells of it. Bytes are counted as if a cache held all a step touches."""

import ast
import functools
import math
from collections.abc import Iterator

from opwright._triton.plan import Launch, Plan, width_of


def has_product(source: str, name: str) -> bool:
    """Whether the kernel, or a function that it calls, has a `tl.dot`."""
    functions = _functions_in(source)
    calls = {ast.unparse(n.func) for n in ast.walk(functions[name]) if isinstance(n, ast.Call)}
    return "tl.dot" in calls or any(has_product(source, call) for call in calls & set(functions))


@functools.lru_cache(maxsize=16)
def _functions_in(source: str) -> dict[str, ast.FunctionDef]:
    return {n.name: n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef)}


def most_bytes(plan: Plan) -> int:
    """A bound, which counts a buffer whole for each step that reads it, and each that writes it."""
    sizes = [math.prod(b.shape) * width_of(b.dtype) * (b.role != "errors") for b in plan.buffers]
    total = copied_bytes(plan)
    for step in plan.steps:
        if not isinstance(step, Launch):
            total += sum(sizes[number] for number in step.buffers)
        elif step.programs:
            accesses = {(step.buffers[i], kind) for i, kind in _accesses(plan.source, step)}
            total += sum(sizes[number] for number, _ in accesses)
    return total


def copied_bytes(plan: Plan) -> int:
    return sum(2 * math.prod(b.shape) * width_of(b.dtype) for b in plan.buffers if b.role == "copy")


def delegated_bytes(plan: Plan) -> int:
    """Of PyTorch's copies, sorts and products."""
    others = [step for step in plan.steps if not isinstance(step, Launch)]
    return most_bytes(plan._replace(steps=others))


def _accesses(source: str, step: Launch) -> Iterator[tuple[int, str]]:
    """The position of a pointer, and how the kernel uses it."""
    return _uses(_functions_in(source), step.name, [{i} for i in range(len(step.buffers))])


def _uses(
    functions: dict[str, ast.FunctionDef], name: str, given: list[set[int]]
) -> Iterator[tuple[int, str]]:
    """`given` has, for each argument, the kernel's pointers that it derives from."""
    pointers = {p.arg: bases for p, bases in zip(functions[name].args.args, given)}

    def bases(node: ast.AST) -> set[int]:
        if isinstance(node, ast.Name):
            return pointers.get(node.id, set())
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith(("tl.load", "tl.atom")):
            return set()
        return set().union(*map(bases, ast.iter_child_nodes(node)))

    located = (n for n in ast.walk(functions[name]) if isinstance(n, ast.Assign | ast.Call))
    for node in sorted(located, key=lambda node: node.lineno):
        if isinstance(node, ast.Assign):
            pointers[ast.unparse(node.targets[0])] = bases(node.value)
        elif (callee := ast.unparse(node.func)) in functions:
            yield from _uses(functions, callee, [*map(bases, node.args)])
        elif callee.startswith(("tl.load", "tl.store", "tl.atomic")):
            kinds = {"tl.load": "r", "tl.store": "w"}.get(callee, "rw")
            yield from ((position, kind) for position in bases(node.args[0]) for kind in kinds)
