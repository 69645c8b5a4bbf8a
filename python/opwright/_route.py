"""Whether a framework runs an op as its native kernel, as whole-tensor ops or as Triton kernels."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Iterator

# Each name, and what it means to JAX and TensorFlow. Their decomposition is StableHLO, and Triton
# serves only PyTorch.
_ROUTES = {
    "auto": "auto",
    "native": "native",
    "decomposed": "stablehlo",
    "stablehlo": "stablehlo",
    "triton": "auto",
}
_forced: contextvars.ContextVar[str | None] = contextvars.ContextVar("route", default=None)


def requested_route() -> str:
    route = _forced.get() or os.environ.get("OPWRIGHT_ROUTE") or "auto"
    if route not in _ROUTES:
        raise ValueError(f"OPWRIGHT_ROUTE is {route!r}, which is not one of {', '.join(_ROUTES)}")
    return route


def current_route() -> str:
    """For a framework that has XLA: one of "auto", "native" and "stablehlo"."""
    return _ROUTES[requested_route()]


@contextlib.contextmanager
def forced_route(route: str) -> Iterator[None]:
    token = _forced.set(route)
    try:
        yield
    finally:
        _forced.reset(token)
