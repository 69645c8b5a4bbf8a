"""Rewrites a jaxpr, the jaxprs inside it, and the rules of its custom derivatives."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxpr_as_fun, primitives
from jax.interpreters import ad

from opwright import MatmulScope
from opwright._stock import UnknownOp, Unreplaceable
from opwright.jax._stock.einsum import marking_exchanges, place_of
from opwright.jax._stock.plain import is_plain
from opwright.jax._stock.products import rule_for


class Rewriter:
    def __init__(self, hook: MatmulScope, backward: bool = False) -> None:
        self._hook = hook
        self._backward = backward
        # JAX compiles an inner `jit` once for each jaxpr object. None stands for no change.
        self._rewritten: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def run(self, function: Callable[..., Any], /, *positional: Any, **keywords: Any) -> Any:
        """Calls `function` with its products replaced. Arguments that are no arrays stay static."""
        with marking_exchanges():
            traced, shapes = jax.make_jaxpr(
                lambda: function(*positional, **keywords), return_shape=True
            )()
        results = jaxpr_as_fun(self._rewrite(traced))()
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    def _parameter(self, value: Any) -> Any:
        """A primitive's parameter. It is the same object if it holds no product."""
        if isinstance(value, tuple | list):
            items = [self._parameter(item) for item in value]
            return value if _are_same(items, value) else getattr(value, "_make", type(value))(items)
        if not isinstance(value, Jaxpr | ClosedJaxpr):
            return value
        if value not in self._rewritten:
            rewritten = self._rewrite(value)
            self._rewritten[value] = None if rewritten is value else rewritten
        return self._rewritten[value] or value

    def _rewrite(self, jaxpr: Any) -> Any:
        equations = [self._equation(equation) for equation in jaxpr.eqns]
        if _are_same(equations, jaxpr.eqns):
            return jaxpr
        if isinstance(jaxpr, Jaxpr):
            return jaxpr.replace(eqns=equations)
        return jaxpr.replace(jaxpr=jaxpr.jaxpr.replace(eqns=equations))

    def _equation(self, equation: JaxprEqn) -> JaxprEqn:
        name = equation.primitive.name
        if name == "custom_jvp_call":
            return _computed_by(self._custom_jvp(equation), equation)
        if name == "custom_vjp_call":
            return _computed_by(self._custom_vjp(equation), equation)
        if not is_plain(name):
            place = place_of(equation)
            try:
                rule = rule_for(equation)
                if rule is None:
                    raise UnknownOp
                hook = self._hook.labelled(f"{name} {place}".strip(), backward=self._backward)
                return _computed_by(functools.partial(rule, hook, equation), equation)
            except Unreplaceable as cause:
                self._hook.refuse(name, str(cause), label=place or None)
        parameters = {key: self._parameter(value) for key, value in equation.params.items()}
        if _are_same(parameters.values(), equation.params.values()):
            return equation
        return equation.replace(params=parameters)

    def _custom_jvp(self, equation: JaxprEqn) -> Any:
        """The rule is Python that JAX traces on demand, so it is rewritten on demand."""

        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
            moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}
            at = {i: primals[i] for i in moving}
            return self.run(jax.jvp, _varying(equation, primals), (at,), (moving,))

        function = jax.custom_jvp(self._primal(equation))
        function.defjvp(rule, symbolic_zeros=True)
        return function

    def _custom_vjp(self, equation: JaxprEqn) -> Any:
        def forward(*arguments: Any) -> Any:
            at = {i: argument.value for i, argument in enumerate(arguments) if argument.perturbed}
            return self.run(jax.vjp, _varying(equation, [a.value for a in arguments]), at)

        def backward(pullback: Any, cotangents: Sequence[Any]) -> Any:
            if not self._hook.forward_only:
                pullback = functools.partial(Rewriter(self._hook, True).run, pullback)
            (gradients,) = pullback([_dense(cotangent) for cotangent in cotangents])
            return tuple(gradients.get(i) for i in range(len(equation.invars)))

        function = jax.custom_vjp(self._primal(equation))
        function.defvjp(forward, backward, symbolic_zeros=True)
        return function

    def _primal(self, equation: JaxprEqn) -> Callable[..., Any]:
        body = jaxpr_as_fun(self._parameter(equation.params["call_jaxpr"]))
        return lambda *arguments: body(*arguments)


def _are_same(new: Any, old: Any) -> bool:
    return all(a is b for a, b in zip(new, old))


def _computed_by(function: Callable[..., Any], equation: JaxprEqn) -> JaxprEqn:
    """An equation with the same variables, which calls `function`."""
    with equation.ctx.manager:
        # Inside `shard_map`, types name the mesh's axes.
        mesh = jax.sharding.get_abstract_mesh()
        axes = [(axis, mesh.shape[axis]) for axis in mesh.manual_axes]
        body = jax.make_jaxpr(function, axis_env=axes)(*(v.aval for v in equation.invars))
    return equation.replace(primitive=primitives.closed_call_p, params=dict(call_jaxpr=body))


def _varying(equation: JaxprEqn, arguments: Sequence[Any]) -> Callable[..., Any]:
    """The equation as a function of some of its arguments, which it takes by their positions."""

    def function(changed: dict[int, Any]) -> Any:
        given = equation.primitive.get_bind_params(equation.params)
        # Older releases of JAX give the functions among the parameters apart.
        functions, parameters = given if isinstance(given, tuple) else ((), given)
        merged = [changed.get(i, argument) for i, argument in enumerate(arguments)]
        return list(equation.primitive.bind(*functions, *merged, **parameters))

    return function


def _dense(cotangent: Any) -> Any:
    if not isinstance(cotangent, SymbolicZero):
        return cotangent
    return ad.zeros_like_aval(cotangent.aval)
