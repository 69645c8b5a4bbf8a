"""Exports an op with the command, links it into a C program, and calls that with arrays."""

import os
import platform
import re
import subprocess
from pathlib import Path

import numpy as np

from comparison import is_float
from native_build import COMMAND

OPS = Path(__file__).with_name("exported_ops.py")
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
FUNCTIONS = ("shapes", "forward", "gradients")


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def export(folder, op, *arguments, check=True):
    """With no tool on the PATH, as exporting needs none."""
    command = [COMMAND, "export", op, *arguments, "-o", folder]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PATH": ""})
    assert done.returncode == 0 or not check, done.stderr
    return done


def shape_of(array):
    return [np.array(array.shape, np.int64)] if array.ndim else []


def operand_words(operands, with_data=True):
    words = []
    for operand in operands:
        if isinstance(operand, np.ndarray):
            words += [operand] * with_data + shape_of(operand)
        else:
            words.append(np.array(operand))
    return words


def unwritten(shape, dtype):
    return np.full(shape, 77, dtype)


class Exported:
    def __init__(self, folder, op, *arguments, target=None):
        options = ["--target", target] if target else []
        self.notes = export(folder, op, *arguments, *options).stderr
        (self.header,) = folder.glob("*.h")
        self.name = self.header.stem
        self.archive = folder / f"lib{self.name}.a"
        text = self.header.read_text()
        self.statuses = {int(n): s for s, n in re.findall(r"OPWRIGHT_EXPORT_(\w+) +(\d+)", text)}
        prototypes = re.findall(rf"^int {self.name}_(\w+)\((.*?)\);", text, re.S | re.M)
        self.parameters = {name: listed.split(",") for name, listed in prototypes}
        self.environment = {}

        source, program = folder / "main.c", folder / "main"
        source.write_text(Path(__file__).with_name("caller.c").read_text() + self._call_in_c())
        compiler, self.command = "cc", [program]
        if target == "aarch64" and platform.machine() != target:
            compiler = "aarch64-linux-gnu-gcc"
            self.command = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]
            self.command.append(program)
        command = [compiler, "-std=c99", *STRICT, source, self.archive, "-lm", "-o", program]
        built = subprocess.run(command, capture_output=True, text=True)
        assert (built.returncode, built.stderr) == (0, "")

    def _call_in_c(self):
        def argument(position, parameter):
            is_value = parameter.endswith("_value")
            return f"*({parameter.split()[0]}*)a[{position}]" if is_value else f"a[{position}]"

        lines = [f'#include "{self.header.name}"']
        lines.append("static int64_t call(int64_t f, void** a, const char** message) {")
        lines.append("int status = -1;")
        for number, function in enumerate(FUNCTIONS):
            if function in self.parameters:
                listed = ", ".join(argument(*p) for p in enumerate(self.parameters[function]))
                lines.append(f"if (f == {number}) status = {self.name}_{function}({listed});")
        return "\n".join([*lines, f"*message = {self.name}_error();", "return status;", "}\n"])

    def call(self, function, words):
        """The arguments, as the call leaves them."""
        assert len(words) == len(self.parameters[function])
        request = np.array([FUNCTIONS.index(function), len(words)]).tobytes()
        request += b"".join(np.array(word.nbytes).tobytes() + word.tobytes() for word in words)
        environment = os.environ | self.environment
        reply = subprocess.check_output(self.command, input=request, env=environment, timeout=300)
        after, position = [], 8
        for word in words:
            after.append(np.frombuffer(reply, word.dtype, word.size, position).reshape(word.shape))
            position += word.nbytes
        if status := int.from_bytes(reply[:8], "little"):
            raise Refused(self.statuses[status], reply[position:].decode())
        return after

    def shapes(self, *operands):
        words = operand_words(operands, with_data=False)
        ranks = [int(p.split("[")[1][:-1]) for p in self.parameters["shapes"][len(words) :]]
        after = self.call("shapes", words + [unwritten(rank, np.int64) for rank in ranks])
        return [tuple(shape.tolist()) for shape in after[len(words) :]]

    def forward(self, operands, like):
        """`like` has arrays of the results' shapes and dtypes."""
        words, positions = operand_words(operands), []
        for result in like:
            positions.append(len(words))
            words += [unwritten(result.shape, result.dtype), *shape_of(result)]
        after = self.call("forward", words)
        return [after[position] for position in positions]

    def gradients(self, operands, cotangents, sources=None):
        sources = sources or [operand for operand in operands if is_float(operand)]
        words = operand_words([*operands, *cotangents])
        after = self.call("gradients", words + [unwritten(s.shape, s.dtype) for s in sources])
        return after[len(words) :]
