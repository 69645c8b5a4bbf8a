"""The code for narrower vector units, which has other widths and tails, on this same CPU."""

import os
import pathlib
import subprocess
import sys

import pytest


@pytest.mark.parametrize("unit", ["avx2", "baseline"])
def test_the_schedules_hold_on(unit):
    schedules = pathlib.Path(__file__).with_name("test_schedules.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", schedules]
    environment = os.environ | {"OPWRIGHT_CPU": unit}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
