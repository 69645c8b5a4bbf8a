"""Writes a SavedModel in the current format: `./dev python write_sample.py FOLDER`.

The samples beside this file stand for models that users have saved, so they are never rewritten. A
new version of the format gets a new one.
"""

import sys

import tensorflow as tf

import opwright as ow

SOURCE = """
import opwright as ow
from opwright.lang import Tensor, grid, log, zeros

@ow.op
def powers(
    table: Tensor, ids: Tensor, scale: float, bias: Tensor | None = None, *, power: int = 2
) -> Tensor:
    y = zeros((ids.shape[0], table.shape[1]), table.dtype)
    for i, d in grid(*y.shape):
        y[i, d] = scale * table[ids[i], d] ** power
    return y if bias is None else y + bias

@ow.op
def energy(x: Tensor) -> Tensor:
    return log((x * x).sum(1))
"""
ops = ow.parse(SOURCE, "sample.py")


@tf.function(
    input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([None], "int32"), tf.TensorSpec([])]
)
def serve(table, ids, scale):
    with tf.GradientTape() as tape:
        tape.watch(table)
        y = ops.powers(table, ids, scale, power=3)
    return y, tf.convert_to_tensor(tape.gradient(y, table))


@tf.function(input_signature=[tf.TensorSpec([None, None])])
def step(x):
    """Its forward node passes a stash to its backward one."""
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = ops.energy(x)
    return y, tape.gradient(y, x)


module = tf.Module()
module.serve, module.step = serve, step
tf.saved_model.save(module, sys.argv[1], signatures={})
