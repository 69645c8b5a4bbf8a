"""Makes ops of a line or a few, for the tests of the language's rules."""

import functools
import textwrap

import numpy as np

import opwright as ow

HEADER = "import opwright as ow\nfrom opwright.lang import *\n@ow.op\n"
FIRST_LINE = 5
"""Of an op's body."""

LENGTH = 37
"""Whole vectors and a tail, at any vector width."""


@functools.cache
def op_of(parameters, body):
    """A parameter with no annotation is a tensor."""
    typed = [p if ":" in p or p == "*" else f"{p}: Tensor" for p in parameters.split(", ")]
    lines = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return ow.parse(f"{HEADER}def f({', '.join(typed)}):\n{lines}\n", "rule.py").f


def in_loop(names, expression, dtype):
    """Stores the expression for each element of its 1-D tensors."""
    tensors = ", ".join(f"{name}_all" for name in names.split(", "))
    elements = ", ".join(f"{name}_all[i]" for name in names.split(", "))
    body = f"""
        result = zeros({names[0]}_all.shape, {dtype})
        for i in range(result.shape[0]):
            {names} = {elements}
            result[i] = {expression}
        return result
    """
    return op_of(tensors, body)


def in_both_styles(names, expression, dtype):
    return [in_loop(names, expression, dtype), op_of(names, f"return {expression}")]


def repeated(values, dtype=np.float32):
    """The values over and over, so that each meets many vector lanes."""
    return np.tile(np.array(values, dtype), -(-LENGTH // len(values)))


def floats(*values):
    return np.array(values, np.float32)
