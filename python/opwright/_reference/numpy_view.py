"""What an op's text gets when it imports `numpy`: the library's functions of the same names."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any


def _members() -> dict[str, Any]:
    return vars(importlib.import_module("opwright.ops._numpy"))


class NumpyView:
    """A module of NumPy's, or a ufunc with its methods. What the library lacks is NumPy's own."""

    def __init__(self, original: Any, path: str, translate: Callable[[Any], Any]) -> None:
        self._original, self._path, self._translate = original, path, translate

    def __getattr__(self, name: str) -> Any:
        key = f"{self._path}__{name}" if self._path else name
        members = _members()
        if name != "ndarray" and any(other.startswith(f"{key}__") for other in members):
            member = NumpyView(getattr(self._original, name), key, self._translate)
        elif key in members and not name.startswith("_"):
            member = self._translate(members[key])
        else:
            member = getattr(self._original, name)
        setattr(self, name, member)
        return member

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._translate(_members()[self._path])(*arguments, **keywords)


def written_method(name: str) -> Any:
    """The library's function for a method of `np.ndarray`, or None."""
    return _members().get(f"ndarray__{name}")
