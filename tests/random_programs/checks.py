"""What must hold for a program on one case."""

import contextlib
import functools
import re

import numpy as np

import opwright as ow
from opwright import _testing
from opwright._testing import Engine

from .cases import SLOW_WORK, arguments_of, lattice, work

ORACLE = Engine.INTERPRETER
ENGINES = (Engine.TRANSFORMED_INTERPRETER, Engine.COMPILED)
USER_ERRORS = (IndexError, ZeroDivisionError, ValueError)


class Disagreement(AssertionError):
    def __init__(self, check, detail):
        super().__init__(f"{check}: {detail}")
        self.check = check
        """What failed. It stays the same as the program shrinks."""


def check_case(program, case, engines=ENGINES):
    """Returns whether the op gave results, rather than the same error on every engine."""
    with _blaming("parse"):
        op = ow.parse(program.text).f
    trial = _Trial(program, case, op, engines)
    try:
        results = trial.check_forward()
    except Disagreement as failure:
        is_refusal = isinstance(failure.__cause__, ow.CompileError) and ORACLE.name in failure.check
        if is_refusal and program.may_be_refused:
            return False
        raise
    if results is None:
        return False
    if trial.floats and any(map(_is_float, results)):
        if case.values == "smooth":
            trial.check_finite_differences(results)
        if case.values == "lattice":
            trial.check_derivatives(results)
    return True


class _Trial:
    def __init__(self, program, case, op, engines):
        self.program, self.case, self.op = program, case, op
        self.engines = () if case.values == "smooth" else engines
        self.arguments = arguments_of(program, case)
        self.floats = {n: v for n, v in self.arguments.items() if any(map(_is_float, _flat(v)))}
        self.rng = np.random.default_rng(program.seed)
        is_double = all(array.itemsize == 8 for array in _flat(self.floats))
        self.tolerance = 1e-9 if is_double and self.floats else 1e-4

    def check_forward(self):
        def run(engine):
            return _outcome(lambda: _testing.call(engine, self.op, **self.arguments))

        expected = self._on_every_engine("forward", run)
        if work(self.program, self.case.sizes) <= SLOW_WORK:
            with _blaming("reference"):
                actual = _outcome(lambda: self.op.reference(**self.arguments))
            self._compare("reference", actual, expected)
        return None if isinstance(expected, Exception) else _flat(expected)

    def check_derivatives(self, results):
        cotangents = [
            lattice(self.rng, r.shape, r.dtype) if _is_float(r) else None for r in results
        ]
        tangents = _mapped(lambda x: lattice(self.rng, x.shape, x.dtype), self.floats)
        wrt = list(self.floats)[:: 2 if self.program.seed % 5 == 0 else 1]
        tangents = {name: tangents[name] for name in wrt}

        def backward(engine):
            values, pullback = _testing.vjp(engine, self.op, **self.arguments, wrt=wrt)
            return values, pullback(*cotangents)

        def forward_mode(engine):
            return _testing.jvp(engine, self.op, **self.arguments, tangents=tangents)[1]

        gradients = self._on_every_engine("vjp", backward)[1]
        # Each of the rest costs kernels, so seeds take turns at them.
        turn = self.program.seed % 3 if self.case.name != "edge" else None
        engines = self.engines if turn == 0 else ()
        if engines or self.case.name in ("small", "edge"):
            pushed = self._on_every_engine("jvp", forward_mode, engines)
            self._check_duality("jvp against vjp", (pushed, cotangents), (gradients, tangents))
        if turn == 1 and self.case.name != "large":
            self._check_second_order(cotangents, wrt, gradients, tangents)
        if turn == 2 and self.case.name != "small":
            self._check_sparse(cotangents, gradients)

    def _check_second_order(self, cotangents, wrt, gradients, tangents):
        with _blaming("adjoint"):
            adjoint = ow.adjoint(self.op, wrt)
        given = [*self.arguments.values(), [c for c in cotangents if c is not None]]

        def run(engine):
            values, pullback = _testing.vjp(engine, adjoint, *given)
            return values, pullback(*_flat(tangents))

        values, _ = self._on_every_engine("second order", run)
        self._compare("adjoint against vjp", values, gradients)

    def _check_sparse(self, cotangents, gradients):
        """For an input that is only read at looked-up rows."""
        text = self.program.text
        for name in gradients:
            uses = re.findall(rf"\b{name}\b(?!:|\.shape|\.dtype)(\[ids)?", text)
            if uses and all(uses):

                def run(engine, name=name):
                    options = {"wrt": [name], "sparse": [name]}
                    pullback = _testing.vjp(engine, self.op, **self.arguments, **options)[1]
                    return pullback(*cotangents)[name].to_dense()

                self._compare("sparse", self._on_every_engine("sparse vjp", run), gradients[name])

    def check_finite_differences(self, results):
        cotangents = [self.rng.normal(size=r.shape) if _is_float(r) else None for r in results]
        self._check_slope("finite differences", self.op, list(self.arguments.values()), cotangents)
        with _blaming("adjoint"):
            adjoint = ow.adjoint(self.op)
        given = [*self.arguments.values(), [c for c in cotangents if c is not None]]
        weights = [self.rng.normal(size=x.shape) for x in _flat(self.floats)]
        self._check_slope("second-order finite differences", adjoint, given, weights)

    def _check_slope(self, check, op, given, cotangents):
        """Along a random direction. A step may cross a kink, but hardly three in turn."""
        with _blaming(check):
            gradients = _flat(_testing.vjp(ORACLE, op, *given)[1](*cotangents))
        for step in (1e-6, 1e-7, 1e-8):
            direction = _mapped(lambda x: self.rng.normal(size=x.shape), given)
            floats = [d for d in _flat(direction) if _is_float(d)]
            derived, size = _dot(gradients, floats)
            (ahead, scale), (behind, _) = (
                _dot(_testing.call(ORACLE, op, *_moved(given, direction, by)), cotangents)
                for by in (step, -step)
            )
            measured = (ahead - behind) / (2 * step)
            if abs(derived - measured) <= 1e-5 * (size + 1e-3) + 1e-14 * scale / step:
                return
        raise Disagreement(check, f"the derivative is {derived}, and they give {measured}")

    def _check_duality(self, check, first, second):
        (a, a_size), (b, b_size) = _dot(*first), _dot(*second)
        narrow = any(x.itemsize == 2 for x in _flat([first, second]) if _is_float(x))
        if narrow and not np.isfinite([a, b]).all():
            return  # A derivative has overflowed its 16 bits.
        if not abs(a - b) <= (2e-2 if narrow else self.tolerance) * (a_size + b_size + 1):
            raise Disagreement(check, f"{a} is not {b}")

    def _on_every_engine(self, check, run, engines=None):
        with _blaming(f"{check} on {ORACLE.name}"):
            expected = run(ORACLE)
        for engine in self.engines if engines is None else engines:
            with _blaming(f"{check} on {engine.name}"):
                actual = _on_threads(check, run) if engine is Engine.COMPILED else run(engine)
            self._compare(f"{check} on {engine.name}", actual, expected)
        return expected

    def _compare(self, check, actual, expected):
        if isinstance(actual, Exception) or isinstance(expected, Exception):
            # Where a call has two faults, either may be the one that is reported.
            if not (isinstance(actual, Exception) and isinstance(expected, Exception)):
                raise Disagreement(f"{check} (error)", f"{actual!r}, but expected {expected!r}")
            return
        pairs = zip(_flat(actual), _flat(expected), strict=True)
        for position, (a, e) in enumerate(pairs):
            if (a.shape, a.dtype) != (e.shape, e.dtype):
                detail = f"{a.dtype}{a.shape}, but expected {e.dtype}{e.shape}"
                raise Disagreement(f"{check} (type)", f"array {position} is {detail}")
            wrong = np.argwhere(~self._close(a, e))
            if len(wrong):
                at = tuple(map(int, wrong[0]))
                detail = (
                    f"{len(wrong)} of {a.size} differ; at {at} is {a[at]}, but expected {e[at]}"
                )
                raise Disagreement(check, f"in array {position}, {detail}")

    def _close(self, actual, expected):
        if not _is_float(expected):
            return np.asarray(actual == expected)
        rounding = 2**-7 if expected.itemsize == 2 else 0
        a, e = actual.astype(np.float64), expected.astype(np.float64)
        scale = 1 + np.max(abs(e), initial=0, where=np.isfinite(e))
        close = np.isclose(a, e, rounding, self.tolerance * scale, equal_nan=True)
        if self.case.values == "inf":  # Reassociating may turn inf - inf into inf, and back.
            close |= (np.isnan(a) & np.isinf(e)) | (np.isinf(a) & np.isnan(e))
        return np.asarray(close)


def _on_threads(check, run):
    outcomes, before = [], ow.get_num_threads()
    try:
        for count in (1, 2, 7):
            ow.set_num_threads(count)
            outcomes.append(run(Engine.COMPILED))
    finally:
        ow.set_num_threads(before)
    if len({_bits(outcome) for outcome in outcomes}) > 1:
        raise Disagreement(f"{check} across threads", "1, 2 and 7 threads give different bits")
    return outcomes[0]


def _bits(outcome):
    if isinstance(outcome, Exception):
        return str(outcome)
    return tuple(array.tobytes() for array in _flat(outcome))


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


def _is_float(value):
    return isinstance(value, np.ndarray) and "float" in value.dtype.name


def _flat(tree):
    if isinstance(tree, dict | list | tuple):
        items = tree.values() if isinstance(tree, dict) else tree
        return functools.reduce(list.__add__, map(_flat, items), [])
    return [tree]


def _mapped(function, tree):
    """Maps its float arrays."""
    if isinstance(tree, dict):
        return {name: _mapped(function, value) for name, value in tree.items()}
    if isinstance(tree, list):
        return [_mapped(function, value) for value in tree]
    return np.asarray(function(tree)) if _is_float(tree) else tree


def _moved(tree, direction, by):
    if isinstance(tree, list):
        return [_moved(item, d, by) for item, d in zip(tree, direction)]
    return np.asarray(tree + by * direction) if _is_float(tree) else tree


def _dot(left, right):
    """The inner product, and that of the magnitudes."""
    pairs = zip(_flat(left), _flat(right), strict=True)
    with np.errstate(invalid="ignore"):
        terms = [
            np.ravel(np.float64(1) * a.astype(np.float64) * b) for a, b in pairs if b is not None
        ]
    return sum(float(t.sum()) for t in terms), sum(float(abs(t).sum()) for t in terms)
