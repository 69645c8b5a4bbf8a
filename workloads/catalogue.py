"""What is timed: each workload's sizes, inputs and arithmetic. It imports no framework."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from workloads.problem import Array, Axes, Problem, Workload, normal, offsets, resized, skewed_ids
from workloads.users import user_workloads

__all__ = ["Array", "Workload", "all_workloads", "normal"]


def conv(rng: Generator, N: int, H: int, W: int, C: int, K: int) -> Problem:
    inputs = {"x": normal(rng, N, H, W, C), "weight": normal(rng, 3, 3, C, K)}
    return Problem(inputs, (N, H, W, K), flops=2 * N * H * W * 9 * C * K)


def deform_conv2d(rng: Generator, N: int, H: int, W: int, C: int, K: int) -> Problem:
    plain = conv(rng, N, H, W, C, K)
    mask = rng.random((N, H, W, 9), np.float32)
    inputs = {"x": plain.inputs["x"], "offset": offsets(rng, N, H, W, 18)}
    inputs |= {"weight": plain.inputs["weight"], "bias": normal(rng, K), "mask": mask}
    return replace(plain, inputs=inputs)


def deform_conv(rng: Generator, N: int, H: int, W: int, C: int, K: int) -> Problem:
    plain = conv(rng, N, H, W, C, K)
    x, w = plain.inputs.values()
    return replace(plain, inputs={"x": x, "offset": offsets(rng, N, H, W, 3, 3, 2), "w": w})


def embedding_bag(rng: Generator, V: int, D: int, B: int, L: int, skewed: bool = False) -> Problem:
    splits = np.concatenate([[0], rng.integers(0, L + 1, B).cumsum()])
    ids = skewed_ids(rng, V, splits[-1]) if skewed else rng.integers(0, V, splits[-1])
    inputs = {"table": normal(rng, V, D), "ids": ids, "row_splits": splits}
    inputs["weights"] = normal(rng, len(ids))
    return Problem(inputs, (B, D), unread_bytes=4 * D * (V - len(np.unique(ids))))


def depthwise_conv3d(rng: Generator, N: int, D: int, H: int, W: int, C: int) -> Problem:
    x = normal(rng, N, D, H, W, C)
    return Problem({"x": x, "weight": normal(rng, 3, 3, 3, C, 1)}, x.shape, flops=2 * 27 * x.size)


def owa_pool(rng: Generator, N: int, H: int, W: int, C: int) -> Problem:
    # No two are equal within a plane, since frameworks differ over who gets a tie's gradient.
    ranks = rng.random((N, H * W, C)).argsort(axis=1).reshape(N, H, W, C)
    inputs = {"x": (ranks / (H * W) - 0.5).astype(np.float32), "weights": normal(rng, 9)}
    return Problem(inputs, (N, (H - 1) // 2, (W - 1) // 2, C))


def strip_pool_combine(rng: Generator, N: int, H: int, W: int, C: int, n: int) -> Problem:
    return Problem({"v": normal(rng, N, H, n, C), "h": normal(rng, N, n, W, C)}, (N, H, W, C))


def batch_norm(rng: Generator, N: int, H: int, W: int, C: int) -> Problem:
    x = normal(rng, N, H, W, C)
    return Problem({"x": x, "scale": normal(rng, C), "offset": normal(rng, C)}, x.shape)


def cross_entropy(rng: Generator, N: int, K: int) -> Problem:
    return Problem({"labels": rng.integers(0, K, N), "logits": normal(rng, N, K)}, (N,))


def matmul(rng: Generator, M: int, K: int, N: int) -> Problem:
    return Problem({"a": normal(rng, M, K), "b": normal(rng, K, N)}, (M, N), flops=2 * M * K * N)


def workload(
    op: str, make: Callable[..., Problem], sizes: dict[str, int], **attributes: Any
) -> Workload:
    return Workload(make.__name__, op, make.__name__, make, sizes, attributes)


def channels_first(base: Workload, layout: dict[str, Axes], **attributes: Any) -> Workload:
    attributes = {**base.attributes, **(attributes or {"data_format": "channels_first"})}
    return replace(base, name=f"{base.name}_channels_first", attributes=attributes, layout=layout)


def main_workloads() -> list[Workload]:
    image = {"N": 2, "H": 64, "W": 64, "C": 128, "K": 128}
    volume = {"N": 2, "D": 16, "H": 28, "W": 28, "C": 108}
    strips = {"N": 4, "H": 256, "W": 256, "C": 16, "n": 7}
    return [
        workload("deform_conv2d", deform_conv2d, image, padding=1),
        workload("embedding_bag", embedding_bag, {"V": 200_000, "D": 64, "B": 4096, "L": 80}),
        workload("depthwise_conv3d", depthwise_conv3d, volume, padding="same"),
        workload("owa_pool", owa_pool, {"N": 8, "H": 57, "W": 57, "C": 64}, size=3, stride=2),
        workload("strip_pool_combine", strip_pool_combine, strips),
        workload("batch_norm_training", batch_norm, {"N": 16, "H": 56, "W": 56, "C": 64}),
        workload("sparse_softmax_cross_entropy_with_logits", cross_entropy, {"N": 512, "K": 8000}),
        workload("conv", conv, image, padding="same"),
        workload("matmul", matmul, {"M": 1024, "K": 1024, "N": 1024}),
    ]


def other_forms(main: dict[str, Workload]) -> list[Workload]:
    """The same work in another loop order or layout, or with another kind of gradient."""
    own = workload("deform_conv", deform_conv, dict(main["deform_conv2d"].sizes))
    nchw, ncdhw = (0, 3, 1, 2), (0, 4, 1, 2, 3)
    images: dict[str, Axes] = {"x": nchw, "result": nchw}
    volumes: dict[str, Axes] = {"x": ncdhw, "weight": (3, 4, 0, 1, 2), "result": ncdhw}
    filtered = images | {"weight": (3, 2, 0, 1)}
    sparse_bags = replace(
        main["embedding_bag"], name="embedding_bag_sparse", formula="sparse_bag", sparse=("table",)
    )
    return [
        own,
        *(replace(own, name=op, op=op) for op in ("deform_conv_reversed", "deform_conv_nested")),
        channels_first(main["deform_conv2d"], filtered | {"offset": nchw, "mask": nchw}),
        channels_first(main["depthwise_conv3d"], volumes),
        channels_first(main["owa_pool"], images),
        channels_first(main["batch_norm"], images, axis=1),
        channels_first(main["conv"], filtered),
        sparse_bags,
    ]


def awkward_sizes(named: dict[str, Workload]) -> list[Workload]:
    photo = {"N": 1, "H": 224, "W": 224, "C": 3, "K": 32}
    primes = {"N": 1, "H": 61, "W": 67, "C": 101, "K": 131}
    bags = named["embedding_bag"]
    return [
        resized(named["deform_conv2d"], "rgb", **photo),
        resized(named["conv"], "rgb", **photo),
        resized(named["conv_channels_first"], "rgb", **photo),
        resized(named["owa_pool"], "rgb", N=1, H=449, W=449, C=3),
        resized(named["deform_conv2d"], "prime", **primes),
        resized(named["conv"], "prime", **primes),
        resized(named["depthwise_conv3d"], "prime", N=1, D=13, H=29, W=31, C=67),
        resized(named["batch_norm"], "prime", N=13, H=53, W=59, C=67),
        resized(named["matmul"], "prime", M=1021, K=1031, N=1009),
        resized(replace(bags, make=partial(embedding_bag, skewed=True)), "skewed"),
        resized(named["matmul"], "one_row", M=1, K=4096, N=2048),
        resized(named["matmul"], "narrow", M=65536, K=128, N=8),
        resized(named["matmul"], "deep", M=32, K=65536, N=32),
    ]


def all_workloads() -> list[Workload]:
    """Those that are measured on every route. `recurrences` has more, for the CPU."""
    main = main_workloads()
    forms = other_forms({w.name: w for w in main})
    variants = forms + awkward_sizes({w.name: w for w in main + forms})
    return [*main, *(replace(w, group="variant") for w in variants), *user_workloads()]
