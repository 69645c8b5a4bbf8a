"""Sums that the compiler nests, each with inputs on which the nested form alone would be wrong."""

import numpy as np

from language.short_ops import op_of

SIZE = 9

# The loops, the statement, and the rank of `a`, `s` and `y`.
FORMS = {
    "shared factor": ("i, k in grid(len(s), len(a))", "y[i] += a[k] * s[i]", 1),
    "generator": ("i in range(len(s))", "y[i] = sum(a[k] * s[i] for k in range(len(a)))", 1),
    "short sum": ("i, k in grid(len(s), 8)", "y[i] += a[k] * exp(log(s[i]))", 1),
    "chain": (
        "i, j, k, l in grid(len(a), len(a), len(a), len(s))",
        "y[i, l] += a[i, j] * (1.0 + (j == k) / 2) * s[k, l]",
        2,
    ),
    "loop of one operand": (
        "i, l, k, t in grid(len(a), len(s), len(s), 4)",
        "u = a[i, (k + t) % len(a)] * s[k, l]; y[i, l] += u",
        2,
    ),
}


def op_and_calls(name, dtype, result="y"):
    """The op, and its arguments by case. An infinity reaches only some of the results."""
    loops, statement, rank = FORMS[name]
    body = f"y = zeros(s.shape, s.dtype)\nfor {loops}:\n    {statement}\nreturn {result}"
    ones, s = np.ones((SIZE,) * rank, dtype), np.full((SIZE,) * rank, 1e-10, dtype)
    signs, infinite = ones.copy(), s.copy()
    signs[..., 1::4] = -1
    infinite[..., 0] = np.inf
    calls = {
        "ordinary": (signs, s),
        "overflow": (ones * (np.finfo(dtype).max / 3), s),
        "infinity": (signs, infinite),
    }
    return op_of("a, s", body), calls
