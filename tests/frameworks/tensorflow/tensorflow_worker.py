"""Trains a small model, alone or as one worker of the cluster that TF_CONFIG describes.

The loop is its own, as Keras 3's `fit` fails under MultiWorkerMirroredStrategy, with any layers.
"""

import sys

import numpy as np
import tensorflow as tf

import opwright as ow
from tensorflow_ops import dense_tanh

BATCH, STEPS = 24, 4


def train(strategy):
    """Gives the weights before and after."""
    rng = np.random.default_rng(0)
    initial = [rng.normal(size=shape).astype(np.float32) for shape in [(30, 9), (9, 11)]]
    with strategy.scope():
        table, w = weights = [tf.Variable(value) for value in initial]

    def step(ids, targets):
        with tf.GradientTape() as tape:
            y = dense_tanh(ow.ops.embedding_bag(table, ids, mode="mean"), w)
            loss = tf.nn.l2_loss(y - targets) / BATCH
        return tape.gradient(loss, weights)

    @tf.function
    def run(batch):
        rows, dense = (strategy.reduce("SUM", each, None) for each in strategy.run(step, batch))
        strategy.extended.update(table, lambda weight: weight.scatter_sub(rows))
        strategy.extended.update(w, lambda weight: weight.assign_sub(dense))

    for _ in range(STEPS):
        batch = rng.integers(0, 30, (BATCH, 5)), rng.normal(size=(BATCH, 11)).astype(np.float32)
        run(strategy.experimental_distribute_values_from_function(_sharder(batch)))
    return initial, [weight.numpy() for weight in weights]


def _sharder(batch):
    def shard(replica):
        first, count = replica.replica_id_in_sync_group, replica.num_replicas_in_sync
        return tuple(tf.constant(array[first::count]) for array in batch)

    return shard


if __name__ == "__main__":
    cluster = tf.distribute.MultiWorkerMirroredStrategy()
    assert cluster.num_replicas_in_sync == 2
    np.savez(sys.argv[1], *train(cluster)[1])
