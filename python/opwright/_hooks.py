"""`replace_matmul` and `override`. The core finds the products and the calls, and runs the rest."""

from __future__ import annotations

import ctypes
import functools
import inspect
import sys
import warnings
from _ctypes import CFuncPtr
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opwright import _core
from opwright._derivatives import as_tuple
from opwright._dtypes import is_float_array
from opwright._op import Op, checked_op
from opwright._report import Product, Report, Side
from opwright._scope import Scope
from opwright._traces import traced_apart

_C_PARAMETERS = 8
_FRAMEWORKS = ("torch", "jax", "tensorflow")


class ProductCall:
    """The whole product, of which `fn` has one block. `fn` gets it by a parameter `product`.

    `op`, `layer`, `backward`, `weight`, `batch`, `rows`, `inner` and `columns` are as in the
    report's `Product`.
    """

    __module__ = "opwright"

    def __init__(self, product: Product, operands: _core.Operands) -> None:
        self.op, self.layer = product.op, product.layer
        self.backward, self.weight = product.backward, product.weight
        self.batch, self.rows = product.batch, product.rows
        self.inner, self.columns = product.inner, product.columns
        self._operands = operands

    def range(self, operand: Side) -> tuple[float, float]:
        """The least and the greatest finite entry of "a" or "b", over all blocks and the batch.

        It costs one pass over the operand for each product, and works only until `fn` returns.
        """
        if operand not in ("a", "b"):
            raise ValueError(f'an operand is "a" or "b", not {operand!r}')
        return self._operands.range(operand)

    def max_abs(self, operand: Side) -> float:
        """The greatest magnitude in `range(operand)`."""
        return max(map(abs, self.range(operand)))

    def __repr__(self) -> str:
        fields = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"ProductCall({', '.join(fields)})"


class MatmulScope(Scope):
    """What `replace_matmul` gives. Entering it gives its `report`."""

    __module__ = "opwright"
    _hook: _core.MatmulHook

    def __init__(self, hook: _core.MatmulHook, report: Report, forward_only: bool) -> None:
        super().__init__(hook)
        self.report = report
        self.forward_only = forward_only
        self._parts: dict[tuple[str, bool, str, str], MatmulScope] = {}

    def __enter__(self) -> Report:
        super().__enter__()
        return self.report

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        if not any(error) and not self.report._core.has_seen_a_call:
            warnings.warn(_unused_scope_message(), stacklevel=2)

    def labelled(
        self, label: str, *, backward: bool = False, layer: str = "", weight: Side | None = None
    ) -> MatmulScope:
        """The same function and report, for ops that stand for a framework's op of this name.

        `backward` says that it is part of the framework's own backward pass, `layer` where it is
        in the model, and `weight` which of its two factors is a weight.
        """
        key = label, backward, layer, weight or ""
        if key not in self._parts:
            part = MatmulScope(self._hook.labelled(*key), self.report, self.forward_only)
            self._parts.setdefault(key, part)
        return self._parts[key]

    def refuse(self, op: str, reason: str, label: str | None = None) -> None:
        """Raises for a product that cannot be replaced, or reports it if `op` is allowed."""
        (self if label is None else self.labelled(label))._hook.miss(op, reason)


def replace_matmul(
    fn: Any, *, forward_only: bool = False, allow: bool | str | Op | Iterable[str | Op] = ()
) -> MatmulScope:
    """A scope in which every matrix product of every op is `fn(a, b)`, on 2-D arrays.

    `fn` is a Python function, an op, or a C function from ctypes or `numba.cfunc`. Gradients are
    those of the ideal product, and their own products go through `fn` unless `forward_only`. A
    product that cannot be replaced is an error, unless `allow` names its op or is True.

    If `fn` has a keyword parameter `product`, it gets a `ProductCall`.
    """
    report = Report()
    hook = _core.MatmulHook(
        _multiplier(fn), fn, bool(forward_only), _allowed_names(allow), report._core
    )
    return MatmulScope(hook, report, bool(forward_only))


def override(op: Op, fn: Callable[..., Any]) -> Scope:
    """A scope in which `fn` computes `op`, also where another op calls it.

    `fn` takes the op's arguments, with NumPy arrays for tensors, and returns its results; or
    `NotImplemented`, which leaves that call to the compiler. Gradients are still the op's.
    """
    parameters = checked_op(op)._operator.parameters(...)
    if not callable(fn):
        raise TypeError(f"the function that overrides `{op.__name__}` must be callable, not {fn!r}")
    names = [name for name, kind, _ in parameters if kind is _core.ParameterKind.ATTRIBUTE]
    count = len(parameters) - len(names)
    note = f"raised by the function that overrides `{op.__name__}`"

    def compute(values: list[Any]) -> list[Any] | None:
        try:
            with traced_apart():
                results = fn(*values[:count], **dict(zip(names, values[count:])))
        except Exception as error:
            error.add_note(note)
            raise
        if results is NotImplemented:
            return None
        return list(results if isinstance(results, list) else as_tuple(results))

    return Scope(_core.OverrideHook(op._operator, compute))


def _unused_scope_message() -> str:
    frameworks = [name for name in _FRAMEWORKS if name in sys.modules] or _FRAMEWORKS
    functions = " or ".join(f"opwright.{name}.replace_matmul(model, fn)" for name in frameworks)
    return (
        "no opwright op was called or traced inside this `replace_matmul`, so it replaced nothing; "
        f"for a framework's own layers, use {functions}"
    )


def _allowed_names(allow: bool | str | Op | Iterable[str | Op]) -> list[str]:
    if isinstance(allow, bool):
        return ["*"] if allow else []
    items = list(allow) if isinstance(allow, Iterable) and not isinstance(allow, str) else [allow]
    names = [item.__name__ if isinstance(item, Op) else item for item in items]
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"`allow` takes ops, their names, or True, and not {allow!r}")
    return names


def _multiplier(fn: Any) -> _core.Operator | int | _core.PythonMultiply:
    if isinstance(fn, Op):
        return fn._operator
    pointer = getattr(fn, "ctypes", fn)
    if isinstance(pointer, CFuncPtr):
        if pointer.argtypes is not None and len(pointer.argtypes) != _C_PARAMETERS:
            raise TypeError(
                "a C function for `replace_matmul` must be `int f(void* context, int32_t bits, "
                "int64_t m, int64_t k, int64_t n, const void* a, const void* b, void* c)`"
            )
        return ctypes.cast(pointer, ctypes.c_void_p).value or 0
    if not callable(fn):
        raise TypeError(f"`replace_matmul` takes a function, an op or a C function, not {fn!r}")
    # Such a function writes its result in place, and keeps nothing.
    is_ufunc = isinstance(fn, np.ufunc) and fn.signature is not None

    def multiply(a: NDArray[Any], b: NDArray[Any], c: NDArray[Any], *product: Any) -> None:
        keywords: dict[str, Any] = {"out": c} if is_ufunc else {}
        if product:
            keywords["product"] = ProductCall(Product(*product[0]), product[1])
        try:
            with traced_apart():
                result = fn(a, b, **keywords)
        except Exception as error:
            error.add_note(f"raised by the function of `replace_matmul`, {_given(a, b)}")
            raise
        else:
            if result is not c:
                c[...] = _checked(result, a, b)
        finally:
            del a, b  # A traceback keeps this frame, and borrowed memory does not last.

    return _core.PythonMultiply(multiply, _takes_product(fn), is_ufunc)


def _takes_product(fn: Callable[..., Any]) -> bool:
    if isinstance(fn, functools.partial) and "product" in fn.keywords:
        return False
    try:
        signature = inspect.signature(fn)
        signature.bind_partial(None, None, product=None)
    except (TypeError, ValueError):
        return False
    parameter = signature.parameters.get("product")
    return parameter is not None and parameter.kind is not parameter.VAR_KEYWORD


def _checked(result: Any, a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    array = np.asarray(result)
    if array.dtype.kind not in "iu" and not is_float_array(array):
        kind = f"an array of {array.dtype}" if hasattr(result, "dtype") else type(result).__name__
        raise TypeError(f"the function of `replace_matmul` must return real numbers, not {kind}")
    if array.shape != (len(a), b.shape[1]):
        raise ValueError(
            f"the function of `replace_matmul`, {_given(a, b)}, must return shape "
            f"{(len(a), b.shape[1])}, but it returned shape {array.shape}"
        )
    return array


def _given(a: NDArray[Any], b: NDArray[Any]) -> str:
    return f"given matrices of shapes {a.shape} and {b.shape}"
