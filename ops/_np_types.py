"""NumPy's rules for dtypes and axes, which all its functions here follow."""

from typing import Any

from opwright._reference.library_builtins import as_array, as_dtype, own_dtype, promote_types
from opwright.lang import DType, Tensor, bool_, cast, float16, float64, int64, is_floating, prod

floating = "floating"
integer = "integer"


def operand(x: Any) -> Any:
    """A number or an array. A Python number stays one, and so gives way to an array's dtype."""
    return as_array(x) if isinstance(x, (tuple, list, range)) else x


def asarray(a: Any, dtype: Any = None) -> Any:
    a = a if isinstance(a, Tensor) else as_array(a)
    return a if dtype is None or a.dtype == as_dtype(dtype) else a.astype(dtype)


def array(object: Any, dtype: Any = None, *, ndmin: int = 0) -> Any:
    a = as_array(object)
    return a.astype(a.dtype if dtype is None else dtype)[(None,) * max(ndmin - a.ndim, 0) + (...,)]


def astype(x: Any, dtype: Any, *, copy: bool = True) -> Any:
    return cast(x, dtype) if copy else asarray(x, dtype)


def exact(a: Any) -> Any:
    """A new array, whose elements are those that its dtype holds."""
    a = asarray(a)
    return a.astype(a.dtype)


def is_value(x: Any) -> bool:
    return isinstance(x, (Tensor, int, float))


def result_type(*operands: Any) -> DType:
    common, has_int, has_float = bool_, False, False
    for given in operands:
        x = operand(given)
        own = own_dtype(x) if is_value(x) else as_dtype(x)
        if own is not None:
            common = promote_types(common, own)
        elif is_floating(x):
            has_float = True
        else:
            has_int = True
    if has_float and not is_floating(common):
        return float64
    return int64 if has_int and common == bool_ else common


def real_type(*operands: Any) -> DType:
    """For a function of floats: the narrowest that holds each operand."""
    owns = [own_dtype(x) for x in operands]
    common = result_type(*operands)
    if is_floating(common) or any(own is None for own in owns):
        return promote_types(common, float16)
    return result_type(*[promote_types(own, float16) for own in owns])


def mean_type(dtype: DType) -> DType:
    return dtype if is_floating(dtype) else float64


def issubdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, str) and kind in (floating, integer):
        return as_dtype(dtype).kind in ("f" if kind == floating else "iu")
    return as_dtype(dtype) == as_dtype(kind)


def dtype_of(dtype: Any) -> DType:
    return as_dtype(dtype)


def into(out: Any, result: Any) -> Any:
    if out is None:
        return result
    out[...] = result
    return out


def scalar_at_rank_0(a: Any) -> Any:
    return cast(a[()], a.dtype) if a.ndim == 0 else a


def as_tuple(items: Any) -> tuple[Any, ...]:
    return tuple(items) if isinstance(items, (tuple, list)) else (items,)


def axis_in(axis: int, rank: int) -> Any:
    """Counted from the front, and a constant even if it is given at run time."""
    assert -rank <= axis < rank, f"axis {axis} is out of range for an array of {rank} axes"
    return len((0,) * (axis % rank))


def axes_in(axis: Any, rank: int) -> tuple[Any, ...]:
    """None stands for all."""
    chosen = tuple([axis_in(k, rank) for k in (range(rank) if axis is None else as_tuple(axis))])
    assert all(chosen.count(k) == 1 for k in chosen), f"an axis is given twice in {axis}"
    return chosen


def at(axis: int, index: Any) -> tuple[Any, ...]:
    """The index that is `index` along one axis, and whole along those before it."""
    return (slice(None),) * axis + (index,)


def flat_if_none(a: Any, axis: Any) -> tuple[Any, Any]:
    a = asarray(a)
    return (a.flatten(), 0) if axis is None else (a, axis_in(axis, a.ndim))


def as_rows(a: Any, axis: Any) -> Any:
    """A copy in which the axes of a reduction are one, the last."""
    chosen = axes_in(axis, a.ndim)
    kept = tuple([k for k in axes_in(None, a.ndim) if k not in chosen])
    moved = a.transpose(kept + chosen).copy()
    return moved.reshape((*moved.shape[: len(kept)], prod(moved.shape[len(kept) :])))


def with_kept_axes(result: Any, rank: int, axis: Any, keepdims: bool) -> Any:
    """Puts back the axes of a reduction, which come before the result's last `rank` would."""
    if not keepdims:
        return scalar_at_rank_0(result)
    chosen = axes_in(axis, rank)
    return result[(..., *[None if k in chosen else slice(None) for k in axes_in(None, rank)])]
