"""Rewrites a jaxpr, the jaxprs inside it, and the rules of its custom derivatives."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxpr_as_fun, primitives
from jax.interpreters import ad

from opwright._stock import Replacement, UnknownOp, Unreplaceable
from opwright._stock_layers import (
    CONSTANT,
    Anatomy,
    Describe,
    Origin,
    derived_from,
    owner_within,
    weight_of,
)
from opwright.jax._stock import layers
from opwright.jax._stock.einsum import marking_exchanges, place_of
from opwright.jax._stock.plain import is_plain
from opwright.jax._stock.products import factors_of, rule_for


class Rewriter:
    """Serves all the calls of one replaced model."""

    def __init__(self, replacement: Replacement) -> None:
        self.hook, self.choice = replacement
        # JAX compiles an inner `jit` once for each jaxpr object. None stands for no change.
        self.rewritten: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()

    def call(
        self, function: Callable[..., Any], describe: Describe, /, *positional: Any, **keywords: Any
    ) -> Any:
        """Calls `function` with its products replaced. What is no array stays static."""
        positional = tuple(map(layers.with_jax_arrays, positional))
        keywords = {name: layers.with_jax_arrays(value) for name, value in keywords.items()}
        anatomy = describe(positional)
        origin_of = layers.origins_in(anatomy, (positional, list(keywords.values())))
        place = _Place(self, anatomy._replace(weights=()))
        results, _ = place.run(lambda: function(*positional, **keywords), origin_of)
        self.choice.warn_unless_matched()
        return results


class _Place(NamedTuple):
    """Where in a call a jaxpr stands."""

    rewriter: Rewriter
    anatomy: Anatomy
    layer: str = ""
    backward: bool = False

    def run(
        self, function: Callable[[], Any], origin_of: Callable[[Any], Origin]
    ) -> tuple[Any, list[Origin]]:
        """The function's results, and the origins of the arrays among them."""
        leaves: list[Any] = []
        structures = []

        def arrays() -> list[Any]:
            found, structure = jax.tree.flatten(function())
            structures.append(structure)
            leaves.extend(None if layers.is_array(leaf) else leaf for leaf in found)
            return list(filter(layers.is_array, found))

        with marking_exchanges(), self.anatomy.marking(layers.mark):
            traced = jax.make_jaxpr(arrays)()
        origins = dict(zip(traced.jaxpr.constvars, map(origin_of, traced.consts)))

        def read(atom: Any) -> Origin:
            return origin_of(atom.val) if isinstance(atom, Literal) else origins.get(atom)

        computed = iter(jaxpr_as_fun(self._rewrite(traced, origins, read))())
        results = structures[0].unflatten([next(computed) if x is None else x for x in leaves])
        return results, [read(atom) for atom in traced.jaxpr.outvars]

    def _parameter(self, value: Any, given: list[Origin] | None) -> Any:
        """A primitive's parameter. It is the same object if it holds no product."""
        if isinstance(value, tuple | list):
            items = [self._parameter(item, given) for item in value]
            return value if _are_same(items, value) else getattr(value, "_make", type(value))(items)
        if not isinstance(value, Jaxpr | ClosedJaxpr):
            return value
        known = self.rewriter.rewritten.setdefault(value, {})
        key = self.layer, self.backward, tuple(given or ())
        if key not in known:
            rewritten = self._rewrite_inner(value, given or [])
            known[key] = None if rewritten is value else rewritten
        return known[key] or value

    def _rewrite_inner(self, jaxpr: Any, given: list[Origin]) -> Any:
        """An inner `jit` keeps the arrays that it closes over."""
        closed_over = layers.origins_in(self.anatomy, ())
        inner = getattr(jaxpr, "jaxpr", jaxpr)
        origins = dict(zip(inner.constvars, map(closed_over, getattr(jaxpr, "consts", ()))))
        if len(given) == len(inner.invars):
            origins.update(zip(inner.invars, given))
        return self._rewrite(
            jaxpr,
            origins,
            lambda atom: closed_over(atom.val) if isinstance(atom, Literal) else origins.get(atom),
        )

    def _rewrite(
        self, jaxpr: Any, origins: dict[Any, Origin], read: Callable[[Any], Origin]
    ) -> Any:
        """Adds the origins of its variables to `origins`, in which `read` looks them up."""
        equations = []
        for equation in jaxpr.eqns:
            given = [read(atom) for atom in equation.invars]
            inside = self._replace(layer=layers.layer_of(equation, self.layer, self.anatomy.paths))
            equations.append(inside._equation(equation, given))
            origin = derived_from(zip(given, map(_is_float_scalar, equation.invars)))
            if origin is not None and _holds_no_product(equation):
                origins.update(dict.fromkeys(equation.outvars, origin))
        if _are_same(equations, jaxpr.eqns):
            return jaxpr
        if isinstance(jaxpr, Jaxpr):
            return jaxpr.replace(eqns=equations)
        return jaxpr.replace(jaxpr=jaxpr.jaxpr.replace(eqns=equations))

    def _equation(self, equation: JaxprEqn, given: list[Origin]) -> JaxprEqn:
        name = equation.primitive.name
        if name == "custom_jvp_call":
            return _computed_by(self._custom_jvp(equation, given), equation)
        if name == "custom_vjp_call":
            return _computed_by(self._custom_vjp(equation, given), equation)
        if not is_plain(name) and (product := self._product(equation, given)):
            return product
        parameters = {
            key: self._parameter(value, layers.passed_inside(equation, key, given))
            for key, value in equation.params.items()
        }
        if _are_same(parameters.values(), equation.params.values()):
            return equation
        return equation.replace(params=parameters)

    def _product(self, equation: JaxprEqn, given: list[Origin]) -> JaxprEqn | None:
        name, place = equation.primitive.name, place_of(equation)
        layer = owner_within(self.layer, given)
        if not self.rewriter.choice.takes(layer):
            return None
        try:
            rule = rule_for(equation)
            if rule is None:
                raise UnknownOp
            factors = factors_of(equation)
            weight = weight_of(*(given[i] for i in factors)) if factors else None
            hook = self.rewriter.hook.labelled(
                f"{name} {place}".strip(), backward=self.backward, layer=layer, weight=weight
            )
            return _computed_by(functools.partial(rule, hook, equation), equation)
        except Unreplaceable as cause:
            self.rewriter.hook.refuse(name, str(cause), label=layer or place or None)
            return None

    def _custom_jvp(self, equation: JaxprEqn, given: list[Origin]) -> Any:
        """The rule is Python that JAX traces on demand, so it is rewritten on demand."""

        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
            moving = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}
            at = {i: primals[i] for i in moving}
            jvp = functools.partial(jax.jvp, _varying(equation, primals), (at,), (moving,))
            return self.run(jvp, _lookup(primals, given))[0]

        function = jax.custom_jvp(self._primal(equation, given))
        function.defjvp(rule, symbolic_zeros=True)
        return function

    def _custom_vjp(self, equation: JaxprEqn, given: list[Origin]) -> Any:
        of_residuals: list[Origin] = []

        def forward(*arguments: Any) -> Any:
            values = [argument.value for argument in arguments]
            at = {i: argument.value for i, argument in enumerate(arguments) if argument.perturbed}
            vjp = functools.partial(jax.vjp, _varying(equation, values), at)
            results, origins = self.run(vjp, _lookup(values, given))
            of_residuals[:] = origins[len(equation.outvars) :]
            return results

        def backward(pullback: Any, cotangents: Sequence[Any]) -> Any:
            pull = functools.partial(pullback, [_dense(cotangent) for cotangent in cotangents])
            if self.rewriter.hook.forward_only:
                (gradients,) = pull()
            else:
                origin_of = _lookup(jax.tree.leaves(pullback), of_residuals)
                (gradients,), _ = self._replace(backward=True).run(pull, origin_of)
            return tuple(gradients.get(i) for i in range(len(equation.invars)))

        function = jax.custom_vjp(self._primal(equation, given))
        function.defvjp(forward, backward, symbolic_zeros=True)
        return function

    def _primal(self, equation: JaxprEqn, given: list[Origin]) -> Callable[..., Any]:
        body = jaxpr_as_fun(self._parameter(equation.params["call_jaxpr"], given))
        return lambda *arguments: body(*arguments)


def _lookup(arrays: Sequence[Any], origins: Sequence[Origin]) -> Callable[[Any], Origin]:
    known = dict(zip(map(id, arrays), origins))
    return lambda array: known.get(id(array), None if jnp.ndim(array) else CONSTANT)


def _is_float_scalar(atom: Any) -> bool:
    return getattr(atom.aval, "shape", None) == () and jnp.issubdtype(atom.aval.dtype, jnp.floating)


def _holds_no_product(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    return (is_plain(name) or name in ("custom_jvp_call", "custom_vjp_call")) and all(
        _holds_no_product(inner)
        for jaxpr in jax.tree.leaves(list(equation.params.values()))
        if isinstance(jaxpr, Jaxpr | ClosedJaxpr)
        for inner in jaxpr.eqns
    )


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
