"""Loops with state under PyTorch's transforms, and what they cost as its own ops."""

import pytest
import torch
from test_torch_compile import assert_same_step, compiled
from test_torch_decomposed import Module, exported, natively, step
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import stateful_ops
from opwright.torch import _decomposed, _operator
from sampling import quick_every
from stablehlo_edge_cases import op_of
from stateful_conformance import pacing
from stateful_ops import arguments_of, moving_average


@pytest.fixture(params=quick_every(2, ["native", "decomposed"]))
def _route(request, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", request.param)


@pytest.fixture
def _decomposed_route(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "decomposed")


def tensors_of(op, length):
    return [*map(torch.tensor, arguments_of(op, length))]


def averaged(x, a):
    states = [x[:, 0]]
    for column in x.unbind(1)[1:]:
        states.append(a[0].sigmoid() * states[-1] + column)
    return torch.stack(states, 1)


@pytest.mark.usefixtures("_route")
def test_vmap_of_a_gradient():
    def gradients(function):
        each = torch.func.grad(lambda x, a: function(x, a).sin().sum(), (0, 1))
        return torch.vmap(each)(x, a)

    x, a = torch.randn(3, 2, 40, dtype=torch.float64), torch.randn(3, 1, dtype=torch.float64)
    assert_close(gradients(moving_average), gradients(averaged))


@pytest.mark.soak
@pytest.mark.usefixtures("_route")
def test_one_compiled_graph_serves_every_length():
    torch.compiler.reset()
    ours, counter = compiled(lambda x, a: moving_average(x, a), dynamic=True)
    for length in (40, 7):
        assert_same_step(ours, averaged, *tensors_of(moving_average, length))
    assert counter.frame_count == 1


@pytest.mark.soak
@pytest.mark.usefixtures("_route")
def test_an_exported_program_serves_every_length():
    shapes = (({1: torch.export.Dim("length")}, None),)
    example = tuple(tensors_of(moving_average, 9))
    program = torch.export.export(Module(moving_average), example, dynamic_shapes=shapes)
    assert_same_step(program.module(), averaged, *tensors_of(moving_average, 40))


@pytest.mark.soak
@pytest.mark.usefixtures("_decomposed_route")
@pytest.mark.parametrize(("name", "axis"), [("newton_root", 0), ("warping", 1), ("relax", 0)])
def test_a_decomposed_program_holds_the_loop_at_any_length(name, axis):
    op = getattr(stateful_ops, name)
    module = exported(op, tensors_of(op, 9), ({axis: torch.export.Dim.DYNAMIC},))
    assert "while_loop" in str(module.graph)
    assert_close(module(*tensors_of(op, 40)), natively(op, *tensors_of(op, 40)))


@pytest.mark.usefixtures("_decomposed_route")
def test_a_failed_check_raises_before_an_endless_loop_and_within_one():
    with pytest.raises(IndexError, match="index 2 is out of range"):
        pacing()(torch.ones(2), torch.tensor([2]))
    chase = op_of("table: Tensor", "k = 0\nwhile table[k] != k:\n    k = table[k]\nreturn k")
    with pytest.raises(IndexError, match=r"op.py:6:\d+: index 7 is out of range"):
        chase(torch.tensor([1, 7]))


class Costs(TorchDispatchMode):
    """Counts the elements of new tensors, and how often the host reads one."""

    elements = reads = 0

    def __torch_dispatch__(self, function, types, arguments, keywords=None):
        result = function(*arguments, **(keywords or {}))
        self.reads += function is torch.ops.aten._local_scalar_dense.default
        updates_rows = function.__name__.startswith(("scatter_.", "index_add_."))
        if isinstance(result, torch.Tensor) and not (function.is_view or updates_rows):
            self.elements += result.numel()
        return result


@pytest.fixture
def costs_of(monkeypatch, _decomposed_route):
    """Of a training step, with the program that a GPU is given."""
    target = _decomposed.target_for(torch.device("cuda"))
    monkeypatch.setattr(_decomposed, "target_for", lambda device: target)

    def measure(op, length):
        def run(text, tensors, *scalars):
            with costs:
                return _decomposed.run(_operator.callee_of(text), tensors, *scalars)

        costs = Costs()
        monkeypatch.setattr(_operator, "call", run)
        step(op, *tensors_of(op, length))
        return costs

    return measure


@pytest.mark.parametrize(
    "name", quick_every(9, ["recursive_filter", "moving_average", "elman", "viterbi", "warping"])
)
def test_the_work_is_linear_in_the_steps_and_the_host_waits_for_none(name, costs_of):
    short, long = (costs_of(getattr(stateful_ops, name), length) for length in (10, 40))
    assert 0 < long.elements < 4.4 * short.elements
    assert long.reads == short.reads <= 2


def test_a_step_that_assumes_ordinary_data_tells_of_other_data_after_the_loop(monkeypatch):
    body = """
        assert x[0, 0, 0] < 9
        h = x[0] * 1
        for t in range(len(x)):
            y = zeros(h.shape, x.dtype)
            for i, j, k in grid(len(h), len(h), len(h)):
                if k <= i:
                    y[i, j] += x[t, i, k] * h[k, j]
            h = tanh(y) + x[t]
        return h
    """
    op, target = op_of("x: Tensor", body), _decomposed.target_for(torch.device("cuda"))
    monkeypatch.setattr(_decomposed, "target_for", lambda device: target)
    monkeypatch.setenv("OPWRIGHT_ROUTE", "decomposed")
    x = torch.linspace(-1, 1, 20 * 16).reshape(20, 4, 4)
    for last in (0.5, torch.nan):
        x[9, -1, -1] = last
        assert_close(op(x), natively(op, x), equal_nan=True)
