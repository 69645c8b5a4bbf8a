"""Plots how sensitive each layer of a pretrained model is to the bits of its multiplier.

One layer at a time has both operands of its products rounded. The measure is the divergence of the
model's predictions from its own stock ones, so it needs no labels.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import skimage.data
import timm
import torch
import transformers
from matplotlib.figure import Figure
from numpy.typing import NDArray
from PIL import Image

import opwright as ow
from opwright.torch import replace_matmul

TEXT = (
    "The river leaves the mountains as a narrow stream, and grows wider with every valley that it "
    "crosses. By the time it reaches the sea, it has passed three cities, turned the wheels of a "
    "dozen mills, and carried more timber than all the roads of the country together."
)
PHOTOGRAPHS = ("astronaut", "chelsea", "coffee", "rocket")

# Gives a model's logits on some fixed inputs, a row for each prediction.
Predict = Callable[[Any], Any]


@dataclass
class Multiplier:
    """Rounds the operands of one layer to signed integers, with one scale for each operand."""

    layer: str
    bits: int

    def __call__(self, a: NDArray[Any], b: NDArray[Any], product: ow.ProductCall) -> Any:
        if product.layer != self.layer:
            return a @ b
        return self._rounded(a, product.max_abs("a")) @ self._rounded(b, product.max_abs("b"))

    def _rounded(self, x: NDArray[Any], greatest: float) -> Any:
        step = greatest / (2 ** (self.bits - 1) - 1) or 1
        return np.round(x / step) * step


def image_classifier(name: str) -> tuple[Any, Predict]:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True)
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photographs = (Image.fromarray(getattr(skimage.data, each)()) for each in PHOTOGRAPHS)
    images = torch.stack([prepare(photograph) for photograph in photographs])
    return model.eval(), lambda model: model(images)


def language_model(name: str) -> tuple[Any, Predict]:
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt")
    return model.eval(), lambda model: model(**tokens).logits[0]


def measure(model: Any, predict: Predict, bits: Sequence[int]) -> dict[str, list[float]]:
    """For each layer that holds a product, the mean divergence in nats at each number of bits."""
    stock = predict(model).double().log_softmax(-1)

    def divergence(layer: str, bits: int) -> float:
        simulated = replace_matmul(model, Multiplier(layer, bits), only=layer)
        rounded = predict(simulated).double().log_softmax(-1)
        return float((stock.exp() * (stock - rounded)).sum(-1).mean())

    exact = replace_matmul(model, np.matmul)
    predict(exact)
    width = max(map(len, exact.report.layers))
    print(" " * width, *(f"{count:4} bits" for count in bits))
    table = {}
    for layer in exact.report.layers:
        table[layer] = [divergence(layer, count) for count in bits]
        print(f"{layer:{width}}", *(f"{value:9.1e}" for value in table[layer]), flush=True)
    return table


def plot(name: str, bits: Sequence[int], table: dict[str, list[float]], path: str) -> None:
    figure = Figure(figsize=(7, 1.5 + 0.19 * len(table)), layout="constrained")
    axes = figure.subplots()
    for i, (count, values) in enumerate(zip(bits, zip(*table.values()))):
        axes.plot(values, list(table), "os^Dv"[i % 5], markersize=5, label=f"{count} bits")
    axes.set(xscale="log", ylim=(len(table) - 0.4, -0.6), title=f"{name}, one layer rounded")
    axes.set_xlabel("KL divergence from the stock predictions (nats)")
    axes.tick_params(axis="y", labelsize=8)
    axes.grid(color="0.9")
    figure.legend(loc="outside lower center", ncols=len(bits), frameon=False)
    figure.savefig(path)


def main(arguments: Sequence[str] | None = None) -> dict[str, list[float]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default="distilbert/distilgpt2",
        help="a causal language model on Hugging Face, or one such as timm/resnet18.a1_in1k",
    )
    parser.add_argument(
        "--bits", type=int, nargs="+", default=[4, 6, 8], choices=range(2, 17), metavar="N"
    )
    parser.add_argument("--plot", default="layer_sensitivity.png")
    given = parser.parse_args(arguments)
    load = image_classifier if given.model.startswith("timm/") else language_model
    with torch.no_grad():
        table = measure(*load(given.model), given.bits)
    plot(given.model, given.bits, table, given.plot)
    print(f"wrote {given.plot}")
    return table


if __name__ == "__main__":
    main()
