"""Runs clang-tidy on those of the given files that it has not already found clean.

A clean result is remembered by all that decides it: the program, its settings, the compile command,
and the text of the file and of each header that it includes. With no record, every file is checked.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple


class Command(NamedTuple):
    folder: Path
    words: list[str]


def commands_in(build: Path) -> dict[Path, list[Command]]:
    commands: dict[Path, list[Command]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        output = words.index("-o")
        command = Command(Path(entry["directory"]), words[:output] + words[output + 2 :])
        commands.setdefault(Path(entry["file"]).resolve(), []).append(command)
    return commands


def units_of(sources: list[Path], commands: dict[Path, list[Command]]) -> list[Path]:
    """The sources, with those of a unity build replaced by the file that includes them."""
    including = {
        Path(name).resolve(): unit
        for unit in commands
        if unit.parent.name == "Unity"
        for name in re.findall(r'#include "(.*)"', unit.read_text())
    }
    return list(dict.fromkeys(including.get(source, source) for source in sources))


def files_read_by(command: Command) -> list[Path] | None:
    """The source and its headers, or None if it cannot be preprocessed."""
    done = subprocess.run(
        [*command.words, "-M"], cwd=command.folder, capture_output=True, text=True
    )
    if done.returncode != 0:
        return None
    names = re.findall(r"(?:\\.|[^\s\\])+", done.stdout.partition(": ")[2])
    return [command.folder / name.replace("\\ ", " ") for name in names]


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def inputs_of(source: Path, commands: list[Command]) -> list[Path] | None:
    """The files that decide the result, or None if they are not known."""
    inputs = [path for folder in source.parents if (path := folder / ".clang-tidy").exists()]
    for command in commands:
        files = files_read_by(command)
        if files is None:
            return None
        inputs += files
    return inputs if commands else None


def key_of(inputs: list[Path], commands: list[Command], version: str) -> str:
    """It leaves out the working folder's path, so that checkouts share their records."""
    parts = [version, *(word for command in commands for word in command.words)]
    parts += [f"{path} {digest_of(path)}" for path in inputs]
    return hashlib.sha256("\n".join(parts).replace(str(Path.cwd()), "").encode()).hexdigest()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", required=True, help="such as clang-tidy-22")
    parser.add_argument("--build", type=Path, required=True, help="has compile_commands.json")
    parser.add_argument("--records", type=Path, required=True, help="a folder for clean results")
    parser.add_argument("sources", type=Path, nargs="+")
    options = parser.parse_args()
    options.records.mkdir(parents=True, exist_ok=True)
    commands = commands_in(options.build)
    version = subprocess.check_output([options.program, "--version"], text=True)

    def check(source: Path) -> bool | None:
        """Whether the file is clean, or None if that was known."""
        inputs = inputs_of(source, commands.get(source, []))
        key = key_of(inputs, commands[source], version) if inputs else None
        if key and (options.records / key).exists():
            return None
        command = [options.program, "-p", options.build, "--quiet", source]
        if source.parent.name == "Unity":
            command.append("--checks=-bugprone-suspicious-include")
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode != 0:
            print(done.stdout, end="", flush=True)
            return False
        # A file that was edited meanwhile may have been checked in either form.
        if inputs and key and key == key_of(inputs, commands[source], version):
            (options.records / key).touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sources = [source.resolve() for source in options.sources]
        results = list(pool.map(check, units_of(sources, commands)))
    print(
        f"{results.count(True)} files are clean, {results.count(None)} were known to be, "
        f"and {results.count(False)} are not"
    )
    return int(False in results)


if __name__ == "__main__":
    sys.exit(main())
