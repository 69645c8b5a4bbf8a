"""Holds the structures that we declare for another project's ABI to that project's own header."""

import os
import subprocess

from native_build import ROOT


def assert_declared_alike(ours, namespace, theirs, structures, constants):
    """`structures` maps pairs of our type and theirs to pairs of members, as "ours=theirs"."""
    lines = [
        "#include <stddef.h>",
        "#include <stdint.h>",
        f'namespace theirs {{\n#include "{theirs}"\n}}',
        f'#include "{ours}"',
        f"namespace ours = {namespace};",
    ]
    for (mine, real), members in structures.items():
        mine, real = f"ours::{mine}", f"theirs::{real}"
        for a, _, b in (pair.partition("=") for pair in members.split()):
            b = b or a
            lines.append(f"static_assert(offsetof({mine}, {a}) == offsetof({real}, {b}));")
            lines.append(f"static_assert(sizeof({mine}{{}}.{a}) == sizeof({real}{{}}.{b}));")
    lines += [f"static_assert(long(ours::{a}) == long({b}));" for a, b in constants.items()]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{ROOT / folder}" for folder in ("src", "plugins")]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
