"""`@ow.op` finds a function's text, and everything that the text uses."""

import functools
import importlib.util
import inspect
import linecache
import math
import subprocess
import sys
import textwrap
import typing

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
import opwright.lang as language
from opwright.lang import Tensor, zeros
from opwright.lang import sqrt as root
from sample_ops import affine

X = np.array([1, 4, 9], np.float32)
GAIN = 3
TAPS = (0.5, -1.0)
HEADER = "import opwright as ow\nfrom opwright.lang import Tensor\n"


def amplify(v, gain=GAIN):
    return v * gain


@ow.op
def amplified(x: Tensor) -> Tensor:
    return defined_below(amplify(x))


def defined_below(v):
    return v + TAPS[1]


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Saves a module, as text or bytes, and imports it afresh."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(name, text):
        path = tmp_path / f"{name}.py"
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, name, module)
        spec.loader.exec_module(module)
        return module

    return load


def assert_gives(op, expected, *arguments):
    """So does its reference, and so does its source, parsed alone."""
    restored = getattr(ow.parse(op.source), op.__name__)
    for function in (op, op.reference, restored, restored.reference):
        assert_allclose(function(*arguments or [X]), expected, rtol=1e-6)


def test_an_op_looks_like_its_function():
    assert isinstance(affine, ow.Op)
    assert (affine.__name__, affine.__doc__) == ("affine", "Scales, and then shifts.")
    assert list(inspect.signature(affine).parameters) == ["x", "bias", "scale", "negate"]
    assert repr(affine) == "<opwright.Op affine>"


def test_helpers_and_constants_before_and_after():
    assert_gives(amplified, 3 * X - 1)


def test_the_source_holds_only_what_is_used():
    assert "def amplify" in amplified.source and "TAPS = (0.5, -1.0)" in amplified.source
    assert "numpy" not in amplified.source and "HEADER" not in amplified.source


def test_a_closure_keeps_its_own_values():
    def power(n, finish):
        @ow.op
        def raised(x: Tensor) -> Tensor:
            return finish(x**n)

        return raised

    square, cube = power(2, lambda v: v + 1), power(3, amplify)
    assert_gives(square, X**2 + 1)
    assert_gives(cube, 3 * X**3)


def test_names_may_be_imported_in_any_way():
    @ow.op
    def mixed(x: language.Tensor) -> "Tensor":
        return root(x) + language.log(x) + ow.lang.exp(-x) * math.pi + np.pi

    assert_gives(mixed, np.sqrt(X) + np.log(X) + np.exp(-X) * np.pi + np.pi)


def test_annotations_may_come_from_typing():
    @ow.op
    def added(xs: typing.List[Tensor], bias: typing.Optional[Tensor] = None):  # noqa: UP006, UP045
        return sum(xs) if bias is None else sum(xs) + bias

    assert_gives(added, 2 * X, [X, X])
    assert_gives(added, 3 * X, [X, X], X)


def test_numpy_dtypes_and_scalars_are_constants():
    half = np.float64(0.5)

    @ow.op
    def halves(x: Tensor) -> Tensor:
        return zeros(x.shape, np.float64) + half

    assert halves(X).dtype == np.float64
    assert_gives(halves, [0.5] * 3)


def test_a_local_name_does_not_capture_an_import():
    @ow.op
    def roots(x: Tensor) -> Tensor:
        sqrt = 2
        return root(x) * sqrt

    assert_gives(roots, [2, 4, 6])


def test_an_op_calls_an_op_a_parsed_op_and_the_library():
    parsed = ow.parse(HEADER + "@ow.op\ndef twice(x: Tensor):\n    return x + x").twice

    @ow.op
    def caller(x: Tensor) -> Tensor:
        return affine(parsed(x), negate=True) + ow.ops.reduce_euclidean_norm(x)

    assert_gives(caller, -4 * X + np.linalg.norm(X))
    assert "def reduce_euclidean_norm" not in caller.source


def test_helpers_of_one_name_from_two_files(load):
    first = load("first_helpers", "K = 10\ndef step(v):\n    return v + K")
    second = load("second_helpers", "K = 2\ndef step(v):\n    return v * K")

    @ow.op
    def both(x: Tensor) -> Tensor:
        return second.step(first.step(x))

    assert_gives(both, (X + 10) * 2)


def test_an_edited_helper_gives_the_new_result(load):
    main = HEADER + "from edited import step\n@ow.op\ndef f(x: Tensor):\n    return step(x)"
    for amount in (1, 20):
        load("edited", f"def step(v):\n    return v + {amount}")
        assert_gives(load("edited_main", main).f, X + amount)


SAVED = HEADER + "@ow.op\ndef f(x: Tensor):\n    y = x + 1\n    return y * 2\n"
SAVED_FORMS = {
    "crlf": SAVED.replace("\n", "\r\n").encode(),
    "byte-order mark": SAVED.encode("utf-8-sig"),
    "tabs": SAVED.replace("    ", "\t").encode(),
    "non-ASCII": SAVED.replace(" y", " größe").replace("+ 1", "+ 1  # 一").encode(),
    "latin-1": ("# coding: latin-1\n" + SAVED.replace(" y", " größe")).encode("latin-1"),
    "cr": SAVED.replace("\n", "\r").encode(),
    "shift-jis": ("# coding: shift_jis\n" + SAVED.replace("+ 1", "+ 1  # 表")).encode("shift_jis"),
    "trailing blanks": SAVED.replace("\n", " \t\n  \n").encode(),
    "separators in a comment": SAVED.replace("+ 1", "+ 1  # \f \x85 \u2028 no line ends").encode(),
    "two spellings of a name": SAVED.replace("y =", "\xe9 =").replace("y *", "e\u0301 *").encode(),
    "backslash": SAVED.replace("x + 1", "x + \\\n1").encode(),
    "brackets": SAVED.replace("x + 1", "(x +  # one\n\n1)").encode(),
    "no final newline": SAVED.rstrip().encode(),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_files_as_people_save_them(load, form):
    assert_gives(load("saved", SAVED_FORMS[form]).f, (X + 1) * 2)


def test_a_file_name_with_spaces_and_accents_is_in_the_error(load):
    module = load("mes opérations {1} 100%", SAVED.replace("x + 1", "x[7]"))
    with pytest.raises(IndexError) as raised:
        module.f(X)
    assert str(raised.value).startswith(f"{module.__file__}:5:9: index 7")


def test_a_greek_attribute_is_found_as_python_spells_it(load):
    micro, mu = "\xb5", "\u03bc"
    text = f"@ow.op\ndef f(x: Tensor, *, {micro}=0):\n    return x - {micro}"
    assert_array_equal(load("greek", HEADER + text).f(X, **{mu: 1}), X - 1)


def test_a_notebook_cell_that_is_run_twice(monkeypatch):
    namespace = {}
    for amount in (1, 2):
        text, name = SAVED.replace("+ 1", f"+ {amount}"), f"<ipython-input-{amount}>"
        monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
        exec(compile(text, name, "exec"), namespace)
        assert_gives(namespace["f"], (X + amount) * 2)


def test_with_no_source_the_error_names_parse():
    done = subprocess.run([sys.executable], input=SAVED, capture_output=True, text=True)
    assert "CompileError" in done.stderr and "ow.parse" in done.stderr


def test_an_error_is_placed_in_the_helpers_own_file(load):
    helpers = load(
        "faulty",
        """
        import opwright.lang as a_long_name

        class Helpers:
            def step(v):
                return a_long_name.exp(v) + missing
        """,
    )

    @ow.op
    def caller(x: Tensor) -> Tensor:
        return helpers.Helpers.step(x)

    with pytest.raises(ow.CompileError, match="missing") as raised:
        caller(X)
    error = raised.value
    assert (error.file, error.line, error.column) == (helpers.__file__, 6, 37)
    assert str(error).startswith(f"{helpers.__file__}:6:37: {error.cause}")
    assert str(error).endswith("^~~~~~~")


@pytest.mark.parametrize(
    ("outside", "advice"),
    [
        (X, "pass it as an argument"),
        (functools.reduce, "opwright.lang"),
        (object(), "a constant is"),
    ],
    ids=["array", "function", "object"],
)
def test_what_an_op_cannot_take_from_outside(outside, advice):
    @ow.op
    def uses(x: Tensor) -> Tensor:
        return x + outside

    with pytest.raises(ow.CompileError, match=advice) as raised:
        uses(X)
    assert raised.value.file == __file__
    assert "x + outside" in linecache.getline(__file__, raised.value.line)


@pytest.mark.parametrize("value", [3, lambda x: x, abs, functools.partial(amplify, 1), Tensor])
def test_only_a_def_makes_an_op(value):
    with pytest.raises(TypeError, match="defined with `def`"):
        ow.op(value)


def test_constants_are_read_at_each_call():
    amount = 1

    @ow.op
    def shifted(x: Tensor) -> Tensor:
        return x + amount

    amount = 2
    assert_array_equal(shifted(X), X + 2)
    amount = 3
    assert_array_equal(shifted(X[None]), X[None] + 3)
