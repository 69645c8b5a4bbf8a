import dataclasses
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from opwright import _testing
from opwright._testing import Engine
from sampling import quick_every

from .agreement import Disagreement
from .cases import SLOW_WORK, Case, cases_of, work
from .checks import ENGINES, check_case
from .corners import CORNERS
from .generator import generate
from .program import Input, Program
from .shrink import shrink

COMPILED_SEEDS = [*range(24), 27, 62]
INTERPRETED_SEEDS = range(24, 200)
"""With no kernels to build and small sizes only, these cost a small share of the others."""


def check_seed(seed, engines, most_work, family=None):
    program = generate(seed, family)
    for case in cases_of(program):
        if work(program, case.sizes) <= most_work:
            try:
                check_case(program, case, engines)
            except Disagreement as failure:
                failure.add_note(f"{case}\n{program.text}")
                command = f"./dev python -m tests.random_programs {seed} --family {program.family}"
                failure.add_note(f"To shrink it: {command}")
                raise


@pytest.mark.parametrize("seed", quick_every(3, COMPILED_SEEDS))
def test_every_engine_agrees(seed):
    check_seed(seed, ENGINES, np.inf)


@pytest.mark.parametrize("seed", quick_every(3, INTERPRETED_SEEDS))
def test_the_passes_agree_with_the_reference_and_finite_differences(seed):
    check_seed(seed, [Engine.TRANSFORMED_INTERPRETER], SLOW_WORK)


@pytest.mark.parametrize("family", CORNERS)
def test_every_engine_agrees_in_a_corner(family):
    check_seed(0, ENGINES, np.inf, family)
    for seed in range(1, 8):
        check_seed(seed, [Engine.TRANSFORMED_INTERPRETER], SLOW_WORK, family)


@pytest.mark.parametrize("seed", range(12))
def test_every_engine_agrees_with_state(seed):
    check_seed(seed, ENGINES if seed < 3 else [Engine.TRANSFORMED_INTERPRETER], SLOW_WORK, "state")


def test_the_compiled_seeds_cover_the_language():
    text = "".join(generate(seed).text for seed in COMPILED_SEEDS)
    constructs = ["grid(", "range(splits", "[ids", ".get(", "bilinear(", "sorted(", "continue"]
    constructs += ["] = max(", "] += ", " if ", ".sum(", ".reshape(", "where(", "einsum("]
    assert [construct for construct in constructs if construct not in text] == []


def test_few_cases_end_in_an_error():
    programs = map(generate, COMPILED_SEEDS)
    assert np.mean([check_case(program, cases_of(program)[0], ()) for program in programs]) > 0.8


SQUARES = Program(
    seed=0,
    text="import opwright as ow\nfrom opwright.lang import *\n@ow.op\ndef f(x0: Tensor):\n"
    "    y1 = tanh(x0) + 2\n    return y1 * (x0 * x0 - 1)\n",
    inputs=(Input("x0", ("A",), "real"),),
    dimensions=("A",),
    nests=(("A",),),
    takes_specials=False,
)


def test_one_wrong_element_is_noticed(monkeypatch):
    def call(engine, *arguments, call=_testing.call, **attributes):
        result = call(engine, *arguments, **attributes)
        result[-1] += 0.25 * (engine is Engine.COMPILED)
        return result

    case = Case("tails", {"A": 33})
    assert check_case(SQUARES, case)
    monkeypatch.setattr(_testing, "call", call)
    with pytest.raises(Disagreement, match=r"forward on COMPILED.* at \(32,\)"):
        check_case(SQUARES, case)


def test_a_small_element_cannot_hide_behind_a_large_one(monkeypatch):
    def call(engine, *arguments, call=_testing.call, **attributes):
        result = call(engine, *arguments, **attributes)
        result[0] = 1000
        result[-1] += 0.05 * (engine is not Engine.INTERPRETER)
        return result

    monkeypatch.setattr(_testing, "call", call)
    with pytest.raises(Disagreement, match=r"forward on TRANSFORMED.* at \(999,\)"):
        check_case(dataclasses.replace(SQUARES, dtype="float32"), Case("large", {"A": 1000}))


def test_a_gradient_that_every_engine_gets_wrong_is_noticed():
    wrong = dataclasses.replace(SQUARES, text=SQUARES.text.replace("tanh", "stop_gradient"))
    with pytest.raises(Disagreement, match="finite differences"):
        check_case(wrong, Case("smooth", {"A": 3}, "smooth"))


@pytest.mark.parametrize(
    ("array", "offset"),
    [
        ("guarded(np.ones(5), at_start=True)", "-1"),
        ("guarded(np.ones(5), at_start=False)", "x.nbytes"),
        ("ow.ops.matmul(np.ones((4, 1)), np.ones((1, 2)))", "x.nbytes"),
    ],
    ids=["before an input", "after an input", "after a result"],
)
def test_a_stray_read_ends_the_process(array, offset, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_GUARD_PAGES", "1")
    script = (
        "import ctypes, numpy as np, opwright as ow; from guard_pages import guarded\n"
        f"x = {array}; print(x.sum(), flush=True); ctypes.string_at(x.ctypes.data + {offset}, 1)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True
    )
    assert (bool(done.stdout), done.returncode) == (True, -signal.SIGSEGV)


def test_shrinking_keeps_only_what_fails():
    def still_fails(program, case):
        return "tanh(x0)" in program.text and case.sizes["A"] > 4

    program, case = shrink(SQUARES, Case("tails", {"A": 33}), still_fails)
    assert re.findall(r"y1 = .*", program.text) == ["y1 = tanh(x0)"]
    assert case.sizes == {"A": 5}
