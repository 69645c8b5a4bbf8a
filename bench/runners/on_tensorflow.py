"""TensorFlow, under tf.function with and without XLA."""

from itertools import product
from typing import Any

import tensorflow as tf
from tensorflow import Tensor

from bench.runners import Entry, Formula, in_layout
from workloads.problem import Array, Workload

# It warns of retracing, because many workloads pass through one wrapper.
tf.get_logger().setLevel("ERROR")


def deform_conv(
    x: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    N, H, W, C = x.shape
    offset = tf.reshape(offset, (N, H, W, 9, 2))
    taps = tf.range(9)
    row = offset[..., 0] + tf.cast(tf.range(H)[:, None, None] + taps // 3 - 1, tf.float32)
    col = offset[..., 1] + tf.cast(tf.range(W)[:, None] + taps % 3 - 1, tf.float32)
    image = tf.range(N)[:, None, None, None]
    corners = []
    for down, right in product((0, 1), repeat=2):
        i, j = tf.floor(row) + down, tf.floor(col) + right
        inside = (i >= 0) & (i < H) & (j >= 0) & (j < W)
        gain = (1 - abs(row - i)) * (1 - abs(col - j)) * tf.cast(inside, tf.float32)
        gain = gain if mask is None else gain * mask
        pixel = (image * H + tf.cast(i, tf.int32)) * W + tf.cast(j, tf.int32)
        corners.append(
            tf.gather(tf.reshape(x, (-1, C)), tf.where(inside, pixel, 0)) * gain[..., None]
        )
    y = tf.reshape(tf.add_n(corners), (-1, 9 * C)) @ tf.reshape(weight, (9 * C, -1))
    y = tf.reshape(y, (N, H, W, -1))
    return y if bias is None else tf.nn.bias_add(y, bias)


def embedding_bag(table: Tensor, ids: Tensor, splits: Tensor, weights: Tensor) -> Tensor:
    count, length = splits.shape[0] - 1, ids.shape[0]
    bags = tf.cumsum(tf.math.unsorted_segment_sum(tf.ones(count, tf.int32), splits[1:], length + 1))
    return tf.math.unsorted_segment_sum(tf.gather(table, ids) * weights[:, None], bags[:-1], count)


def depthwise_conv3d(x: Tensor, weight: Tensor) -> Tensor:
    """TensorFlow has no such op, so this adds three of its 2-D ones, one for each depth."""
    N, D, H, W, C = x.shape
    padded = tf.pad(x, [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
    slabs = [tf.reshape(padded[:, d : d + D], (N * D, H, W, C)) for d in range(3)]
    terms = [tf.nn.depthwise_conv2d(slabs[d], weight[d], [1, 1, 1, 1], "SAME") for d in range(3)]
    return tf.reshape(tf.add_n(terms), x.shape)


def owa_pool(x: Tensor, weights: Tensor) -> Tensor:
    _, H, W, _ = x.shape
    taps = [x[:, i : H - 2 + i : 2, j : W - 2 + j : 2] for i, j in product(range(3), repeat=2)]
    return tf.tensordot(tf.math.top_k(tf.stack(taps, -1), 9).values, weights, 1)


def strip_pool_combine(v: Tensor, h: Tensor) -> Tensor:
    H, n, W = v.shape[1], v.shape[2], h.shape[2]
    return tf.gather(v, n * tf.range(W) // W, axis=2) + tf.gather(h, n * tf.range(H) // H, axis=1)


def fused_batch_norm(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, epsilon=1e-3)[0]


def batch_norm(x: Tensor, scale: Tensor, offset: Tensor) -> Tensor:
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, (0, 1, 2)), offset, scale, 1e-3)


def conv(x: Tensor, weight: Tensor) -> Tensor:
    return tf.nn.conv2d(x, weight, 1, "SAME")


FORMULAS: dict[str, list[Formula]] = {
    "deform_conv2d": [deform_conv],
    "deform_conv": [deform_conv],
    "embedding_bag": [embedding_bag],
    "depthwise_conv3d": [depthwise_conv3d],
    "owa_pool": [owa_pool],
    "strip_pool_combine": [strip_pool_combine],
    "batch_norm": [fused_batch_norm, batch_norm],
    "cross_entropy": [tf.nn.sparse_softmax_cross_entropy_with_logits],
    "conv": [conv],
    "matmul": [tf.matmul],
}


def entry(function: Formula, inputs: list[Tensor], cotangent: Tensor, xla: bool) -> Entry:
    def differentiated(cotangent: Tensor, *inputs: Tensor) -> list[Any]:
        trained = [x for x in inputs if x.dtype.is_floating]
        with tf.GradientTape() as tape:
            tape.watch(trained)
            result = function(*inputs)
        # A gather's gradient comes as slices, and the others give dense ones.
        return [result, *map(tf.convert_to_tensor, tape.gradient(result, trained, cotangent))]

    forward = tf.function(function, jit_compile=xla, autograph=False)
    training = tf.function(differentiated, jit_compile=xla, autograph=False)
    return Entry(
        {"forward": lambda: [forward(*inputs)], "training": lambda: training(cotangent, *inputs)}
    )


def entry_for(function: Formula, arrays: list[Array], cotangent: Array, peer: str) -> Entry:
    inputs = [tf.constant(x) for x in arrays]
    return entry(function, inputs, tf.constant(cotangent), xla=peer == "tf.xla")


def entries(workload: Workload, peer: str) -> list[Entry]:
    problem, cotangent = workload.build()
    formulas = FORMULAS.get(workload.formula, [])
    functions = [in_layout(f, workload, list(problem.inputs), tf.transpose) for f in formulas]
    return [entry_for(f, list(problem.inputs.values()), cotangent, peer) for f in functions]
