"""The mistakes that a newcomer is most likely to make. Each gets its place, cause and remedy."""

import runpy
import textwrap
from typing import NamedTuple

import numpy as np
import pytest

import opwright as ow

X = np.arange(12, dtype=np.float32).reshape(3, 4)
IDS = np.array([2, 0, 1])
HEADER = """\
import numpy as np
import opwright as ow
from opwright.lang import Tensor, floor, grid, zeros

TABLE = np.ones(4)

"""
EACH = "y = zeros(x.shape)\nfor i, j in grid(*x.shape):\n    "


class Mistake(NamedTuple):
    body: str
    place: str
    """What stands in the file at the line and column that the message gives."""
    kind: type
    cause: str
    remedy: str


Compile = ow.CompileError

MISTAKES = {
    "NumPy's random numbers": Mistake(
        "return x + np.random.rand()", "np.random.rand", Compile, "has a state", "`random_uniform`"
    ),
    "a missing import": Mistake(
        "return exp(x)", "exp", Compile, "`exp` is not defined", "import it from opwright.lang"
    ),
    "a misspelt name": Mistake(
        "total = x.sum()\nreturn totl", "totl", Compile, "is not defined", "did you mean `total`?"
    ),
    "no return": Mistake("y = x + 1", "def f", TypeError, "returns None", "end it with `return`"),
    "an array from outside": Mistake(
        "return x + TABLE", "TABLE", Compile, "from outside the op", "pass it as an argument"
    ),
    "PyTorch's size": Mistake(
        "return x.size(0)", "x.size(0)", TypeError, "not a function", "`x.shape[k]`"
    ),
    "PyTorch's method": Mistake(
        "return x.permute(1, 0)", "x.permute", Compile, "no `permute`", "`x.transpose(...)`"
    ),
    "a function as a method": Mistake(
        "return x.tanh()", "x.tanh", Compile, "no `tanh`", "`tanh(x)`, from opwright.lang"
    ),
    "PyTorch's keyword": Mistake(
        "return x.sum(dim=0)", "x.sum(dim=0)", TypeError, "no parameter `dim`", "`axis`, `dtype`"
    ),
    "a shape as arguments": Mistake(
        "return zeros(3, 4)", "zeros(3, 4)", TypeError, "it is an int", "`zeros((3, 4))`"
    ),
    "a shape for grid": Mistake(
        "for i, j in grid(x.shape): pass", "grid(x.shape)", TypeError, "a tuple", "`grid(*shape)`"
    ),
    "a shape for range": Mistake(
        "for i in range(x.shape): pass", "range(x.shape)", TypeError, "a tuple", "`grid(*shape)`"
    ),
    "a grid of one axis": Mistake(
        "for i in grid(3): x[i, 0]", "x[i, 0]", TypeError, "a tuple of 1 item", "use `range`"
    ),
    "no batch axis": Mistake(
        "N, H, W = x.shape", "N, H, W", ValueError, "2 items of (3, 4)", "`x[None]` adds one"
    ),
    "a window over the edge": Mistake(
        EACH + "y[i, j] = x[i, j - 1]\nreturn y",
        "x[i, j - 1]",
        IndexError,
        "index -1 is out of range for axis 1 of `x`",
        "`.get(index, fill)`",
    ),
    "a float index": Mistake(
        "return x[floor(x[0, 0])]", "x[floor(x[0, 0])]", TypeError, "is float32", "`int(...)`"
    ),
    "a float size": Mistake(
        "return zeros(len(x) / 2)", "zeros(len(x) / 2)", TypeError, "a float", "use `//`"
    ),
    "a store to an input": Mistake("x += 1", "x += 1", Compile, "it is an input", "`.copy()`"),
    "a float into ints": Mistake(
        "y = ids.copy()\ny[0] = 0.5", "y[0] = 0.5", TypeError, "which is int64", "with `cast`"
    ),
    "PyTorch's view": Mistake(
        "return x.view(4, 3)", "x.view(4, 3)", TypeError, "another dtype", "`x.reshape(...)`"
    ),
    "an array as a condition": Mistake(
        "return x if x > 0 else -x", "x > 0", TypeError, "must be one value", "or `where`"
    ),
    "a lost axis": Mistake(
        "return x - x.mean(1)", "x - x.mean(1)", ValueError, "(3, 4) and (3,)", "`keepdims=True`"
    ),
    "a caret for a power": Mistake("return x ^ 2", "x ^ 2", TypeError, "needs integers", "`**`"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_message_has_the_place_the_cause_and_the_remedy(name, tmp_path):
    mistake, path = MISTAKES[name], tmp_path / "first.py"
    text = (
        f"{HEADER}@ow.op\ndef f(x: Tensor, ids: Tensor):\n{textwrap.indent(mistake.body, '    ')}\n"
    )
    path.write_text(f"{text}f(X, IDS)")
    with pytest.raises(mistake.kind) as raised:
        runpy.run_path(str(path), {"X": X, "IDS": IDS})

    message = str(raised.value).split("\n")[0]
    file, line, column, explanation = message.split(":", 3)
    assert file == str(path)
    assert text.split("\n")[int(line) - 1][int(column) - 1 :].startswith(mistake.place)
    assert mistake.cause in explanation
    assert mistake.remedy in explanation
