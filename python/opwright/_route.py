"""Whether a framework runs an op as its native kernel or as StableHLO."""

from __future__ import annotations

import contextlib
import contextvars
import os
from collections.abc import Iterator

_ROUTES = ("auto", "native", "stablehlo")
_forced: contextvars.ContextVar[str | None] = contextvars.ContextVar("route", default=None)


def current_route() -> str:
    """One of "auto", "native" and "stablehlo"."""
    route = _forced.get() or os.environ.get("OPWRIGHT_ROUTE") or "auto"
    if route not in _ROUTES:
        raise ValueError(f"OPWRIGHT_ROUTE is {route!r}, which is not one of {', '.join(_ROUTES)}")
    return route


@contextlib.contextmanager
def forced_route(route: str) -> Iterator[None]:
    token = _forced.set(route)
    try:
        yield
    finally:
        _forced.reset(token)
