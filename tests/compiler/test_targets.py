"""Runs other tests again, with the compiler set for other targets than this CPU's own."""

import os
import pathlib
import subprocess
import sys

import pytest

TESTS = pathlib.Path(__file__).parents[1]


def assert_passes(path, **environment):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", TESTS / path]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("unit", ["avx2", "baseline"])
def test_narrower_vectors(unit):
    assert_passes("compiler/test_schedules.py", OPWRIGHT_CPU=unit)


@pytest.mark.parametrize(
    "path",
    [
        "random_programs/test_random_programs.py::test_every_engine_agrees",
        "random_programs/test_hooks.py",
        "ops/test_deform_conv.py",
        "compiler/test_naive_ops.py",
    ],
)
def test_small_tensors_cut_into_many_tiles_chunks_and_parts(path):
    assert_passes(path, OPWRIGHT_MINUTE_GRAINS="1")
