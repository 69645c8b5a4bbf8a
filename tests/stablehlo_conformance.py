"""What the StableHLO route must do in every framework that has it.

A framework's tests subclass both `StableHLOConformance` and their own `Conformance`. Each case is
one program for XLA, with the values and the gradients, since compiling takes most of the time.
"""

import inspect
import os
import runpy
from pathlib import Path

import numpy as np
import pytest

import opwright as ow
from comparison import as_tuple, normal
from conformance import NAMES
from library_calls import arrays_in, call_of, map_arrays
from opwright import _testing
from random_programs.cases import arguments_of, cases_of
from random_programs.generator import generate
from sampling import quick_every

EXAMPLES = Path(__file__).parents[1] / "examples"
TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2, "float32": 1e-4, "float64": 1e-10}
SEEDS = range(*map(int, os.environ.get("STABLEHLO_SEEDS", "0:30").split(":")))

AWKWARD_SOURCE = r"""
import opwright as ow
from opwright.lang import Tensor

@ow.op
def größe_名(é: Tensor, 名: Tensor, *, note: str = '"} \\ {0}\n') -> Tensor:
    assert len(é) == len(名), f'"}} : () -> () {note} \\ ü\n'
    assert é[0] > 0, '" {0} \n'
    return é * 名
"""


def is_float(array):
    return array.dtype.name in TOLERANCES


def assert_same(actual, expected, tolerance=0):
    """Floats may differ by a share of the largest value."""
    for position, (ours, native) in enumerate(zip(actual, expected, strict=True)):
        assert (ours.shape, ours.dtype) == (native.shape, native.dtype), f"result {position}"
        if not is_float(native):
            np.testing.assert_array_equal(ours, native, f"result {position}")
            continue
        wide = native.astype(np.float64)
        scale = max(np.abs(wide[np.isfinite(wide)]).max(initial=0), 0.1)
        bound = max(TOLERANCES[native.dtype.name], tolerance) * scale
        np.testing.assert_allclose(
            ours.astype(np.float64), wide, 0, bound, True, f"result {position}"
        )


def example_calls(rng):
    """By file and op, the arguments."""

    def floats(*shapes):
        return [normal(rng, *shape) for shape in shapes]

    levels, locations = floats((2, 6, 7, 3, 4), (2, 3, 4, 3, 4)), rng.random((2, 5, 3, 2, 4, 2))
    return {
        "bilateral_filter.bilateral_filter": floats((2, 6, 7, 3), (), ()),
        "deform_conv3d.deform_conv3d": floats(
            (1, 3, 4, 4, 6), (1, 3, 4, 4, 2, 2, 3, 3), (2, 2, 3, 6, 5)
        ),
        "deformable_attention.deformable_attention": [
            levels,
            locations.astype(np.float32),
            *floats((2, 5, 3, 2, 4)),
        ],
        "demo.warp": [normal(rng, 8, 9, 3), normal(rng, 3, 4, 2) / 10],
        "local_response_norm.local_response_norm": floats((2, 3, 4, 9)),
        "max_unpool.max_pool_with_indices": floats((2, 7, 6, 3)),
        "max_unpool.max_unpool": [*floats((2, 3, 3, 2)), rng.integers(0, 12, (2, 3, 3, 2)), 3, 4],
    }


EXAMPLE_OPS = list(example_calls(np.random.default_rng(0)))


class StableHLOConformance:
    test_values = test_values_when_traced = test_gradients = None

    @pytest.fixture(autouse=True)
    def _force_stablehlo(self, monkeypatch):
        monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")

    @pytest.mark.parametrize("name", quick_every(2, NAMES, first=1))
    def test_a_library_op(self, rng, name):
        arguments, attributes = call_of(name, rng, 5, 7, 9)
        self._check(getattr(ow.ops, name), arguments, attributes)

    @pytest.mark.parametrize("place", quick_every(3, EXAMPLE_OPS, first=2))
    def test_an_example(self, rng, place):
        file, name = place.split(".")
        op = runpy.run_path(str(EXAMPLES / f"{file}.py"))[name]
        # XLA takes long to compile the gradient of its 25 taps.
        attributes = dict(radius=1) if name == "bilateral_filter" else {}
        self._check(op, example_calls(rng)[place], attributes)

    @pytest.mark.parametrize("first", quick_every(3, SEEDS[::10]))
    def test_random_programs(self, first):
        ran = []
        for seed in range(first, first + 10):
            program = generate(seed)
            case = cases_of(program)[seed % 4 == 3]
            try:
                ran.append(self._check_program(program, case))
            except Exception as failure:
                failure.add_note(f"seed {seed}, {case}\n{program.text}")
                raise
        assert np.mean(ran) >= 0.4

    def test_names_and_strings_stay_text(self, rng):
        op = ow.parse(AWKWARD_SOURCE, 'a "b"\n\\ {0} é.py').größe_名
        self._check(op, [np.float32([1, 2]), normal(rng, 2)], {})

    def _check_program(self, program, case):
        """Returns whether the program ran, rather than being refused or failing a check."""
        op, by_name = ow.parse(program.text).f, arguments_of(program, case)
        arguments = [by_name[name] for name in inspect.signature(op).parameters if name in by_name]
        try:
            _testing.vjp(_testing.Engine.INTERPRETER, op, *arguments)
            op.stablehlo(*arguments)
        except (ow.CompileError, ArithmeticError, IndexError, TypeError, ValueError):
            return False
        sizes = {array.itemsize for array in arrays_in(arguments) if is_float(array) and array.ndim}
        self._check(op, arguments, {}, tolerance=0 if sizes == {8} else 1e-4)
        return True

    def _check(self, op, arguments, attributes, tolerance=0):
        """Holds the values and the gradients to those of the interpreter."""
        results, pullback = _testing.vjp(_testing.Engine.INTERPRETER, op, *arguments, **attributes)
        results, arrays = as_tuple(results), arrays_in(arguments)
        rng = np.random.default_rng(0)
        seeds = [
            np.asarray(rng.integers(-4, 5, r.shape) / 2, r.dtype) if is_float(r) else None
            for r in results
        ]
        cotangents = arrays_in(seeds)
        by_name = pullback(*seeds) if cotangents else {}
        gradients = arrays_in([by_name.get(name) for name in inspect.signature(op).parameters])

        def call(tensors):
            given = iter(tensors)
            return as_tuple(op(*map_arrays(lambda _: next(given), arguments), **attributes))

        def step(*tensors):
            def float_results(*floats):
                given = iter(floats)
                mixed = [next(given) if is_float(a) else t for a, t in zip(arrays, tensors)]
                return [result for result, seed in zip(call(mixed), seeds) if seed is not None]

            if not gradients:
                return call(tensors)
            floats = [tensor for array, tensor in zip(arrays, tensors) if is_float(array)]
            pulled = self.gradients(float_results, floats, list(tensors[len(arrays) :]))
            return [*call(tensors), *pulled]

        before = ow.stats().compilations
        actual = self.traced(step)(*map(self.tensor, [*arrays, *cotangents]))
        assert_same(list(map(self.array, actual)), [*results, *gradients], tolerance)
        assert ow.stats().compilations == before
