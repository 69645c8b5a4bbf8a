"""Runs the code in the docs, and holds the generated files to their sources."""

import doctest
import os
import platform
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import opwright as ow

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])


def script_of(page):
    """A page's python blocks as one script, with each line where it is on the page."""
    text, script = page.read_text(), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: page.name)
def test_the_python_blocks_run(page, tmp_path):
    """Each page has a process of its own, since not all frameworks can share one."""
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(script_of(page))
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the listings are for AVX2")
@pytest.mark.parametrize("name", ["architecture.md", "gpu-internals.md", "scans.md"])
def test_the_listings_are_real_dumps(name, tmp_path):
    page = ROOT / "docs" / name
    (tmp_path / "page.py").write_text(script_of(page))
    environment = os.environ | {"OPWRIGHT_DUMP": str(tmp_path), "OPWRIGHT_CPU": "avx2"}
    subprocess.run([sys.executable, tmp_path / "page.py"], env=environment, check=True)
    listings = re.findall(
        r"^```text (\S+)\n(.*?)\n```$", page.read_text(), re.DOTALL | re.MULTILINE
    )
    assert listings
    for ending, listing in listings:
        pattern = ".*?".join(re.escape(part.strip()) for part in listing.split("..."))
        dumps = [path.read_text() for path in tmp_path.glob(f"*-{ending}")]
        assert any(re.search(pattern, dump, re.DOTALL) for dump in dumps), ending


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", ow.ops.__all__)
def test_the_docstring_example_holds(name):
    docstring = getattr(ow.ops, name).__doc__
    example = doctest.DocTestParser().get_doctest(docstring, {"np": np, "ow": ow}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_op_reference_is_current():
    text = runpy.run_path(str(ROOT / "tools/write_op_reference.py"))["page_text"]()
    assert sorted(re.findall("^### (.*)", text, re.MULTILINE)) == sorted(ow.ops.__all__)
    assert text == (ROOT / "docs/ops.md").read_text(), "run tools/write_op_reference.py"


def test_the_numpy_table_is_current():
    text = runpy.run_path(str(ROOT / "tools/write_numpy_table.py"))["page_text"]()
    assert text == (ROOT / "docs/numpy.md").read_text(), "run tools/write_numpy_table.py"


def test_the_sobol_table_is_current():
    text = runpy.run_path(str(ROOT / "tools/write_sobol_table.py"))["table_text"]()
    is_current = text == (ROOT / "ops/_sobol_table.py").read_text()
    assert is_current, "run tools/write_sobol_table.py"
