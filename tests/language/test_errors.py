"""What cannot be compiled gets an error that says why, at its line."""

import re
import textwrap

import numpy as np
import pytest

import opwright as ow
from short_ops import FIRST_LINE, HEADER, op_of

Compile = ow.CompileError
X = np.arange(12, dtype=np.float32).reshape(3, 4)
IDS = np.array([2, 0, 1])
EACH = "y = zeros(len(x))\nfor i in range(len(x)):\n    "

# The line that the error must name ends in `#`.
FAULTS = [
    ("while True:  #\n    pass", Compile, "never ends"),
    ("t = x[0]\n" + EACH + "t = t[1:] + 1\nreturn t  #", Compile, "changes its shape"),
    ("t = None\n" + EACH + "t = x[i] if t is None else t  #", Compile, "only numbers and arrays"),
    ("try:  #\n    pass\nfinally:\n    pass", Compile, "`try` is not supported"),
    ("return {1: x}[1]  #", Compile, "dicts"),
    ("return f(x, ids)  #", Compile, "recursion is not supported"),
    ("return z  #", Compile, "`z` is not defined"),
    ("y = t  #\nt = 1", Compile, "`t` has no value yet"),
    ("return x.tolist()  #", Compile, "has no `tolist`"),
    ("x[0, 0] = 1  #", Compile, "cannot store to `x`: it is an input"),
    ("row = x[0]\nrow += 1  #", Compile, "it is an input"),
    ("y = x.copy()\nz = y.T.reshape(-1)\nz[0] = 1  #", Compile, "may or may not copy"),
    ("return x.sum(ids[1])  #", Compile, "must be known when the op is compiled"),
    (EACH + "t = i\nreturn t  #", Compile, "only inside a loop"),
    ("if ids[0]:\n    t = 1\nreturn t  #", Compile, "only one side"),
    ("return x if ids[0] else x[0]  #", Compile, "on one side of a run-time condition"),
    ("g = (v for v in ids)\nreturn sum(g) + sum(g)  #", Compile, "used more than once"),
    ("return 2**64  #", Compile, "does not fit in 64 bits"),
    ("return x[0.5]  #", TypeError, "must be an integer"),
    ("return x & 1  #", TypeError, "needs integers or bools"),
    ("return x + 'a'  #", TypeError, "`+` does not apply to an array of float32 with shape (3, 4)"),
    ("return [v for v in ids] * 2  #", TypeError, "`*` does not apply to a list"),
    ("if x > 0:  #\n    pass", TypeError, "use `.any()` or `.all()`"),
    ("y = ids.copy()\ny[0] = 0.5  #", TypeError, "convert it with `cast`"),
    ("return zeros(len(x) / 2)  #", TypeError, "use `//`"),
    ("return zeros(3, 4)  #", TypeError, "must be a dtype"),
    ("return x.sum(axes=0)  #", TypeError, "`sum` has no parameter `axes`"),
    ("return exp()  #", TypeError, "`exp` needs the argument `x`"),
    ("return x(1)  #", TypeError, "must be a function"),
    ("for i in 3:  #\n    pass", TypeError, "but it is an int"),
    ("for i in grid(x.shape):  #\n    pass", TypeError, "write `grid(*shape)`"),
    ("x.shape[0] = 1  #", TypeError, "a tuple cannot be changed"),
    ("return 'x'  #", TypeError, "what an op returns"),
    ("raise TypeError(f'no {x.dtype}')  #", TypeError, "no float32"),
    ("a, b, c = x.shape  #", ValueError, "cannot unpack the 2 items of (3, 4) into 3 names"),
    ("a, b = ids  #\nreturn a", ValueError, "cannot unpack the 3 items"),
    ("return x + ids  #", ValueError, "the shapes (3, 4) and (3,) do not broadcast"),
    ("return x @ x  #", ValueError, "cannot multiply matrices of shapes (3, 4) and (3, 4)"),
    ("return x.reshape(5, -1)  #", ValueError, "cannot reshape (3, 4) to (5, -1)"),
    ("return x.sum(2)  #", ValueError, "axis 2 is out of range"),
    ("return x.transpose(0, 0)  #", ValueError, "an axis twice"),
    ("return einsum('ij,j', x, ids)  #", ValueError, "4 is not 3"),
    ("y = zeros(len(x) - 5)  #\nreturn y", ValueError, "must not be negative"),
    ("assert x.shape == (3, 5), 'no'  #\nreturn x", ValueError, "no (`x.shape` is (3, 4))"),
    ("for v in ids:\n    assert v > 0  #\nreturn x", ValueError, "(`v` is 0)"),
    ("if ids[0] > 1:\n    raise ValueError(f'{ids[0]}!')  #\nreturn x", ValueError, "2!"),
    ("return x[0, 0, 0]  #", IndexError, "`x` has 2 axes"),
    ("return x[ids + 1]  #", IndexError, "index 3 is out of range for axis 0 of `x`"),
    ("return x.shape[2]  #", IndexError, "index 2 is out of range for `x.shape`"),
    ("return (1, 2)[ids[0]]  #", IndexError, "index 2 is out of range"),
    ("return ids // ids  #", ZeroDivisionError, "divided by zero"),
    ("return bilinear(ids, 0, 0)  #", ValueError, "in `bilinear`"),
]


@pytest.mark.parametrize(("body", "kind", "cause"), FAULTS)
def test_a_fault_is_named_at_its_line(body, kind, cause):
    lines = body.split("\n")
    (line,) = (k for k, text in enumerate(lines) if text.endswith("#"))
    with pytest.raises(kind, match=re.escape(cause)) as caught:
        op_of("x, ids", body)(X, IDS)
    place, text, caret = str(caught.value).split("\n")
    assert place.startswith(f"rule.py:{FIRST_LINE + line}:")
    assert text.strip() == lines[line].strip()
    assert re.fullmatch(r" +\^~*", caret)


def test_the_caret_marks_the_faulty_part():
    with pytest.raises(IndexError) as caught:
        op_of("x, ids", "return 1 + ids[len(x)] * 2")(X, IDS)
    assert str(caught.value).split("\n")[1:] == [
        "    return 1 + ids[len(x)] * 2",
        "               ^~~~~~~~~~~",
    ]


@pytest.mark.parametrize(
    ("text", "cause", "line"),
    [
        (HEADER + "def f(*xs: Tensor): pass", "take a `list[Tensor]`", 4),
        (HEADER + "def f(n: int = 0.5): pass", "the default of `n`", 4),
        (HEADER + "def f(x: Tensor):\n    return (x", "never closed", 5),
        (HEADER + "def f(x: Tensor):\n    y = 1\n  return y", "indent", 6),
        ("from opwright.lang import cumsum", "has no `cumsum`", 1),
        ("\nimport opwright.nothing", "no module `opwright.nothing`", 2),
    ],
)
def test_a_faulty_module_is_refused_as_it_is_parsed(text, cause, line):
    with pytest.raises(Compile, match=re.escape(cause)) as caught:
        ow.parse(text)
    assert caught.value.line == line


def test_python_that_no_op_reaches_does_no_harm():
    text = "import scipy\nTABLE = scipy.ones(3)\nclass Layer:\n    pass\n" + HEADER
    module = ow.parse(text + "def f(x: Tensor, *, scaled=False): return x * TABLE if scaled else x")
    np.testing.assert_array_equal(module.f(X), X)
    with pytest.raises(Compile, match="`scipy` comes from `scipy`"):
        module.f(X, scaled=True)


def test_a_fault_on_a_side_that_the_sizes_rule_out_does_no_harm():
    op = op_of("x", "if len(x) > 5:\n    return x.nothing\nreturn x")
    np.testing.assert_array_equal(op(X), X)
    with pytest.raises(Compile, match="has no `nothing`"):
        op(np.zeros((6, 4), np.float32))


SAVED = textwrap.dedent('''\
    import opwright as ow
    from opwright.lang import Tensor, zeros

    @ow.op
    def f(x: Tensor):
        """Größen: 行."""
        größe = x.shape[0]  # le côté
        y = zeros((größe,),
      x.dtype)
        for i in range(größe):

            y[i] = x[i, 0] + \\
                x[i, 1]
        return y
''')

SAVINGS = {
    "plain": SAVED,
    "CRLF": SAVED.replace("\n", "\r\n"),
    "CR": SAVED.replace("\n", "\r"),
    "a byte-order mark": "\ufeff" + SAVED,
    "tabs": SAVED.replace("    ", "\t"),
    "no final newline": SAVED.rstrip(),
    "a form feed": SAVED.replace("\n\n@", "\n\f\n@"),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_text_means_the_same_however_it_is_saved(saving):
    op = ow.parse(SAVINGS[saving]).f
    np.testing.assert_array_equal(op(X), X[:, 0] + X[:, 1])
    with pytest.raises(IndexError, match=":13:"):
        op(X[:, :1])
