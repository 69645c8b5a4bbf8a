"""The inputs of the ops that carry a state, in the library and outside it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from workloads.problem import Array, Problem, Workload, normal, resized

# Peers pad each ray to so many samples.
LONGEST_RAY = 128


def lengths(rng: Generator, longest: int, count: int) -> Array:
    """From three quarters of the longest up, as in batches that are sorted by length."""
    return rng.integers(longest - longest // 4, longest + 1, count)


def rows(rng: Generator, N: int, T: int) -> Problem:
    return Problem({"x": normal(rng, N, T)}, (N, T))


def signals(rng: Generator, N: int, T: int) -> Problem:
    """For a Butterworth filter of the fourth order, which passes the lower 40% of the band."""
    b = np.array([0.0466, 0.1863, 0.2795, 0.1863, 0.0466], np.float32)
    a = np.array([1, -0.7821, 0.68, -0.1827, 0.0301], np.float32)
    return Problem({"b": b, "a": a, "x": normal(rng, N, T)}, (N, T), flops=18 * N * T)


def gated_rows(rng: Generator, N: int, T: int, D: int) -> Problem:
    return Problem({"x": normal(rng, N, T, D), "gate": normal(rng, N, T, D)}, (N, T, D))


def selective_scan(rng: Generator, N: int, T: int, D: int, S: int) -> Problem:
    x = normal(rng, N, T, D)
    inputs = {"x": x, "delta": normal(rng, N, T, D), "A": -np.exp(normal(rng, D, S))}
    inputs |= {"B": normal(rng, N, T, S), "C": normal(rng, N, T, S), "D": normal(rng, D)}
    inputs |= {"z": normal(rng, N, T, D), "delta_bias": normal(rng, D) - 3}
    return Problem(inputs, x.shape, flops=6 * x.size * S)


def lstm(rng: Generator, N: int, T: int, H: int) -> Problem:
    w_input, w_hidden = normal(rng, 2, 4 * H, H) / H**0.5
    inputs = {"x": normal(rng, T, N, H), "w_input": w_input, "w_hidden": w_hidden}
    return Problem(inputs | {"bias": normal(rng, 4 * H)}, (T, N, H), flops=16 * T * N * H * H)


def ctc(rng: Generator, N: int, T: int, U: int, K: int) -> Problem:
    frames = lengths(rng, T, N)
    inputs = {"logits": normal(rng, T, N, K), "targets": rng.integers(1, K, (N, U))}
    inputs |= {"frames": frames, "lengths": np.minimum(lengths(rng, U, N), frames // 2)}
    return Problem(inputs, (N,))


def transducer(rng: Generator, N: int, T: int, U: int, K: int) -> Problem:
    inputs = {"logits": normal(rng, N, T, U + 1, K), "targets": rng.integers(0, K - 1, (N, U))}
    inputs |= {"logit_lengths": lengths(rng, T, N), "target_lengths": lengths(rng, U, N)}
    return Problem(inputs, (N,))


def series_pairs(rng: Generator, N: int, T: int, D: int) -> Problem:
    x, y = normal(rng, 2, N, T, D) / D**0.5
    return Problem({"x": x, "y": y}, (N,))


def rays(rng: Generator, N: int) -> Problem:
    """About a third of them become opaque before their last sample."""
    splits = np.concatenate([[0], rng.integers(0, LONGEST_RAY + 1, N).cumsum()])
    density, widths = rng.random((2, splits[-1]), np.float32)
    inputs = {"density": 4 * density, "rgb": rng.random((splits[-1], 3), np.float32)}
    return Problem(inputs | {"widths": 0.03 + widths / 20, "splits": splits}, (N, 3))


def boxes(rng: Generator, N: int) -> Problem:
    """Proposals, about ten around each object."""
    centres, sizes = rng.uniform(0, 1000, (N // 10 + 1, 2)), rng.uniform(20, 200, (N // 10 + 1, 2))
    of = rng.integers(0, len(centres), N)
    corners = centres[of, None] + sizes[of, None] * rng.normal([[-0.5], [0.5]], 0.1, (N, 2, 2))
    inputs = {"boxes": corners.reshape(N, 4), "scores": rng.permutation(N) / N}
    return Problem({name: x.astype(np.float32) for name, x in inputs.items()}, (N,))


def recurrence(
    op: str, make: Callable[..., Problem], sizes: dict[str, int], **attributes: Any
) -> Workload:
    return Workload(op, op, op, make, sizes, attributes, group="recurrence")


def recurrence_workloads() -> list[Workload]:
    sums = recurrence("cumsum", rows, dict(N=512, T=4096))
    filters = recurrence("lfilter", signals, dict(N=64, T=4096))
    mamba = dict(N=4, T=512, D=384, S=16)
    return [
        recurrence("selective_scan", selective_scan, mamba, delta_softplus=True),
        recurrence("gated_recurrence", gated_rows, dict(N=8, T=1024, D=256)),
        recurrence("lstm", lstm, dict(N=32, T=128, H=128)),
        replace(recurrence("ctc_of_logits", ctc, dict(N=32, T=400, U=80, K=32)), name="ctc_loss"),
        recurrence("rnnt_loss", transducer, dict(N=8, T=150, U=40, K=128)),
        recurrence("soft_dtw", series_pairs, dict(N=32, T=128, D=8)),
        recurrence("render", rays, dict(N=8192)),
        sums,
        resized(sums, "long", N=1, T=1 << 21),
        recurrence("logcumsumexp", rows, dict(N=256, T=2048)),
        filters,
        replace(resized(filters, "long", N=1, T=1 << 20), modes=("forward",)),
        replace(recurrence("nms", boxes, dict(N=4096)), modes=("forward",)),
    ]
