"""NumPy's ufuncs, and its other functions that map elements."""

from collections.abc import Callable
from math import pi
from typing import Any

from opwright import lang
from opwright._reference.library_builtins import own_dtype, straight_through
from opwright.lang import bool_, cast, finfo, float64, inf, int8, is_floating, stop_gradient
from opwright.ops._np_types import (
    asarray,
    into,
    mean_type,
    operand,
    real_type,
    result_type,
    scalar_at_rank_0,
)

Function = Callable[..., Any]


def _unary(function: Function, takes: Function, gives: Any = None) -> Function:
    def ufunc(x: Any, out: Any = None, *, dtype: Any = None) -> Any:
        x = operand(x)
        dtype = takes(x) if dtype is None else dtype
        return into(out, cast(function(cast(x, dtype)), dtype if gives is None else gives))

    return ufunc


def _binary(function: Function, takes: Function, gives: Any = None) -> Function:
    def ufunc(x1: Any, x2: Any, out: Any = None, *, dtype: Any = None) -> Any:
        x1, x2 = operand(x1), operand(x2)
        dtype = takes(x1, x2) if dtype is None else dtype
        result = function(cast(x1, dtype), cast(x2, dtype))
        return into(out, cast(result, dtype if gives is None else gives))

    return ufunc


def _counting(*operands: Any) -> Any:
    """For the functions that take bools for small integers."""
    dtype = result_type(*operands)
    return int8 if dtype == bool_ else dtype


def _signed(*operands: Any) -> Any:
    dtype = result_type(*operands)
    if dtype == bool_:
        raise TypeError("bools have no sign; use `~` or `^`")
    return dtype


def _quotient(*operands: Any) -> Any:
    return mean_type(result_type(*operands))


def _truth(*operands: Any) -> Any:
    return bool_


def _compared(*operands: Any) -> Any:
    """A Python int is compared as it is, even if the other's dtype cannot hold it."""
    dtype = result_type(*operands)
    is_exact = is_floating(dtype) or dtype.itemsize == 8
    return dtype if is_exact else "int64"


def _rint(x: Any) -> Any:
    return round(asarray(x)[None])[0, ...] if is_floating(x) else x


def _trunc(x: Any) -> Any:
    return lang.where(x < 0, lang.ceil(x), lang.floor(x))


def _cbrt(x: Any) -> Any:
    size = abs(x)
    guess = lang.exp(lang.log(size) / 3)
    start = stop_gradient(guess)
    # One of Newton's steps makes it exact at a cube.
    root = straight_through(start - (start - stop_gradient(size) / (start * start)) / 3, guess)
    return lang.where((size == 0) | (size == inf), stop_gradient(x), lang.where(x < 0, -root, root))


def _power(base: Any, exponent: Any) -> Any:
    assert is_floating(base) or asarray(exponent >= 0).all(), "an integer's power is negative"
    return base**exponent


def _unless_nan(choose: Function) -> Function:
    return lambda a, b: lang.where(lang.isnan(a), b, lang.where(lang.isnan(b), a, choose(a, b)))


def _signbit(x: Any) -> Any:
    return x.view(("int16", "int32", "int64")[x.dtype.itemsize // 4]) < 0


def _heaviside(x: Any, at_zero: Any) -> Any:
    return lang.where(x == 0, at_zero, lang.maximum(lang.sign(x), 0))


add = _binary(lambda a, b: a + b, result_type)
subtract = _binary(lambda a, b: a - b, _signed)
multiply = _binary(lambda a, b: a * b, result_type)
divide = _binary(lambda a, b: a / b, _quotient)
floor_divide = _binary(lambda a, b: a // b, _counting)
remainder = _binary(lambda a, b: a % b, _counting)
fmod = _binary(lang.fmod, _counting)
power = _binary(_power, _counting)
negative = _unary(lambda x: -x, _signed)
positive = _unary(lambda x: x, _signed)
absolute = _unary(abs, result_type)
fabs = _unary(abs, real_type)
sign = _unary(lang.sign, _signed)
square = _unary(lambda x: x * x, _counting)
maximum = _binary(lang.maximum, result_type)
minimum = _binary(lang.minimum, result_type)
fmax = _binary(_unless_nan(lang.maximum), result_type)
fmin = _binary(_unless_nan(lang.minimum), result_type)

floor = _unary(lang.floor, result_type)
ceil = _unary(lang.ceil, result_type)
trunc = _unary(_trunc, result_type)
rint = _unary(_rint, real_type)

sqrt = _unary(lang.sqrt, real_type)
cbrt = _unary(_cbrt, real_type)
exp = _unary(lang.exp, real_type)
exp2 = _unary(lang.exp2, real_type)
expm1 = _unary(lang.expm1, real_type)
log = _unary(lang.log, real_type)
log2 = _unary(lang.log2, real_type)
log10 = _unary(lang.log10, real_type)
log1p = _unary(lang.log1p, real_type)
sin = _unary(lang.sin, real_type)
cos = _unary(lang.cos, real_type)
tan = _unary(lang.tan, real_type)
arcsin = _unary(lang.asin, real_type)
arccos = _unary(lang.acos, real_type)
arctan = _unary(lang.atan, real_type)
sinh = _unary(lang.sinh, real_type)
cosh = _unary(lang.cosh, real_type)
tanh = _unary(lang.tanh, real_type)
arcsinh = _unary(lang.asinh, real_type)
arccosh = _unary(lang.acosh, real_type)
arctanh = _unary(lang.atanh, real_type)
radians = _unary(lang.radians, real_type)
degrees = _unary(lang.degrees, real_type)
arctan2 = _binary(lang.atan2, real_type)
hypot = _binary(lang.hypot, real_type)
copysign = _binary(lang.copysign, real_type)
heaviside = _binary(_heaviside, real_type)
logaddexp = _binary(lang.logaddexp, real_type)

isnan = _unary(lang.isnan, result_type, bool_)
isinf = _unary(lang.isinf, result_type, bool_)
isfinite = _unary(lang.isfinite, result_type, bool_)
signbit = _unary(_signbit, real_type, bool_)
equal = _binary(lambda a, b: a == b, _compared, bool_)
not_equal = _binary(lambda a, b: a != b, _compared, bool_)
less = _binary(lambda a, b: a < b, _compared, bool_)
less_equal = _binary(lambda a, b: a <= b, _compared, bool_)
greater = _binary(lambda a, b: a > b, _compared, bool_)
greater_equal = _binary(lambda a, b: a >= b, _compared, bool_)

logical_and = _binary(lambda a, b: a & b, _truth)
logical_or = _binary(lambda a, b: a | b, _truth)
logical_xor = _binary(lambda a, b: a ^ b, _truth)
logical_not = _unary(lambda x: ~x, _truth)
bitwise_and = _binary(lambda a, b: a & b, result_type)
bitwise_or = _binary(lambda a, b: a | b, result_type)
bitwise_xor = _binary(lambda a, b: a ^ b, result_type)
invert = _unary(lambda x: ~x, result_type)
left_shift = _binary(lambda a, b: a << b, _counting)
right_shift = _binary(lambda a, b: a >> b, _counting)


def reciprocal(x: Any, out: Any = None) -> Any:
    """It refuses integers."""
    x = operand(x)
    if not is_floating(x):
        raise TypeError("the reciprocal of an integer would be truncated; write `1 / x`")
    return divide(1, x, out)


def ldexp(x1: Any, x2: Any, out: Any = None) -> Any:
    x1, x2 = operand(x1), operand(x2)
    if is_floating(x2):
        raise TypeError("the exponent must be an integer")
    dtype = real_type(x1)
    return into(out, cast(lang.ldexp(cast(x1, dtype), x2), dtype))


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None) -> Any:
    a = scalar_at_rank_0(asarray(a))
    bounds = [operand(bound) for bound in (a_min, a_max) if bound is not None]
    dtype = result_type(a, *bounds)
    result = cast(a, dtype)
    if a_min is not None:
        result = lang.maximum(result, bounds[0])
    if a_max is not None:
        result = lang.minimum(result, bounds[-1])
    return into(out, cast(result, dtype))


def round_(a: Any, decimals: int = 0, out: Any = None) -> Any:
    a = operand(a)
    dtype = real_type(a) if own_dtype(a) is bool_ else result_type(a)
    x = cast(a, mean_type(dtype))
    scale = cast(10.0 ** abs(decimals), x.dtype)
    finer = cast(_rint(cast(x * scale, x.dtype)) / scale, x.dtype)
    coarser = _rint(cast(x / scale, x.dtype)) * scale
    kept = finer if is_floating(dtype) else a
    return into(out, cast(lang.where(decimals < 0, cast(coarser, dtype), kept), dtype))


def sinc(x: Any) -> Any:
    x = operand(x)
    dtype = mean_type(result_type(x))
    y = cast(pi * cast(x, dtype), dtype)
    # Near 0 the quotient's derivative would cancel.
    return cast(lang.where(abs(y) < 1e-4, 1 - y * y / 6, lang.sin(y) / y), dtype)


def nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = scalar_at_rank_0(asarray(x))
    if not is_floating(x):
        return cast(x, x.dtype)
    high = finfo(x).max if posinf is None else posinf
    low = finfo(x).min if neginf is None else neginf
    finite = lang.where(x == inf, high, lang.where(x == -inf, low, x))
    return cast(lang.where(lang.isnan(x), nan, finite), x.dtype)


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = operand(a), operand(b)
    dtype = result_type(a, b, 1.0)
    a, b = cast(a, dtype), cast(b, dtype)
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & lang.isfinite(b) | (a == b)
    return is_close | (lang.isnan(a) & lang.isnan(b)) if equal_nan else is_close


def chosen(condition: Any, x: Any, y: Any) -> Any:
    x, y = operand(x), operand(y)
    dtype = result_type(x, y)
    return lang.where(operand(condition), cast(x, dtype), cast(y, dtype))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    assert len(condlist) == len(choicelist), "there must be a choice for each condition"
    dtype = result_type(*choicelist, default)
    result = cast(operand(default), dtype)
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        result = chosen(condition, cast(operand(choice), dtype), result)
    return result


def polyval(p: Any, x: Any) -> Any:
    """The dtype is the same also for no coefficients."""
    p, x = asarray(p), asarray(x)
    y = lang.zeros(x.shape, result_type(p, x))
    for coefficient in p:
        y = add(multiply(y, x), cast(coefficient, y.dtype))
    return scalar_at_rank_0(y)


def item(a: Any) -> Any:
    assert a.size == 1, f"only an array of one element has an item, not one of shape {a.shape}"
    x = a[(0,) * a.ndim]
    if a.dtype == bool_:
        return x
    return float(cast(x, float64)) if is_floating(a) else int(x)
