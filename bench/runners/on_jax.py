"""JAX, under jax.jit."""

from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from bench.runners import Entry, Formula, in_layout, jax_recurrences
from workloads.catalogue import Workload


def deform_conv(
    x: Array, offset: Array, weight: Array, bias: Array | None = None, mask: Array | None = None
) -> Array:
    N, H, W, C = x.shape
    offset = offset.reshape(N, H, W, 9, 2)
    taps = jnp.arange(9)
    row = offset[..., 0] + (jnp.arange(H)[:, None, None] + taps // 3 - 1)
    col = offset[..., 1] + (jnp.arange(W)[:, None] + taps % 3 - 1)
    image = jnp.arange(N)[:, None, None, None]
    corners = []
    for down, right in product((0, 1), repeat=2):
        i, j = jnp.floor(row) + down, jnp.floor(col) + right
        inside = (i >= 0) & (i < H) & (j >= 0) & (j < W)
        gain = (1 - abs(row - i)) * (1 - abs(col - j)) * inside * (1 if mask is None else mask)
        pixel = (image * H + i.astype(jnp.int32)) * W + j.astype(jnp.int32)
        corners.append(jnp.take(x.reshape(-1, C), pixel, axis=0, mode="clip") * gain[..., None])
    samples = sum(corners[1:], corners[0])
    y = (samples.reshape(-1, 9 * C) @ weight.reshape(9 * C, -1)).reshape(N, H, W, -1)
    return y if bias is None else y + bias


def embedding_bag(table: Array, ids: Array, splits: Array, weights: Array) -> Array:
    count = len(splits) - 1
    bags = jnp.repeat(jnp.arange(count), jnp.diff(splits), total_repeat_length=len(ids))
    return jax.ops.segment_sum(table[ids] * weights[:, None], bags, count, indices_are_sorted=True)


def depthwise_conv3d(x: Array, weight: Array) -> Array:
    """By shifted slices, which XLA runs many times faster than its grouped convolution."""
    _, D, H, W, _ = x.shape
    padded = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (1, 1), (0, 0)])
    terms = [
        padded[:, d : d + D, i : i + H, j : j + W] * weight[d, i, j, :, 0]
        for d, i, j in product(range(3), repeat=3)
    ]
    return sum(terms[1:], terms[0])


def owa_pool(x: Array, weights: Array) -> Array:
    _, H, W, _ = x.shape
    taps = [x[:, i : H - 2 + i : 2, j : W - 2 + j : 2] for i, j in product(range(3), repeat=2)]
    return jnp.sort(jnp.stack(taps, -1)) @ weights[::-1]


def strip_pool_combine(v: Array, h: Array) -> Array:
    H, n, W = v.shape[1], v.shape[2], h.shape[2]
    return v[:, :, n * jnp.arange(W) // W] + h[:, n * jnp.arange(H) // H]


def batch_norm(x: Array, scale: Array, offset: Array) -> Array:
    axes = (0, 1, 2)
    return (x - x.mean(axes)) * (scale * jax.lax.rsqrt(x.var(axes) + 1e-3)) + offset


def cross_entropy(labels: Array, logits: Array) -> Array:
    return jax.nn.logsumexp(logits, -1) - jnp.take_along_axis(logits, labels[:, None], -1)[:, 0]


def conv(x: Array, weight: Array) -> Array:
    layouts = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, weight, (1, 1), "SAME", dimension_numbers=layouts)


FORMULAS: dict[str, Formula] = {
    "deform_conv2d": deform_conv,
    "deform_conv": deform_conv,
    "embedding_bag": embedding_bag,
    "depthwise_conv3d": depthwise_conv3d,
    "owa_pool": owa_pool,
    "strip_pool_combine": strip_pool_combine,
    "batch_norm": batch_norm,
    "cross_entropy": cross_entropy,
    "conv": conv,
    "matmul": jnp.matmul,
    **jax_recurrences.FORMULAS,
}


def entry_for(
    function: Formula, arrays: list[NDArray[Any]], seed: NDArray[Any], peer: str
) -> Entry:
    inputs, cotangent = [jnp.asarray(x) for x in arrays], jnp.asarray(seed)

    def differentiated(cotangent: Array, *inputs: Array) -> list[Any]:
        result, pullback = jax.vjp(function, *inputs)
        return [result, *(g for g in pullback(cotangent) if g.dtype == jnp.float32)]

    forward, training = jax.jit(function), jax.jit(differentiated)
    calls = {
        "forward": lambda: [forward(*inputs).block_until_ready()],
        "training": lambda: [x.block_until_ready() for x in training(cotangent, *inputs)],
    }
    return Entry(calls)


def entries(workload: Workload, peer: str) -> list[Entry]:
    if workload.formula not in FORMULAS:
        return []
    problem, cotangent = workload.build()
    function = in_layout(FORMULAS[workload.formula], workload, list(problem.inputs), jnp.transpose)
    return [entry_for(function, list(problem.inputs.values()), cotangent, peer)]
