"""The bytes that a plan's steps read and write, as if a cache held all that each one touches."""

import ast
import math
from collections.abc import Iterator

from opwright._triton.plan import Launch, Plan, width_of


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
    functions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef))
    kernel = next(function for function in functions if function.name == step.name)
    pointers = {p.arg: {i} for i, p in enumerate(kernel.args.args[: len(step.buffers)])}

    def bases(node: ast.AST) -> set[int]:
        if isinstance(node, ast.Name):
            return pointers.get(node.id, set())
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith(("tl.load", "tl.atom")):
            return set()
        return set().union(*map(bases, ast.iter_child_nodes(node)))

    located = (node for node in ast.walk(kernel) if isinstance(node, ast.Assign | ast.Call))
    for node in sorted(located, key=lambda node: node.lineno):
        if isinstance(node, ast.Assign):
            pointers[ast.unparse(node.targets[0])] = bases(node.value)
            continue
        name = ast.unparse(node.func)
        kinds = {"tl.load": "r", "tl.store": "w"}.get(name, "")
        # A helper of the module's own may do anything with a pointer.
        if name.startswith("tl.atomic") or "." not in name:
            kinds = "rw"
        for argument in node.args[: 1 if "." in name else None]:
            yield from ((position, kind) for position in bases(argument) for kind in kinds)
