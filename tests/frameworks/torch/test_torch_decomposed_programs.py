"""Random programs and the benchmark's users' ops as PyTorch's own ops."""

import pytest

from comparison import as_tuple
from opwright import _testing
from opwright._testing import Engine
from random_programs.agreement import flat
from random_programs.cases import SLOW_WORK, cases_of, work
from random_programs.checks import check_case
from random_programs.decomposed import ENGINES
from random_programs.generator import corner_of, family_of, generate
from sampling import quick_every
from small_workloads import small
from stablehlo_conformance import assert_same
from workloads import ops
from workloads.users import user_workloads

USERS = {workload.name: workload for workload in user_workloads()}


@pytest.mark.parametrize("seed", quick_every(7, range(84)))
def test_a_random_program(seed):
    for family in (family_of(seed), corner_of(seed)):
        program = generate(seed, family)
        for case in cases_of(program):
            if case.values != "smooth" and work(program, case.sizes) <= SLOW_WORK:
                check_case(program, case, [ENGINES[seed % len(ENGINES)]])


@pytest.mark.parametrize("seed", quick_every(20, range(40)))
def test_a_random_program_with_state(seed):
    program = generate(seed, "state")
    for case in cases_of(program):
        if case.name in ("small", "edge") and case.values != "smooth":
            check_case(program, case, [ENGINES[seed % len(ENGINES)]])


@pytest.mark.parametrize("name", quick_every(5, USERS))
def test_a_users_op(name):
    def step(engine):
        results, pullback = _testing.vjp(engine, ops.find(workload.op), **arguments)
        others = [None] * (len(as_tuple(results)) - 1)
        return flat([results, pullback(cotangent, *others)])

    workload = small(USERS[name])
    problem, cotangent = workload.build()
    arguments = {**problem.inputs, **problem.numbers, **workload.attributes}
    expected = step(Engine.COMPILED)
    for engine in ENGINES:
        assert_same(step(engine), expected)
