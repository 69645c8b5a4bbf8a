"""The benchmark runs, and finds that we agree with a peer. No time is judged."""

import subprocess
import sys
from pathlib import Path


def run_bench(*arguments):
    command = [sys.executable, "-m", "bench", "--small", "--rounds", "1", *arguments]
    root = Path(__file__).parent.parent
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_it_compares_both_passes_with_a_peer():
    run = run_bench("conv_channels_first", "--peers", "torch")
    assert run.returncode == 0, run.stdout + run.stderr
    for mode in ("forward", "training"):
        row = next(line for line in run.stdout.splitlines() if f"| {mode} |" in line)
        assert row.endswith("x** |")


def test_an_unknown_workload_gets_the_list():
    run = run_bench("convolution")
    assert run.returncode == 2
    assert "deform_conv2d" in run.stderr
