"""Times a stock model's forward pass, as it is and with `numpy.matmul` for its products.

./dev python -m bench.stock_models [resnet50|distilgpt2] [SIZE ...]

A size is a batch of images for Keras's ResNet50, and a number of tokens for PyTorch's distilgpt2.
"""

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

ROUNDS = 7
# Long enough for one contender's spinning threads to sleep before the next starts.
PAUSE = 0.2

# A size, a mode, and the stock and the replaced pass.
Case = tuple[int, str, Sequence[Callable[[], Any]]]


def resnet50(batches: list[int]) -> Iterator[Case]:
    import keras
    import tensorflow as tf

    from opwright.tensorflow import replace_matmul

    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50(weights=None, classifier_activation=None)
    replaced = replace_matmul(model, np.matmul)
    modes = {"eager": (model, replaced), "tf.function": (tf.function(model), tf.function(replaced))}
    for batch in batches or [1, 8]:
        x = tf.random.normal((batch, 224, 224, 3))
        for mode, pair in modes.items():
            yield batch, mode, [functools.partial(each, x) for each in pair]


def distilgpt2(lengths: list[int]) -> Iterator[Case]:
    import torch
    from transformers import AutoModelForCausalLM

    from opwright.torch import replace_matmul

    def logits(model: Any, tokens: Any) -> Any:
        with torch.no_grad():
            return model(tokens).logits

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    pair = model, replace_matmul(model, np.matmul)
    for length in lengths or [1, 16, 128, 512]:
        tokens = torch.randint(model.config.vocab_size, (1, length))
        yield length, "eager", [functools.partial(logits, each, tokens) for each in pair]


def seconds_of(forward: Callable[[], Any]) -> float:
    time.sleep(PAUSE)
    start = time.perf_counter()
    forward()
    return time.perf_counter() - start


def main() -> None:
    models = {"resnet50": resnet50, "distilgpt2": distilgpt2}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="resnet50", choices=models)
    parser.add_argument("sizes", nargs="*", type=int)
    given = parser.parse_args()
    print("| Size | Mode | Stock, ms | Replaced, ms | Ratio |\n|---|---|---|---|---|")
    for size, mode, pair in models[given.model](given.sizes):
        expected, actual = (forward().numpy() for forward in pair)
        np.testing.assert_allclose(actual, expected, atol=1e-4 * abs(expected).max())
        rounds = [[seconds_of(forward) for forward in pair] for _ in range(ROUNDS)]
        stock, ours = (1e3 * statistics.median(times) for times in zip(*rounds))
        print(f"| {size} | {mode} | {stock:.0f} | {ours:.0f} | {ours / stock:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
