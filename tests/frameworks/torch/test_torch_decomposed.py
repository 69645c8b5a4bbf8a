"""The decomposed route: devices, routes, sizes, errors, transforms and exported programs."""

import numpy as np
import pytest
import torch
import torch._lazy.metrics
import torch._lazy.ts_backend
from torch.export import Dim
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import opwright as ow
from comparison import as_tuple
from conformance import NAMES
from host_ops import layer, lookup, ramp, wave
from library_calls import call_of, map_arrays
from opwright import _core, ops
from opwright._decomposition import Target, decompose
from opwright._route import forced_route
from opwright._stablehlo import types_of
from opwright.torch import _decomposed, _operator, with_sparse_gradient
from sampling import quick_every
from stablehlo_edge_cases import op_of

DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint32"]
DTYPES += ["float16", "bfloat16", "float32", "float64"]
# The host reads how many steps their loops take.
RAGGED = {"ctc_loss"}


@pytest.fixture(autouse=True)
def _force_the_route(monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "decomposed")


@pytest.fixture(scope="session")
def _lazy_backend():
    torch._lazy.ts_backend.init()


@pytest.fixture
def lazy(_lazy_backend, monkeypatch):
    """A device that is not the CPU, with no setting. It gives how often the host has read it."""
    monkeypatch.delenv("OPWRIGHT_ROUTE")
    torch._lazy.metrics.reset()
    return lambda: torch._lazy.metrics.counter_value("aten::_local_scalar_dense") or 0


def natively(function, *arguments):
    with forced_route("native"):
        return function(*arguments)


def step(function, *tensors):
    """The results, and the gradients of the sum of the squares of those that have any."""
    leaves = [t.detach().requires_grad_(t.is_floating_point()) for t in tensors]
    results = as_tuple(function(*leaves))
    for result in results:
        if result.requires_grad:
            result.backward(result.detach(), retain_graph=True)
    return [t.detach().cpu() for t in (*results, *(leaf.grad for leaf in leaves)) if t is not None]


def library_call(name, rng):
    """A function of tensors, those tensors, and whether the op checks its data."""
    arguments, attributes = call_of(name, rng)
    op, tensors = getattr(ops, name), []
    map_arrays(lambda array: tensors.append(torch.tensor(array)), arguments)

    def function(*given):
        rest = iter(given)
        return op(*map_arrays(lambda _: next(rest), arguments), **attributes)

    bound, operands = op._operator.bind_operands(tuple(arguments), attributes)
    return function, tensors, bool(decompose(bound, types_of(bound, operands), Target()).checks)


class Recorder(TorchDispatchMode):
    """Notes the tensors that the ops of a decomposition make."""

    def __init__(self):
        super().__init__()
        self.made = []

    def __torch_dispatch__(self, function, types, arguments, keywords=None):
        results = function(*arguments, **(keywords or {}))
        self.made += [t for t in tree_leaves(results) if isinstance(t, torch.Tensor)]
        return results


@pytest.mark.parametrize("name", quick_every(3, NAMES, first=1))
def test_another_device_takes_the_route_and_is_read_only_for_a_check(name, rng, lazy):
    function, tensors, has_checks = library_call(name, rng)
    placed = [tensor.to("lazy") for tensor in tensors]
    before = ow.stats().compilations
    assert {result.device.type for result in as_tuple(function(*placed))} == {"lazy"}
    assert lazy() == has_checks or name in RAGGED
    actual = step(function, *placed)
    assert has_checks or lazy() == 0
    assert ow.stats().compilations == before
    assert_close(actual, step(function, *tensors), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", quick_every(3, [n for n in NAMES if n not in RAGGED]))
def test_no_tensor_is_made_on_another_device_or_in_float64(name, rng, monkeypatch):
    """Meta tensors have no values, so the flags of checks are taken for false."""

    def run(text, tensors, *scalars):
        with recorder:
            return _decomposed.run(_operator.callee_of(text), tensors, *scalars)

    function, tensors, _ = library_call(name, rng)
    recorder = Recorder()
    monkeypatch.setattr(_operator, "call", run)
    monkeypatch.setattr(_decomposed, "_is_any_set", lambda flags: False)
    leaves = [t.to("meta").requires_grad_(t.is_floating_point()) for t in tensors]
    result = as_tuple(function(*leaves))[0]
    if result.requires_grad:
        result.sum().backward()
    assert {tensor.device.type for tensor in recorder.made} == {"meta"}
    assert torch.float64 not in {tensor.dtype for tensor in recorder.made}


def test_numbers_arrays_and_cpu_scalars_join_another_device(lazy):
    x = torch.tensor([1.0, 2.0])
    for other in (0.5, torch.tensor(0.5), np.float32([0.5, 0.5]), [0.5, 0.5]):
        assert_close(wave(x.to("lazy"), other).cpu(), wave(x, other))
    scale = torch.tensor(0.5, requires_grad=True)
    gradients = [torch.autograd.grad(wave(y, scale).sum(), scale) for y in (x.to("lazy"), x)]
    assert_close(*gradients)


def test_a_failed_check_raises_the_usual_error(lazy):
    table, ids = torch.ones(3, 2), torch.tensor([0, 5, 4])
    with pytest.raises(IndexError) as usual:
        lookup(table, ids)
    with pytest.raises(IndexError) as ours:
        lookup(table.to("lazy"), ids.to("lazy"))
    # The operator holds an op's text without its folders.
    assert str(usual.value).endswith(str(ours.value)) and "host_ops.py:" in str(ours.value)


def test_a_hook_is_called_on_another_device(lazy):
    a = torch.ones(2, 2).to("lazy")
    with ow.replace_matmul(lambda x, y: x @ y + 1):
        result = ops.matmul(a, a)
    assert (result.device.type, result.cpu().tolist()) == ("lazy", [[3, 3], [3, 3]])


def test_the_native_route_refuses_another_device(lazy):
    x = torch.ones(2).to("lazy")
    with pytest.raises(NotImplementedError, match=r"OPWRIGHT_ROUTE is native.*`wave`"):
        natively(wave, x, x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_moved_and_compared(dtype):
    body = """
        y = zeros(5, x.dtype)
        for i in range(len(ids)):
            y[ids[i]] = max(y[ids[i]], x.get(2 * i - 1))
        return y, x[::-1], x[ids], sort(x), x.max(), cast(x, int16), x
    """
    op = op_of("x: Tensor, ids: Tensor", body)
    x = torch.arange(40).mul(37).remainder(101).to(getattr(torch, dtype))
    ids = torch.tensor([3, 0, 3, 1], dtype=torch.uint8)
    for ours, native in zip(op(x, ids), natively(op, x, ids), strict=True):
        assert (ours.dtype, ours.tolist()) == (native.dtype, native.tolist())


def test_casts_saturate_and_divisions_and_shifts_are_pythons():
    terms = "a // b, a % b, a << abs(b), a >> abs(b), cast(x, int64), cast(x, int8), x // b, x % b"
    op = op_of("a: Tensor, b: Tensor, x: Tensor", f"return {terms}")
    a = torch.tensor([-(2**63), -7, 7, 2**63 - 1, 0])[:, None]
    b = torch.tensor([-1, -3, 2, 63, 64, 2**40])
    x = torch.tensor([torch.nan, torch.inf, -1e30, -2.5, 300.9])[:, None]
    assert_close(op(a, b, x), natively(op, a, b, x), rtol=0, atol=0, equal_nan=True)


def test_a_result_has_row_major_memory_of_its_own():
    op = op_of("x: Tensor", "y = x + 1\nreturn x, x.T, y, y, y[1:], ones((2, 3)), y.T")
    x = torch.zeros(2, 3, requires_grad=True)
    results = op(x)
    assert all(r.is_contiguous() and r.storage_offset() == 0 for r in results)
    assert len({t.untyped_storage().data_ptr() for t in (x, *results)}) == 8
    for result in results:
        result += 1
    assert x.count_nonzero() == 0


def test_a_tensor_whose_storage_was_freed_is_refused():
    x = torch.ones(1000)
    x.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match=r"`x`.*storage"):
        wave(x, x)


def test_new_sizes_and_scalars_are_not_lowered_afresh(monkeypatch):
    def counted(*arguments, lower=_core.decompose):
        lowered.append(arguments)
        return lower(*arguments)

    body = "return ops.conv(x, w, padding='same')[:, :n] * a"
    op = op_of("x: Tensor, w: Tensor, n: int, a: float", f"import opwright.ops as ops\n{body}")
    lowered, w = [], torch.randn(3, 2, 4)
    monkeypatch.setattr(_core, "decompose", counted)
    for length in range(4, 40):
        arguments = torch.randn(2, length, 2), w, length - 2, length / 7
        assert_close(op(*arguments), natively(op, *arguments), rtol=1e-4, atol=1e-4)
    assert len(lowered) == 9
    for shape in [(0, 5, 2), (1, 1, 2)]:
        assert op(torch.ones(shape), w, 1, 1.0).shape == (shape[0], 1, 4)
    with pytest.raises(ValueError, match="channels"):
        op(torch.ones(2, 9, 3), w, 3, 1.0)


def test_a_size_may_come_from_a_run_time_int_or_float():
    op = op_of("x: Tensor, ratio: float", "return x[: int(len(x) * ratio)]")
    assert [len(op(torch.ones(10), ratio)) for ratio in (0.5, 0.25, 0.0)] == [5, 2, 0]
    x = torch.randn(3)
    for count in (0, 1, 5):
        assert_close(ramp(x, count, 0.5), natively(ramp, x, count, 0.5))


def test_a_loop_that_no_axis_bounds_runs_as_written(lazy):
    op = op_of("x: Tensor, n: Tensor", "return sum(x * k for k in range(n[0]))")
    assert op(torch.ones(2).to("lazy"), torch.tensor([4]).to("lazy")).cpu().tolist() == [6, 6]


def test_autocast_does_not_reach_the_ops_within():
    a, b = torch.randn(8, 64), torch.randn(64, 8)
    with torch.autocast("cpu"):
        assert_close(ops.matmul(a, b), natively(ops.matmul, a, b))


def test_transforms_nest():
    def loss(x, w):
        return layer(x, w).square().sum()

    transformed = torch.func.vmap(torch.func.hessian(loss, 1), in_dims=(0, None))
    x, w = torch.randn(2, 3, 4, dtype=torch.float64), torch.randn(4, 2, dtype=torch.float64)
    assert_close(transformed(x, w), natively(transformed, x, w))


@pytest.mark.parametrize("splits", [[0, 2, 2, 5], [0, 0, 0, 0]])
def test_a_sparse_gradient_has_the_native_rows_and_costs_nothing_for_others(splits):
    def gradients():
        table = torch.ones(1, 4).expand(2**40, 4).requires_grad_()
        ids, weights = torch.tensor([2**39, 5, 5, 9, 0])[: splits[-1]], torch.ones(splits[-1])
        bag = with_sparse_gradient(ops.embedding_bag, "table")
        result = bag(table, ids, torch.tensor(splits), weights.requires_grad_())
        sparse, dense = torch.autograd.grad(result, (table, weights), torch.ones(3, 4).cumsum(0))
        return sparse._indices(), sparse._values(), dense

    assert_close(gradients(), natively(gradients))


def test_a_dense_read_has_no_sparse_gradient():
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(ValueError, match="`x` has no row-sparse gradient"):
        with_sparse_gradient(wave, "x")(x, 1.0).sum().backward()


def test_a_compiled_step_takes_the_route():
    x, w = torch.randn(3, 4), torch.randn(4, 2)
    expected, before = natively(step, layer, x, w), ow.stats().compilations
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    assert_close(
        step(compiled, x.double(), w.double()), expected, check_dtype=False, rtol=1e-4, atol=1e-4
    )
    assert ow.stats().compilations == before


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *tensors):
        return self.function(*tensors)


def exported(function, tensors, dynamic=None):
    shapes = dynamic and (dynamic,)
    program = torch.export.export(Module(function), tuple(tensors), dynamic_shapes=shapes)
    assert "opwright.call" in str(program.graph)
    program = program.run_decompositions()
    assert "opwright.call" not in str(program.graph)
    return program.module()


@pytest.mark.soak
@pytest.mark.parametrize("name", NAMES)
def test_an_exported_library_op_holds_no_call_of_ours(name, rng):
    function, tensors, _ = library_call(name, rng)
    actual = exported(function, tensors)(*tensors)
    assert_close(actual, natively(function, *tensors), rtol=1e-4, atol=1e-4)


def test_an_exported_program_keeps_its_dynamic_shapes_and_its_checks():
    def function(x, w, ids):
        return lookup(ops.conv(x, w, padding="same").flatten(1), ids)

    def tensors(batch, length):
        return torch.randn(batch, length, 2), torch.randn(3, 2, 4), torch.tensor([batch - 1, 0])

    module = exported(function, tensors(3, 9), ({0: Dim("n"), 1: Dim("m", min=3)}, None, None))
    for given in (tensors(5, 12), tensors(1, 3)):
        assert_close(module(*given), natively(function, *given), rtol=1e-4, atol=1e-4)
    with pytest.raises(RuntimeError, match=r"host_ops.py:\d+.*out of range"):
        module(*tensors(3, 9)[:2], torch.tensor([3, 0]))


@pytest.mark.soak
def test_an_exported_deformable_convolution_serves_other_sizes():
    def function(x, offset, weight):
        return ops.deform_conv2d(x, offset, weight, padding=1)

    def tensors(*sizes):
        return torch.randn(*sizes, 4), torch.randn(*sizes, 18), torch.randn(3, 3, 4, 5)

    image = {0: Dim("n"), 1: Dim("h", min=3)}
    module, given = exported(function, tensors(3, 9, 8), (image, image, None)), tensors(2, 5, 8)
    assert_close(module(*given), natively(function, *given), rtol=1e-4, atol=1e-4)


def test_an_exported_scatter_serves_any_number_of_terms():
    def function(x, ids):
        return ops.unsorted_segment_sum(x, ids, 3)

    def tensors(count):
        return torch.full((count, 8), 0.1), torch.arange(count) % 2

    module = exported(function, tensors(9), ({0: Dim("n")},) * 2)
    for count in (1, 40, 100_000):
        assert_close(
            module(*tensors(count)), natively(function, *tensors(count)), rtol=2e-6, atol=0
        )


def test_without_the_setting_an_exported_program_keeps_the_call(monkeypatch):
    monkeypatch.delenv("OPWRIGHT_ROUTE")
    program = torch.export.export(Module(wave), (torch.ones(2), torch.ones(2)))
    assert "opwright.call" in str(program.run_decompositions().graph)
