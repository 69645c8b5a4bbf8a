"""Compiles kernels for a GPU that need not be there, and reads what they use from their code.

Triton runs in a process of its own. It cannot compile where it interprets, and importing it after
TensorFlow can crash.
"""

from __future__ import annotations

import importlib.util
import json
import math
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from opwright._triton.kernels import compiler_options, kernels_of
from opwright._triton.plan import Buffer, Launch, Plan, width_of

TARGETS = ("sm_80", "sm_90", "gfx942")


class Resources(NamedTuple):
    registers: int
    """For each thread."""
    spilled_bytes: int
    shared_bytes: int
    tensor_cores: list[str]
    """The distinct instructions."""
    loads: list[tuple[int, int]]
    """Of global memory: each width in bytes, widest first, with its number of instructions."""
    stores: list[tuple[int, int]]


def is_amd(target: str) -> bool:
    if not isinstance(target, str) or not re.fullmatch(r"sm_\d{2,3}|gfx\d{2,3}[0-9a-f]", target):
        raise ValueError(f"the target must be a GPU such as {', '.join(TARGETS)}, not {target!r}")
    return target.startswith("gfx")


def has_tf32(target: str) -> bool:
    return target == "gfx942" if is_amd(target) else int(target.removeprefix("sm_")) >= 80


def resources_of(launches: Iterable[tuple[Plan, Launch]], target: str) -> list[Resources]:
    """As if every tensor were aligned to 16 bytes, as PyTorch allocates them."""
    requests = [
        (plan.source, s.name, [_pointer(plan.buffers[i]) for i in s.buffers], s.warps, s.stages)
        for plan, s in launches
    ]
    if not requests:
        return []
    if importlib.util.find_spec("triton") is None:
        raise ImportError(f"compiling for {target} needs `pip install triton`")
    environment = os.environ | {"TRITON_INTERPRET": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-P", "-m", __name__, target]
    done = subprocess.run(
        command, input=json.dumps(requests), capture_output=True, text=True, env=environment
    )
    if done.returncode != 0:
        raise RuntimeError(f"Triton did not compile for {target}:\n{done.stderr[-4000:]}")
    return [Resources(*fields) for fields in json.loads(done.stdout.splitlines()[-1])]


def _pointer(buffer: Buffer) -> tuple[str, bool]:
    """Triton's name for its type, and whether AMD's 32-bit offsets reach all of it."""
    name = buffer.dtype.replace("bool", "u1").replace("bfloat", "bf").replace("float", "fp")
    is_small = math.prod(buffer.shape) * width_of(buffer.dtype) < 2**31
    return "*" + name.replace("uint", "u").replace("int", "i"), is_small


def _compile(target: str, source: str, name: str, pointers: Any, warps: int, stages: int) -> Any:
    import triton
    from triton.backends.compiler import GPUTarget

    kernel = kernels_of(source)[name]
    types = [kind for kind, _ in pointers] + [p.annotation for p in kernel.params[len(pointers) :]]
    attributes = {
        (i,): [["tt.divisibility", 16], *[["tt.pointer_range", 32]] * (is_small and is_amd(target))]
        for i, (_, is_small) in enumerate(pointers)
    }
    if is_amd(target):
        gpu = GPUTarget("hip", target, 64 if target.startswith("gfx9") else 32)
    else:
        gpu = GPUTarget("cuda", int(target.removeprefix("sm_")), 32)
    signature = dict(zip(kernel.arg_names, types, strict=True))
    parsed = triton.compiler.ASTSource(kernel, signature, {}, attributes)
    return triton.compile(parsed, gpu, compiler_options(warps, stages, is_amd(target)))


def _widths(widths: Iterable[int]) -> list[tuple[int, int]]:
    return sorted(Counter(widths).items(), reverse=True)


def _number(pattern: str, text: str) -> int:
    return sum(map(int, re.findall(pattern, text)))


def _on_nvidia(compiled: Any) -> Resources:
    import triton

    ptx = compiled.asm["ptx"]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compiled.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # The stack also holds the arrays that the code declares, such as those of libdevice's sine.
    spilled = max(_number(r"STACK:(\d+)", usage) - _number(r"__local_depot\d+\[(\d+)\]", ptx), 0)

    def accesses(kind: str) -> list[int]:
        found = re.findall(rf"\b{kind}\.global\S*?(?:\.v(\d))?\.[bsuf](\d+)\s", ptx)
        return [int(lanes or 1) * int(bits) // 8 for lanes, bits in found]

    copies = re.findall(r"cp\.async\.c[ag]\.shared\.global[^,]*,[^,]*, *(\w+)", ptx)
    return Resources(
        max(map(int, re.findall(r"REG:(\d+)", usage))),
        spilled,
        compiled.metadata.shared,
        sorted(set(re.findall(r"\b(?:mma\.sync|wgmma\.mma_async|tcgen05\.mma)[\w.]*", ptx))),
        _widths([*accesses("ld"), *(int(size, 0) for size in copies)]),
        _widths(accesses("st")),
    )


def _on_amd(compiled: Any) -> Resources:
    code = compiled.asm["amdgcn"]
    units = {"byte": 1, "short": 2, "dword": 4}

    def accesses(kind: str) -> list[tuple[int, int]]:
        pattern = rf"\b(?:global|buffer)_{kind}_(?:[us]?(byte|short|dword)(?:x(\d))?|[bui](\d+))"
        found = re.findall(pattern, code)
        return _widths(units[u] * int(n or 1) if u else int(bits) // 8 for u, n, bits in found)

    return Resources(
        _number(r"\.vgpr_count: *(\d+)", code),
        4 * _number(r"\.vgpr_spill_count: *(\d+)", code),
        compiled.metadata.shared,
        sorted(set(re.findall(r"\bv_(?:mfma|wmma)\w+", code))),
        accesses("load"),
        accesses("store"),
    )


if __name__ == "__main__":
    read = _on_amd if is_amd(sys.argv[1]) else _on_nvidia
    found = [read(_compile(sys.argv[1], *request)) for request in json.load(sys.stdin)]
    print("\n" + json.dumps(found))
