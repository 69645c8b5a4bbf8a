"""Installs the library, and builds the examples and the docs' programs against it elsewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from native_build import BUILD, ROOT


def output_of(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """It is moved after the installation, so that no path in it can be absolute."""
    first = tmp_path_factory.mktemp("installed") / "first"
    output_of(["cmake", "--install", BUILD, "--prefix", first])
    return first.rename(first.with_name("moved"))


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a script in an empty folder, with the paths set as for a prefix of the user's own."""
    libraries = next(prefix.rglob("libopwright.so")).parent
    environment = os.environ | dict(
        PATH=f"{prefix}/bin:{os.environ['PATH']}",
        PKG_CONFIG_PATH=f"{libraries}/pkgconfig",
        LD_LIBRARY_PATH=str(libraries),
    )
    return lambda script: output_of(["bash", "-ec", script], cwd=tmp_path, env=environment)


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.DOTALL | re.MULTILINE)


def test_nothing_of_python_s_is_installed(prefix):
    assert {entry.name for entry in prefix.iterdir()} <= {"bin", "include", "lib", "lib64"}


def test_it_configures_without_python(tmp_path):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Python", "Python3", "GTest")]
    output_of(["cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *absent])
    steps = output_of(["ninja", "-C", tmp_path, "-t", "commands"])
    assert "bin/opwright" in steps and "lib/libopwright.so.1" in steps
    assert not re.search(r"\bpython3|nanobind|/_core\b", steps)


def test_a_c_program_builds_with_pkg_config(shell, tmp_path):
    shutil.copy(ROOT / "examples/c/ranked_pool.c", tmp_path)
    printed = shell("cc ranked_pool.c $(pkg-config --cflags --libs opwright) && ./a.out")
    assert re.match(r"weights -?0.000 1.000 -?0.000", printed)


def test_a_cmake_project_builds_with_find_package(prefix, tmp_path):
    project = shutil.copytree(ROOT / "examples/cpp", tmp_path / "project")
    output_of(["cmake", "-G", "Ninja", "-B", "b", f"-DCMAKE_PREFIX_PATH={prefix}"], cwd=project)
    output_of(["cmake", "--build", "b"], cwd=project)
    assert float(output_of([project / "b/spirals"]).split()[-1]) > 0.95


@pytest.mark.parametrize(
    ("language", "compiler"), [("c", "cc -std=c99"), ("cpp", "c++ -std=c++20")], ids=["c", "cpp"]
)
def test_the_docs_program_prints_what_they_say(shell, tmp_path, language, compiler):
    (tmp_path / f"page.{language}").write_text(blocks(f"{language}.md", language)[0])
    flags = "-Wall -Wextra -Wpedantic -Werror $(pkg-config --cflags --libs opwright)"
    printed = shell(f"{compiler} page.{language} {flags} && ./a.out")
    assert printed == blocks(f"{language}.md", "text")[0]


def test_the_docs_commands_print_what_they_say(shell, tmp_path):
    (tmp_path / "pool.py").write_text("".join(blocks("command.md", "python")))
    output_of([sys.executable, "pool.py"], cwd=tmp_path)
    sessions = "".join(blocks("command.md", "console")).split("$ ")[1:]
    assert len(sessions) > 5
    for session in sessions:
        line, _, printed = session.partition("\n")
        assert shell(line) == printed, line
