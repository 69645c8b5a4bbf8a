"""The paths that only a GPU takes, on a mock of one: see `mock_gpu.py`."""

import sys
import warnings

import pytest
import torch
import triton
from torch.testing import assert_close

from opwright.torch import _autograd, _routes, _triton, synchronize, with_sparse_gradient
from opwright.torch._operator import callee_of
from opwright.torch._triton import runner, self_test
from opwright.torch._triton.device import Unavailable
from stablehlo_edge_cases import op_of

from .mock_gpu import mock_gpu
from .written_kernels import plan_of

lookup = op_of("x: Tensor, ids: Tensor", "return x[ids] * 2")
X, IDS = torch.arange(5.0), torch.tensor([4, 0, 2])


@pytest.fixture
def gpu():
    with mock_gpu() as gpu:
        yield gpu


def test_a_call_only_launches_and_on_the_current_stream(gpu):
    gpu.stream = 77
    result = lookup(X, IDS)
    assert gpu.waits == 0 and set(gpu.streams) == {77}
    synchronize()
    assert result.tolist() == [8, 0, 4]


def test_a_failed_check_fills_the_results_and_a_later_call_raises(gpu):
    result = lookup(X, IDS + 3)
    gpu.finish()
    assert result.isnan().all()
    with pytest.raises(IndexError, match=r"op\.py:5.*index 7 is out of range") as caught:
        lookup(X, IDS)
    assert "OPWRIGHT_CHECKS=immediate" in caught.value.__notes__[0]
    result = lookup(X, IDS)
    synchronize()
    assert result.tolist() == [8, 0, 4]


def test_the_first_error_is_raised_from_any_stream(gpu):
    lookup(X, IDS)
    gpu.stream = 5
    lookup(X, IDS + 1), lookup(X, IDS + 2)
    with pytest.raises(IndexError, match="index 5 "):
        synchronize()
    synchronize()


def test_a_setting_makes_errors_immediate(gpu, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CHECKS", "immediate")
    with pytest.raises(IndexError):
        lookup(X, IDS + 3)
    monkeypatch.setenv("OPWRIGHT_CHECKS", "soon")
    with pytest.raises(ValueError, match="deferred or immediate"):
        lookup(X, IDS)


def test_a_graph_is_captured_and_each_replay_is_checked(gpu, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CHECKS", "immediate")
    ids = IDS.clone()
    with pytest.raises(RuntimeError, match="run the step once before"), gpu.capture():
        lookup(X, ids)
    lookup(X, ids)
    with gpu.capture() as replay:
        result = lookup(X, ids)
    ids[0] = 1
    replay(), synchronize()
    assert result.tolist() == [2, 0, 4]
    ids[0] = -1
    with pytest.raises(IndexError):
        replay(), synchronize()


@pytest.mark.soak
@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_new_sizes_compile_nothing_and_a_new_alignment_does(target):
    with mock_gpu(target) as gpu:
        x, counts = torch.arange(9000.0), []
        for size in (4001, 4003, 4099, 5001):
            result = lookup(x[:size], torch.arange(size))
            counts.append(len(gpu.loaded))
        shifted = lookup(x[1:5002], torch.arange(5001))
        synchronize()
    assert len(set(counts)) == 1 and len(gpu.loaded) > counts[0]
    assert_close(shifted, result + 2)


@pytest.mark.soak
def test_a_kernel_that_does_not_fit_gets_fewer_stages():
    body = """
        both = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        total = tl.zeros((64, 64), tl.float32)
        for k in range(0, n, 4096):
            total = tl.dot(tl.load(x + k + both), tl.load(x + both + n - 4096 - k), total)
        tl.store(y + both, total)
    """
    x = torch.ones(4, 64, 64, dtype=torch.float16)
    plan = plan_of(body, x, dtype=torch.float32)
    plan = plan._replace(steps=[plan.steps[0]._replace(stages=3)])
    for room in (20_000, 100):
        with mock_gpu(shared_memory=room):
            device = _triton._open_gpu(x.device)
            if room == 100:
                with pytest.raises(Unavailable, match="shared memory"):
                    runner.execute(device, plan, [x])
                continue
            (y,) = runner.execute(device, plan, [x])
            device.wait()
            assert (y[0] == 256).all()


@pytest.mark.soak
@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_self_test_passes_once_for_all_processes(target, tmp_path, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_CACHE_DIR", str(tmp_path))
    launches = []
    for _ in range(2):
        with mock_gpu(target, is_tested=False, is_eager=True) as gpu:
            assert lookup(X, IDS).tolist() == [8, 0, 4]
            launches.append(len(gpu.streams))
    assert launches[0] > 10 > launches[1]


def test_the_self_test_passes_in_the_interpreter_and_finds_a_fault(device, monkeypatch):
    calls = list(self_test._calls())
    monkeypatch.setattr(self_test, "_calls", lambda: calls[-2:])
    self_test.self_test(device)
    monkeypatch.setattr(device.errors, "raise_pending", lambda: None)
    with pytest.raises(Unavailable, match="self-test `bags`"):
        self_test.self_test(device)


def test_cuda_tensors_take_this_route_by_themselves(monkeypatch):
    monkeypatch.delenv("OPWRIGHT_ROUTE", raising=False)
    monkeypatch.setattr(_triton, "run_or_fall_back", lambda place, *_: place)
    callee = callee_of(lookup._operator.bind_operands((X, IDS), {})[0].text)
    assert _routes._run_on(torch.device("cuda", 1), callee, [X, IDS], [], []).index == 1


def _fail(*_, **__):
    raise OSError("Failed to find C compiler")


BREAKAGES = {
    "Triton cannot be imported": lambda patch: patch.setitem(sys.modules, "triton", None),
    "need Triton 3.6, not 3.5.1": lambda patch: patch.setattr(triton, "__version__", "3.5.1"),
    "need PyTorch 2.11": lambda patch: patch.setattr(torch, "__version__", "2.10.0"),
    "TRITON_INTERPRET is set": lambda patch: patch.setenv("TRITON_INTERPRET", "1"),
    "C compiler": lambda patch: patch.setattr(triton.JITFunction, "run", _fail),
    "self-test `functions`": lambda patch: (
        patch.setattr(_triton._core, "is_remembered", lambda _: False),
        patch.setattr(runner, "run", lambda *_: [torch.zeros(1001)] * 3),
    ),
}


@pytest.mark.parametrize("cause", BREAKAGES)
def test_the_decomposition_serves_instead_with_one_warning(cause, gpu):
    callee = callee_of(lookup._operator.bind_operands((X, IDS), {})[0].text)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        BREAKAGES[cause](patch)
        for _ in range(2):
            (result,) = _triton.run_or_fall_back(X.device, callee, [X, IDS], [], [])
            assert result.tolist() == [8, 0, 4]
        with pytest.raises(Unavailable, match=cause):
            lookup(X, IDS)
    assert [cause in str(warning.message) for warning in caught] == [True]


@pytest.mark.filterwarnings("ignore:opwright")
@pytest.mark.parametrize("sparse", [(), "table"])
def test_the_fallback_has_gradients(sparse, gpu, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "auto")
    monkeypatch.setitem(sys.modules, "triton", None)
    for module in (_routes, _autograd):
        monkeypatch.setattr(module, "route_of", lambda *_: "triton")
    monkeypatch.setattr(_autograd, "are_plain", lambda _: False)
    op = op_of("table: Tensor, ids: Tensor", "return exp(table[ids].sum(1))")
    table = torch.linspace(0, 1, 15).view(5, 3).requires_grad_()
    (ours,) = torch.autograd.grad(with_sparse_gradient(op, sparse)(table, IDS).sum(), table)
    assert_close(ours.to_dense(), torch.autograd.grad(table[IDS].sum(1).exp().sum(), table)[0])
    assert _triton._warned and ours.is_sparse == bool(sparse)


@pytest.mark.soak
def test_an_error_that_no_call_follows_is_raised_at_exit(run_script):
    printed = run_script("""
        import sys, torch, opwright as ow
        sys.path.append(".")
        from tests.gpu.mock_gpu import mock_gpu

        scope = mock_gpu()
        scope.__enter__()
        ow.ops.embedding_bag(torch.ones(3, 2), torch.tensor([[1, 3]]))
        sys.stderr = sys.stdout
    """)
    assert "IndexError" in printed and "index 3 is out of range" in printed
