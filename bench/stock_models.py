"""Times the forward pass of Keras's ResNet50, as it is and with `numpy.matmul` for its products.

./dev python -m bench.stock_models [BATCH ...]
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from opwright.tensorflow import replace_matmul

ROUNDS = 5
# Long enough for one contender's spinning threads to sleep before the next starts.
PAUSE = 0.2


def seconds_of(function: Callable[[Any], Any], x: Any) -> float:
    time.sleep(PAUSE)
    start = time.perf_counter()
    function(x).numpy()
    return time.perf_counter() - start


def main(batches: list[int]) -> None:
    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50(weights=None, classifier_activation=None)
    replaced = replace_matmul(model, np.matmul)
    modes = {"eager": (model, replaced), "tf.function": (tf.function(model), tf.function(replaced))}
    print("| Batch | Mode | Stock, ms | Replaced, ms | Ratio |\n|---|---|---|---|---|")
    for batch in batches:
        x = tf.random.normal((batch, 224, 224, 3))
        for mode, pair in modes.items():
            expected, actual = (function(x).numpy() for function in pair)
            np.testing.assert_allclose(actual, expected, atol=1e-4 * abs(expected).max())
            rounds = [[seconds_of(function, x) for function in pair] for _ in range(ROUNDS)]
            stock, ours = (1e3 * statistics.median(times) for times in zip(*rounds))
            print(
                f"| {batch} | {mode} | {stock:.0f} | {ours:.0f} | {ours / stock:.2f}x |", flush=True
            )


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]] or [1, 8])
