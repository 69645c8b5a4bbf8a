"""Random programs under XLA, against the interpreter."""

import os

import numpy as np
import pytest

import opwright as ow
import xla
from opwright import _testing
from opwright._testing import Engine
from random_programs.cases import arguments_of, cases_of
from random_programs.generator import generate

SEEDS = range(*map(int, os.environ.get("STABLEHLO_SEEDS", "0:30").split(":")))


def check_program(program, case):
    """Returns whether the program ran, rather than being refused or failing a check."""
    op, arguments = ow.parse(program.text).f, arguments_of(program, case)
    try:
        results, pullback = _testing.vjp(Engine.INTERPRETER, op, **arguments)
        bound, operands = xla.bind(op, **arguments)
        text = xla.text_of(bound, operands)
    except (ow.CompileError, ArithmeticError, IndexError, TypeError, ValueError):
        return False
    expected = list(results) if isinstance(results, tuple) else [results]
    floats = [operand for operand in operands if xla.is_float(operand) and operand.ndim]
    tolerance = 0 if floats and all(array.itemsize == 8 for array in floats) else 1e-4
    xla.assert_same(xla.run(text, operands, expected), expected, tolerance)

    if adjoint := xla.adjoint_of(bound, operands, expected):
        seeds = iter(adjoint[1][len(operands) :])
        gradients = pullback(*(next(seeds) if xla.is_float(r) else None for r in expected))
        flat = [
            g
            for value in gradients.values()
            for g in (value if isinstance(value, list) else [value])
        ]
        xla.assert_same(xla.run(xla.text_of(*adjoint), adjoint[1], flat), flat, tolerance)
    return True


@pytest.mark.parametrize("first", SEEDS[::10])
def test_values_and_gradients_agree(first):
    ran = []
    for seed in range(first, first + 10):
        program = generate(seed)
        case = cases_of(program)[seed % 4 == 3]
        try:
            ran.append(check_program(program, case))
        except Exception as failure:
            failure.add_note(f"seed {seed}, {case}\n{program.text}")
            raise
    assert np.mean(ran) >= 0.4
