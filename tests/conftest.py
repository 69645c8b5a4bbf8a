import os
import subprocess
import sys
import textwrap
import zlib

import numpy as np
import pytest

import opwright as ow

pytest.register_assert_rewrite("comparison")

# No test touches the user's kernels, or compiles less because of an earlier run.
os.environ["OPWRIGHT_CACHE_DIR"] = ""


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so its values do not depend on which other tests run."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(params=["compiled", "reference"])
def run(request):
    """`run(op, ...)` calls the op. A test that takes it runs once compiled and once in CPython."""

    def call(op, /, *tensors, **attributes):
        return (op if request.param == "compiled" else op.reference)(*tensors, **attributes)

    return call


@pytest.fixture
def run_script(tmp_path):
    """Runs a script in a fresh interpreter, which must succeed, and returns what it printed."""

    def run_script(text):
        path = tmp_path / "script.py"
        path.write_text(textwrap.dedent(text))
        done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run_script


@pytest.fixture(autouse=True)
def _restore_thread_count():
    before = ow.get_num_threads()
    yield
    ow.set_num_threads(before)
