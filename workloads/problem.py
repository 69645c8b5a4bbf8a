"""What a workload is, and the random inputs that several use. It imports no framework."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]
Axes = tuple[int, ...]


@dataclass(frozen=True)
class Work:
    """The least that a pass must do."""

    flops: int = 0
    # Each input read once, and each result written once.
    moved_bytes: int = 0


@dataclass(frozen=True)
class Problem:
    """Inputs, by the op's names for them, and the shape of its first result."""

    inputs: dict[str, Array]
    result_shape: Axes
    # The forward pass's, where arithmetic can be the limit. A multiply-add counts twice.
    flops: int = 0
    # Input that the forward pass has no need to read.
    unread_bytes: int = 0
    # Ints that follow from the sizes, and that the op takes by name.
    numbers: Mapping[str, int] = field(default_factory=dict)

    def work(self, mode: str) -> Work:
        inputs = self.inputs.values()
        result_bytes = 4 * int(np.prod(self.result_shape))
        moved = sum(x.nbytes for x in inputs) - self.unread_bytes + result_bytes
        if mode == "forward":
            return Work(self.flops, moved)
        gradient_bytes = sum(x.nbytes for x in inputs if x.dtype.kind == "f")
        return Work(3 * self.flops, moved + result_bytes + gradient_bytes)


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
    # "main", "variant" (another form or size of a main workload), "user" or "recurrence".
    group: str = "main"
    # The passes that are timed.
    modes: tuple[str, ...] = ("forward", "training")

    def build(self) -> tuple[Problem, Array]:
        """The problem in its layout, and a cotangent. They are the same in every process."""
        rng = np.random.default_rng(0)
        problem = self.make(rng, **self.sizes)
        arrays = problem.inputs | {"result": normal(rng, *problem.result_shape)}
        for name, axes in self.layout.items():
            arrays[name] = np.ascontiguousarray(arrays[name].transpose(axes))
        cotangent = arrays.pop("result")
        return replace(problem, inputs=arrays, result_shape=cotangent.shape), cotangent


def resized(base: Workload, suffix: str, **sizes: int) -> Workload:
    return replace(base, name=f"{base.name}_{suffix}", sizes={**base.sizes, **sizes})


def shrunk(workload: Workload) -> Workload:
    """With small odd sizes, which serve to check results and not to time them."""
    sizes = workload.sizes.items()
    return replace(workload, sizes={k: min(v, 7 + 2 * i) for i, (k, v) in enumerate(sizes)})


def read_only(array: Array) -> Array:
    """A copy that cannot change, as a framework's tensor cannot, so that a pullback borrows it."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy


def normal(rng: Generator, *shape: int) -> Array:
    return rng.standard_normal(shape, np.float32)


def offsets(rng: Generator, *shape: int) -> Array:
    """Of deviation 2, and never so near an integer that rounding could pick another pixel."""
    steps: Array = np.floor(normal(rng, *shape) * 512)
    return (steps + 0.5) / 256


def skewed_ids(rng: Generator, limit: int, count: int) -> Array:
    """By Zipf's law, as words and clicks are: the commonest id is about a tenth of all."""
    shares = 1 / np.arange(1, limit + 1)
    return rng.choice(rng.permutation(limit), count, p=shares / shares.sum())
