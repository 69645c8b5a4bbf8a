"""Past a limit, a text is refused at its place, within a cap on memory and on processor time."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

from short_ops import HEADER, op_of

X = np.arange(12, dtype=np.float32).reshape(3, 4)

CAPPED = """
import resource, sys
import numpy as np
import opwright as ow

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (768 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for text in sys.stdin.read().split("\\0"):
    try:
        ow.parse(text, "big.py").f(np.ones((3, 4), np.float32))
        print("no error", end="\\0", flush=True)
    except Exception as error:
        print(f"{type(error).__name__}: {error}", end="\\0", flush=True)
"""


def op(body):
    return f"{HEADER}def f(x: Tensor):\n{textwrap.indent(body, '    ')}\n"


def doubled(start, step):
    return op(f"t = {start}\nfor _ in range(60):\n    t = {step}\nreturn x * (t == t)")


def helpers(count, body):
    lines = [f"def g{i}(x): return {body.replace('g', f'g{i - 1}')}\n" for i in range(1, count)]
    return "def g0(x): return x\n" + "".join(lines) + op(f"return x * g{count - 1}(1)")


STEPS = "more than 1000000 steps"
LONG_STR = "t = 'a'\nfor _ in range(17):\n    t = t + t\n"

# Each makes a text, and has a part of the refusal.
OVERSIZED = {
    "bytes": (lambda: "#" * (17 << 20), "longer than 16 MiB"),
    "tokens": (lambda: "a = 1\n" * 2_000_000, "more than 500000 tokens"),
    "brackets": (lambda: op("return " + "(" * 5000 + "x" + ")" * 5000), "more than 100 deep"),
    "signs": (lambda: op("return " + "-" * 100_000 + "x"), "more than 100 deep"),
    "elifs": (lambda: op("if x: pass\n" + "elif x: pass\n" * 5000), "more than 100 deep"),
    "a chain": (lambda: op("return x" + " + x" * 5000), "more than 200 operations"),
    "a chain of calls": (lambda: helpers(5000, "g(x)"), "more than 300 deep"),
    "a tree of calls": (lambda: helpers(60, "g(g(x))"), STEPS),
    "faults in the module": (lambda: "a = nothing\n" * 100_000, STEPS),
    "a tuple": (lambda: doubled("(1,)", "t + t"), STEPS),
    "a tree of tuples": (lambda: doubled("1", "(t, t)"), STEPS),
    "a str": (lambda: doubled("'ab'", "t + t"), STEPS),
    "an f-string": (lambda: doubled("'ab'", "f'{t}{t}'"), STEPS),
    "a repeated list": (lambda: op("return x * len([0] * 10**15)"), STEPS),
    "copies of a long str": (lambda: op(LONG_STR + "return x * len([t] * 500_000)"), STEPS),
    "a list that holds itself": (lambda: op("t = []\nt.append(t)\nreturn t == t"), "300 deep"),
    "a list that grows": (lambda: op("t = [1]\nfor v in t:\n    t.append(v)\nreturn x"), STEPS),
    "an unpacked range": (lambda: op("return x * len((*range(10**12),))"), ""),
    "branches over many names": (
        lambda: op("".join(f"v{i} = 1\n" for i in range(9000)) + "if x[0, 0]: pass\n" * 9000),
        STEPS,
    ),
    "loops to unroll": (
        lambda: op("t = (1, 2)\n" + "for i in range(2): s = t[i]\n" * 20_000),
        "too many loops",
    ),
    "a deep expression": (
        lambda: op(
            "t = x[0, 0]\nfor i, j in grid(100, 100):\n    t *= (2, t)[(i + j) % 2]\nreturn t"
        ),
        "more than 2500 operations deep",
    ),
    "array statements": (lambda: op("x.sum()\n" * 5000), "more than 4000 array statements"),
    "axes": (lambda: op("return x[(None,) * 100]"), "32 axes"),
    "loops": (lambda: op("t = 0\nfor i in grid(*x.shape * 1000):\n    t += 1\nreturn t"), "deep"),
}

TOO_LARGE = {
    "a result": "return zeros((len(x) << 30,))",
    "a result whose bytes overflow": "return zeros((len(x) << 30,) * 3)",
    "a size that overflows": "n = len(x) << 32\nreturn zeros((n * n + 1,))",
    "a temporary": "y = zeros((2**36,))\ny[int(x[0, 1])] += 1\nreturn y[int(x[0, 2])]",
    "a temporary whose bytes overflow": (
        "y = zeros((2**32,) * 2)\ny[int(x[0, 1]), 0] += 1\nreturn y[0, int(x[0, 2])]"
    ),
}


@pytest.fixture(scope="module")
def outcomes():
    """By name. One process tries them all, so each must also leave it fit for the next."""
    texts = {name: make() for name, (make, _) in OVERSIZED.items()}
    texts |= {name: op(body) for name, body in TOO_LARGE.items()}
    given = "\0".join(texts.values())
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], input=given, capture_output=True, text=True
    )
    died = f"the process ended with {done.returncode}: {done.stderr}"
    return dict(zip(texts, done.stdout.split("\0")[:-1] + [died] * len(texts)))


@pytest.mark.parametrize("name", OVERSIZED)
def test_an_oversized_text_is_refused_briefly(outcomes, name):
    assert outcomes[name].startswith("CompileError: big.py:")
    assert OVERSIZED[name][1] in outcomes[name]
    assert len(outcomes[name]) < 1500


@pytest.mark.parametrize("name", TOO_LARGE)
def test_an_array_that_cannot_be_had_is_a_memory_error(outcomes, name):
    assert outcomes[name].startswith("MemoryError")


@pytest.mark.parametrize(
    "body",
    [
        "return " + "(" * 30 + "x" + ")" * 30,
        "return x" + " + 0" * 150,
        "return x[(None,) * 30].reshape(x.shape)",
        f"table = b'{'a' * 2_000_000}'\nreturn x + table[len(x)] - 97",
        "t = [k for k in (*range(1000),)]\nreturn x + sum(t) - 499_500",
    ],
    ids=["brackets", "a chain", "axes", "a table", "a list"],
)
def test_the_limits_are_well_above_real_use(body):
    np.testing.assert_array_equal(op_of("x", body)(X), X)
