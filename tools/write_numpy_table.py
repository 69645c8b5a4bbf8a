"""Rewrites the table that ends docs/numpy.md, from the functions of ops/_numpy.py.

A function's docstring says how it differs from NumPy's.
"""

import ast
import importlib
import inspect
from pathlib import Path

from opwright import lang

PAGE = Path(__file__).parents[1] / "docs/numpy.md"
HEADING = "## The functions\n"
TOPICS = {
    "_np_types": "Conversion",
    "_np_creation": "Creation",
    "_np_elementwise": "Elementwise",
    "_np_shapes": "Shapes",
    "_np_reductions": "Reductions",
    "_np_products": "Products",
    "_np_searching": "Searching",
}


def parameters_of(function: object) -> str:
    assert callable(function)
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    call = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    definition = ast.parse(f"def f{call}: ...").body[0]
    assert isinstance(definition, ast.FunctionDef)
    arguments = definition.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    return ast.unparse(arguments)


def page_text() -> str:
    """The whole page."""
    rows: dict[tuple[str, str, str], list[str]] = {}
    for key, member in vars(importlib.import_module("opwright.ops._numpy")).items():
        if key.startswith("_"):
            continue
        topic = TOPICS.get(getattr(member, "__module__", "").rpartition(".")[2])
        if topic is None or isinstance(member, lang.DType):
            row = "Dtypes and constants", "", ""
        else:
            difference = " ".join((member.__doc__ or "").split())
            row = topic, f"`{parameters_of(member)}`", difference
        rows.setdefault(row, []).append(key.replace("__", "."))
    lines = ["| Topic | Names | Parameters | Unlike NumPy's |", "|---|---|---|---|"]
    for (topic, parameters, difference), names in rows.items():
        lines.append(f"| {topic} | `{' '.join(names)}` | {parameters} | {difference} |")
    return "\n".join([PAGE.read_text().partition(HEADING)[0] + HEADING, *lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page_text())
