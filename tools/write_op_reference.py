"""Writes docs/ops.md from the signatures and docstrings of opwright.ops."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

from opwright import ops

PAGE = Path(__file__).resolve().parents[1] / "docs" / "ops.md"

SECTIONS = {
    "convolution": "Convolution",
    "pooling": "Pooling",
    "bags": "Embedding bags",
    "segments": "Segments",
    "normalisation": "Normalisation",
    "reductions": "Reductions",
    "cumulative": "Running totals",
    "recurrences": "Linear recurrences",
    "linear_algebra": "Products and joins",
    "classification": "Classification",
    "alignment": "Sequence losses",
    "detection": "Detection",
    "ordering": "Order",
    "elementwise": "Elementwise",
    "sobol": "Sampling",
}

INTRODUCTION = """\
<!-- Written from the docstrings in ops/ by `./dev python tools/write_op_reference.py`. -->

# The op library

Every op of `opwright.ops` is written in [the language](language.md), and has derived gradients.
Call it from Python or from another op. Parameters after `*` are attributes: each new value compiles
a new kernel. Integers before `*`, such as `k` and `num_segments`, are run-time values.

Statistics and losses of 16-bit floats are float32, so that they neither overflow nor lose a scaled
gradient: the results of `moments`, the `reduce_` ops, `lbeta`, the cross entropy and the sequence
losses, and the mean and variance of `batch_norm_training`. Other results keep the dtype of their
inputs.

The examples assume `import numpy as np` and `import opwright as ow`.
"""

WINDOWS = """\
## Windows

The convolutions and `owa_pool` share these attributes.

| Attribute | Values |
|---|---|
| `stride`, `dilation`, `size` | An int, or one for each spatial axis. |
| `padding` | `"valid"` or `"same"`, in either letter case; an int; or, for each axis, an int or a \
`(before, after)` pair. `"same"` gives `ceil(size / stride)` results, and puts the smaller half of \
the padding first, as TensorFlow does. |
| `data_format` | `"channels_last"` for TensorFlow's layouts, or `"channels_first"` for PyTorch's. |

Where no window fits along an axis, the result is empty along it.
"""


def ops_in(module: str) -> list[ast.FunctionDef]:
    """The definitions of a file's ops, in its order."""
    tree = ast.parse(inspect.getsource(import_module(f"opwright.ops.{module}")))
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return [function for function in functions if function.name in ops.__all__]


def signature(function: ast.FunctionDef) -> str:
    """The call as a user writes it: names and defaults."""
    for parameter in (*function.args.args, *function.args.kwonlyargs):
        parameter.annotation = None
    text = f"{function.name}({ast.unparse(function.args)})".replace("'", '"')
    return textwrap.fill(text, 100, subsequent_indent=" " * (len(function.name) + 1))


def entry(function: ast.FunctionDef) -> str:
    """One op's part of the page."""
    prose, example = re.split(
        "^(?=>>> )", ast.get_docstring(function) or "", maxsplit=1, flags=re.M
    )
    call = f"```text\n{signature(function)}\n```"
    return f"### {function.name}\n\n{call}\n\n{prose}```pycon\n{example}\n```\n"


def page_text() -> str:
    """The whole page."""
    contents = ["| Topic | Ops |", "|---|---|"]
    sections = []
    for module, title in SECTIONS.items():
        functions = ops_in(module)
        contents.append(f"| {title} | {', '.join(f'[{f.name}](#{f.name})' for f in functions)} |")
        sections += [f"## {title}\n", *map(entry, functions)]
    return "\n".join([INTRODUCTION, *contents, "", WINDOWS, *sections])


if __name__ == "__main__":
    PAGE.write_text(page_text())
