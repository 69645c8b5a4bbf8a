"""Functions that were written for NumPy or Numba, with only the decorator added."""

import pickle

import numba
import numpy as np
import pytest
from numpy import linalg, tanh

import opwright as ow
from comparison import as_tuple
from workloads import numpy_style

CALLS = numpy_style.calls(is_small=True)


@pytest.mark.parametrize(
    "function", [f for f in CALLS if f is not numpy_style.page_rank], ids=lambda f: f.__name__
)
def test_a_function_gives_what_it_gave_undecorated(function, run):
    with np.errstate(over="ignore"):
        expected = as_tuple(function(*CALLS[function]))
    results = as_tuple(run(ow.op(function), *CALLS[function]))
    for ours, theirs in zip(results, expected, strict=True):
        # It divides float32 by int64, and in the language an integer never widens a float.
        is_narrower = function is numpy_style.kmeans_step and theirs.dtype == np.float64
        assert (ours.dtype, ours.shape) == (
            "float32" if is_narrower else theirs.dtype,
            theirs.shape,
        )
        np.testing.assert_allclose(ours, theirs, 2e-5, 2e-5)


def test_an_array_whose_size_may_change_from_step_to_step_is_refused():
    with pytest.raises(ow.CompileError, match="`rank` changes its shape"):
        ow.op(numpy_style.page_rank)(*CALLS[numpy_style.page_rank])


@numba.njit
def squashed(v):
    return tanh(v / linalg.norm(v))


def test_numbas_decorators_and_numpys_aliases_are_seen_through(rng, run):
    @ow.op
    @numba.njit(parallel=True)
    def rows(x: np.ndarray) -> np.ndarray:
        y = np.empty_like(x)
        for i in numba.prange(len(x)):
            y[i] = np.abs(squashed(x[i]))
        return y

    x = rng.normal(size=(3, 4))
    expected = abs(np.tanh(x / np.linalg.norm(x, axis=1, keepdims=True)))
    for op in (rows, pickle.loads(pickle.dumps(rows)), ow.parse(rows.source).rows):
        np.testing.assert_allclose(run(op, x), expected, 1e-12)


def svd(x):
    return np.linalg.svd(x)


def noise(x):
    return x + np.random.normal()


def joined(x):
    return np.r_[x, x]


def accumulated(x):
    return np.logaddexp.accumulate(x)


def submodule(x):
    return np.polynomial.polynomial.polyval(x, x)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (svd, "linalg.svd"),
        (noise, "random_normal"),
        (joined, "r_"),
        (accumulated, "accumulate"),
        (submodule, "np.polynomial.polynomial.polyval"),
    ],
)
def test_what_is_not_taken_is_named(function, words):
    with pytest.raises(ow.CompileError) as caught:
        ow.op(function)(np.ones(3))
    assert words in caught.value.cause


@pytest.mark.parametrize(
    "view",
    [
        "np.diag(y)",
        "np.ascontiguousarray(y)",
        'np.einsum("ij->ji", y)',
        "np.lib.stride_tricks.sliding_window_view(y, 1, 0)",
        "y.view(np.int64)",
    ],
)
def test_a_store_that_numpys_view_would_see_is_refused(view):
    body = f"y = x.copy()\n v = {view}\n y[0, 0] = 5\n return v"
    op = ow.parse(f"import numpy as np\nimport opwright as ow\n@ow.op\ndef f(x):\n {body}").f
    with pytest.raises(ow.CompileError, match=r"cannot store to `y`.*\.copy\(\)"):
        op(np.ones((2, 2)))


def test_a_parameter_with_no_annotation_takes_whatever_it_is_given(run):
    @ow.op
    def scaled(x, factor, mode="plain", shape=None):
        y = x * factor if mode == "plain" else -x * factor
        return y if shape is None else y.reshape(shape)

    x = np.arange(4, dtype=np.float32)
    for factor in (2, 0.5, np.float64(3), x, np.int64(2)):
        expected = x * (int(factor) if isinstance(factor, np.int64) else factor)
        np.testing.assert_array_equal(run(scaled, x, factor), expected, strict=True)
    np.testing.assert_array_equal(run(scaled, x, 1, "negated", (2, 2)), -x.reshape(2, 2))
