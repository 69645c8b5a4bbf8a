"""`a @ b` in the place of every product leaves random programs and their derivatives unchanged."""

import numpy as np
import pytest

import opwright as ow

from .cases import SLOW_WORK, cases_of, work
from .checks import check_case
from .generator import generate


def check_seed(seed, engines):
    """Values are held to CPython's, and derivatives to finite differences. Gives the report."""
    program = generate(seed)
    with ow.replace_matmul(np.matmul, allow=True) as report:
        for case in cases_of(program):
            # A skipped term is a zero in an operand, which a NaN in the other does not spare.
            if case.values not in ("nan", "inf") and work(program, case.sizes) <= SLOW_WORK:
                check_case(program, case, engines)
    return report
