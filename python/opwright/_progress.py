"""Shows long compilations: in a notebook's cell, or else on a terminal."""

from __future__ import annotations

import sys
from typing import Any

from opwright import _core

_DELAY_SECONDS = 2.0


class _NotebookLine:
    """An output of the running cell, which is rewritten in place and at last left empty."""

    def __init__(self) -> None:
        self._output: Any = None

    def __call__(self, line: str) -> None:
        bundle = {"text/plain": line}
        if self._output is None:
            display = sys.modules["IPython.display"].display
            self._output = display(bundle, raw=True, display_id=True)
        else:
            self._output.update(bundle, raw=True)
        if not line:
            self._output = None


def _is_in_notebook() -> bool:
    """IPython's own terminal has a shell too, but no kernel."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_shell is not None and hasattr(get_shell(), "kernel")


def show_progress(delay: float = _DELAY_SECONDS) -> None:
    _core.show_progress(delay, _NotebookLine() if _is_in_notebook() else None)
