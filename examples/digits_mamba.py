"""Reads rows of scikit-learn's handwritten digits, with a Mamba block that is trained by CTC.

The model takes two columns of pixels at a time, and is never told where a digit starts. All of it
is one op, so it needs no framework.
"""

from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import opwright as ow
from opwright.lang import Tensor, exp, rsqrt, sigmoid
from opwright.ops import conv, ctc_loss, reduce_logsumexp, selective_scan

Array = NDArray[Any]
MOST_DIGITS, BLANK = 4, 10
WINDOW, CHANNELS, STATES = 6, 64, 8
STEPS, BATCH = 600, 16


def silu(x: Any) -> Any:
    return x * sigmoid(x)


def normalised(x: Any) -> Any:
    return x * rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


@ow.op
def model(columns: Tensor, weights: list[Tensor]) -> Any:
    """From `columns` of [batch, width, 8] to log-probabilities of [batch, width / 2, 11]."""
    taps, bias, to_delta, delta_bias, log_A, to_B, to_C, D, to_z, mix, to_logits = weights
    x = normalised(silu(conv(columns - 0.3, taps, bias, stride=2, padding=((WINDOW - 2, 0),))))
    A, B, C, z = -exp(log_A), x @ to_B, x @ to_C, x @ to_z
    y = selective_scan(x, x @ to_delta, A, B, C, D, z, delta_bias, delta_softplus=True)
    logits = normalised(silu(y @ mix + x)) @ to_logits
    return logits - reduce_logsumexp(logits, axis=-1, keepdims=True)


@ow.op
def loss(
    weights: list[Tensor], columns: Tensor, frames: Tensor, digits: Tensor, counts: Tensor
) -> Any:
    log_probs = model(columns, weights).swapaxes(0, 1)
    return ctc_loss(log_probs, digits, frames, counts, blank=BLANK).mean()


def initial_weights(rng: np.random.Generator) -> list[Array]:
    def dense(*shape: int) -> Array:
        return rng.normal(0, np.prod(shape[:-1]) ** -0.5, shape)

    C, N = CHANNELS, STATES
    log_A = np.log(np.tile(np.arange(1, N + 1), (C, 1)))
    weights = [dense(WINDOW, 8, C), np.zeros(C), dense(C, C), np.full(C, -2), log_A, dense(C, N)]
    weights += [dense(C, N), np.ones(C), dense(C, C), dense(C, C), dense(C, BLANK + 1)]
    return [w.astype(np.float32) for w in weights]


def rows_of(rng: np.random.Generator, images: Array, labels: Array, batch: int) -> list[Array]:
    """Rows of two digits or more, with gaps between them: columns, frames, digits and counts."""
    picks = rng.integers(0, len(images), (batch, MOST_DIGITS))
    counts = rng.integers(2, MOST_DIGITS + 1, batch)
    columns, widths = np.zeros((batch, 10 * MOST_DIGITS, 8), np.float32), np.zeros(batch, int)
    for b in range(batch):
        for image in images[picks[b, : counts[b]]]:
            columns[b, widths[b] : widths[b] + 8] = image.reshape(8, 8).T / 16
            widths[b] += 8 + rng.integers(3)
    return [columns, (widths + 1) // 2, labels[picks], counts]


def train() -> float:
    """The share of rows that are read without a mistake, from digits that training never sees."""
    rng = np.random.default_rng(0)
    x, held_x, y, held_y = train_test_split(*load_digits(return_X_y=True), random_state=0)
    weights = initial_weights(rng)
    moments = [np.zeros((2, *w.shape), np.float32) for w in weights]
    for step in range(1, STEPS + 1):
        value, pullback = ow.vjp(loss, weights, *rows_of(rng, x, y, BATCH), wrt="weights")
        rate = 0.01 * min(step / 30, 1 - step / STEPS)
        for w, g, (mean, square) in zip(weights, pullback(np.ones_like(value))["weights"], moments):
            mean += 0.1 * (g - mean)  # Adam.
            square += 0.01 * (g * g - square)
            w -= rate * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)
        if step % 100 == 0:
            print(f"step {step}: loss {value:.3f}")

    columns, *rows = rows_of(rng, held_x, held_y, 500)
    is_right = [
        [k for k, _ in groupby(path[:frames]) if k != BLANK] == list(digits[:count])
        for path, frames, digits, count in zip(model(columns, weights).argmax(-1), *rows)
    ]
    return float(np.mean(is_right))


if __name__ == "__main__":
    print(f"held-out rows read without a mistake: {train():.1%}")
