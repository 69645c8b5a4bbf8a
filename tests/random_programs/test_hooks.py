"""`a @ b` in the place of every product leaves random programs and their derivatives unchanged."""

import numpy as np
import pytest

import opwright as ow
from opwright._testing import Engine

from .cases import SLOW_WORK, cases_of, work
from .checks import check_case
from .generator import generate


def check_seed(seed, engines):
    """Values are held to CPython's, and derivatives to finite differences. Gives the report."""
    program = generate(seed)
    with ow.replace_matmul(np.matmul, allow=True) as report:
        for case in cases_of(program):
            if work(program, case.sizes) <= SLOW_WORK:
                check_case(program, case, engines)
    return report


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.soak), 2, 4, 5, 8, 9, 10])
def test_programs_with_products(seed):
    engine = Engine.COMPILED if seed < 4 else Engine.TRANSFORMED_INTERPRETER
    assert check_seed(seed, [engine]).products
