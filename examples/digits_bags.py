"""Classifies scikit-learn's digits as ragged bags, the way a text model treats documents.

Each inked pixel is a word, weighted by its darkness, so bags have from 16 to 42 words.
"""

import itertools
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from opwright.keras import EmbeddingBag

BATCHES = 8


def as_bags(images: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The ids of all the bags end to end, where each bag starts, and the ids' weights."""
    bags, ids = images.nonzero()
    row_splits = np.searchsorted(bags, np.arange(len(images) + 1))
    weights = images[bags, ids] / 16
    return ids.astype(np.int32), row_splits.astype(np.int32), weights.astype(np.float32)


def train() -> float:
    """The accuracy on a quarter of the images, which training never sees."""
    keras.utils.set_random_seed(0)
    x, held_x, y, held_y = train_test_split(*load_digits(return_X_y=True), random_state=0)

    inputs = [keras.Input((), dtype=dtype) for dtype in ("int32", "int32", "float32")]
    features = keras.layers.ReLU()(EmbeddingBag(64, 128)(*inputs))
    model = keras.Model(inputs, keras.layers.Dense(10, activation="softmax")(features))
    model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["acc"])

    # The three inputs differ in length, so Keras cannot cut them into batches itself.
    batches = [(as_bags(x[i::BATCHES]), y[i::BATCHES]) for i in range(BATCHES)]
    stream = (batch for batch in itertools.cycle(batches))
    model.fit(stream, steps_per_epoch=5 * BATCHES, epochs=4, shuffle=False, verbose=2)

    predicted = keras.ops.convert_to_numpy(model(list(as_bags(held_x)))).argmax(1)
    return float((predicted == held_y).mean())


if __name__ == "__main__":
    print(f"held-out accuracy: {train():.1%}")
