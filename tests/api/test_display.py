"""What a notebook shows of an op and of an explanation."""

import pickle
from xml.etree import ElementTree

import numpy as np

import opwright as ow
from opwright._display import Explanation

HOSTILE = "</pre><script>alert(1)</script>&amp;"
TEXT = f"""
import opwright as ow
from opwright.lang import Tensor

def twice(x):
    return x + x

@ow.op
def größe(x: Tensor, *, note: str = '{HOSTILE}') -> Tensor:
    '{HOSTILE}'
    return twice(x) * (x < 1)  # {HOSTILE}
"""


def texts_of(value):
    """Of each block of code. The markup must be well formed, and have only our elements."""
    root = ElementTree.fromstring(value._repr_html_().replace(" open ", " "))
    assert {node.tag for node in root.iter()} <= {"details", "div", "pre", "span", "summary"}
    return ["".join(block.itertext()) for block in root.iter("pre")]


def test_an_op_shows_its_function_and_its_whole_text():
    op = ow.parse(TEXT).größe
    function, whole = texts_of(op)
    assert function.startswith("def größe(") and function in TEXT and "def twice" not in function
    assert whole == op.source


def test_an_op_with_no_source_shows_its_signature():
    signature, doc = texts_of(ow.adjoint(ow.parse(TEXT).größe))
    assert "cotangents" in signature and HOSTILE in signature and "backward pass" in doc


def test_an_op_that_is_refused_still_displays():
    table = np.ones(3)

    @ow.op
    def lookup(i):
        return table[i]

    assert texts_of(lookup)[0] == "lookup(i)"


def test_an_explanation_is_a_str_with_a_section_for_each_pass():
    text = ow.parse(TEXT, "<img src=x>.py").größe.explain(np.ones(99))
    forward, backward = texts_of(text)
    assert isinstance(text, str) and "<img src=x>.py" in forward
    assert text == f"forward\n{forward}\nbackward\n{backward}\n"
    assert type(pickle.loads(pickle.dumps(text))) is str


def test_warnings_stand_out_wherever_they_are():
    html = Explanation("forward\n  stage y\n  warning: one\nwarning: two\n")._repr_html_()
    spans = ElementTree.fromstring(html.replace(" open ", " ")).iter("span")
    marked = [span.text.strip() for span in spans if "background" in span.get("style")]
    assert marked == ["warning: one", "warning: two"]
