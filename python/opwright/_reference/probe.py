"""Finds the type of code that did not run.

A compiled op knows that an empty sum of floats is a float, and so is `x[i] if c else 0` whichever
side is taken. CPython only sees what it runs. So the reference runs the rest as a probe: loops run
once, filters pass, nothing is stored or printed, and what would raise gives zero.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from typing import Any

_PROBING = contextvars.ContextVar("probing", default=False)

is_probing = _PROBING.get


def probe(code: Callable[[], Any]) -> Any:
    """A value of the type that `code` would give, or None if that cannot be told."""
    token = _PROBING.set(True)
    try:
        return code()
    except (ArithmeticError, LookupError, NameError, TypeError, ValueError):
        return None
    finally:
        _PROBING.reset(token)
