"""Checks and choices of dtypes that several ops make."""

from opwright.lang import (
    DType,
    Tensor,
    bfloat16,
    bool_,
    cast,
    float16,
    float32,
    int8,
    int16,
    int32,
    is_floating,
    uint8,
    uint16,
)
from opwright.ops._edition import EDITION


def require_floating(x: Tensor, name: str) -> None:
    """Raises TypeError unless `x` holds floats."""
    if not is_floating(x):
        raise TypeError(f"{name} must be floating point, but it is {x.dtype}")


def require_integer(x: Tensor, name: str) -> None:
    """Raises TypeError unless `x` holds integers."""
    if is_floating(x) or x.dtype == bool_:
        raise TypeError(f"{name} must hold integers, but it is {x.dtype}")


def statistic_dtype(x: Tensor) -> DType:
    """The dtype of a statistic or a loss of `x`. In fewer than 32 bits, one would overflow."""
    if EDITION < 2:
        return x.dtype
    if x.dtype in (float16, bfloat16):
        return float32
    return int32 if x.dtype in (bool_, int8, int16, uint8, uint16) else x.dtype


def widened(x: Tensor) -> Tensor:
    """`x` in the dtype of its statistics."""
    return x if x.dtype == statistic_dtype(x) else cast(x, statistic_dtype(x))
