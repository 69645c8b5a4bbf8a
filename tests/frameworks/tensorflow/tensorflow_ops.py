"""Small ops, each with its equal in TensorFlow's own ops."""

import tensorflow as tf

import opwright as ow
from opwright.lang import Tensor, grid, sin, tanh, zeros


@ow.op
def dense_tanh(x: Tensor, w: Tensor) -> Tensor:
    y = zeros((x.shape[0], w.shape[1]), x.dtype)
    for n, k in grid(*y.shape):
        y[n, k] = tanh(sum(x[n, c] * w[c, k] for c in range(x.shape[1])))
    return y


def stock_dense_tanh(x, w):
    return tf.tanh(x @ w)


@ow.op
def wave(x: Tensor, rate: float, *, power: int = 1) -> Tensor:
    return sin(x * rate) ** power


@ow.op
def squared_rows(table: Tensor, ids: Tensor, scale: Tensor) -> Tensor:
    y = zeros((ids.shape[0], table.shape[1]), table.dtype)
    for i, d in grid(*y.shape):
        y[i, d] = table[ids[i], d] * table[ids[i], d] * scale[d]
    return y


def stock_squared_rows(table, ids, scale):
    return tf.gather(table, ids) ** 2 * scale


@ow.op
def copy(x: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for i in range(x.shape[0]):
        y[i] = x[i]
    return y


def spec(*shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


def nodes_of(function):
    """The nodes of a concrete function and of those that it calls."""
    graph = function.graph.as_graph_def()
    return [*graph.node, *(node for called in graph.library.function for node in called.node_def)]
