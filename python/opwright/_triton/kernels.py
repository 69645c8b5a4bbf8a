"""Turns a plan's source into Triton's functions."""

from __future__ import annotations

import functools
import hashlib
import linecache
from typing import Any


@functools.lru_cache(maxsize=4096)
def kernels_of(source: str) -> dict[str, Any]:
    """The module's names. Triton reads a function's text through `linecache`, so no file is
    written that another user or process could change."""
    digest = hashlib.sha256(source.encode()).hexdigest()[:16]
    filename = f"<opwright kernels {digest}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    names: dict[str, Any] = {"__name__": f"opwright_kernels_{digest}"}
    exec(compile(source, filename, "exec", dont_inherit=True), names)
    return names


def compiler_options(warps: int, stages: int, is_amd: bool) -> dict[str, Any]:
    """Triton would otherwise fuse multiplies with adds, and flush subnormals in libdevice.

    Without a limit on registers, NVIDIA's assembler spills a few so as to fit more programs.
    """
    options = {"num_warps": warps, "num_stages": stages, "enable_fp_fusion": False}
    return options if is_amd else options | {"enable_reflect_ftz": False, "maxnreg": 255}
