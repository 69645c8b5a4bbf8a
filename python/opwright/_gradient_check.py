"""Compares an op's derived gradients with finite differences."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opwright._derivatives import as_tuple, vjp
from opwright._dtypes import is_float_array
from opwright._hosts import numpy_arguments
from opwright._op import Op, checked_op

_MOST_ENTRIES = 1000
"""For one tensor. Each costs two calls of the op, so a larger tensor is sampled."""


def check_gradients(
    op: Op,
    /,
    *tensors: Any,
    wrt: str | Iterable[str] | None = None,
    rtol: float = 1e-5,
    atol: float = 1e-7,
    **attributes: Any,
) -> None:
    """Raises AssertionError, naming the worst entry, unless gradients match finite differences.

    Float tensors are converted to float64. At a kink, any slope between the two one-sided ones
    passes; at a jump, the slope on the continuous side does.
    """
    operator = checked_op(op)._operator
    bound = operator.bind(*numpy_arguments(operator, tensors, attributes))
    arguments = {name: _in_float64(value) for name, value in bound.items()}
    results, pullback = vjp(op, **arguments, wrt=wrt)
    loss = _Loss(op, arguments, as_tuple(results))
    gradients = pullback(*loss.cotangents)
    if not gradients or loss.is_void:
        raise ValueError(
            f"{op.__name__} has no gradient to check: it needs float tensors, and a float result "
            "that is finite"
        )

    mismatches, checked = [], 0
    for label, tensor, gradient in _each_tensor(arguments, gradients):
        for index in _entries(gradient):
            checked += 1
            slopes = loss.slopes(tensor, index)
            excess = slopes.excess(float(gradient[index]), rtol, atol)
            if excess > 1:
                entry = f"{label}[{', '.join(map(str, index)) or '()'}]"
                mismatches.append((excess, entry, gradient[index], slopes.central))
    if mismatches:
        _, entry, derived, measured = max(mismatches)
        raise AssertionError(
            f"the gradient of {op.__name__} differs from finite differences at {len(mismatches)} "
            f"of {checked} entries; the worst is {entry}, which is {derived:.9g} where finite "
            f"differences give {measured:.9g}"
        )


@dataclass(frozen=True)
class _Slopes:
    left: float
    right: float
    noise: float
    """How far rounding may have moved them."""
    jumps: bool

    @property
    def central(self) -> float:
        return (self.left + self.right) / 2

    def excess(self, derived: float, rtol: float, atol: float) -> float:
        """How far `derived` is from passing, in tolerances."""
        sides = [side for side in (self.left, self.right) if math.isfinite(side)]
        if not sides:
            return 0.0
        if not math.isfinite(derived):
            return 0.0 if len(sides) == 1 else math.inf
        if not self.jumps and min(sides) <= derived <= max(sides):
            return 0.0
        nearest = min(sides, key=lambda side: abs(side - derived))
        tolerance = atol + rtol * abs(nearest) + self.noise
        return abs(derived - nearest) / max(tolerance, math.ulp(0.0))


class _Loss:
    """A fixed random combination of the op's finite results."""

    def __init__(self, op: Op, arguments: dict[str, Any], results: tuple[Any, ...]) -> None:
        random = np.random.default_rng(0)
        self._op, self._arguments = op, arguments
        self.cotangents = [
            np.asarray(random.normal(size=r.shape) * np.isfinite(r), r.dtype)
            if is_float_array(r)
            else None
            for r in results
        ]
        self._weights = self._flatten(self.cotangents)
        self._values = self._flatten(results)
        narrowest = min((r.itemsize for r in results if is_float_array(r)), default=8)
        self._epsilon, self._step = {2: (2**-8, 0.1), 4: (2**-24, 3e-3), 8: (2**-53, 1e-6)}[
            narrowest
        ]

    @property
    def is_void(self) -> bool:
        """Whether any gradient at all would pass. Empty results do not count as void."""
        if all(cotangent is None for cotangent in self.cotangents):
            return True
        return self._weights.size > 0 and not self._weights.any()

    def _flatten(self, arrays: Iterable[Any]) -> NDArray[np.float64]:
        parts = [np.ravel(array).astype(np.float64) for array in arrays if is_float_array(array)]
        return np.concatenate([np.empty(0), *parts])

    def slopes(self, tensor: NDArray[np.float64], index: tuple[int, ...]) -> _Slopes:
        centre = float(tensor[index])
        if not math.isfinite(centre):
            return _Slopes(math.nan, math.nan, 0.0, False)
        step = self._step * max(1.0, abs(centre))
        fall, fall_scale = self._change(tensor, index, centre - step)
        rise, rise_scale = self._change(tensor, index, centre + step)
        noise = 8 * self._epsilon * max(fall_scale, rise_scale) / step
        left, right = -fall / step, rise / step
        jumps = abs(right - left) * math.sqrt(step) > 1 + min(abs(left), abs(right))
        return _Slopes(left, right, noise, jumps)

    def _change(self, tensor: NDArray[np.float64], index: Any, moved: float) -> tuple[float, float]:
        """How the loss changes with one entry, and the size of the terms that took part."""
        centre = tensor[index]
        tensor[index] = moved
        try:
            values = self._flatten(as_tuple(self._op(**self._arguments)))
        except (ValueError, IndexError, ZeroDivisionError):  # The step left the op's domain.
            return math.nan, 0.0
        finally:
            tensor[index] = centre
        changed = (values != self._values) & (self._weights != 0)
        weights, before = self._weights[changed], self._values[changed]
        with np.errstate(all="ignore"):
            return float(weights @ (values[changed] - before)), float(abs(weights) @ abs(before))


def _in_float64(value: Any) -> Any:
    if isinstance(value, list):
        return [_in_float64(item) for item in value]
    return value.astype(np.float64) if is_float_array(value) else value


def _each_tensor(
    arguments: dict[str, Any], gradients: dict[str, Any]
) -> Iterator[tuple[str, NDArray[np.float64], NDArray[np.float64]]]:
    for name, gradient in gradients.items():
        if not isinstance(gradient, list):
            yield name, arguments[name], gradient
            continue
        for position, pair in enumerate(zip(arguments[name], gradient, strict=True)):
            if is_float_array(pair[0]):
                yield f"{name}[{position}]", *pair


def _entries(gradient: NDArray[np.float64]) -> list[tuple[int, ...]]:
    """All of them; or else the largest, where a sparse gradient shows, and a sample of the rest."""
    if gradient.size <= _MOST_ENTRIES:
        return list(np.ndindex(gradient.shape))
    largest = np.argsort(abs(gradient), axis=None)[-_MOST_ENTRIES // 4 :]
    sample = np.random.default_rng(0).choice(gradient.size, 3 * _MOST_ENTRIES // 4, replace=False)
    chosen = np.unique(np.concatenate([largest, sample, [0, gradient.size - 1]]))
    return [tuple(map(int, np.unravel_index(flat, gradient.shape))) for flat in chosen]
