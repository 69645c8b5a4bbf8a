"""Plots a trained Keras network's accuracy against the bits and the noise of its multiplier.

The network is stock Keras, and the data are scikit-learn's digits. Give a file name for the plot.
"""

import importlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

BITS = (2, 3, 4, 5, 6, 8)
NOISES = (0.0, 0.1, 0.2, 0.4)


@dataclass
class AnalogueMultiplier:
    """Rounds both operands to `bits`, and adds Gaussian noise of `noise` times the result's RMS."""

    bits: int = 8
    noise: float = 0.0
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __call__(self, a: NDArray[Any], b: NDArray[Any]) -> Any:
        y = self._rounded(a) @ self._rounded(b)
        return y + self.noise * np.sqrt(np.mean(y * y)) * self.rng.standard_normal(y.shape, y.dtype)

    def _rounded(self, x: NDArray[Any]) -> Any:
        step = abs(x).max() / (2 ** (self.bits - 1) - 1)
        return np.round(x / step) * step if step else x


def trained_network(images: NDArray[Any], labels: NDArray[Any]) -> Any:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            keras.layers.Conv2D(32, 3, strides=2, padding="same", activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy")
    model.fit(images, labels, batch_size=32, epochs=10, verbose=0)
    return model


def measure() -> tuple[float, dict[float, list[float]]]:
    """The accuracy on held-out digits: the stock network's, and for each noise, by bits."""
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    x, held_x, y, held_y = train_test_split(images, digits.target, random_state=0)
    model = trained_network(x, y)

    multiplier = AnalogueMultiplier()
    framework = importlib.import_module(f"opwright.{keras.backend.backend()}")
    simulated = framework.replace_matmul(model, multiplier)

    def accuracy(network: Any) -> float:
        return float(np.mean(network.predict_on_batch(held_x).argmax(1) == held_y))

    curves: dict[float, list[float]] = {noise: [] for noise in NOISES}
    for noise, curve in curves.items():
        for bits in BITS:
            multiplier.bits, multiplier.noise = bits, noise
            simulated.report.clear()
            curve.append(accuracy(simulated))
    print(simulated.report)
    return accuracy(model), curves


def plot(exact: float, curves: dict[float, list[float]], path: str) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(100 * exact, color="grey", linestyle="--", label="stock float32")
    for noise, curve in curves.items():
        axes.plot(BITS, 100 * np.array(curve), marker="o", label=f"noise {noise:.0%}")
    axes.set(xlabel="Bits of each operand", ylabel="Accuracy on held-out digits (%)")
    axes.legend()
    figure.savefig(path)


def main(arguments: Sequence[str]) -> tuple[float, dict[float, list[float]]]:
    exact, curves = measure()
    print(f"stock: {exact:.1%}\nbits      ", *(f"{bits:6}" for bits in BITS))
    for noise, curve in curves.items():
        print(f"noise {noise:4.0%}", *(f"{accuracy:6.1%}" for accuracy in curve))
    plot(exact, curves, arguments[0] if arguments else "simulated_multiplier.png")
    return exact, curves


if __name__ == "__main__":
    main(sys.argv[1:])
