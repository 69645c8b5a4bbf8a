"""Where the tests find what was built besides the Python package."""

import os
from pathlib import Path

import opwright

ROOT = Path(__file__).parents[1]
BUILD = Path(opwright.__file__).parents[2]
LIBRARY = BUILD / "lib" / "libopwright.so"
# `./dev sanitize` points this at its own build.
COMMAND = Path(os.environ.get("OPWRIGHT_COMMAND", BUILD / "bin" / "opwright"))
