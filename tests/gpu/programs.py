"""Random programs on the Triton route."""

import opwright as ow
from opwright import _testing
from tests.random_programs import checks
from tests.random_programs.agreement import Disagreement, flat, is_float
from tests.random_programs.cases import cases_of

CASES = ("small", "edge", "tails", "relaid")
"""The large ones take the interpreter seconds each."""


def cases_for(program, names=CASES):
    """Those that an engine takes part in."""
    cases = cases_of(program)
    return [case for case in cases if case.name in names and case.values not in ("smooth", "rough")]


def turn_of(seed):
    """Seeds take turns at the settings, out of step with their turns at families and checks."""
    return dict(minute=seed // 3 % 2 == 1, deterministic=seed // 6 % 4 == 3)


def check_case(program, case, engine):
    """As `checks.check_case`, less all that does not concern the engine."""

    def run(engine, arguments):
        return checks._outcome(lambda: _testing.call(engine, op, **arguments))

    op = checks._op_of(program.text)
    trial = checks._Trial(program, case, op, (engine,))
    try:
        results = trial._on_every_engine("forward", run)
    except Disagreement as failure:
        is_refusal = isinstance(failure.__cause__, ow.CompileError)
        if is_refusal and checks.ORACLE.name in failure.check and program.may_be_refused:
            return
        raise
    is_differentiable = trial.floats and any(map(is_float, flat(results)))
    if is_differentiable and program.precision is None and case.values in ("lattice", "poisoned"):
        trial.check_derivatives(flat(results))
