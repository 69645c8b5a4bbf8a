"""The inputs of `workloads/ops/assorted.py`."""

import math
from functools import partial

from numpy.random import Generator

from workloads.problem import Problem, Workload, normal

# For each op: its sizes, its inputs and its result by their axes, and the axes of its products.
OPS = {
    "gated_mlp": (
        {"T": 2048, "D": 256, "H": 1024},
        "x:TD gate:DH up:DH down:HD",
        "TD",
        "TDH TDH TDH",
    ),
    "rotary_embedding": ({"H": 32, "T": 1024, "P": 64}, "x:HTQ cosines:TP sines:TP", "HTQ", ""),
    "contrastive_loss": ({"N": 4096, "D": 128}, "a:ND b:ND", "", "NND"),
    "shared_key_attention": (
        {"G": 2, "T": 512, "D": 64},
        "q:RTD k:GTD v:GTD bias:RT",
        "RTD",
        "RTTD RTTD",
    ),
    "low_rank_linear": ({"T": 2048, "D": 512, "L": 8}, "x:TD w:DD a:DL b:LD", "TD", "TDD TDL TDL"),
    "bilinear": ({"N": 2048, "I": 64, "K": 64}, "x:NI y:NI w:KII", "NK", "NKII"),
    "additive_scores": ({"N": 8, "T": 128, "D": 128}, "q:NTD k:NTD v:D", "NTT", ""),
    "triangle_update": ({"T": 128, "C": 64}, "a:TTC b:TTC", "TTC", "TTTC"),
    "transposed_conv": ({"N": 4, "H": 32, "C": 128, "K": 64}, "x:NHHC w:44CK", "NOOK", "NHH44CK"),
    "mixture_likelihood": ({"N": 16384, "K": 256, "D": 32}, "x:ND means:KD precisions:KD", "N", ""),
}


def problem(name: str, rng: Generator, **given: int) -> Problem:
    sizes = {
        "4": 4,
        "Q": 2 * given.get("P", 0),
        "R": 4 * given.get("G", 0),
        "O": 2 * given.get("H", 0) + 2,
    } | given
    _, inputs, result, products = OPS[name]
    pairs = (item.split(":") for item in inputs.split())
    arrays = {key: normal(rng, *(sizes[axis] for axis in axes)) / 4 for key, axes in pairs}
    flops = sum(2 * math.prod(sizes[axis] for axis in axes) for axes in products.split())
    return Problem(arrays, tuple(sizes[axis] for axis in result), flops)


def assorted_workloads() -> list[Workload]:
    return [
        Workload(name, name, name, partial(problem, name), sizes, group="assorted")
        for name, (sizes, *_) in OPS.items()
    ]
