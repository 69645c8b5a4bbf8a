"""What is timed: each workload's sizes, inputs and arithmetic. It imports no framework."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Axes = tuple[int, ...]


@dataclass(frozen=True)
class Problem:
    """Inputs, by the op's names for them and channels last, and the shape of its first result."""

    inputs: dict[str, Array]
    result_shape: Axes
    # The forward pass's, where arithmetic can be the limit. A multiply-add counts twice.
    flops: int = 0
    # Input that the forward pass has no need to read.
    unread_bytes: int = 0


@dataclass(frozen=True)
class Workload:
    name: str
    # The name of the op, and of what the peers compute in its place.
    op: str
    formula: str
    make: Callable[..., Problem]
    sizes: Mapping[str, int]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    # How to transpose inputs, and "result", from channels last to the layout that is timed.
    layout: Mapping[str, Axes] = field(default_factory=dict)
    # Inputs whose gradients are asked for as rows and values.
    sparse: tuple[str, ...] = ()

    def build(self) -> tuple[Problem, Array]:
        """The problem in its layout, and a cotangent. They are the same in every process."""
        rng = np.random.default_rng(0)
        problem = self.make(rng, **self.sizes)
        arrays = problem.inputs | {"result": normal(rng, *problem.result_shape)}
        for name, axes in self.layout.items():
            arrays[name] = np.ascontiguousarray(arrays[name].transpose(axes))
        cotangent = arrays.pop("result")
        return replace(problem, inputs=arrays, result_shape=cotangent.shape), cotangent


def normal(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def offsets(rng: Generator, *shape: int) -> Array:
    """Of deviation 2, and never so near an integer that rounding could pick another pixel."""
    steps: Array = np.floor(normal(rng, *shape) * 512)
    return (steps + 0.5) / 256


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


def embedding_bag(rng: Generator, V: int, D: int, B: int, L: int) -> Problem:
    splits = np.concatenate([[0], rng.integers(0, L + 1, B).cumsum()])
    ids = rng.integers(0, V, splits[-1])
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


def resized(base: Workload, suffix: str, **sizes: int) -> Workload:
    return replace(base, name=f"{base.name}_{suffix}", sizes={**base.sizes, **sizes})


def all_workloads() -> list[Workload]:
    image = {"N": 2, "H": 64, "W": 64, "C": 128, "K": 128}
    deform = workload("deform_conv2d", deform_conv2d, image, padding=1)
    own = workload("deform_conv", deform_conv, image)
    plain = workload("conv", conv, image, padding="same")
    bags = workload("embedding_bag", embedding_bag, {"V": 200_000, "D": 64, "B": 4096, "L": 80})
    sparse_bags = replace(
        bags, name="embedding_bag_sparse", formula="sparse_bag", sparse=("table",)
    )
    volume = {"N": 2, "D": 16, "H": 28, "W": 28, "C": 108}
    depthwise = workload("depthwise_conv3d", depthwise_conv3d, volume, padding="same")
    owa = workload("owa_pool", owa_pool, {"N": 8, "H": 57, "W": 57, "C": 64}, size=3, stride=2)
    strips = {"N": 4, "H": 256, "W": 256, "C": 16, "n": 7}
    norm = workload("batch_norm_training", batch_norm, {"N": 16, "H": 56, "W": 56, "C": 64})

    nchw, ncdhw = (0, 3, 1, 2), (0, 4, 1, 2, 3)
    images: dict[str, Axes] = {"x": nchw, "result": nchw}
    filtered = images | {"weight": (3, 2, 0, 1)}
    return [
        deform,
        bags,
        depthwise,
        owa,
        workload("strip_pool_combine", strip_pool_combine, strips),
        norm,
        workload("sparse_softmax_cross_entropy_with_logits", cross_entropy, {"N": 512, "K": 8000}),
        plain,
        workload("matmul", matmul, {"M": 1024, "K": 1024, "N": 1024}),
        own,
        *(replace(own, name=op, op=op) for op in ("deform_conv_reversed", "deform_conv_nested")),
        channels_first(deform, filtered | {"offset": nchw, "mask": nchw}),
        channels_first(depthwise, {"x": ncdhw, "weight": (3, 4, 0, 1, 2), "result": ncdhw}),
        channels_first(owa, images),
        channels_first(norm, images, axis=1),
        channels_first(plain, filtered),
        resized(deform, "rgb", N=1, H=224, W=224, C=3, K=32),
        resized(plain, "rgb", N=1, H=224, W=224, C=3, K=32),
        sparse_bags,
        resized(sparse_bags, "large", V=2_000_000),
    ]
