"""The names that an op's text may use, beside Python's builtins and `math`.

The compiler knows each by name. The objects here are what `op.reference` runs.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import pathlib
from math import inf, nan
from typing import TYPE_CHECKING

from opwright._dtypes import (
    DType,
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from opwright._reference.functions import (
    arange,
    broadcast_to,
    cast,
    ceil,
    cos,
    einsum,
    erf,
    exp,
    expm1,
    finfo,
    floor,
    full,
    full_like,
    iinfo,
    is_floating,
    isfinite,
    isinf,
    isnan,
    lgamma,
    log,
    log1p,
    maximum,
    minimum,
    ones,
    ones_like,
    result_type,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    stop_gradient,
    take_along_axis,
    tanh,
    where,
    zeros,
    zeros_like,
)
from opwright._reference.iteration import argmax, argmin, argsort, grid, prod, sort
from opwright._reference.tensor import Axes, Tensor

__all__ = [
    "Axes", "DType", "Tensor", "arange", "argmax", "argmin", "argsort", "bfloat16", "bool_",
    "broadcast_to", "cast", "ceil", "cos", "einsum", "erf", "exp", "expm1", "finfo", "float16",
    "float32", "float64", "floor", "full", "full_like", "grid", "iinfo", "inf", "int8", "int16",
    "int32", "int64", "is_floating", "isfinite", "isinf", "isnan", "lgamma", "log", "log1p",
    "maximum", "minimum", "nan", "ones", "ones_like", "prod", "result_type", "rsqrt", "sigmoid",
    "sin", "sort", "sqrt", "stop_gradient", "take_along_axis", "tanh", "uint8", "uint16", "uint32",
    "uint64", "where", "zeros", "zeros_like",
]  # fmt: skip


def _add_prelude(name: str) -> None:
    """Adds functions written in the language. Importing them would import every library op."""
    folder = str(pathlib.Path(__file__).with_name("ops"))
    spec = importlib.machinery.PathFinder.find_spec(f"opwright.ops.{name}", [folder])
    if spec is None or spec.loader is None:
        raise ImportError(f"opwright's installation lacks {folder}/{name}.py")
    prelude = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(prelude)
    globals().update({name: getattr(prelude, name) for name in prelude.__all__})
    __all__.extend(prelude.__all__)


if TYPE_CHECKING:
    from opwright.ops._elementary import *  # noqa: F403
    from opwright.ops._prelude import Padding as Padding
    from opwright.ops._prelude import PerAxis as PerAxis
    from opwright.ops._prelude import bilinear as bilinear
    from opwright.ops._prelude import clamp as clamp
    from opwright.ops._prelude import per_axis as per_axis
    from opwright.ops._prelude import window_counts as window_counts
    from opwright.ops._prelude import window_padding as window_padding
    from opwright.ops._random import *  # noqa: F403
else:
    for _name in ("_prelude", "_elementary", "_random"):
        _add_prelude(_name)
