"""The benchmark of ops inside a step compares steps that do the same work. No time is judged."""

import pytest

from bench import steps, worker
from bench.measure import agree
from workloads.catalogue import all_workloads
from workloads.problem import shrunk


@pytest.mark.parametrize("name", ["batch_norm", "conv"])
def test_both_steps_give_the_same_gradients_and_move_the_clock(name):
    (workload,) = [steps.keeping_channels(shrunk(w)) for w in all_workloads() if w.name == name]
    results = []
    for contestant in (worker.OURS, "torch"):
        steps.load_step(workload, contestant)
        before = steps.OpClock.read()
        results.append(worker.first_call(steps.STEP, "training").results)
        assert steps.OpClock.read() > before
    assert agree(*results)
