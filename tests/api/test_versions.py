"""A framework that is too old gets the release needed, and is harmless until it is used."""

import runpy
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import opwright as ow
from opwright._versions import OLDEST, is_usable

ROOT = Path(__file__).parents[2]
TOO_OLD = {"jax": "0.6.2", "keras": "3.8.0", "tensorflow": "2.17.1", "torch": "2.6.0+cu124"}


@pytest.fixture
def run_beside_old_frameworks(run_script, tmp_path):
    """A script finds these modules first, as they lie beside it."""
    for framework, version in TOO_OLD.items():
        text = f"__version__ = {version!r}\nclass Tensor:\n    shape = ()\n"
        (tmp_path / f"{framework}.py").write_text(text)
    return run_script


def test_each_way_in_names_the_release_needed(run_beside_old_frameworks):
    printed = run_beside_old_frameworks("""
        import importlib, jax, keras, tensorflow, torch
        import numpy as np
        import opwright as ow

        def report(function, argument):
            try:
                function(argument)
            except ImportError as error:
                print(str(error).partition(";")[0])

        for framework in (jax, tensorflow, torch):
            report(ow.ops.reduce_variance, framework.Tensor())
        with ow.replace_matmul(np.matmul):
            for framework in (jax, tensorflow, torch):
                report(ow.ops.reduce_variance, framework.Tensor())
        for name in ("jax", "tensorflow", "torch", "keras"):
            report(importlib.import_module, f"opwright.{name}")
    """)
    *three, keras = [
        f"opwright needs {OLDEST[f][0]} {OLDEST[f][1]} or later, but this is {OLDEST[f][0]} "
        + TOO_OLD[f]
        for f in ("jax", "tensorflow", "torch", "keras")
    ]
    assert printed.splitlines() == [*three * 3, keras]


def test_numpy_and_hooks_work_beside_them(run_beside_old_frameworks):
    script = """
        import jax, keras, tensorflow, torch
        import numpy as np
        import opwright as ow

        a = np.ones((1, 3))
        with ow.replace_matmul(lambda a, b: 2 * a @ b):
            hooked = ow.ops.matmul(a, a.T)
        print(ow.ops.matmul(a, a.T), hooked)
    """
    assert run_beside_old_frameworks(script) == "[[3.]] [[6.]]"


@pytest.mark.parametrize(
    ("version", "older"),
    [
        ("1.13.1", True),
        ("2.6.9", True),
        ("2.7.0a0+git1234", False),
        ("2.7.0.dev20250101", False),
        ("2.10.0", False),
        ("unknown", False),
    ],
)
def test_releases_are_compared_by_their_numbers(version, older, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(__version__=version))
    assert is_usable("torch") != older


@pytest.mark.parametrize("framework", OLDEST)
def test_the_package_the_docs_and_the_tests_declare_the_same_release(framework):
    name, oldest = OLDEST[framework]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert project["project"]["optional-dependencies"][framework][0] == f"{framework}>={oldest}"
    pins = map(str, project["dependency-groups"]["oldest"])
    assert any(pin.startswith(f"{framework}=={oldest}.") for pin in pins)
    assert f"| {name} | {oldest} |" in (ROOT / "docs/versions.md").read_text()


MODERN_SOURCE = """
import opwright as ow
from opwright.lang import Tensor

@ow.op
def double(x: Tensor, *, mode: str = "a") -> Tensor:
    if len(x) != 2:
        raise ValueError(f"{"two" if mode == "a" else "2"} are needed, not {f"{len(x)}"}")
    return 2 * x
"""


def assert_doubles_a_pair(function):
    assert function(np.ones(2)).tolist() == [2, 2]
    with pytest.raises(ValueError, match="two are needed, not 3"):
        function(np.ones(3))


def test_a_text_may_hold_the_f_strings_of_a_later_python():
    assert_doubles_a_pair(ow.parse(MODERN_SOURCE).double)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="CPython must read the file too")
def test_a_function_may_hold_them(tmp_path):
    (tmp_path / "modern.py").write_text(MODERN_SOURCE)
    double = runpy.run_path(str(tmp_path / "modern.py"))["double"]
    assert_doubles_a_pair(double)
    assert_doubles_a_pair(double.reference)
