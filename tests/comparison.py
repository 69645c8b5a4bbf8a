"""Compares an op with an oracle, in value and gradient. It imports no framework."""

import inspect

import numpy as np

import opwright as ow
from opwright import _testing
from steps import leaves, nests

TOLERANCES = {np.dtype(np.float16): 2e-3, np.dtype(np.float32): 2e-5, np.dtype(np.float64): 1e-11}


def normal(rng, *shape, dtype=np.float32):
    return rng.normal(size=shape).astype(dtype)


def draw(rng, low, high, count):
    """`count` Python ints from `low` to `high`, both included."""
    return tuple(rng.integers(low, high + 1, count).tolist())


def random_shapes(seed, *ranks):
    """A shape of each rank, with at most some thousands of elements."""
    rng = np.random.default_rng(seed)
    return [draw(rng, 2, round(6000 ** (1 / max(rank, 2))) + 4, rank) for rank in ranks]


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple | list) else (results,)


def is_float(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def assert_close(actual, expected, label=""):
    """A float is held to its own size, so that a small one cannot hide behind a large one. Sums
    cancel, so one below the array's typical size, or below 0.1, is held to that."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape, label
    if not is_float(actual):
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    sizes = np.abs(np.where(np.isfinite(expected), expected, 0), dtype=np.float64)
    typical = np.quantile(sizes[sizes > 0], 0.75) if sizes.any() else 0
    scale = np.maximum(sizes, max(typical, np.clip(sizes.max(initial=0), 1e-2, 1e-1)))
    tolerance = TOLERANCES[actual.dtype]
    np.testing.assert_allclose(actual / scale, expected / scale, 0, tolerance, err_msg=label)


def assert_matches(op, differentiate, *arguments, **attributes):
    """Holds `op` to an oracle, which gets the positional arguments with every float as float64.

    `differentiate(arguments, cotangents)` gives the oracle's results, and for each argument its
    gradient, a list of them, or None for zero.
    """
    rng = np.random.default_rng(0)
    results, pullback = ow.vjp(op, *arguments, **attributes)
    results = as_tuple(results)
    cotangents = [normal(rng, *r.shape, dtype=r.dtype) if is_float(r) else None for r in results]
    gradients = pullback(*cotangents)
    expected, expected_gradients = differentiate(_widened(list(arguments)), _widened(cotangents))

    # A plain call saves nothing for a backward pass, so it is another kernel.
    for actual in (results, as_tuple(op(*arguments, **attributes))):
        for position, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
            assert_close(ours, theirs, f"result {position}")
    names = inspect.signature(op).parameters
    for name, argument, gradient in zip(names, arguments, expected_gradients, strict=False):
        if isinstance(argument, list) and argument:
            for triple in zip(gradients[name], gradient, argument, strict=True):
                _assert_gradient(name, *triple)
        elif is_float(argument):
            _assert_gradient(name, gradients[name], gradient, argument)


def assert_fast(op, *arguments, **attributes):
    """Every stage of the call and of its gradients is vectorised and threaded."""
    forward, backward = _testing.schedules(op, *arguments, **attributes)
    steps = [*forward, *backward]
    # A step with no loops computes one element.
    with_loops = [step for step in leaves(steps) if any(nest.extents for nest in step.nests)]
    assert with_loops and all(nest.lanes > 1 for nest in nests(with_loops)), steps
    assert all(step.is_parallel for step in with_loops), steps


def _assert_gradient(name, actual, expected, argument):
    assert actual.dtype == argument.dtype, name
    expected = np.zeros(argument.shape) if expected is None else expected
    assert_close(actual, expected, f"gradient of {name}")


def _widened(value):
    if isinstance(value, list):
        return [_widened(item) for item in value]
    return value.astype(np.float64) if is_float(value) else value
