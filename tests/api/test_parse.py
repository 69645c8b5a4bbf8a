import contextlib
import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from opwright.lang import float32

X = np.array([1, 4, 9], np.float32)
TEXT = '''\
import opwright as ow
from opwright.lang import Tensor, float32, sqrt

SHIFT = 1

def helper(v):
    return sqrt(v) + SHIFT

@ow.op
def first(x: Tensor, n: int = 2, *, axes=(0, 1), dtype=float32) -> Tensor:
    """A root.

    And a shift.
    """
    return helper(x) * n

@ow.op
def second(x: Tensor) -> Tensor:
    return -first(x)
'''


def indented(text):
    return "".join(f"    {line}" for line in text.splitlines(True))


def test_the_ops_are_attributes_in_order():
    module = ow.parse(TEXT)
    assert list(module) == [module.first, module.second]
    assert repr(module) == "<opwright.Module of first, second>"
    with pytest.raises(AttributeError, match=r"no op `helper`.*first.*second"):
        _ = module.helper


def test_a_parsed_op_runs(run):
    module = ow.parse(TEXT)
    assert_array_equal(run(module.first, X, 3), [6, 9, 12])
    assert_array_equal(run(module.second, X), [-4, -6, -8])


def test_a_parsed_op_describes_itself():
    first = ow.parse(TEXT).first
    assert (first.__name__, first.__doc__) == ("first", "A root.\n\nAnd a shift.")
    assert first.source == TEXT
    parameters = inspect.signature(first).parameters
    assert [p.default for p in parameters.values()][1:] == [2, (0, 1), float32]
    assert parameters["axes"].kind is inspect.Parameter.KEYWORD_ONLY


@pytest.mark.parametrize(
    "text",
    [indented(TEXT), TEXT.replace("\n", "\r\n"), "\ufeff" + TEXT, TEXT.replace("    ", "\t")],
    ids=["indented", "crlf", "byte-order mark", "tabs"],
)
def test_other_forms_of_the_text(text):
    assert_array_equal(ow.parse(text).second(X), [-4, -6, -8])


@pytest.mark.parametrize("text", ["", "\n", "# nothing", "K = 1"])
def test_a_text_may_have_no_ops(text):
    assert list(ow.parse(text)) == []


def test_an_error_names_the_file_and_counts_the_indentation():
    op = ow.parse(indented(TEXT.replace("+ SHIFT", "+ SHIFTT")), "mine.py").first
    with pytest.raises(ow.CompileError, match=r"^mine\.py:7:26: .*SHIFTT") as raised:
        op(X)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.file, copy.line, copy.column, str(copy)) == ("mine.py", 7, 26, str(raised.value))


@pytest.mark.parametrize(
    "text", ["def f(:", "\0", "x = '\ud800'", "x = " + "(" * 100_000], ids=range(4)
)
def test_a_malformed_text(text):
    with pytest.raises(ow.CompileError, match=r"^<text>:1:"):
        ow.parse(text)


def test_every_truncation_compiles_or_is_refused_with_a_place():
    refused = 0
    for length in range(len(TEXT)):
        try:
            for op in ow.parse(TEXT[:length]):
                op.explain(X, wrt=())
        except (ow.CompileError, TypeError) as error:
            assert str(error).startswith("<text>:")
            refused += 1
    assert len(TEXT) // 2 < refused < len(TEXT)


def test_parsing_runs_no_python(tmp_path):
    marker = tmp_path / "marker"
    with contextlib.suppress(ow.CompileError):
        ow.parse(f"open({str(marker)!r}, 'w')\n{TEXT}").first(X)
    assert not marker.exists()


def test_only_a_str_is_a_text():
    with pytest.raises(TypeError, match="takes a str, not bytes"):
        ow.parse(TEXT.encode())
