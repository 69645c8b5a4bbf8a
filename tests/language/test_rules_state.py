"""The types and indices of what a loop carries, in the interpreter and in `op.reference`."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from opwright._testing import Engine, call
from short_ops import floats, op_of

X = floats(1, 2, 3)


@pytest.fixture(params=["interpreted", "reference"])
def evaluate(request):
    def run(body):
        op = op_of("x", body)
        return (
            op.reference if request.param == "reference" else partial(call, Engine.INTERPRETER, op)
        )(X)

    return run


RESULTS = {
    "a sum that a `while` never adds to is a float": (
        "total, i = 0, 0\nwhile i < len(x) and x[i] > 9:\n  total += x[i]\n  i += 1\nreturn total",
        np.float32(0),
    ),
    "the `else` of a `for` gives its type, though a `break` skips it": (
        "r = 0\nfor v in x:\n  if v > 1:\n    break\nelse:\n  r = x[0]\nreturn r",
        np.float32(0),
    ),
    "so does that of a `while`": (
        "r = i = 0\nwhile i < len(x):\n  if x[i] > 1:\n    break\n  i += 1\n"
        "else:\n  r = x[0]\nreturn r",
        np.float32(0),
    ),
    "an `else` runs if nothing breaks": (
        "r = 0\nfor v in x:\n  if v > 9:\n    break\nelse:\n  r = x[1]\nreturn r",
        np.float32(2),
    ),
    "a `break` leaves the loop's variable": (
        "for i in range(len(x)):\n  if x[i] > 1:\n    break\nreturn i",
        np.int64(1),
    ),
    "state has its type from the first iteration": (
        "h, y = 0.1, zeros(3, float64)\n"
        "for t in range(len(x)):\n  y[t] = h\n  h = h * x[t]\nreturn y",
        floats(0.1, 0.1, 0.2).astype(np.float64),
    ),
    "a type passes along the state": (
        "a, b = 0, 0\nfor v in x[:1]:\n  a = b\n  b = v\nreturn a",
        np.float32(0),
    ),
    "and along a tuple": (
        "s = 0, 0\nfor v in x[3:]:\n  s = s[1], s[0] + v\nreturn s[0]",
        np.float32(0),
    ),
    "an array that is bound anew widens": (
        "h = zeros(2)\nfor v in x[3:]:\n  h = 2 * h + cast(v, float64)\nreturn h",
        np.zeros(2),
    ),
    "an array that is updated keeps its dtype": (
        "h = ones(2)\nfor v in x:\n  h += h * cast(v, float64)\nreturn h",
        floats(24, 24),
    ),
    "a narrow array wraps as it is updated": (
        "h = zeros(1, int8)\nfor v in x:\n  h += h + 100\nreturn h",
        np.int8([700 - 768]),
    ),
    "a type that does not last to the end of an iteration is not carried": (
        "k = 0\nfor v in x:\n  k = x[k] / 2 + v\n  k = int(k) % 3\nreturn k",
        np.int64(0),
    ),
    "a generator is used once": (
        "items, h = (2 * v for v in x), 0\n"
        "for i, v in enumerate(items):\n  h = 2 * h + v\nreturn h",
        np.float32(22),
    ),
    "constants stay constant in a short loop": (
        "k, h = -1, 0\nfor t in range(2):\n  h = 10 * h + x[k]\n  k -= 1\nreturn h",
        np.float32(32),
    ),
    "and in a `while` on constants": (
        "k, h = -1, 0\nwhile k > -3:\n  h = 10 * h + x[k]\n  k -= 1\nreturn h",
        np.float32(32),
    ),
    "a loop that would not end is harmless where it is not reached": (
        "def climb(v):\n  while v != 0:\n    v += 1\n  return v\n"
        "return climb(x[0]) if x[0] < 0 else 0",
        np.float32(0),
    ),
}

NEGATIVE_INDICES = {
    "while": "i, h = 0, 0.0\nwhile i < len(x):\n  h += x[i - 1]\n  i += 1\nreturn h",
    "for": "k, h = -1, 0.0\nfor t in range(len(x)):\n  h += x[k]\n  k += 1\nreturn h",
    "a long count": "k, h = -1, 0.0\nfor t in range(40):\n  h += x[k]\n  k = -k\nreturn h",
    "break": "k = -1\nwhile True:\n  if x[k] > 0:\n    break\n  k -= 1\nreturn k",
    "after no iterations": "k = -1\nwhile x[0] > 9 + k:\n  k += 1\nreturn x[k]",
    "else": "for i in range(len(x)):\n  if x[i] > 9:\n    break\nelse:\n  i = -1\nreturn x[i]",
}


@pytest.mark.parametrize(("body", "expected"), RESULTS.values(), ids=RESULTS)
def test_a_result(evaluate, body, expected):
    assert_array_equal(evaluate(body), expected, strict=True)


@pytest.mark.parametrize("body", NEGATIVE_INDICES.values(), ids=NEGATIVE_INDICES)
def test_a_carried_index_never_counts_from_the_end(evaluate, body):
    with pytest.raises(IndexError, match="index -1 is out of range"):
        evaluate(body)
