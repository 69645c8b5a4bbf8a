"""Trains a Keras network with deformable convolution and OWA pooling on scikit-learn's digits."""

import keras
import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from opwright.keras import DeformableConv2D, OWAPooling2D


def network() -> keras.Model:
    return keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
            DeformableConv2D(32, 3, padding="same", activation="relu"),
            OWAPooling2D(),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )


def train() -> float:
    """The accuracy on a quarter of the images, which training never sees."""
    keras.utils.set_random_seed(0)
    digits = load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    x, held_x, y, held_y = train_test_split(images, digits.target, random_state=0)

    model = network()
    deformable, pooling = model.layers[1:3]
    model.compile(keras.optimizers.Adam(5e-3), "sparse_categorical_crossentropy", metrics=["acc"])
    model.fit(x, y, batch_size=32, epochs=10, verbose=2)

    print("pooling weights, largest value first:", pooling.get_weights()[0].round(2))
    print(f"largest weight that predicts an offset: {abs(deformable.get_weights()[2]).max():.2f}")
    return float(model.evaluate(held_x, held_y, verbose=0)[1])


if __name__ == "__main__":
    print(f"held-out accuracy: {train():.1%}")
