"""Plans of one kernel that a test writes, so that the compiler has no part in them."""

import textwrap

import torch

from opwright._triton.plan import Buffer, Launch, Plan

HEADER = """
import triton
import triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def product(a, b):
    return a * b

@triton.jit(do_not_specialize=["n"])
def kernel(x, y, n: tl.int64):
    p = tl.program_id(0)
    i = p * 16 + tl.arange(0, 16)
"""


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def plan_of(body, x, programs=1, dtype=None):
    """The body reads `x` and writes `y`, which has its shape. `n` is their size."""
    source = HEADER + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n"
    buffers = [
        Buffer("operand", name_of(x.dtype), tuple(x.shape), 0),
        Buffer("new", name_of(dtype or x.dtype), tuple(x.shape), None),
    ]
    launch = Launch([0, 1], [], "kernel", programs, [x.numel()], 4, 2, "")
    return Plan(source, buffers, [launch], [1])


def run(device, body, x=None, programs=1, dtype=None):
    x = torch.arange(16.0 * programs) if x is None else x
    return device.execute(plan_of(body, x, programs, dtype), [x])[0]
