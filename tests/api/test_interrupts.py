"""Ctrl-C ends work that would otherwise take hours, and leaves the process fit for more."""

import pytest

PREAMBLE = """
import os, signal, textwrap, threading, time
import numpy as np
import opwright as ow

def op_of(body):
    header = "import opwright as ow\\nfrom opwright.lang import *\\n@ow.op\\n"
    return ow.parse(header + f"def f(x: Tensor, n: int):\\n{textwrap.indent(body, ' ')}").f

def press_ctrl_c(after):
    "Once the process has worked for so many more seconds, however busy the machine is."
    def press(start=time.process_time()):
        while time.process_time() < start + after:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)
    threading.Thread(target=press, daemon=True).start()

def is_interrupted(op, *arguments, after=0.05):
    press_ctrl_c(after)
    try:
        op(*arguments)
    except KeyboardInterrupt:
        return True

signal.signal(signal.SIGINT, signal.default_int_handler)
signal.alarm(300)
X = np.ones((40, 40), np.float32)
"""

ENDLESS = {
    "a sum": "return sum(sin(i * x[0, 0]) for i in range(n))",
    "a maximum of integers": "return max(i * i % 7919 for i in range(n))",
    "a sum that reads in a circle": "return sum(float(x[0, i % len(x)]) for i in range(n))",
    "a nest": "y = zeros(x.shape)\nfor k, i, j in grid(n, *x.shape):\n"
    "    y[i, j] += sin(x[i, j] * k)\nreturn y",
    "a product": "y = zeros(x.shape)\nfor k, i, j in grid(n, *x.shape):\n"
    "    y[i, j] += x[i, k % len(x)] * x[k % len(x), j]\nreturn y",
    "an argmax": "return argmax(sin(i * x[0, 0]) for i in range(n))",
    "an argmin in each row": "y = zeros(len(x), int64)\nfor r in range(len(x)):\n"
    "    y[r] = argmin(x[r, i % len(x)] for i in range(n))\nreturn y",
    "a product of terms": "return prod(x[0, i % len(x)] for i in range(n))",
    "a while": "v, k = x[0, 0], 0\nwhile k != n:\n    v, k = sin(v), k + 1\nreturn v",
    "a scan of rows": "y = x[0].copy()\nfor k in range(n):\n    y = sin(y)\nreturn y",
    "a scatter": "y = zeros(9, int64)\nfor k in range(n):\n    y[k * k % 9] += 1\nreturn y",
}


def test_a_kernel_is_interrupted_and_works_afterwards(run_script):
    script = f"""
for name, body in {ENDLESS!r}.items():
    op = op_of(body)
    for threads in (1, 3):
        ow.set_num_threads(threads)
        before = op(X, 999)
        assert is_interrupted(op, X, 10**{{"a product": 9}}.get(name, 13)), name
        assert np.array_equal(op(X, 999), before), name
"""
    run_script(PREAMBLE + script)


def test_a_hooked_call_is_interrupted_in_its_function(run_script):
    script = """
op = op_of("return tanh(x @ x)")
def endless(a, b):
    while True:
        pass
with ow.replace_matmul(np.matmul):
    before = op(X, 0)
with ow.replace_matmul(endless):
    assert is_interrupted(op, X, 0)
with ow.replace_matmul(np.matmul):
    assert np.array_equal(op(X, 0), before)
"""
    run_script(PREAMBLE + script)


@pytest.mark.parametrize("after", [0.05, 0.5])
def test_a_compilation_is_interrupted(run_script, after):
    script = f"""
op = op_of("if x.ndim == 1:\\n    return x + n\\n" + "x = sin(x - x.sum(0))\\n" * 1500 + "return x")
assert is_interrupted(op, X, 0, after={after})
assert ow.stats().compilations == 0
assert op(X[0], 1)[0] == 2
"""
    run_script(PREAMBLE + script)


def test_a_call_outlasts_a_handler_that_raises_nothing(run_script):
    script = """
op = op_of("return sum(i * i % 7 for i in range(n)) + int(x[0, 0])")
op(X, 7)
presses = []
signal.signal(signal.SIGINT, lambda *_: presses.append(1))
press_ctrl_c(0.01)
while not presses:
    assert op(X, 7 * 10**7) == 14 * 10**7 + 1
assert presses == [1]
"""
    run_script(PREAMBLE + script)
