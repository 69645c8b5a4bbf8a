"""The error of the compiled elementary functions, in units in the last place, against mpmath."""

import functools

import mpmath
import numpy as np
import pytest
from scipy import special

import opwright as ow

# The exact function, and the most ulps by which ours may miss it.
FUNCTIONS = {
    "exp": (mpmath.exp, 1.5),
    "expm1": (mpmath.expm1, 3),
    "log": (mpmath.log, 1.5),
    "log1p": (mpmath.log1p, 1.5),
    "tanh": (mpmath.tanh, 3),
    "sigmoid": (mpmath.sigmoid, 3),
    "erf": (mpmath.erf, 1.5),
    "sin": (mpmath.sin, 3),
    "cos": (mpmath.cos, 3),
    "tan": (mpmath.tan, 3),
    "asin": (mpmath.asin, 3),
    "acos": (mpmath.acos, 3),
    "atan": (mpmath.atan, 3),
    "sinh": (mpmath.sinh, 3),
    "cosh": (mpmath.cosh, 3),
    "asinh": (mpmath.asinh, 2),
    "acosh": (mpmath.acosh, 2),
    "atanh": (mpmath.atanh, 2),
    "log10": (mpmath.log10, 2),
    "erfc": (mpmath.erfc, 5),
    "log2": (lambda x: mpmath.log(x, 2), 2),
    "exp2": (lambda x: 2**x, 1.5),
}

inf, nan = np.inf, np.nan
EDGES = [0.0, -0.0, inf, -inf, nan]
AT_EDGES = {
    "exp": [1.0, 1.0, inf, 0.0, nan],
    "expm1": [0.0, -0.0, inf, -1.0, nan],
    "log": [-inf, -inf, inf, nan, nan],
    "log1p": [0.0, -0.0, inf, nan, nan],
    "tanh": [0.0, -0.0, 1.0, -1.0, nan],
    "sigmoid": [0.5, 0.5, 1.0, 0.0, nan],
    "erf": [0.0, -0.0, 1.0, -1.0, nan],
    "sin": [0.0, -0.0, nan, nan, nan],
    "cos": [1.0, 1.0, nan, nan, nan],
}
with np.errstate(all="ignore"):
    for name in FUNCTIONS.keys() - AT_EDGES.keys():
        AT_EDGES[name] = getattr(special if name == "erfc" else np, name)(EDGES).tolist()

pytestmark = [
    pytest.mark.parametrize("dtype", [np.float32, np.float64]),
    pytest.mark.parametrize("name", FUNCTIONS),
]


@functools.cache
def compiled(name):
    return ow.parse(f"""
import opwright as ow
from opwright.lang import Tensor, {name}

@ow.op
def apply(x: Tensor) -> Tensor:
    return {name}(x)
""").apply


def samples(dtype, count=300):
    """Every magnitude, and more densely the places where an algorithm changes or cancels."""
    rng = np.random.default_rng(0)
    info = np.finfo(dtype)
    overflow, underflow = np.log(info.max), np.log(info.smallest_subnormal)
    magnitudes = [
        np.ldexp(rng.uniform(0.5, 1, count), rng.integers(info.minexp, info.maxexp, count)),
        np.ldexp(rng.uniform(0.5, 1, count), rng.integers(-60, 30, count)),
        rng.uniform(0, 2, count),
        rng.uniform(0, 20, count),
        rng.uniform(0, 2 - underflow, count),
        rng.uniform(0, 1, 30) * info.tiny,
        rng.integers(1, 1 << 24, count) * (np.pi / 2),
        [info.max, info.smallest_subnormal, 1, 1 - info.epsneg, 1 + info.eps],
        [overflow, np.nextafter(overflow, 0), -underflow, 2**24],
    ]
    x = np.concatenate(magnitudes).astype(dtype)
    return np.concatenate([x, -x])


def error_in_ulps(name, x, result):
    info = np.finfo(x.dtype)
    # Far past where these saturate, mpmath would work out numbers with a vast exponent.
    saturates = name in ("exp", "exp2", "expm1", "tanh", "sigmoid", "erf", "erfc", "sinh", "cosh")
    bounded = np.clip(x, -2000, 2000) if saturates else x
    exact = FUNCTIONS[name][0](mpmath.mpf(float(bounded)))
    if isinstance(exact, mpmath.mpc):
        return 0 if np.isnan(result) else inf
    if abs(exact) > float(info.max):
        return 0 if result == float(mpmath.sign(exact)) * inf else inf
    exponent = max(mpmath.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
    return float(abs(float(result) - exact) / mpmath.ldexp(1, exponent - info.nmant))


def test_error_is_within_its_bound(name, dtype):
    x = samples(dtype)
    with mpmath.workprec(90):
        errors = np.array([error_in_ulps(name, *pair) for pair in zip(x, compiled(name)(x))])
    assert errors.max() <= FUNCTIONS[name][1], f"at {x[errors.argmax()]!r}"


def test_zeros_infinities_and_nan(name, dtype):
    result = compiled(name)(np.array(EDGES * 8, dtype))
    assert [*map(repr, result)] == [repr(dtype(value)) for value in AT_EDGES[name]] * 8


def test_bits_depend_on_neither_lane_nor_neighbours(name, dtype):
    x = np.random.default_rng(1).permutation(samples(dtype))[:203]
    alone = [compiled(name)(x[i : i + 1])[0] for i in range(len(x))]
    np.testing.assert_array_equal(compiled(name)(x), alone)
