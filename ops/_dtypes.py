"""Checks of dtypes that several ops make."""

from opwright.lang import Tensor, bool_, is_floating


def require_floating(x: Tensor, name: str) -> None:
    """Raises TypeError unless `x` holds floats."""
    if not is_floating(x):
        raise TypeError(f"{name} must be floating point, but it is {x.dtype}")


def require_integer(x: Tensor, name: str) -> None:
    """Raises TypeError unless `x` holds integers."""
    if is_floating(x) or x.dtype == bool_:
        raise TypeError(f"{name} must hold integers, but it is {x.dtype}")
