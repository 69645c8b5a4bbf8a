"""The benchmark runs, and finds that we agree with a peer. No time is judged."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from bench.measure import ONE_THREAD, Measurement, agree
from bench.report import target_cell
from bench.runners import on_opwright, on_torch
from bench.targets import workload_verdicts
from sampling import quick_every
from workloads.catalogue import all_workloads
from workloads.problem import shrunk
from workloads.recurrences import recurrence_workloads

WORKLOADS = {workload.name: workload for workload in all_workloads() + recurrence_workloads()}


def run_bench(*arguments):
    command = [sys.executable, "-m", "bench", "--small", "--rounds", "1", *arguments]
    root = Path(__file__).parent.parent
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_it_compares_both_passes_with_a_peer_and_draws_them(tmp_path):
    chart = tmp_path / "chart.svg"
    run = run_bench("conv_channels_first", "table_size", "--peers", "torch", "--chart", chart)
    assert run.returncode == 0, run.stdout + run.stderr
    (row,) = [line for line in run.stdout.splitlines() if "`conv_channels_first`" in line]
    assert row.count("x**") == 2
    assert "a table ten times as large" in run.stdout
    assert "conv_channels_first" in "".join(ElementTree.parse(chart).getroot().itertext())


def test_an_unknown_workload_gets_the_list():
    run = run_bench("convolution")
    assert run.returncode == 2
    assert "deform_conv2d" in run.stderr


@pytest.mark.parametrize(
    "name", quick_every(3, [n for n, w in WORKLOADS.items() if w.group == "user"], first=1)
)
def test_a_users_op_and_its_gradients_are_pytorchs(name):
    workload = shrunk(WORKLOADS[name])
    (ours,) = on_opwright.entries(workload, "opwright")
    results = ours.calls["training"]()
    for peer in on_torch.entries(workload, "torch"):
        assert agree(results, [peer.to_numpy(x) for x in peer.calls["training"]()])


@pytest.mark.soak
def test_the_recurrences_agree_with_every_peer():
    run = run_bench("recurrence", "--peers", "torch", "jax", "scipy")
    assert run.returncode == 0 and "cannot run it" not in run.stderr, run.stdout + run.stderr
    for workload in recurrence_workloads():
        (row,) = [line for line in run.stdout.splitlines() if f"| `{workload.name}` |" in line]
        assert row.count("x**") == len(workload.modes)


def test_indices_agree_only_if_they_are_equal():
    assert not agree([np.array([5000, 1])], [np.array([5000, 2])])


def trained(name, ratio, **fields):
    seconds = {"opwright": 1, ONE_THREAD: 2, "torch": 2 * ratio, "torch.compile": ratio}
    return Measurement(WORKLOADS[name], "training", seconds, **fields)


def test_a_target_is_judged_against_the_fastest_peer_and_only_if_all_agree():
    assert target_cell(trained("embedding_bag", 3.6)) == "3.5x met"
    assert target_cell(trained("embedding_bag", 3.4)) == "3.5x **missed**"
    assert target_cell(trained("embedding_bag", 3.1, disagreeing=["torch"])) == "-"


def test_users_ops_are_judged_by_their_geometric_mean_and_their_worst():
    mean, worst = workload_verdicts([trained("splat", 18), trained("chamfer", 0.5)])
    assert (mean.measured, mean.met) == ("3x", True)
    assert (worst.measured, worst.met) == ("0.5x", False)
    assert "chamfer" in worst.subject


def test_recurrences_have_a_mean_of_their_own_and_ctc_is_held_to_pytorchs_kernel():
    verdicts = workload_verdicts([trained("splat", 1), trained("lstm", 9), trained("ctc_loss", 1)])
    mean, _, kernel = verdicts[2:]
    assert (mean.measured, mean.met) == ("3x", False)
    assert (kernel.measured, kernel.met) == ("2x", True)
