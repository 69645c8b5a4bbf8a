"""Recovers the order in which the two factors of a `jnp.einsum` were written.

To save a transposition, JAX may hand them to `dot_general` the other way round, and a jaxpr does
not tell. So while a model is traced, such a product is put in a named scope. JAX has no public
place for this, so the first trace wraps the function that every `einsum` goes through.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import threading
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import JaxprEqn, Var

_MARK = "opwright_exchanged"

# JAX keys its traces on this, so a `jit` that has run before is traced again.
_is_marking = jax.make_user_context(False)
_installing = threading.Lock()


def marking_exchanges() -> contextlib.AbstractContextManager[Any]:
    with _installing:
        _install()
    context: contextlib.AbstractContextManager[Any] = _is_marking(True)
    return context


def is_exchanged(equation: JaxprEqn) -> bool:
    scope = str(equation.source_info.name_stack)
    # A gradient that the model takes itself has the scope of the product, but other factors.
    return _MARK in scope and "transpose(" not in scope


def place_of(equation: JaxprEqn) -> str:
    """The scopes of an equation, without our marks."""
    return re.sub(r"/?opwright_\w+", "", str(equation.source_info.name_stack)).lstrip("/")


@functools.cache
def _install() -> None:
    module = importlib.import_module("jax._src.numpy.einsum")
    contract = module._einsum

    @functools.wraps(contract)
    def marked(operands: list[Any], *positional: Any, **keywords: Any) -> Any:
        def run(*factors: Any) -> Any:
            return contract(list(factors), *positional, **keywords)

        if _is_marking.value and len(operands) == 2 and _exchanges(run, operands):
            with jax.named_scope(_MARK):
                return run(*operands)
        return run(*operands)

    vars(module)["_einsum"] = marked


def _exchanges(product: Callable[..., Any], factors: list[Any]) -> bool:
    """Whether the left operand of the product's `dot_general` comes from the second factor."""
    jaxpr = jax.make_jaxpr(product)(*factors).jaxpr
    of_second = {jaxpr.invars[1]}
    for equation in jaxpr.eqns:
        uses = [isinstance(v, Var) and v in of_second for v in equation.invars]
        if equation.primitive.name == "dot_general":
            return uses[0]
        if any(uses):
            of_second.update(equation.outvars)
    return False
