"""Runs programs on every route: native, PyTorch's ops, Triton's interpreter and XLA.

Each takes one case there, with its gradients, and a smooth one against finite differences.
"""

import argparse
import collections
import itertools
import math
import sys
import time

import numpy as np

import opwright as ow
from opwright import _testing
from opwright.torch._triton.device import Unavailable
from tests.gpu import programs
from tests.gpu.harness import TRITON, watched

from . import checks, decomposed
from .__main__ import describe, summarise
from .agreement import Disagreement, flat, is_float
from .cases import cases_of, lattice
from .generator import generate
from .worker import Worker


class XlaEngine:
    """It cannot raise, so it takes only the calls that succeed."""

    name = "XLA"

    def _run(self, bound, operands):
        import xla

        types = bound.result_types(xla.types_of(bound, operands))
        like = [np.zeros(shape, dtype) for dtype, shape in types]
        return xla.run(xla.text_of(bound, operands), operands, like)

    def _bound(self, op, keywords):
        bound, operands = op._operator.bind_operands((), keywords)
        return bound, list(map(np.asarray, operands))

    def call(self, op, positional, keywords):
        return tuple(self._run(*self._bound(op, keywords)))

    def vjp(self, op, positional, keywords, wrt, sparse):
        def pullback(*cotangents):
            sources = [i for i, (name, _) in enumerate(bound.parameters) if name in wrt]
            seeded = [i for i, cotangent in enumerate(cotangents) if cotangent is not None]
            given = [*operands, *(cotangents[i] for i in seeded)]
            return dict(zip(wrt, self._run(bound.adjoint(sources, seeded), given), strict=True))

        bound, operands = self._bound(op, keywords)
        return None, pullback


def check_routes(program, case):
    """Gives the routes that refuse the program, or its gradient, as they say that they may."""

    def forward(engine, arguments):
        return checks._outcome(lambda: _testing.call(engine, op, **arguments))

    def backward(engine, arguments):
        return _testing.vjp(engine, op, **arguments, wrt=list(trial.floats))[1](*cotangents)

    op = checks._op_of(program.text)
    trial = checks._Trial(program, case, op, ())
    results = trial.check_forward()
    cotangents = [
        lattice(trial.rng, r.shape, r.dtype) if is_float(r) else None for r in flat(results or [])
    ]
    engines = [_testing.Engine.COMPILED, decomposed.ENGINES[program.seed % 3], TRITON]
    refusing = []
    for engine in engines + [XlaEngine()] * bool(results):
        try:
            with watched(**programs.turn_of(program.seed)):
                trial._on_every_engine("forward", forward, [engine])
                if any(cotangent is not None for cotangent in cotangents):
                    trial._on_every_engine("vjp", backward, [engine])
        except Disagreement as failure:
            cause = failure.__cause__
            is_refused = isinstance(cause, ow.CompileError) and "cannot be lowered" in str(cause)
            if not is_refused and not isinstance(cause, Unavailable):
                raise
            refusing.append(engine.name)
    return refusing


def check(program, case, engines):
    if case.values == "smooth":
        checks.check_case(program, case, engines)
    elif refusing := check_routes(program, case):
        print(f"seed {program.seed} is refused by {', '.join(refusing)}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        prog="python -m tests.random_programs.routes", description=__doc__
    )
    parser.add_argument("first", type=int, help="the first seed, of the family with state")
    parser.add_argument("stop", type=int, nargs="?", help="the seed after the last")
    parser.add_argument("--minutes", type=float, help="go on to further seeds for this long")
    options = parser.parse_args()
    sys.path += ["tests", "tests/stablehlo"]
    worker, failures, passed = Worker((), check), collections.defaultdict(list), 0
    deadline = time.monotonic() + 60 * (options.minutes or math.inf)
    last = options.stop or options.first + 1
    for seed in itertools.count(options.first) if options.minutes else range(options.first, last):
        if time.monotonic() > deadline:
            break
        program = generate(seed, "state")
        wanted = [("edge" if seed % 4 == 0 else "small", "lattice"), ("smooth", "smooth")]
        cases = [case for case in cases_of(program) if (case.name, case.values) in wanted]
        if failure := worker.first_failure(program, cases):
            failures[failure[1]].append(str(seed))
            print(
                describe(program, failure[0], f"{failure[1]}: {failure[2]}"), end="\n\n", flush=True
            )
        passed += failure is None
    worker.stop()
    return summarise(passed, failures)


if __name__ == "__main__":
    sys.exit(main())
