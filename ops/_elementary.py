"""The scalar functions of `opwright.lang` that are made of its builtin ones.

So each is vectorised, differentiable and on every route. Where a formula's own derivative would
only be near the function's, `straight_through` gives it that of another.
"""

from __future__ import annotations

from math import inf, pi
from typing import Any

# `opwright.lang` imports this module, so its builtins come from where they are defined.
from opwright._reference.functions import (
    cos,
    erf,
    exp,
    expm1,
    finfo,
    floor,
    is_floating,
    isinf,
    log,
    log1p,
    maximum,
    minimum,
    result_type,
    sin,
    sqrt,
    stop_gradient,
    where,
)
from opwright._reference.library_builtins import as_real, straight_through

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "copysign", "cosh", "degrees",
    "erfc", "exp2", "fmod", "hypot", "ldexp", "log2", "log10", "logaddexp", "radians", "sign",
    "sinh", "tan",
]  # fmt: skip

_LN2 = 0.6931471805599453
# Chebyshev fits, highest power first. These are of (atan(t) / t - 1) / t**2, in t**2.
_ATAN_SINGLE = (
    -0.06451597258952992, 0.10743631627144574, -0.1426394635791234, 0.19999540216937534,
    -0.3333333176000804,
)  # fmt: skip
_ATAN_DOUBLE = (
    -0.019174543572021332, 0.03922974453661223, -0.05085383488842831, 0.058581362519061465,
    -0.06664509989818045, 0.07692183087342026, -0.0909090457366906, 0.11111111015146714,
    -0.1428571428466518, 0.19999999999995513, -0.3333333333333333,
)  # fmt: skip
# Of erfc(x) * exp(x**2) * (1 + 2 * x), in (x - 3.75) / (x + 3.75), after Shepherd and Laframboise.
_ERFC_SINGLE = (
    -0.01097072753686152, 0.028779997253946258, -0.058124365788916776, 0.09232660143574245,
    -0.10888420277828739, 0.08226770926093158, 0.0035891399589258236, -0.1402402644193609,
    1.2375126019896814,
)  # fmt: skip
_ERFC_DOUBLE = (
    1.1528391327449967e-08, -1.6853800897273489e-07, -4.005455040725574e-08, 1.6486433537616014e-06,
    -9.876808865138729e-07, -1.1376287822963418e-05, 2.239130136510511e-05, 5.162161645646089e-05,
    -0.000290156285981062, 0.00029372061547349495, 0.0017556262797221462, -0.009746580633647695,
    0.028362277369845992, -0.058693398493680014, 0.09230432116344983, -0.10880393014610759,
    0.08227673849005805, 0.003585415485541398, -0.14024059858554624, 1.2375126308378273,
)  # fmt: skip


def _is_double(x: Any) -> bool:
    return result_type(x).itemsize == 8


def _polynomial(coefficients: tuple[float, ...], x: Any) -> Any:
    total: Any = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


def _alike(a: Any, b: Any) -> tuple[Any, Any]:
    """Both, as floats of one dtype and one shape."""
    return as_real(where(True, a, b)), as_real(where(False, a, b))


def _size(x: Any) -> Any:
    """`abs(x)` for an odd or an even function: its slope at 0 is 1, and -0 stays."""
    return where(x < 0, -x, x)


def _is_negative(x: Any) -> Any:
    """As the sign bit tells, but for a NaN's."""
    return (x < 0) | (1 / x < 0)


def sign(x: Any) -> Any:
    """-1, 0 or 1, or NaN."""
    return where(x > 0, 1, where(x < 0, -1, where(x == 0, 0, stop_gradient(x))))


def copysign(a: Any, b: Any) -> Any:
    """The size of `a` with the sign of `b`. A NaN counts as positive."""
    a, b = _alike(a, b)
    return where(_is_negative(b), -abs(a), abs(a))


def fmod(a: Any, b: Any) -> Any:
    """The remainder that has the sign of `a`, as in C."""
    rest = _size(a) % abs(b)
    return where(
        a < 0, -rest, where((a == 0) & (rest == 0), a, rest) if is_floating(rest) else rest
    )


def hypot(a: Any, b: Any) -> Any:
    """`sqrt(a * a + b * b)`, without overflow. At the origin its gradient is 0."""
    a, b = _alike(a, b)
    larger = stop_gradient(maximum(abs(a), abs(b)))
    edge, step = (2.0**500, 2.0**600) if _is_double(a) else (2.0**50, 2.0**90)
    is_huge, is_tiny = larger > edge, larger < 1 / edge
    x, y = [where(is_huge, v * (1 / step), where(is_tiny, v * step, v)) for v in (a, b)]
    root = sqrt(x * x + y * y)
    length = where(is_huge, root * step, where(is_tiny, root * (1 / step), root))
    return where(isinf(a) | isinf(b), inf, where(larger == 0, 0, length))


def logaddexp(a: Any, b: Any) -> Any:
    """`log(exp(a) + exp(b))`. Of two equal infinities, its gradient is 0."""
    larger, smaller = where(a > b, a, b), where(a > b, b, a)
    return where(isinf(a) & (a == b), stop_gradient(a), larger + log1p(exp(smaller - larger)))


def radians(x: Any) -> Any:
    return x * (pi / 180)


def degrees(x: Any) -> Any:
    return x * (180 / pi)


def tan(x: Any) -> Any:
    return sin(x) / cos(x)


def _angle(y: Any, x: Any) -> Any:
    low, high = minimum(abs(y), abs(x)), maximum(abs(y), abs(x))
    ratio = where(high == 0, 0, where(low == inf, 1, low / high))
    is_far = ratio > 0.41421356237309503  # Nearer to the diagonal than to the axis.
    t = where(is_far, (ratio - 1) / (ratio + 1), ratio)
    near = t + t * (t * t * _polynomial(_ATAN_DOUBLE if _is_double(t) else _ATAN_SINGLE, t * t))
    angle = where(is_far, pi / 4 + near, near)
    angle = where(abs(y) > abs(x), pi / 2 - angle, angle)
    angle = where(_is_negative(x), pi - angle, angle)
    return where(_is_negative(y), -angle, angle)


def atan2(y: Any, x: Any) -> Any:
    """The angle of the point (x, y). At the origin its gradient is 0."""
    y, x = _alike(y, x)
    y0, x0 = stop_gradient(y), stop_gradient(x)
    high = maximum(abs(y0), abs(x0))
    up, along = y0 / high, x0 / high
    # The tangent of the angle from where the point is now, and the series of its arctangent.
    t = (y * along - x * up) / (x * along + y * up)
    turn = t * _polynomial((1 / 5, -1 / 3, 1.0), t * t)
    return straight_through(_angle(y0, x0), where((high > 0) & (high < inf), turn, 0))


def atan(x: Any) -> Any:
    return atan2(x, 1)


def asin(x: Any) -> Any:
    x = as_real(x)
    return atan2(x, sqrt((1 - x) * (1 + x)))


def acos(x: Any) -> Any:
    x = as_real(x)
    return atan2(sqrt((1 - x) * (1 + x)), x)


def _grown(size: Any) -> tuple[Any, Any, Any]:
    """Whether `exp(-size)` is negligible; if not `expm1(size)`; and if so `exp(size) / 2`."""
    is_large = size > 22
    e = expm1(where(is_large, size / 2, size))
    return is_large, e, (e + 1) / 2 * (e + 1)


def sinh(x: Any) -> Any:
    x = as_real(x)
    is_large, e, half = _grown(_size(x))
    size = where(is_large, half, (e + e / (e + 1)) / 2)
    return where(x < 0, -size, size)


def cosh(x: Any) -> Any:
    is_large, e, half = _grown(_size(as_real(x)))
    return where(is_large, half, 1 + e * e / (2 * (e + 1)))


def asinh(x: Any) -> Any:
    x = as_real(x)
    a = _size(x)
    is_large = a > 2.0**28
    grown = log1p(where(is_large, a, a + a * a / (1 + sqrt(1 + a * a))))
    size = where(is_large, log(a) + _LN2, grown)
    return where(x < 0, -size, where(x == 0, x, size))


def acosh(x: Any) -> Any:
    x = as_real(x)
    near = log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1))
    return where(x > 2.0**28, log(x) + _LN2, near)


def atanh(x: Any) -> Any:
    x = as_real(x)
    a = _size(x)
    size = log1p(2 * a / (1 - a)) / 2
    return where(x < 0, -size, size)


def _snapped(power: Any) -> Any:
    """A logarithm that is within its rounding of a whole number is that number."""
    gap = stop_gradient(floor(power + 0.5) - power)
    eps = finfo("float64" if _is_double(power) else "float32").eps
    return where(abs(gap) <= eps * abs(power), power + gap, power)


def log2(x: Any) -> Any:
    """It is exact at the powers of 2."""
    return _snapped(log(x) * (1 / _LN2))


def log10(x: Any) -> Any:
    """It is exact at the powers of 10."""
    return _snapped(log(x) * 0.4342944819032518)


def ldexp(x: Any, exponent: Any) -> Any:
    """`x * 2**exponent`, for a whole exponent."""
    x = as_real(x)
    steps = (512, 512, 512, 512, 256, 128) if _is_double(x) else (64, 64, 64)
    rest, falls = abs(exponent), exponent < 0
    for step in (*steps, 64, 32, 16, 8, 4, 2, 1):
        x = where(rest < step, x, where(falls, x * 2.0**-step, x * 2.0**step))
        rest = where(rest < step, rest, rest - step)
    return x


def exp2(x: Any) -> Any:
    """It is exact at whole numbers."""
    x = minimum(maximum(as_real(x), -2000), 2000)
    whole = floor(x + 0.5)
    return ldexp(exp((x - whole) * _LN2), whole)


def erfc(x: Any) -> Any:
    """`1 - erf(x)`, which stays accurate for a large `x`."""
    x = as_real(x)
    a = minimum(stop_gradient(x), 30)
    fit = _ERFC_DOUBLE if _is_double(x) else _ERFC_SINGLE
    scaled = _polynomial(fit, (a - 3.75) / (a + 3.75)) / (1 + 2 * a)
    head = floor(a * 64) / 64  # Its square is exact.
    tail = exp(-head * head) * (exp((head - a) * (a + head)) * scaled)
    return straight_through(where(a < 0.5, 1 - erf(stop_gradient(x)), tail), -erf(x))
