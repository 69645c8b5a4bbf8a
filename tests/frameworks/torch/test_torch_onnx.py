"""`torch.onnx.export`, by both of its exporters, and ONNX Runtime."""

import io

import pytest
import torch
import torchvision

import opwright as ow
from comparison import assert_close, normal
from exported import AnyOpExported, Exported, op_with_no_decomposition, run_elsewhere
from opwright.torch import DeformConv2d
from sampling import quick_every
from stablehlo_edge_cases import op_of
from stateful_conformance import constant_count

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, tensors):
        return self.function(*tensors)


class TestTorchScript(Exported):
    opset = None
    lacks = ("uint32",)
    broken_rule = "Gather"

    def export(self, function, arrays, shapes):
        names, file = [f"x{i}" for i in range(len(arrays))], io.BytesIO()
        dynamic = [
            {k: f"{x}_{k}" for k, n in enumerate(s) if n is None} for x, s in zip(names, shapes)
        ]
        torch.onnx.export(
            Calling(function),
            ([*map(torch.tensor, arrays)],),
            file,
            input_names=names,
            dynamic_axes=dict(zip(names, dynamic)),
            opset_version=self.opset,
            dynamo=False,
        )
        return file.getvalue()


class TestOldestOpset(AnyOpExported, TestTorchScript):
    opset = 13


@pytest.mark.soak
class TestDynamo(Exported):
    def export(self, function, arrays, shapes):
        dynamic = [
            {k: torch.export.Dim.DYNAMIC for k, n in enumerate(s) if n is None} for s in shapes
        ]
        program = torch.onnx.export(
            Calling(function).eval(),
            ([*map(torch.tensor, arrays)],),
            input_names=[f"x{i}" for i in range(len(arrays))],
            dynamic_shapes=(dynamic,),
            dynamo=True,
            verbose=False,
        )
        return program.model_proto.SerializeToString()


@pytest.mark.parametrize("how", quick_every(3, ["torchscript", "dynamo", "program"]))
def test_a_module_with_weights_against_torchvision(how, rng, tmp_path):
    torch.manual_seed(0)
    module, path = DeformConv2d(2, 3, 3, padding=1).eval(), tmp_path / "model.onnx"
    x, offset = torch.tensor(normal(rng, 3, 2, 5, 6)), torch.tensor(normal(rng, 3, 18, 5, 6))
    examples, dynamic = (x[:2], offset[:2]), [{0: torch.export.Dim("batch")}] * 2
    if how == "torchscript":
        axes = {name: {0: "batch"} for name in ("x0", "x1")}
        torch.onnx.export(
            module, examples, path, input_names=[*axes], dynamic_axes=axes, dynamo=False
        )
    elif how == "dynamo":
        torch.onnx.export(module, examples, dynamic_shapes=dynamic, dynamo=True).save(path)
    else:
        program = torch.export.export(module, examples, dynamic_shapes=dynamic)
        torch.onnx.export(program, dynamo=True).save(path)
    expected = torchvision.ops.deform_conv2d(x, offset, module.weight, module.bias, padding=1)
    ((actual,),) = run_elsewhere("onnx", path.read_bytes(), [x.numpy(), offset.numpy()])
    assert_close(actual, expected.detach().numpy())


@pytest.mark.soak
@pytest.mark.parametrize("first", ["", "torch.onnx.export(torch.nn.ReLU(), (x,), dynamo=True)"])
def test_an_op_may_first_be_called_by_the_exporter(first, run_script, tmp_path):
    run_script(f"""
        import torch

        x = torch.ones(2, 3)
        {first}
        import opwright as ow

        class Model(torch.nn.Module):
            def forward(self, x):
                return ow.ops.reduce_euclidean_norm(x, axis=1)

        torch.onnx.export(Model(), (x,), dynamo=True).save({str(tmp_path / "model.onnx")!r})
    """)
    x = torch.tensor([[3.0, 4, 0], [0, 0, 2]]).numpy()
    ((norms,),) = run_elsewhere("onnx", (tmp_path / "model.onnx").read_bytes(), [x])
    assert norms.tolist() == [5, 2]


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_floats(dtype, rng):
    x, w = (normal(rng, *shape).astype(dtype) for shape in [(2, 5, 4, 6), (3, 2, 3, 4)])
    TestTorchScript().check(ow.ops.conv, (x, w), (x[:1], w), stride=2, padding=1)
    close = op_of(
        "x: Tensor", "s = x.sum()\nreturn s < s + 1e-12, s * 0.1, expm1(x / 9), log1p(x / 9)"
    )
    TestTorchScript().check(close, [x])


def test_sizes_that_the_exporter_has_lost_track_of_stay_dynamic(rng):
    def function(x):
        return ow.ops.reduce_logsumexp(x[x[:, 0] > 0].squeeze(1).unsqueeze(0)[0], axis=1)

    calls = [[abs(normal(rng, n, 3))] for n in (2, 5)]
    for (x,), (actual,) in zip(calls, TestTorchScript().run(function, *calls)):
        assert_close(actual, torch.logsumexp(torch.tensor(x), 1).numpy())


@pytest.mark.parametrize("exporter", quick_every(2, [TestTorchScript, TestDynamo]))
def test_an_op_with_no_decomposition_is_refused_by_its_line(exporter, rng):
    op = op_with_no_decomposition()
    with pytest.raises((ow.CompileError, torch.onnx.OnnxExporterError), match=r"op.py:6:.* ONNX"):
        exporter().export(lambda x: [op(x)], [normal(rng, 2)], [[2]])


@pytest.mark.parametrize("exporter", quick_every(2, [TestTorchScript, TestDynamo]))
def test_the_route_does_not_matter(exporter, monkeypatch, rng):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "decomposed")
    exporter().test_a_bad_index_fills_the_results()
    exporter().test_a_loop_with_state(constant_count, rng)
