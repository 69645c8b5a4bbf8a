"""Triton compiles what its interpreter runs. Only it minds the types that a loop carries."""

import os

import pytest

import opwright as ow
from opwright._triton.explain import passes_of
from opwright._triton.offline import TARGETS, resources_of
from opwright._triton.plan import Launch
from tests.random_programs.cases import arguments_of, cases_of
from tests.random_programs.checks import USER_ERRORS
from tests.random_programs.generator import corner_of, family_of, generate

SEEDS = range(*map(int, os.environ.get("COMPILED_SEEDS", "0:9").split(":")))


def launches_of(program, target):
    case = max(cases_of(program), key=lambda case: sum(case.sizes.values()))
    try:
        call = ow.parse(program.text).f._operator.bind_operands((), arguments_of(program, case))
        plans = [plan for _, plan in passes_of(*call, None, target)]
    except (ow.CompileError, *USER_ERRORS):
        return []
    return [(plan, step) for plan in plans for step in plan.steps if isinstance(step, Launch)]


@pytest.mark.soak
@pytest.mark.parametrize("target", TARGETS)
def test_random_programs_compile(target, monkeypatch):
    launches = []
    for seed in SEEDS[TARGETS.index(target) :: len(TARGETS)]:
        launches += launches_of(generate(seed, family_of(seed // len(TARGETS))), target)
        with monkeypatch.context() as patch:
            patch.setenv("OPWRIGHT_MINUTE_GRAINS", "1")
            launches += launches_of(generate(seed, corner_of(seed // len(TARGETS))), target)
    assert launches
    assert all(resources.registers > 0 for resources in resources_of(launches, target))
