"""The oldest release of each framework that works. Nothing here imports one that is not in use."""

from __future__ import annotations

import importlib
import re
import sys

# By module: the framework's name, and the release. The extras in pyproject.toml say the same.
OLDEST = {
    "jax": ("JAX", "0.8"),
    "keras": ("Keras", "3.9"),
    "tensorflow": ("TensorFlow", "2.18"),
    "torch": ("PyTorch", "2.7"),
}


def is_usable(framework: str) -> bool:
    """Whether the framework has been imported, in a release that is new enough.

    A pre-release counts as its release, and a version with no number in front as new enough.
    """
    module = sys.modules.get(framework)
    return module is not None and is_at_least(module, OLDEST[framework][1])


def is_at_least(module: object, release: str) -> bool:
    found = _numbers(str(getattr(module, "__version__", "")))
    return not found or found >= _numbers(release)


def require(framework: str) -> None:
    """Imports the framework, and raises if it is too old."""
    module = importlib.import_module(framework)
    name, oldest = OLDEST[framework]
    if not is_usable(framework):
        raise ImportError(
            f"opwright needs {name} {oldest} or later, but this is {name} {module.__version__}; "
            f"upgrade it with `pip install '{framework}>={oldest}'`",
            name=framework,
        )


def _numbers(version: str) -> tuple[int, ...]:
    release = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, release[0].split("."))) if release else ()
