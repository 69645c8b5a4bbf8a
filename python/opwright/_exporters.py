"""Teaches an ONNX exporter our op when it is imported, and imports none of them.

An exporter lists the ops that it knows before it runs the model, and so before any op is called.
"""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from opwright._versions import is_usable

# By the module that holds an exporter's registry: ours that adds to it.
_waiting: dict[str, str] = {}


def extend_on_import(registry: str, extension: str) -> None:
    """Imports `extension` once `registry` has been imported, which may be now."""
    if registry in sys.modules:
        _extend(extension)
        return
    _waiting[registry] = extension
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


def _extend(extension: str) -> None:
    """A release that does not suit us must still export the models that have no op of ours."""
    try:
        if is_usable(extension.split(".")[1]):
            importlib.import_module(extension)
    except (ImportError, AttributeError, TypeError) as error:
        message = f"opwright's ops cannot be exported to ONNX by this exporter: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


class _Finder:
    """Finds nothing by itself. It only adds a last step to what loads a registry."""

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        others = (finder for finder in sys.meta_path if finder is not cls)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        load = spec.loader.exec_module

        def load_and_extend(module: ModuleType) -> None:
            load(module)
            # One loader may serve a whole archive.
            if module.__name__ == name and name in _waiting:
                _extend(_waiting.pop(name))

        vars(spec.loader)["exec_module"] = load_and_extend
        return spec
