"""What `replace_matmul` of a stock model shares among the frameworks.

In each, `plain` lists the ops that hold no product, and `products` maps ops onto the library's. An
op that is in neither is refused, so a framework's new op cannot slip past.
"""

from __future__ import annotations

import fnmatch
import functools
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias

import opwright as ow
from opwright._stock_layers import Choice, Patterns

Allowed: TypeAlias = str | Iterable[str] | bool

# For the ops that are a convolution's gradients. Each new adjoint would compile its own kernels.
adjoint_of = functools.cache(ow.adjoint)


class Unreplaceable(Exception):
    """Says why an op must stay as it is. Whoever meets the op passes that to `hook.refuse`."""


class UnknownOp(Unreplaceable):
    def __init__(self) -> None:
        super().__init__("opwright can neither compute it nor see inside it")


class Replacement(NamedTuple):
    hook: ow.MatmulScope
    choice: Choice


def replacement_for(
    model: object,
    fn: Any,
    forward_only: bool,
    allow: Allowed,
    only: Patterns | None,
    skip: Patterns,
) -> Replacement:
    if not callable(model):
        raise TypeError(f"replace_matmul takes a model or a function, not {type(model).__name__}")
    hook = ow.replace_matmul(fn, forward_only=forward_only, allow=allow)
    return Replacement(hook, Choice(only, skip))


def is_keras_layer(model: object) -> bool:
    return isinstance(model, getattr(sys.modules.get("keras"), "Layer", ()))


def require_floats(dtype: str) -> None:
    if dtype not in ("bfloat16", "float16", "float32", "float64"):
        raise Unreplaceable(f"its dtype is {dtype}, and not a real float of 16 bits or more")


def names_matching(patterns: str) -> Callable[[str], bool]:
    """A test for the names that match any of some shell patterns, which white space separates."""
    expression = re.compile("|".join(map(fnmatch.translate, patterns.split())))
    return lambda name: expression.match(name) is not None
