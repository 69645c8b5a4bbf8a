"""What a model with any op must do once it is exported, whatever the format and the exporter.

An exporter's tests subclass `Exported`. The expected values are the interpreter's.
"""

import atexit
import functools
import inspect
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from comparison import as_tuple, is_float, normal
from conformance import NAMES
from library_calls import NO_GRADIENT, arrays_in, call_of, map_arrays
from numpy_style_ops import WITH_STATIC_RESULTS
from opwright import _testing, ops
from random_programs.cases import arguments_of, cases_of
from random_programs.generator import generate
from sampling import quick_every
from signed_zeros import assert_zeros_keep_their_signs
from stablehlo_conformance import AWKWARD_SOURCE, EXAMPLE_OPS, EXAMPLES, assert_same, example_calls
from stablehlo_edge_cases import SPECIAL, floats, op_of
from stateful_conformance import colliding_stores, constant_count
from stateful_ops import CALLS, elman, moving_average, newton_root, render, symmetrise
from stateful_ops import arguments_of as stateful_arguments
from workloads import ops as workload_ops
from workloads.problem import shrunk
from workloads.users import user_workloads

SEEDS = range(*map(int, os.environ.get("EXPORT_SEEDS", "0:40").split(":")))


def op_with_no_decomposition():
    """The array that line 6 writes has a size that comes from data."""
    return op_of(
        "x: Tensor",
        "t = zeros(int(abs(x[0])) + 2, x.dtype)\nt[int(x[1]) % 2] += 1\nreturn t.max() + x",
    )


class RuntimeFailure(Exception):
    """The runtime could not load or run a model."""


@functools.cache
def _runner():
    command = [sys.executable, "-I", Path(__file__).with_name("exported_runner.py")]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


def run_elsewhere(kind, model, *calls):
    """For each list of arrays, the results of a model of the format "onnx" or "litert"."""
    pickle.dump((kind, model, calls), _runner().stdin)
    _runner().stdin.flush()
    try:
        reply = pickle.load(_runner().stdout)
    except EOFError:
        _runner.cache_clear()
        raise
    if isinstance(reply, str):
        raise RuntimeFailure(reply)
    return reply


def interpreted(op, *arguments, **attributes):
    return list(as_tuple(_testing.call(_testing.Engine.INTERPRETER, op, *arguments, **attributes)))


def library_calls(name, rng):
    """Calls that differ in their batch, or else in their rows."""
    calls = [call_of(name, rng, n=n) for n in (3, 1, 4)]
    shapes = {tuple(array.shape for array in arrays_in(arguments)) for arguments, _ in calls}
    return calls if len(shapes) > 1 else [call_of(name, rng, m=m) for m in (5, 1, 7)]


class Exported:
    kind = "onnx"
    lacks = ()
    broken_rule = r"Gather.*op.py:\d: the sizes given to `f` must satisfy"

    def export(self, function, arrays, shapes):
        """The model's bytes. `shapes` has None for each dynamic size."""
        raise NotImplementedError

    def run(self, function, *calls):
        """Exports the function once. The sizes in which the calls differ are dynamic."""
        shapes = [
            [
                sizes[0] if len(set(sizes)) == 1 else None
                for sizes in zip(*(a.shape for a in arrays))
            ]
            for arrays in zip(*calls)
        ]
        model = self.export(lambda *tensors: list(as_tuple(function(*tensors))), calls[0], shapes)
        return run_elsewhere(self.kind, model, *calls)

    def check(self, op, *calls, tolerance=0, **attributes):
        def function(*tensors):
            given = iter(tensors)
            return op(*map_arrays(lambda _: next(given), calls[0]), **attributes)

        for call, actual in zip(calls, self.run(function, *map(arrays_in, calls))):
            assert_same(actual, interpreted(op, *call, **attributes), tolerance)

    def check_exactly(self, op, *calls):
        for call, actual in zip(calls, self.run(op, *calls)):
            for k, pair in enumerate(zip(actual, interpreted(op, *call), strict=True)):
                assert_array_equal(*pair, err_msg=f"result {k}", strict=True)

    @pytest.mark.parametrize("name", quick_every(5, NAMES, first=1))
    def test_a_library_op_with_a_dynamic_batch(self, name, rng):
        calls = library_calls(name, rng)
        self.check(getattr(ops, name), *(arguments for arguments, _ in calls), **calls[0][1])

    @pytest.mark.soak
    @pytest.mark.parametrize("place", EXAMPLE_OPS)
    def test_an_example(self, place, rng):
        file, name = place.split(".")
        op = runpy.run_path(str(EXAMPLES / f"{file}.py"))[name]
        self.check(op, example_calls(rng)[place])

    @pytest.mark.parametrize("corner", quick_every(2, [constant_count, colliding_stores]))
    def test_a_loop_with_state(self, corner, rng):
        op, arguments = corner(rng)
        self.check(op, map_arrays(lambda a: np.float32(a) if is_float(a) else a, arguments))

    @pytest.mark.parametrize("op", WITH_STATIC_RESULTS[2:], ids=lambda op: op.__name__)
    def test_an_op_in_numpys_spellings(self, op, rng):
        self.check(op, [normal(rng, 5, 7)])

    def test_names_and_strings_stay_text(self, rng):
        op = ow.parse(AWKWARD_SOURCE, 'a "b"\n\\ {0} é.py').größe_名
        self.check(op, *([np.arange(n, dtype=np.float32) + 1, normal(rng, n)] for n in (2, 3)))

    def test_a_size_may_be_an_argument(self, rng):
        def function(x, ids, like):
            return ops.unsorted_segment_sum(x, ids, self.size_of(like))

        calls = [(normal(rng, 6, 2), rng.integers(0, 3, 6), normal(rng, n)) for n in (3, 5)]
        for (x, ids, like), actual in zip(calls, self.run(function, *calls)):
            assert_same(actual, [ops.unsorted_segment_sum(x, ids, len(like))])

    def size_of(self, vector):
        return vector.shape[0]

    def test_a_bad_index_fills_the_results(self):
        op = op_of("x: Tensor, ids: Tensor", "return x[ids], cast(x[ids], int32), x[ids] > 1")
        calls = [(floats(1, 2), np.int32(ids)) for ids in ([1, 0], [0, 2], [-3, 0], [2**31 - 1, 0])]
        good, *bad = self.run(op, *calls)
        assert [result.tolist() for result in good] == [[2, 1], [2, 1], [True, False]]
        for results in bad:
            assert_array_equal(results, [[nan] * 2, [-(2**31)] * 2, [True] * 2])

    def test_sizes_that_break_a_rule_stop_the_run(self, rng):
        op = op_of("x: Tensor", "assert len(x) % 2 == 0\nreturn x + 1, x > 0")
        model = self.export(lambda x: list(op(x)), [normal(rng, 4)], [[None]])
        assert run_elsewhere(self.kind, model, [floats(1, 2)])[0][0].tolist() == [2, 3]
        with pytest.raises(RuntimeFailure, match=self.broken_rule):
            run_elsewhere(self.kind, model, [floats(1, 2, 3)])

    @pytest.mark.soak
    def test_a_batch_may_be_empty(self, rng):
        def function(x, offset, kernel, w):
            # XNNPACK refuses some empty tensors.
            y = (
                x + offset[..., :1]
                if self.kind == "litert"
                else ops.deform_conv2d(x, offset, kernel)
            )
            return ops.owa_pool(y, w, size=2)

        weights = normal(rng, 1, 1, 3, 2), normal(rng, 4)
        calls = [(normal(rng, n, 4, 4, 3), normal(rng, n, 4, 4, 2), *weights) for n in (2, 0)]
        for call, actual in zip(calls, self.run(function, *calls)):
            assert_same(actual, [function(*call)])

    def test_bags_may_be_empty(self, rng):
        table = normal(rng, 5, 3)
        splits = [np.int32(each) for each in ([0, 2, 2, 5], [0, 0, 1], [0, 0, 0])]
        calls = [
            (table, np.int32(rng.integers(0, 5, s[-1])), s, normal(rng, s[-1])) for s in splits
        ]
        self.check(ops.embedding_bag, *calls, mode="mean")

    def test_nan_and_ties(self):
        def function(x, ids):
            return *ops.top_k(x, 7), ops.unsorted_segment_max(x, ids, 4), *extremes(x)

        extremes = op_of("x: Tensor", "return x.max(), x.min(), minimum(x, x[::-1]), x.argmax()")
        ids = np.int32([0, 0, 1, 1, 1, 3, 3])
        calls = [
            (floats(*x), ids) for x in ([2, nan, inf, 2, 0, -inf, -inf], [1, 1, 0, 0, 1, 5, 1])
        ]
        for call, actual in zip(calls, self.run(function, *calls)):
            for pair in zip(actual, function(*call), strict=True):
                assert_array_equal(*pair)

    def test_functions_at_special_values(self):
        names = "exp expm1 log log1p tanh sigmoid sqrt rsqrt erf floor ceil round abs isinf isnan"
        others = ["x ** 1.5", "x % -1.5", "x // 0.75", "clamp(x, -1, 1)", "x * 0", "x - x"]
        terms = [f"{name}(x)" for name in names.split()] + others
        op = op_of("x: Tensor", "return " + ", ".join(terms))
        x = floats(*SPECIAL, 88, 89, -30, -110, 1e-6, -0.24, 0.26)
        for term, *pair in zip(terms, *self.run(op, [x]), interpreted(op, x), strict=True):
            assert_allclose(*pair, rtol=1e-5, atol=1e-37, err_msg=term)

    @pytest.mark.parametrize("starts", [(0,), (0, 1)], ids=["fixed", "dynamic"])
    def test_zeros_keep_their_signs(self, starts):
        def run(op, x, y):
            return self.run(op, *([x[start:], y[start:]] for start in starts))[0]

        assert_zeros_keep_their_signs(run)

    def test_constants_close_to_zero_or_one_count(self):
        def function(x):
            return op(x, 1e-8, 1.000001)

        terms = ["{} + 1e-8", "1e-13 + {}", "{} - 1e-30", "{} * 1.000001", "{} / 0.999999"]
        terms += ["{} + small", "close * {}", "{} + small / len(x)"]
        body = ", ".join(term.format(x) for term in terms for x in ("x", "x[0]", "x[1]"))
        op, x = op_of("x, small: float, close: float", f"return {body}"), floats(0, 1, 2)
        for pair in zip(*self.run(function, [x]), function(x), strict=True):
            assert_allclose(*pair, rtol=2e-7)

    def test_an_overflow_gives_infinity(self):
        def function(x, image, w):
            return *plain(x), ops.conv(image, w), ops.conv(image[None], w[None])

        plain = op_of("x", "return x + x, x * x, sin(x * x), cos(x) * inf, x.sum(), x @ x.T")
        image, w = np.full((1, 3, 3, 2), 3e38, np.float32), np.ones((2, 2, 2, 2), np.float32)
        call = floats(3e38, 3e38, 0, 1).reshape(2, 2), image, w * floats(1, -1)
        for pair in zip(*self.run(function, call), function(*call), strict=True):
            assert_allclose(*pair, rtol=1e-5)

    def test_integers_follow_python_and_wrap(self):
        terms = [f"a {sign} b" for sign in ("+", "*", "&", "|", "^")]
        terms += [f"a {sign} (b | 1)" for sign in ("//", "%")]
        terms += [f"a {sign} (b & 127)" for sign in ("<<", ">>")]
        terms += [
            "a // -3",
            "a % 8",
            "a >> 63",
            "a & 12",
            "~a",
            "abs(a)",
            "a ** 3",
            "maximum(a, b)",
        ]
        terms += ["a.sum(1)", "(a | 1).prod(1)", "a.max(1)", "cast(a, int32) + 0", "cast(a, int8)"]
        terms += ["cast(a, uint8) // 2", "cast(a, int16) * 1"]
        values = np.array([0, 1, -1, 7, -70, 63, 2**31 + 5, 2**62 + 1, 2**63 - 1, -(2**63)])
        op = op_of("a: Tensor, b: Tensor", "return " + ", ".join(terms))
        self.check_exactly(op, np.meshgrid(values, values))

    @pytest.mark.parametrize("counts", [(9,), (9, 1, 40)], ids=["fixed", "dynamic"])
    def test_every_kind_of_scatter(self, counts, rng):
        body = """
            s, last = zeros(5, x.dtype), zeros(5, x.dtype)
            high, low = full(5, -9, int64), full(5, inf, x.dtype)
            for j in range(len(x)):
                s[ids[j]] += x[j]
                high[ids[j]] = max(high[ids[j]], int(x[j]) * 2**40)
                low[ids[j]] = min(low[ids[j]], x[j])
                last[ids[j]] = x[j]
            return s, high, low, last
        """
        op = op_of("x: Tensor, ids: Tensor", body)
        calls = [(np.float32(rng.choice([-2, 1, 0.5], n)), rng.integers(0, 4, n)) for n in counts]
        self.check_exactly(op, *calls)

    @pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int16", "uint32"])
    def test_narrow_integers(self, dtype, rng):
        if dtype in self.lacks:
            pytest.skip("the exporter takes no such tensor")
        body = (
            "return x[ids], x[::-1], x.T, where(ids[:, None] > 0, x[:3], x[1:]), x.max(0), x.sum()"
        )
        x = rng.integers(-(2**40), 2**40, (4, 3)).astype(dtype)
        self.check_exactly(op_of("x: Tensor, ids: Tensor", body), (x, np.int32([3, 0, 1])))

    def test_products_with_vectors(self, rng):
        op = op_of("v: Tensor, a: Tensor", "return v @ a, a @ v, a.T @ v, v @ v, (a @ a) @ v")
        self.check(op, (normal(rng, 5), normal(rng, 5, 5)))

    @pytest.mark.soak
    def test_convolutions(self, rng):
        def function(x, w, line, taps, volume, cube):
            return (
                ops.conv(x, w, stride=(2, 1), dilation=(2, 2), padding=((2, 0), (1, 1))),
                ops.conv(line, taps, stride=2, dilation=3, padding="same"),
                ops.conv(volume, cube, dilation=2, padding=1),
                ops.conv(volume, cube[..., :3], stride=2),
            )

        weights = [normal(rng, *shape) for shape in [(3, 2, 3, 4), (3, 4, 5), (2, 2, 2, 2, 4)]]
        calls = [
            [
                a
                for shape, w in zip([(7, 6, 6), (9, 4), (3, 4, 3, 2)], weights)
                for a in (normal(rng, n, *shape), w)
            ]
            for n in (2, 1)
        ]
        for call, actual in zip(calls, self.run(function, *calls)):
            assert_same(actual, function(*call))

    def test_an_index_from_a_quotient(self):
        """In float32, or by a reciprocal, some of these fall across a whole number."""
        body = """
            y = zeros((2, len(x)), x.dtype)
            for i in range(1, len(x)):
                y[0, i] = x[int(i / len(x) * len(x))]
                y[1, i] = x[int(floor(i * 0.7))] if i * 0.1 < 0.3 else 0
            return y, floor(x * 41 / 41), floor(x / 41)
        """
        self.check_exactly(op_of("x: Tensor", body), [np.arange(97, dtype=np.float32)])

    def test_many_axes(self, rng):
        body = """
            y = zeros((len(x), 2, 3, 2, 3, 2), x.dtype)
            for a, b, c, d, e, f, g in grid(*y.shape, 2):
                y[a, b, c, d, e, f] += x.get((a, 1 - f, e + 1, d, c - 1, g, b), 0) + w[b, d, f, g]
            return y, x.max((1, 3, 5))
        """
        w = normal(rng, 2, 2, 2, 2)
        calls = [(normal(rng, n, 2, 3, 2, 3, 2, 2), w) for n in (2, 3)]
        self.check(op_of("x: Tensor, w: Tensor", body), *calls)

    def test_long_sums_stay_accurate(self):
        def function(x, ids):
            return ops.moments(x, axis=0)[0], ops.unsorted_segment_mean(x, ids, 1)

        calls = [(np.full((n, 2), 0.1, np.float32), np.zeros(n, np.int32)) for n in (3, 300_001)]
        for results in self.run(function, *calls):
            assert_allclose(np.concatenate([result.ravel() for result in results]), 0.1, rtol=1e-5)

    def test_a_skipped_nan_stays_skipped(self, rng):
        body = """
            y = zeros(a.shape, a.dtype)
            for i, j, k in grid(len(a), len(a), len(a)):
                if k <= i:
                    y[i, j] += a[i, k] * b[k, j]
            return y
        """
        a, b = normal(rng, 2, 6, 6)
        spoiled = b.copy()
        spoiled[5, 2] = nan
        self.check(op_of("a: Tensor, b: Tensor", body), (a, b), (a, spoiled))


@pytest.mark.soak
class AnyOpExported:
    """Beside `Exported`, for one exporter of each format: they all get the same nodes."""

    @pytest.mark.parametrize("workload", user_workloads(), ids=lambda workload: workload.name)
    def test_a_users_op(self, workload):
        problem, _ = shrunk(workload).build()
        attributes = {**problem.numbers, **workload.attributes}
        self.check(workload_ops.find(workload.op), [*problem.inputs.values()], **attributes)

    @pytest.mark.parametrize("name", sorted(set(NAMES) - NO_GRADIENT - {"concat", "polyval"}))
    def test_the_adjoint_of_a_library_op(self, name, rng):
        op, (arguments, attributes) = getattr(ops, name), call_of(name, rng)
        seeds = [
            normal(rng, *r.shape) for r in interpreted(op, *arguments, **attributes) if is_float(r)
        ]
        bound = inspect.signature(op).bind(*arguments, **attributes)
        bound.apply_defaults()
        self.check(ow.adjoint(op), [*bound.args, seeds], **bound.kwargs)

    @pytest.mark.parametrize("op", CALLS, ids=lambda op: op.__name__)
    def test_an_op_with_state_at_any_length(self, op):
        # A model has no branch for two sizes that are both 0, unless the op says they are equal.
        # LiteRT refuses some empty tensors.
        is_never_empty = op is render or (self.kind == "litert" and op in (elman, symmetrise))
        lengths = (37, 1, 5) if is_never_empty else (37, 1, 0, 5)
        self.check(op, *(stateful_arguments(op, n, np.float32) for n in lengths))

    @pytest.mark.parametrize("op", [moving_average, newton_root], ids=lambda op: op.__name__)
    def test_the_adjoint_of_an_op_with_state(self, op, rng):
        arguments = stateful_arguments(op, 37, np.float32)
        self.check(ow.adjoint(op), [*arguments, [normal(rng, *arguments[0].shape)]])

    @pytest.mark.parametrize("seed", SEEDS)
    def test_a_random_program(self, seed):
        program = generate(seed)
        op, by_name = (
            ow.parse(program.text).f,
            arguments_of(program, cases_of(program)[seed % 4 == 3]),
        )
        arguments = [by_name[name] for name in inspect.signature(op).parameters if name in by_name]
        # The runtimes take only NumPy's own dtypes from Python.
        replaced = ("bfloat16", "float16" if self.kind == "litert" else None)
        arguments = map_arrays(
            lambda a: np.array(a, np.float32 if a.dtype.name in replaced else a.dtype, order="C"),
            arguments,
        )
        try:
            interpreted(op, *arguments)
            op.stablehlo(*arguments)
        except (ow.CompileError, ArithmeticError, IndexError, TypeError, ValueError):
            pytest.skip("it fails a check, or has no decomposition")
        try:
            self.check(op, arguments, tolerance=1e-4)
        except ow.CompileError as error:
            assert self.kind == "litert" and "has no kernels" in error.cause and error.line > 0
