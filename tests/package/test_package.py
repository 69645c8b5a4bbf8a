"""Installs opwright as a user would, into new environments.

`./dev test package` builds the wheels, and runs these with the Pythons to try them on.
"""

import os
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import opwright as ow
from native_build import ROOT

# A new environment must find nothing of this checkout's.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
PYTHONS = os.environ.get("OPWRIGHT_PYTHONS", sys.executable).splitlines()
DIST = Path(os.environ.get("OPWRIGHT_DIST", ROOT / "dist"))


def output_of(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def for_building(folder):
    """ccache serves a build from ./dev's if its paths are relative, and are the same. So must be
    the compiler's name, which scikit-build-core would take from Python's own build."""
    folder = str(folder)
    paths = dict(TMPDIR=folder, CCACHE_BASEDIR=folder, SKBUILD_BUILD_DIR="build")
    return {"CXX": "c++"} | ENVIRONMENT | paths


def assert_installs_and_works(python, options, folder):
    """It runs with only its environment on the path, and so with no compiler."""
    output_of([python, "-m", "venv", folder / "venv"], env=ENVIRONMENT)
    scripts = folder / "venv/bin"
    output_of([scripts / "pip", "install", *options], cwd=folder, env=for_building(folder))
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (folder / "example.py").write_text(example + "print(ow.stats().compilations, ow.__file__)\n")

    def run(line):
        bare = {"PATH": str(scripts), "HOME": str(folder)}
        return output_of(line.split(), cwd=folder, env=bare).split()

    *_, compilations, package = run("python example.py")
    assert int(compilations) > 0 and package.startswith(str(folder))
    assert run("opwright --version") == ["opwright", ow.__version__]
    assert run("opwright check matmul float32[2,3] float32[3,5]") == ["float32[2,5]"]
    assert run("opwright export lbeta float32[9,9]") == ["lbeta.h", "liblbeta.a"]
    extension = next(folder.glob("venv/lib/*/site-packages/opwright/_core*.so"))
    assert not re.search("LLVM|fmt|zstd|z3|tinfo|xml", output_of(["ldd", extension]))
    return run


def wheel_for(tags):
    return DIST / f"opwright-{ow.__version__}-{tags}-manylinux_2_28_{platform.machine()}.whl"


@pytest.mark.parametrize("tags", ["cp311-cp311", "cp312-abi3"])
def test_a_wheel_holds_the_package_and_one_compiler(tags, tmp_path):
    wheel = wheel_for(tags)
    with zipfile.ZipFile(wheel) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        metadata = archive.read(f"opwright-{ow.__version__}.dist-info/METADATA").decode()
        (extension,) = [archive.extract(name, tmp_path) for name in sizes if ".so" in name]
    for source, folder in [("python/opwright", "opwright"), ("ops", "opwright/ops")]:
        for path in (ROOT / source).rglob("*.py"):
            assert f"{folder}/{path.relative_to(ROOT / source)}" in sizes
    assert {"opwright/py.typed", "opwright/_core.pyi"} <= sizes.keys()
    assert all(name.startswith(("opwright/", "opwright-")) for name in sizes)
    assert sum(size > 5_000_000 for size in sizes.values()) == 1
    assert re.findall("Provides-Extra: (.*)", metadata) == ["jax", "keras", "tensorflow", "torch"]
    dynamic = output_of(["readelf", "--dynamic", "--version-info", extension])
    assert not re.search(r"RPATH|RUNPATH|libstdc\+\+|libz", dynamic)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 28


@pytest.mark.parametrize("python", PYTHONS, ids=lambda path: path.replace("/", "_")[-30:])
def test_it_installs_from_a_wheel(python, tmp_path):
    is_oldest = output_of([python, "--version"]).startswith("Python 3.11.")
    wheel = wheel_for("cp311-cp311" if is_oldest else "cp312-abi3")
    run = assert_installs_and_works(python, ["--only-binary=:all:", wheel], tmp_path)
    assert run("opwright export lbeta float32[9,9] --target aarch64") == ["lbeta.h", "liblbeta.a"]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_it_installs_from_a_git_url(tmp_path):
    """This installs the last commit."""
    assert_installs_and_works(sys.executable, [f"git+{ROOT.as_uri()}"], tmp_path)
