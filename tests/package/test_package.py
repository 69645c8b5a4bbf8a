"""Installs opwright as a user would, into new environments. `./dev test package` runs these.

Each installation compiles the extension again, and all else too unless ccache holds it.
"""

import os
import re
import subprocess
import sys
import venv
import zipfile

import pytest

import opwright as ow
from native_build import ROOT

# A new environment must find nothing of this checkout's.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def output_of(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def for_building(folder):
    """ccache serves a build from ./dev's if its paths are relative, and are the same."""
    folder = str(folder)
    return ENVIRONMENT | dict(TMPDIR=folder, CCACHE_BASEDIR=folder, SKBUILD_BUILD_DIR="build")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """It is built from the sdist, so that must be whole."""
    folder = tmp_path_factory.mktemp("dist")
    output_of([sys.executable, "-m", "build", "-o", folder, ROOT], env=for_building(folder))
    return next(folder.glob("*.whl"))


def assert_installs_and_works(requirement, folder):
    venv.create(folder / "venv", with_pip=True)
    scripts = folder / "venv/bin"
    output_of([scripts / "pip", "install", requirement], cwd=folder, env=for_building(folder))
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


def test_the_wheel_holds_the_package_and_one_compiler(wheel):
    with zipfile.ZipFile(wheel) as archive:
        sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
        metadata = archive.read(f"opwright-{ow.__version__}.dist-info/METADATA").decode()
    for source, folder in [("python/opwright", "opwright"), ("ops", "opwright/ops")]:
        for path in (ROOT / source).rglob("*.py"):
            assert f"{folder}/{path.relative_to(ROOT / source)}" in sizes
    assert {"opwright/py.typed", "opwright/_core.pyi"} <= sizes.keys()
    assert all(name.startswith(("opwright/", "opwright-")) for name in sizes)
    assert sum(size > 5_000_000 for size in sizes.values()) == 1
    assert re.findall("Provides-Extra: (.*)", metadata) == ["jax", "keras", "tensorflow", "torch"]


def test_it_installs_from_the_wheel(wheel, tmp_path):
    assert_installs_and_works(wheel, tmp_path)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_it_installs_from_a_git_url(tmp_path):
    """This installs the last commit."""
    assert_installs_and_works(f"git+{ROOT.as_uri()}", tmp_path)
