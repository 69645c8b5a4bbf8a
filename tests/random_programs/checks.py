"""What must hold for a program on one case."""

import contextlib
import dataclasses
import functools
import os
import re

import numpy as np

import opwright as ow
from opwright import _testing
from opwright._testing import Engine

from .agreement import Disagreement, compare, flat, is_float, mapped, within
from .cases import SLOW_WORK, arguments_of, lattice, work

ORACLE = Engine.INTERPRETER
ENGINES = (Engine.TRANSFORMED_INTERPRETER, Engine.COMPILED)
USER_ERRORS = (IndexError, ZeroDivisionError, ValueError)
BACKWARD_MULTIPLE = 16
"""How many times its forward pass's arithmetic, and its arrays' sizes, a backward pass may cost."""


@functools.lru_cache(maxsize=1)
def _op_of(text):
    """One op serves all the cases of a program, as it serves a user's series of calls."""
    return ow.parse(text).f


def check_case(program, case, engines=ENGINES):
    """Returns whether the op gave results, rather than the same error on every engine."""
    if case.values == "rough" and Engine.COMPILED not in engines:
        return False
    with _blaming("parse"):
        op = _op_of(program.text)
    trial = _Trial(program, case, op, engines)
    try:
        results = trial.check_forward()
    except Disagreement as failure:
        is_refusal = isinstance(failure.__cause__, ow.CompileError) and (
            ORACLE.name in failure.check or case.values == "rough"
        )
        if is_refusal and program.may_be_refused:
            return False
        raise
    if results is None:
        return False
    if trial.floats and any(map(is_float, results)) and program.precision is None:
        if case.values == "smooth":
            trial.check_finite_differences(results)
        if case.values in ("lattice", "poisoned", "rough"):
            trial.check_derivatives(results)
        if (case.name, case.values) == ("tails", "lattice"):
            trial.check_arithmetic(results)
    return True


class _Trial:
    def __init__(self, program, case, op, engines):
        self.program, self.case, self.op = program, case, op
        self.engines = () if case.values == "smooth" else engines
        self.arguments = arguments_of(program, case)
        self.harmless = self.arguments
        if case.values == "poisoned":
            self.harmless = arguments_of(program, dataclasses.replace(case, values="lattice"))
        self.floats = {n: v for n, v in self.arguments.items() if any(map(is_float, flat(v)))}
        self.rng = np.random.default_rng(program.seed)
        is_double = all(array.itemsize == 8 for array in flat(self.floats))
        self.tolerance = 1e-9 if is_double and self.floats else 1e-4

    def check_forward(self):
        def run(engine, arguments):
            return _outcome(lambda: _testing.call(engine, self.op, **arguments))

        expected = self._on_every_engine("forward", run)
        if work(self.program, self.case.sizes) <= SLOW_WORK and self.case.values != "rough":
            with _blaming("reference"):
                actual = _outcome(lambda: self.op.reference(**self.arguments))
            self._compare("reference", actual, expected, run)
        return None if isinstance(expected, Exception) else flat(expected)

    def check_derivatives(self, results):
        cotangents = [lattice(self.rng, r.shape, r.dtype) if is_float(r) else None for r in results]
        tangents = mapped(lambda x: lattice(self.rng, x.shape, x.dtype), self.floats)
        wrt = list(self.floats)[:: 2 if self.program.seed % 5 == 0 else 1]
        tangents = {name: tangents[name] for name in wrt}

        def backward(engine, arguments):
            values, pullback = _testing.vjp(engine, self.op, **arguments, wrt=wrt)
            return values, pullback(*cotangents)

        def forward_mode(engine, arguments):
            return _testing.jvp(engine, self.op, **arguments, tangents=tangents)[1]

        gradients = self._on_every_engine("vjp", backward)[1]
        if self.case.values == "rough":
            return
        # Each of the rest costs kernels, so seeds take turns at them.
        turn = self.program.seed % 3 if self.case.name != "edge" else None
        engines = self.engines if turn == 0 else ()
        if engines or self.case.name in ("small", "edge"):
            pushed = self._on_every_engine("jvp", forward_mode, engines)
            self._check_duality(results, (pushed, cotangents), (gradients, tangents))
        if (turn == 1 and self.case.name != "large") or self.case.values == "poisoned":
            self._check_second_order(cotangents, wrt, gradients, tangents)
        if turn == 2 and self.case.name != "small":
            self._check_sparse(cotangents, gradients)

    def _check_second_order(self, cotangents, wrt, gradients, tangents):
        with _blaming("adjoint"):
            adjoint = ow.adjoint(self.op, wrt)
        seeds = [c for c in cotangents if c is not None]

        def run(engine, arguments):
            values, pullback = _testing.vjp(engine, adjoint, *arguments.values(), seeds)
            return values, pullback(*flat(tangents))

        values, _ = self._on_every_engine("second order", run)
        self._compare("adjoint against vjp", values, gradients, run)

    def _check_sparse(self, cotangents, gradients):
        """For an input that is only read at looked-up rows."""
        text = self.program.text
        for name in gradients:
            uses = re.findall(rf"\b{name}\b(?!:|\.shape|\.dtype)(\[ids)?", text)
            if uses and all(uses):

                def run(engine, arguments, name=name):
                    options = {"wrt": [name], "sparse": [name]}
                    pullback = _testing.vjp(engine, self.op, **arguments, **options)[1]
                    return pullback(*cotangents)[name].to_dense()

                sparse = self._on_every_engine("sparse vjp", run)
                self._compare("sparse", sparse, gradients[name], run)

    def check_arithmetic(self, results):
        if "OPWRIGHT_RANDOM_ESTIMATES" in os.environ:
            return  # The passes then choose at random.
        with _blaming("arithmetic"):
            forward, backward = _testing.arithmetic(self.op, **self.arguments)
        elements = sum(array.size for array in flat([self.floats, results]))
        if backward > BACKWARD_MULTIPLE * (forward + elements):
            raise Disagreement("arithmetic", f"{backward} backward, for {forward} forward")

    def check_finite_differences(self, results):
        cotangents = [self.rng.normal(size=r.shape) if is_float(r) else None for r in results]
        self._check_slope("finite differences", self.op, list(self.arguments.values()), cotangents)
        with _blaming("adjoint"):
            adjoint = ow.adjoint(self.op)
        given = [*self.arguments.values(), [c for c in cotangents if c is not None]]
        weights = [self.rng.normal(size=x.shape) for x in flat(self.floats)]
        self._check_slope("second-order finite differences", adjoint, given, weights)

    def _check_slope(self, check, op, given, cotangents):
        """Along a random direction. A step may cross a kink, but hardly three in turn."""
        with _blaming(check):
            gradients = flat(_testing.vjp(ORACLE, op, *given)[1](*cotangents))
        for step in (1e-6, 1e-7, 1e-8):
            direction = mapped(lambda x: self.rng.normal(size=x.shape), given)
            floats = [d for d in flat(direction) if is_float(d)]
            derived, size = _dot(gradients, floats)
            (ahead, scale), (behind, _) = (
                _dot(_testing.call(ORACLE, op, *_moved(given, direction, by)), cotangents)
                for by in (step, -step)
            )
            measured = (ahead - behind) / (2 * step)
            if abs(derived - measured) <= 1e-5 * (size + 1e-3) + 1e-14 * scale / step:
                return
        raise Disagreement(check, f"the derivative is {derived}, and they give {measured}")

    def _check_duality(self, results, first, second):
        (a, a_size), (b, b_size) = _dot(*first), _dot(*second)
        narrow = any(x.itemsize == 2 for x in flat([first, second]) if is_float(x))
        is_infinite = any(np.isinf(result).any() for result in results if is_float(result))
        if (narrow or is_infinite) and not np.isfinite([a, b]).all():
            return  # A derivative has overflowed its 16 bits, or is that of an infinity.
        if a != b and not abs(a - b) <= (2e-2 if narrow else self.tolerance) * (
            a_size + b_size + 1
        ):
            raise Disagreement("jvp against vjp", f"{a} is not {b}")

    def _on_every_engine(self, check, run, engines=None):
        """`run(engine, arguments)` gives the outcome."""
        if self.case.values == "rough":
            with _blaming(f"{check} on {Engine.COMPILED.name}"):
                return _on_threads(check, lambda: run(Engine.COMPILED, self.arguments))
        engines = self.engines if engines is None else engines
        with _blaming(f"{check} on {ORACLE.name}"):
            expected = self._expect(run)
        # The oracle has seen harmless values there, and must ignore the poisoned ones too.
        for engine in (ORACLE, *engines) if self.case.values == "poisoned" else engines:
            with _blaming(f"{check} on {engine.name}"):
                call = functools.partial(run, engine, self.arguments)
                actual = _on_threads(check, call) if engine is Engine.COMPILED else call()
            self._compare(f"{check} on {engine.name}", actual, expected, run)
        return expected

    def _expect(self, run):
        if self.program.precision is None:
            return run(ORACLE, self.harmless)
        exact = run(ORACLE, mapped(lambda x: x.astype(np.float64), self.harmless))
        return mapped(lambda x: x.astype(np.float32), exact)

    def _compare(self, check, actual, expected, run):
        def nudged(x):
            change = self.rng.uniform(-1, 1, x.shape) * self.tolerance / 100
            # It is too small for 16 bits, whose arithmetic is that of float32.
            return (x * (1 + change)).astype(np.float32 if x.itemsize == 2 else x.dtype)

        @functools.cache
        def neighbours():
            runs = [_outcome(lambda: run(ORACLE, mapped(nudged, self.harmless))) for _ in range(4)]
            return [flat(outcome) for outcome in runs if not isinstance(outcome, Exception)]

        def is_close(position, a, e):
            if self.program.precision is not None:
                return np.isclose(a, e, self.program.precision, 0)
            return within(
                a, e, self.tolerance, lambda: [n[position].astype(e.dtype) for n in neighbours()]
            )

        compare(check, actual, expected, is_close)


def _on_threads(check, run):
    outcomes, before = [], ow.get_num_threads()
    try:
        for count in (1, 2, 7):
            ow.set_num_threads(count)
            outcomes.append(run())
    finally:
        ow.set_num_threads(before)
    if len({_bits(outcome) for outcome in outcomes}) > 1:
        raise Disagreement(f"{check} across threads", "1, 2 and 7 threads give different bits")
    return outcomes[0]


def _bits(outcome):
    if isinstance(outcome, Exception):
        return str(outcome)
    return tuple(array.tobytes() for array in flat(outcome))


def _outcome(run):
    try:
        return run()
    except USER_ERRORS as error:
        return error


@contextlib.contextmanager
def _blaming(check):
    try:
        yield
    except Disagreement:
        raise
    except Exception as error:
        cause = re.sub(r"`[^`]*`|\d+", "_", getattr(error, "cause", str(error)))[:70]
        raise Disagreement(f"{check} raised {type(error).__name__} ({cause})", error) from error


def _moved(tree, direction, by):
    if isinstance(tree, list):
        return [_moved(item, d, by) for item, d in zip(tree, direction)]
    return np.asarray(tree + by * direction) if is_float(tree) else tree


def _dot(left, right):
    """The inner product, and that of the magnitudes."""
    pairs = zip(flat(left), flat(right), strict=True)
    with np.errstate(invalid="ignore"):
        terms = [
            np.ravel(np.float64(1) * a.astype(np.float64) * b) for a, b in pairs if b is not None
        ]
        return sum(float(t.sum()) for t in terms), sum(float(abs(t).sum()) for t in terms)
