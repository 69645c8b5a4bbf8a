"""What `op.profile` gives, and how it looks in a terminal."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from opwright import _core
from opwright._display import profile_as_html
from opwright._profile_step import Step
from opwright._runtime import get_num_threads


@dataclass(frozen=True, repr=False)
class Profile:
    """The measured steps of a call and of its backward pass, the slowest first."""

    __module__ = "opwright"
    name: str
    steps: tuple[Step, ...]
    forward_seconds: float
    backward_seconds: float | None

    @property
    def seconds(self) -> float:
        """Of both passes, measured around them and not summed from the steps."""
        return self.forward_seconds + (self.backward_seconds or 0)

    @property
    def lines(self) -> list[tuple[Step, ...]]:
        """The steps by source line, the slowest line first."""
        by_line: dict[tuple[str, int], list[Step]] = {}
        for step in self.steps:
            by_line.setdefault((step.file, step.line), []).append(step)
        return sorted(map(tuple, by_line.values()), key=lambda line: -sum(s.seconds for s in line))

    def _summary(self) -> str:
        backward = self.backward_seconds
        passes = f"forward {1e3 * self.forward_seconds:.3f} ms"
        passes += "" if backward is None else f", backward {1e3 * backward:.3f} ms"
        share = sum(step.seconds for step in self.steps) / self.seconds
        return f"{self.name}: {passes}; {share:.0%} of that is in these steps"

    def __repr__(self) -> str:
        rows = [self._summary(), f"{'ms':>9} {'share':>6} {'MiB':>8} {'of limit':>8}"]
        for line in self.lines:
            seconds, first = sum(step.seconds for step in line), line[0]
            place = f"{os.path.basename(first.file)}:{first.line}: " if first.line else "(no line)"
            rows.append(
                f"{1e3 * seconds:9.3f} {seconds / self.seconds:6.0%} {'':17}  {place}{first.source}"
            )
            rows += [
                f"{1e3 * s.seconds:9.3f} {'':6} {s.bytes / 2**20:8.1f} {s.of_limit:8.0%}    "
                f"{'backward' if s.backward else 'forward'} {s.name}"
                for s in line
            ]
        return "\n".join("".join(c if c.isprintable() else " " for c in row) for row in rows)

    def _repr_html_(self) -> str:
        return profile_as_html(self._summary(), self.steps, self.seconds)


@functools.cache
def _limits(threads: int) -> tuple[float, float]:
    return _core.machine_limits()


def _frozen(value: Any) -> Any:
    """A pullback would copy an array that may change, and that is no step of the op."""
    if isinstance(value, list | tuple):
        return type(value)(map(_frozen, value)) if type(value) in (list, tuple) else value
    if isinstance(value, np.ndarray) and value.flags.writeable:
        value = value.copy(order="K")
        value.flags.writeable = False
    return value


def profile_of(
    operator: _core.Operator,
    tensors: tuple[Any, ...],
    attributes: dict[str, Any],
    wrt: list[str] | None,
) -> Profile:
    if wrt != []:
        tensors, attributes = _frozen(tensors), {name: _frozen(v) for name, v in attributes.items()}
    passes = operator.profile(tensors, attributes, wrt)
    speed, bandwidth = _limits(get_num_threads())
    steps = [
        Step(
            bool(index),
            name,
            file,
            line,
            seconds,
            moved,
            operations,
            max(operations / speed, moved / bandwidth) / max(seconds, 1e-9),
            text,
            text_line,
        )
        for index, (_, rows) in enumerate(passes)
        for name, file, line, seconds, moved, operations, text, text_line in rows
    ]
    steps.sort(key=lambda step: -step.seconds)
    return Profile(operator.name, tuple(steps), passes[0][0], passes[1][0] if passes[1:] else None)
