"""The manual's simulation of distilgpt2, and the example. They download their models."""

import copy
import re
import runpy
from pathlib import Path

import pytest
import torch

from releases import needs
from stock_models import assert_all_close

ROOT = Path(__file__).parents[3]
pytestmark = [pytest.mark.soak, needs("torch", "2.14", "as for any model of PyTorch's")]


@pytest.fixture(autouse=True)
def libraries():
    for name in ("timm", "transformers"):
        pytest.importorskip(name, reason="it is in the dependency group `pretrained`")
    with torch.no_grad():
        yield


def rounded(tensor, bits):
    step = tensor.abs().max().item() / (2 ** (bits - 1) - 1)
    return (tensor / step).round() * step


def test_ten_lines_simulate_8_bit_weights(tmp_path):
    (script,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/stock-models.md").read_text(), re.S)
    assert len([line for line in script.splitlines() if line]) <= 10
    (tmp_path / "script.py").write_text(script)
    made = runpy.run_path(str(tmp_path / "script.py"))
    model, simulated, tokens = made["model"], made["simulated"], made["tokens"]

    expected = copy.deepcopy(model)
    for weight in expected.transformer.h.parameters():
        if weight.ndim == 2:
            weight.copy_(rounded(weight, 8))
    assert torch.equal(tokens, expected.generate(tokens[:, :2], max_new_tokens=20))
    logits = expected(tokens).logits
    assert_all_close([simulated(tokens).logits], [logits])
    assert (model(tokens).logits - logits).abs().max() > 0.1
    assert len(simulated.report.layers) == 6 * 5 and "lm_head" not in simulated.report.layers
    assert list(simulated.state_dict()) == list(model.state_dict())


@pytest.mark.parametrize(
    ("name", "load", "count", "layer"),
    [
        ("distilbert/distilgpt2", "language_model", 31, "transformer.h.5.mlp.c_proj"),
        ("timm/resnet18.a1_in1k", "image_classifier", 21, "layer1.0.conv1"),
    ],
)
def test_the_example_agrees_with_rounding_a_layer_in_pytorch(tmp_path, name, load, count, layer):
    example = runpy.run_path(str(ROOT / "examples/layer_sensitivity.py"))
    table = example["main"]([name, "--bits", "5", "--plot", str(tmp_path / "plot.png")])
    assert len(table) == count and (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")

    model, predict = example[load](name)
    stock, module = predict(model).log_softmax(-1), model.get_submodule(layer)
    module.weight.copy_(rounded(module.weight, 5))
    module.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0], 5))
    terms = torch.kl_div(predict(model).log_softmax(-1), stock, log_target=True, reduction=0)
    assert table[layer] == [pytest.approx(terms.sum(-1).mean().item(), rel=0.01)]
