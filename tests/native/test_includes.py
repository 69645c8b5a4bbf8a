"""The build keeps the layers in order. This does the same for the headers within them."""

import graphlib
import re
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src"


def test_no_headers_include_each_other_in_a_circle():
    includes = {
        str(header.relative_to(SOURCES)): re.findall(r'^#include "(.+)"', header.read_text(), re.M)
        for header in SOURCES.rglob("*.h")
    }
    assert "ir/stage.h" in includes["ir/program.h"]
    graphlib.TopologicalSorter(includes).prepare()  # Its error names the circle.
