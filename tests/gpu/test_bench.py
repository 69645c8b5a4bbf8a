"""The two commands of `bench/gpu`, at tiny sizes. No time is judged."""

import subprocess
import sys
from pathlib import Path

import pytest

from bench.gpu.sizes import scaled
from bench.gpu.traffic import delegated_bytes, most_bytes
from workloads import ops
from workloads.catalogue import all_workloads
from workloads.problem import shrunk

from .harness import check

WORKLOADS = {workload.name: workload for workload in all_workloads()}


def written_by(module, page, *arguments):
    command = [sys.executable, "-m", module, "--write", page, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return page.read_text()


def test_every_workload_can_be_scaled():
    for workload in WORKLOADS.values():
        assert scaled(workload, 16).sizes != workload.sizes == scaled(workload, 1).sizes


@pytest.mark.parametrize("name", ["softmax", "segment_mean"])
def test_the_bound_on_bytes_is_a_close_one(name):
    problem, _ = shrunk(WORKLOADS[name]).build()
    device = check(ops.find(name), *problem.inputs.values(), **problem.numbers)
    counted = sum(device.moved) + sum(map(delegated_bytes, device.plans))
    assert counted <= sum(map(most_bytes, device.plans)) <= 2 * counted


@pytest.mark.soak
def test_the_counts_replace_their_section(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- counts -->\nstale\n<!-- end of counts -->\nafter\n")
    text = written_by("bench.gpu.counts", page, "softmax", "--small", "--targets", "sm_80")
    assert text.startswith("before\n") and text.endswith("\nafter\n") and "stale" not in text
    assert "| `softmax` | 1 / " in text


@pytest.mark.soak
def test_a_rehearsal_of_the_command_for_a_gpu(tmp_path):
    options = ["--rehearse", "--checks", "2", "--workers", "1", "--without", "torch.compile"]
    text = written_by("bench.gpu", tmp_path / "page.md", "owa_pool", "roi_align", *options)
    assert "| Library ops | none | 2 | 0 |" in text and "| Random programs | none | 2 | 0 |" in text
    assert text.count("x / ") == 2 and "StableHLO on cpu" in text
