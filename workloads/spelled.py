"""The inputs of ops that have several spellings, which should all be as fast."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from workloads.problem import Problem, Workload, normal, resized


def causal_attention(rng: Generator, H: int, T: int, D: int) -> Problem:
    inputs = {name: normal(rng, H, T, D) for name in "qkv"}
    return Problem(inputs, (H, T, D), flops=2 * H * T * T * D)


def ragged_attention(rng: Generator, B: int, L: int, D: int) -> Problem:
    lengths = rng.integers(1, L + 1, B)
    inputs = {name: normal(rng, lengths.sum(), D) for name in "qkv"}
    inputs["starts"] = np.concatenate([[0], lengths.cumsum()])
    return Problem(inputs, inputs["v"].shape, flops=4 * D * int(lengths @ lengths))


def linear_cross_entropy(rng: Generator, N: int, D: int, V: int) -> Problem:
    inputs = {"x": normal(rng, N, D), "w": normal(rng, V, D) / 16, "labels": rng.integers(0, V, N)}
    return Problem(inputs, (), flops=2 * N * D * V)


def nearest(rng: Generator, P: int, Q: int, D: int) -> Problem:
    return Problem({"x": normal(rng, P, D), "y": normal(rng, Q, D)}, (P, 8), flops=3 * P * Q * D)


def gated_norm(rng: Generator, T: int, D: int) -> Problem:
    inputs = {"x": normal(rng, T, D), "gate": normal(rng, T, D), "gain": normal(rng, D)}
    return Problem(inputs, (T, D))


def experts(rng: Generator, T: int, E: int, K: int, N: int) -> Problem:
    inputs = {"x": normal(rng, T, K), "w": normal(rng, E, K, N), "expert": rng.integers(0, E, T)}
    return Problem(inputs, (T, N), flops=2 * T * K * N)


def sparse_conv(rng: Generator, N: int, K: int, C: int, percent: int) -> Problem:
    is_present = rng.random((N, K)) < percent / 100
    neighbours = np.where(is_present, (np.arange(N)[:, None] + rng.integers(0, N, K)) % N, -1)
    inputs = {"x": normal(rng, N, C), "w": normal(rng, K, C, C), "neighbours": neighbours}
    return Problem(inputs, (N, C), flops=2 * int(is_present.sum()) * C * C)


def tiny_products(rng: Generator, B: int, M: int) -> Problem:
    inputs = {"a": normal(rng, B, M, M), "b": normal(rng, B, M, M)}
    return Problem(inputs, (B, M, M), flops=2 * B * M**3)


def four_bit_linear(rng: Generator, N: int, G: int) -> Problem:
    packed = rng.integers(0, 256, (N, 32 * G), np.uint8)
    inputs = {"x": normal(rng, 64 * G), "packed": packed, "scales": normal(rng, N, G)}
    return Problem(inputs, (N,), flops=4 * packed.size)


def convolve(rng: Generator, N: int, R: int) -> Problem:
    return Problem({"x": normal(rng, N), "w": normal(rng, R)}, (N + R - 1,), flops=2 * N * R)


def family(
    make: Callable[..., Problem], others: str, sizes: dict[str, int], **attributes: Any
) -> list[Workload]:
    """A workload for the op that `make` is named after, and one for each other spelling."""
    name = make.__name__
    ops = [name, *(f"{name}_by_{way}" for way in others.split())]
    return [Workload(op, op, name, make, sizes, attributes, group="spelled") for op in ops]


def spelled_workloads() -> list[Workload]:
    sparse = family(sparse_conv, "numbers", {"N": 20_000, "K": 27, "C": 64, "percent": 13})
    tiny = family(tiny_products, "numbers", {"B": 20_000, "M": 8})
    four_bit = family(four_bit_linear, "bytes", {"N": 4096, "G": 64}, group=64)
    return [
        *family(causal_attention, "rows numbers", {"H": 8, "T": 1024, "D": 64}),
        *family(ragged_attention, "", {"B": 256, "L": 64, "D": 64}),
        *family(linear_cross_entropy, "rows", {"N": 2048, "D": 256, "V": 8000}),
        *family(nearest, "rows", {"P": 4096, "Q": 4096, "D": 16}, count=8),
        *family(gated_norm, "numbers", {"T": 4096, "D": 1024}),
        *family(experts, "numbers", {"T": 4096, "E": 8, "K": 256, "N": 512}),
        *sparse,
        resized(sparse[0], "denser", percent=40),
        *tiny,
        resized(tiny[0], "of_three", B=200_000, M=3),
        *(replace(w, modes=("forward",)) for w in four_bit),
        *family(convolve, "taps", {"N": 30_000, "R": 20}),
    ]
