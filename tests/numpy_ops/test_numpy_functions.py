"""Each function against NumPy itself, in value, dtype and shape, and its gradient against NumPy's
differences. Most calls are interpreted after the compiler's passes, which saves time."""

import ast
import functools
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import opwright as ow
from comparison import as_tuple, is_float
from numpy_calls import CALLS
from opwright import _core
from opwright.ops import _numpy
from sampling import quick_every

FLOATS = ["float32", "float64", "float16"]
INTEGERS = ["int64", "int32", "uint8", "int8", "int16", "uint16", "uint32", "uint64"]
NAMES = {"a", "b", "v", "w", "u", "m", "m2", "t", "x", "y", "p", "q", "ids", "bins"}
NAMES |= {"axis", "k", "n", "s"}
TOLERANCES = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-12}
# NumPy's own results are accidents there: BLAS may skip a zero that meets an infinity.
FINITE_ONLY = "dot|interp"
# At an empty array these raise, where NumPy may not, or keep the dtype, where NumPy does not.
FILLED_ONLY = "median|take|quantile|percentile|polyval|bincount.*v"
INTERPRETED = _core.Engine.TRANSFORMED_INTERPRETER


class Call:
    def __init__(self, text):
        self.text = text
        *statements, result = text.split(" $ ")
        body = "\n    ".join([*statements, f"return {result}"])
        used = {n.id for n in ast.walk(ast.parse(f"def f():\n    {body}")) if type(n) is ast.Name}
        self.names = sorted(used & NAMES)
        function = f"def f({', '.join(self.names)}):\n    {body}"
        self.op = ow.parse(f"import numpy as np\nimport opwright as ow\n@ow.op\n{function}\n").f
        namespace = {"np": np}
        exec(function, namespace)
        self.function = namespace["f"]

    def by_numpy(self, arguments):
        """None if NumPy raises."""
        try:
            with np.errstate(all="ignore"):
                return [np.asarray(result) for result in as_tuple(self.function(*arguments))]
        except (TypeError, ValueError, IndexError, ArithmeticError):
            return None


call_of = functools.cache(Call)


def elements(dtype, is_finite):
    """Floats whose sums are exact, with the special ones; integers whose products wrap."""
    if dtype in FLOATS:
        special = st.sampled_from([-0.0] if is_finite else [-0.0, np.inf, -np.inf, np.nan])
        return st.one_of(*[st.integers(-16, 16).map(lambda n: n / 4)] * 5, special)
    if dtype == "bool":
        return st.booleans()
    return st.integers(0 if dtype.startswith("u") else -100, 100) | st.integers(0, 3)


@st.composite
def arguments_for(draw, call):
    least = 1 if re.search(FILLED_ONLY, call.text) else 0
    size = st.sampled_from([2, 3, 4, 1, 5, least])
    length, inner = draw(size), draw(size)
    shapes = arrays.mutually_broadcastable_shapes(
        num_shapes=2, max_dims=3, min_side=least, max_side=4
    )
    first, second = draw(shapes).input_shapes

    def array(shape, dtypes=(*FLOATS, *INTEGERS, "bool")):
        dtype = draw(st.sampled_from(dtypes))
        values = elements(dtype, re.search(FINITE_ONLY, call.text))
        return draw(arrays.arrays(dtype, shape, elements=values, fill=st.nothing()))

    def indices(shape, low, high):
        return draw(arrays.arrays("int64", shape, elements=st.integers(low, max(low, high))))

    makers = {
        **dict.fromkeys("vu", lambda: array(length)),
        "a": lambda: array(first),
        "b": lambda: array(second),
        "x": lambda: array(first, FLOATS),
        "y": lambda: array(second, FLOATS),
        "p": lambda: array(first, INTEGERS),
        "q": lambda: array(second, INTEGERS),
        "w": lambda: array(draw(size)),
        "m": lambda: array((draw(size), inner)),
        "m2": lambda: array((inner, draw(size))),
        "t": lambda: array((draw(size), draw(size), draw(size))),
        "ids": lambda: indices(draw(size), -length, length - 1),
        "bins": lambda: indices(length, 0, 4),
        "axis": lambda: draw(st.integers(-2, 1)),
        "k": lambda: draw(st.integers(-3, 3)),
        "n": lambda: draw(size),
        "s": lambda: draw(st.integers(-8, 8)) / 4,
    }
    return [makers[name]() for name in call.names]


def assert_same(actual, expected):
    for ours, theirs in zip(as_tuple(actual), expected, strict=True):
        np.testing.assert_equal((ours.dtype, ours.shape), (theirs.dtype, theirs.shape))
        if not is_float(ours):
            np.testing.assert_array_equal(ours, theirs)
            continue
        tolerance = TOLERANCES[ours.dtype.name]
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), tolerance, tolerance)


def check_against_numpy(call, run, examples):
    compared = []

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    @given(arguments_for(call))
    def check(arguments):
        expected = call.by_numpy(arguments)
        if expected is not None:
            compared.append(arguments)
            assert_same(run(*arguments), expected)

    check()
    assert compared


pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("examples", [6, pytest.param(100, marks=pytest.mark.soak)])
@pytest.mark.parametrize("text", CALLS)
def test_a_call_gives_what_numpy_gives(text, examples):
    call = call_of(text)
    check_against_numpy(call, lambda *x: call.op._operator.call(x, {}, INTERPRETED)[0], examples)


@pytest.mark.parametrize("text", quick_every(12, CALLS))
def test_a_compiled_call_gives_what_numpy_gives(text):
    check_against_numpy(call_of(text), call_of(text).op, 6)


@pytest.mark.parametrize("text", quick_every(6, CALLS, 1))
def test_the_reference_gives_what_numpy_gives(text):
    check_against_numpy(call_of(text), call_of(text).op.reference, 6)


def smooth_arguments(rng, names, low):
    """Floats with no ties, between `low` and `low + 1`."""
    shapes = {"v": 5, "u": 5, "w": 3, "m": (3, 4), "m2": (4, 2), "t": (2, 3, 4), "b": 3, "y": 3}
    fixed = {"axis": -1, "k": 1, "n": 3, "s": 0.75, "p": np.arange(6).reshape(2, 3)}
    fixed |= {"q": np.arange(3), "ids": np.array([0, -1, 0]), "bins": np.array([1, 0, 1, 4, 2])}
    return [fixed[n] if n in fixed else low + rng.random(shapes.get(n, (2, 3))) for n in names]


def differentiable_calls():
    for text in CALLS:
        call, rng = call_of(text), np.random.default_rng(0)
        arguments = smooth_arguments(rng, call.names, 1.0 if "cosh" in text else 0.0)
        results = call.by_numpy(arguments) or []
        if any(map(is_float, arguments)) and any(result.dtype == float for result in results):
            yield text


@pytest.mark.parametrize("text", quick_every(6, list(differentiable_calls()), 2))
def test_a_gradient_is_the_slope_of_numpys_function(text, rng):
    call, step = call_of(text), 1e-6
    arguments = smooth_arguments(rng, call.names, 1.0 if "cosh" in text else 0.0)
    results, pullback = ow.vjp(call.op, *arguments)
    weights = [rng.normal(size=r.shape) if is_float(r) else None for r in as_tuple(results)]
    gradients = pullback(*weights)
    for i, name in enumerate(call.names):
        if not is_float(arguments[i]):
            continue
        direction = rng.normal(size=arguments[i].shape)
        ahead, behind = (
            call.by_numpy([*arguments[:i], arguments[i] + d * direction, *arguments[i + 1 :]])
            for d in (step, -step)
        )
        parts = zip(ahead, behind, weights, strict=True)
        slope = sum(((a - b) * w).sum() for a, b, w in parts if w is not None) / (2 * step)
        assert (gradients[name] * direction).sum() == pytest.approx(slope, 1e-5, 1e-6)


def test_every_name_has_a_call():
    spelled = " ".join(CALLS)
    for key in vars(_numpy):
        name = key.replace("__", ".")
        pattern = rf"(?<!np){name[7:]}\(" if name.startswith("ndarray.") else rf"np\.{name}\b"
        assert key.startswith("_") or re.search(pattern.replace(").", r")\."), spelled), name
