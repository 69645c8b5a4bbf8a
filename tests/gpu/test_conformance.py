"""The library, the examples, the benchmark's ops and random programs, on the Triton route."""

import runpy

import pytest
import torch

import opwright as ow
from conformance import NAMES, Conformance
from library_calls import call_of
from sampling import quick_every
from stablehlo_conformance import EXAMPLE_OPS, EXAMPLES, example_calls
from tests.random_programs.generator import corner_of, family_of, generate
from workloads import ops
from workloads.catalogue import all_workloads
from workloads.problem import shrunk
from workloads.recurrences import recurrence_workloads

from . import programs
from .harness import TRITON, check, watched

WORKLOADS = {workload.name: workload for workload in [*all_workloads(), *recurrence_workloads()]}
QUICK_WORKLOADS = ("embedding_bag_sparse", "batch_norm", "segment_max", "rms_norm", "upsample")


class OnTriton:
    @pytest.fixture(autouse=True)
    def _on_triton(self, device):
        yield
        assert device.plans

    def tensor(self, array):
        return torch.tensor(array)

    def array(self, tensor):
        return tensor.detach().numpy()

    def gradients(self, function, tensors, cotangents):
        leaves = [tensor.requires_grad_() for tensor in tensors]
        return torch.autograd.grad(function(*leaves), leaves, cotangents)

    def traced(self, function):
        torch.compiler.reset()
        return torch.compile(function, backend="aot_eager", fullgraph=True)


@pytest.mark.soak
class TestConformance(OnTriton, Conformance):
    pass


@pytest.mark.parametrize("name", quick_every(8, NAMES, first=1))
def test_a_library_op_cut_into_minute_blocks(name, rng):
    arguments, attributes = call_of(name, rng)
    check(getattr(ow.ops, name), *arguments, minute=True, **attributes)


@pytest.mark.parametrize("place", quick_every(4, EXAMPLE_OPS, first=2))
def test_an_example(place, rng):
    file, name = place.split(".")
    check(runpy.run_path(str(EXAMPLES / f"{file}.py"))[name], *example_calls(rng)[place])


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK_WORKLOADS else pytest.mark.soak) for n in WORKLOADS],
)
def test_a_workload(name):
    workload = shrunk(WORKLOADS[name])
    problem, _ = workload.build()
    attributes = {**problem.numbers, **workload.attributes}
    check(ops.find(workload.op), *problem.inputs.values(), sparse=workload.sparse, **attributes)


@pytest.mark.parametrize("seed", quick_every(20, range(60), first=2))
def test_a_random_program(seed):
    program = generate(seed, corner_of(seed // 2) if seed % 4 == 0 else family_of(seed))
    with watched(**programs.turn_of(seed)):
        for case in programs.cases_for(program, ["small", "edge"]):
            programs.check_case(program, case, TRITON)
