"""Holds the signs of zeros to NumPy's. A quotient or `atan2` would magnify a wrong one."""

import numpy as np
from numpy import inf, nan
from numpy.testing import assert_allclose

import opwright as ow

TERMS = [
    *("-x", "x * 0", "x * -0.0", "x + 0", "x - 0", "0 - x", "x + -0.0", "x / -0.0"),
    *("x + y", "x - y", "x * y", "x / y", "x // y", "x % y", "x // 0.75", "x % -1.5"),
    *(f"np.where(y > 0, {sides})" for sides in ("x, y", "x, 0", "0, x", "-0.0, x", "x, -0.0")),
    *("np.full_like(x, -0.0)", "np.concatenate([x[2:], np.full(2, -0.0, x.dtype)])"),
    "np.pad(x[1:], (1, 0), constant_values=-0.0)",
    *(f"np.{name}(x)" for name in ("abs", "ceil", "floor", "round", "trunc")),
    *(f"np.{name}(x)" for name in ("expm1", "log1p", "sqrt", "tanh", "arctan")),
    *(f"np.{name}(x, y)" for name in ("copysign", "arctan2", "fmod")),
]


def assert_zeros_keep_their_signs(run):
    """`run(op, x, y)` gives the op's results."""
    source = "import numpy as np\nimport opwright as ow\n@ow.op\ndef f(x, y):\n    return "
    op = ow.parse(source + ", ".join(TERMS), "op.py").f
    values = np.float32([0.0, -0.0, 0.25, -0.25, 3, -3, inf, -inf, nan])
    x, y = (each.ravel() for each in np.meshgrid(values, values))
    wrong = []
    for term, ours in zip(TERMS, run(op, x, y), strict=True):
        with np.errstate(all="ignore"):
            theirs = eval(term)
        assert_allclose(ours, theirs, rtol=1e-5, err_msg=term)
        if (np.signbit(ours) != np.signbit(theirs))[theirs == 0].any():
            wrong.append(term)
    assert wrong == []
