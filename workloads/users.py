"""The inputs of `workloads/ops` and of the examples: ops that are not in the library.

Frameworks differ at ties and at kinks, and rounding can move a point across a kink. So the inputs
keep clear of both.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from workloads.problem import Array, Axes, Problem, Workload, normal, offsets, resized, skewed_ids


def distinct(rng: Generator, *shape: int) -> Array:
    """Between 0 and 1, with no two alike that are less than 2^23 elements apart."""
    count = int(np.prod(shape))
    period = min(count, 1 << 23)
    return (np.resize(rng.permutation(period) + 1, shape) / period).astype(np.float32)


def sampling_grid(rng: Generator, N: int, *sizes: int) -> Array:
    """A point near each element, from -1 to 1 across the array, and last axis first."""
    places = np.moveaxis(np.indices(sizes), 0, -1) + offsets(rng, N, *sizes, len(sizes))
    return np.ascontiguousarray(((2 * places + 1) / sizes - 1)[..., ::-1], np.float32)


def grid_sample(rng: Generator, N: int, C: int, H: int, W: int) -> Problem:
    x = normal(rng, N, C, H, W)
    return Problem({"x": x, "points": sampling_grid(rng, N, H, W)}, x.shape, flops=8 * x.size)


def volume_sample(rng: Generator, N: int, C: int, D: int, H: int, W: int) -> Problem:
    x = normal(rng, N, C, D, H, W)
    return Problem({"x": x, "points": sampling_grid(rng, N, D, H, W)}, x.shape, flops=16 * x.size)


def image_and_flow(rng: Generator, N: int, C: int, H: int, W: int) -> Problem:
    x = normal(rng, N, C, H, W)
    return Problem({"x": x, "flow": offsets(rng, N, 2, H, W)}, x.shape, flops=8 * x.size)


def roi_align(rng: Generator, N: int, C: int, H: int, W: int, B: int) -> Problem:
    # Inside the centres of the outer pixels, beyond which torchvision has a rule of its own.
    cols, rows = (np.sort(rng.integers(8, 16 * size - 8, (2, B)), 0) for size in (W, H))
    boxes = np.stack([rng.integers(0, N, B), cols[0], rows[0], cols[1], rows[1]], 1)
    inputs = {"x": normal(rng, N, C, H, W), "boxes": boxes}
    return Problem(inputs, (B, C, 7, 7), flops=32 * B * C * 49)


def upsample(rng: Generator, N: int, C: int, H: int, W: int) -> Problem:
    return Problem({"x": normal(rng, N, C, H, W)}, (N, C, 2 * H, 2 * W))


def deform_conv3d(rng: Generator, N: int, D: int, H: int, W: int, C: int, K: int) -> Problem:
    inputs = {"x": normal(rng, N, D, H, W, C), "offset": offsets(rng, N, D, H, W, 3, 3, 3, 3)}
    inputs["w"] = normal(rng, 3, 3, 3, C, K)
    return Problem(inputs, (N, D, H, W, K), flops=2 * 27 * N * D * H * W * C * (K + 8))


def pyramid_attention(rng: Generator, N: int, H: int, Q: int, M: int, D: int) -> Problem:
    sides = {"fine": 4 * H, "middle": 2 * H, "coarse": H}
    inputs = {name: normal(rng, N, side, side, M, D) for name, side in sides.items()}
    steps = rng.integers(0, 256 * H, (N, Q, M, 3, 4, 2))
    inputs["locations"] = ((steps + 0.5) / (256 * H)).astype(np.float32)
    inputs["weights"] = rng.random((N, Q, M, 3, 4), np.float32)
    return Problem(inputs, (N, Q, M, D), flops=8 * 12 * N * Q * M * D)


def correlation(rng: Generator, N: int, C: int, H: int, W: int) -> Problem:
    a, b = normal(rng, 2, N, C, H, W)
    return Problem({"a": a, "b": b}, (N, 81, H, W), flops=2 * 81 * a.size)


def involution(rng: Generator, N: int, G: int, C: int, H: int, W: int, R: int) -> Problem:
    x = normal(rng, N, G * C, H, W)
    inputs = {"x": x, "kernels": normal(rng, N, G, R, R, H, W)}
    return Problem(inputs, x.shape, flops=2 * R * R * x.size)


def grouped_conv(rng: Generator, N: int, G: int, C: int, H: int, W: int, R: int) -> Problem:
    x = normal(rng, N, G * C, H, W)
    return Problem({"x": x, "w": normal(rng, G * C, C, R, R)}, x.shape, 2 * R * R * C * x.size)


def causal_conv(rng: Generator, N: int, C: int, T: int, K: int) -> Problem:
    x = normal(rng, N, C, T)
    return Problem({"x": x, "w": normal(rng, C, K)}, x.shape, flops=2 * K * x.size)


def one_array(rng: Generator, **sizes: int) -> Problem:
    x = normal(rng, *sizes.values())
    return Problem({"x": x}, x.shape)


def max_pool(rng: Generator, N: int, C: int, H: int, W: int) -> Problem:
    return Problem({"x": distinct(rng, N, C, H, W)}, (N, C, (H + 1) // 2, (W + 1) // 2))


def max_pool_with_indices(rng: Generator, N: int, H: int, W: int, C: int) -> Problem:
    return Problem({"x": distinct(rng, N, H, W, C)}, (N, H // 2, W // 2, C))


def max_unpool(rng: Generator, N: int, H: int, W: int, C: int) -> Problem:
    pooled = normal(rng, N, H, W, C)
    rows, cols = 2 * np.indices((H, W))[:, None, ..., None] + rng.integers(0, 2, (2, *pooled.shape))
    inputs = {"pooled": pooled, "indices": rows * 2 * W + cols}
    return Problem(inputs, (N, 2 * H, 2 * W, C), numbers={"height": 2 * H, "width": 2 * W})


def bilateral_filter(rng: Generator, N: int, H: int, W: int, C: int) -> Problem:
    x = rng.random((N, H, W, C), np.float32)
    widths = {"sigma_space": np.array(2, np.float32), "sigma_colour": np.array(0.4, np.float32)}
    return Problem({"x": x, **widths}, x.shape, flops=25 * 5 * x.size)


def attention(rng: Generator, keys: int, shape: Axes) -> Problem:
    q, k, v = normal(rng, 3, *shape)
    return Problem({"q": q, "k": k, "v": v}, shape, flops=4 * keys * q.size)


def sliding_attention(rng: Generator, N: int, M: int, T: int, D: int) -> Problem:
    return attention(rng, 33, (N, M, T, D))


def neighbourhood_attention(rng: Generator, N: int, M: int, D: int, H: int, W: int) -> Problem:
    return attention(rng, 49, (N, M, D, H, W))


def segments(rng: Generator, E: int, D: int, S: int) -> Problem:
    inputs = {"x": distinct(rng, E, D), "ids": rng.integers(0, S, E)}
    return Problem(inputs, (S, D), numbers={"segments": S})


def skewed_segments(rng: Generator, E: int, D: int, S: int) -> Problem:
    inputs = {"x": normal(rng, E, D), "ids": skewed_ids(rng, S, E)}
    return Problem(inputs, (S, D), numbers={"segments": S})


def pillar_pool(rng: Generator, N: int, C: int, P: int, S: int) -> Problem:
    inputs = {"x": normal(rng, N, C, P), "cells": rng.integers(0, S, (N, P))}
    return Problem(inputs, (N, C, S), numbers={"count": S})


def edges(rng: Generator, V: int, E: int) -> dict[str, Array]:
    return {"source": rng.integers(0, V, E), "target": rng.integers(0, V, E)}


def message_passing(rng: Generator, V: int, E: int, D: int) -> Problem:
    inputs = {"x": normal(rng, V, D), **edges(rng, V, E), "weights": normal(rng, E)}
    return Problem(inputs, (V, D), flops=2 * E * D)


def graph_attention(rng: Generator, V: int, E: int, M: int, D: int) -> Problem:
    inputs = {"x": normal(rng, V, M, D), **edges(rng, V, E), "scores": normal(rng, E, M)}
    return Problem(inputs, (V, M, D), flops=2 * E * M * D)


def distances(rng: Generator, P: int, Q: int, D: int) -> Problem:
    return Problem({"a": normal(rng, P, D), "b": normal(rng, Q, D)}, (P, Q), flops=2 * P * Q * D)


def chamfer(rng: Generator, N: int, P: int, Q: int) -> Problem:
    # On a lattice where squared distances are exact, so that all find the same nearest point.
    a, b = (rng.integers(0, 1024, (N, count, 3)).astype(np.float32) / 1024 for count in (P, Q))
    return Problem({"a": a, "b": b}, (N,), flops=2 * 3 * N * P * Q)


def kernel_sum(rng: Generator, P: int, Q: int, D: int, K: int) -> Problem:
    inputs = {"a": normal(rng, P, D), "b": normal(rng, Q, D), "values": normal(rng, Q, K)}
    return Problem(inputs, (P, K), flops=2 * P * Q * (D + K))


def rms_norm(rng: Generator, T: int, D: int) -> Problem:
    return Problem({"x": normal(rng, T, D), "gain": normal(rng, D)}, (T, D))


def image_and_gains(rng: Generator, N: int, C: int, H: int, W: int) -> Problem:
    x = normal(rng, N, C, H, W)
    return Problem({"x": x, "gain": normal(rng, C), "bias": normal(rng, C)}, x.shape)


def grouped_image(rng: Generator, N: int, G: int, C: int, H: int, W: int) -> Problem:
    return replace(image_and_gains(rng, N, G * C, H, W), numbers={"groups": G})


def user(op: str, make: Callable[..., Problem], sizes: dict[str, int], **given: Any) -> Workload:
    return Workload(op, op, op, make, sizes, given, group="user")


def samplers() -> list[Workload]:
    warp = user("flow_warp", image_and_flow, dict(N=4, C=32, H=96, W=128))
    regions = dict(N=2, C=128, H=50, W=68, B=128)
    return [
        user("grid_sample", grid_sample, dict(N=8, C=64, H=56, W=56)),
        warp,
        resized(warp, "rgb", N=4, C=3, H=256, W=448),
        user("volume_sample", volume_sample, dict(N=2, C=8, D=32, H=40, W=40)),
        user("roi_align", roi_align, regions, size=7, samples=2, scale=1 / 16),
        user("upsample", upsample, dict(N=4, C=64, H=64, W=64), factor=2),
        user("deform_conv3d", deform_conv3d, dict(N=1, D=8, H=16, W=16, C=32, K=32)),
        user("pyramid_attention", pyramid_attention, dict(N=2, H=16, Q=300, M=8, D=32)),
    ]


def windows() -> list[Workload]:
    dynamic = user("involution", involution, dict(N=4, G=4, C=16, H=28, W=28, R=7))
    grouped = user("grouped_conv", grouped_conv, dict(N=8, G=32, C=4, H=56, W=56, R=3))
    return [
        user("correlation", correlation, dict(N=2, C=64, H=48, W=64), radius=4),
        dynamic,
        resized(dynamic, "rgb", N=2, G=1, C=3, H=256, W=256, R=5),
        grouped,
        resized(grouped, "depthwise", G=96, C=1, H=28, W=28, R=7),
        user("causal_conv", causal_conv, dict(N=4, C=512, T=2048, K=4)),
        user("channel_response_norm", one_array, dict(N=8, C=96, H=55, W=55), size=5, alpha=1.0),
        user("local_response_norm", one_array, dict(N=8, H=55, W=55, C=96), size=5, alpha=1.0),
        user("max_pool", max_pool, dict(N=8, C=64, H=112, W=112), size=3, stride=2),
        user("max_pool_with_indices", max_pool_with_indices, dict(N=8, H=112, W=112, C=64)),
        user("max_unpool", max_unpool, dict(N=8, H=56, W=56, C=64)),
        user("bilateral_filter", bilateral_filter, dict(N=2, H=192, W=192, C=3), radius=2),
    ]


def attentions() -> list[Workload]:
    image = dict(N=2, M=4, D=32, H=28, W=28)
    return [
        user("sliding_attention", sliding_attention, dict(N=2, M=8, T=1024, D=64), radius=16),
        user("neighbourhood_attention", neighbourhood_attention, image, size=7),
    ]


def scatters() -> list[Workload]:
    rows = dict(E=100_000, D=64, S=10_000)
    mean = user("segment_mean", segments, rows)
    return [
        mean,
        resized(user("segment_mean", skewed_segments, rows), "skewed"),
        user("segment_max", segments, rows),
        user("splat", image_and_flow, dict(N=2, C=32, H=96, W=128)),
        user("pillar_pool", pillar_pool, dict(N=4, C=64, P=20_000, S=4096)),
        user("message_passing", message_passing, dict(V=10_000, E=100_000, D=64)),
        user("graph_attention", graph_attention, dict(V=10_000, E=100_000, M=4, D=16)),
    ]


def pairs_and_rows() -> list[Workload]:
    return [
        user("manhattan_distances", distances, dict(P=1024, Q=1024, D=64)),
        user("euclidean_distances", distances, dict(P=2048, Q=2048, D=32)),
        user("chamfer", chamfer, dict(N=4, P=2048, Q=1024)),
        user("kernel_sum", kernel_sum, dict(P=2048, Q=2048, D=3, K=4)),
        user("rms_norm", rms_norm, dict(T=4096, D=1024)),
        user("channel_norm", image_and_gains, dict(N=16, C=96, H=56, W=56)),
        user("group_norm", grouped_image, dict(N=16, G=32, C=4, H=56, W=56)),
        user("softmax", one_array, dict(T=8192, D=512)),
    ]


def user_workloads() -> list[Workload]:
    return [*samplers(), *windows(), *attentions(), *scatters(), *pairs_and_rows()]
