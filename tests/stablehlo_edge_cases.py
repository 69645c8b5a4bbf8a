"""The language's rules where XLA, or a rewrite for its sake, would break them.

A framework's tests subclass `StableHLOEdgeCases` beside `StableHLOConformance`, as each framework
has its own XLA, with its own flags. Results are compared element by element.
"""

import textwrap

import numpy as np
import pytest
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from comparison import as_tuple, is_float
from opwright import _testing, ops
from signed_zeros import assert_zeros_keep_their_signs

SPECIAL = [0.0, -0.0, 1.0, 2.0, -1.0, 0.5, -2.5, 3.5, 1e30, -1e30, inf, -inf, nan]


def op_of(parameters, body):
    header = f"import opwright as ow\nfrom opwright.lang import *\n@ow.op\ndef f({parameters}):\n"
    return ow.parse(header + textwrap.indent(textwrap.dedent(body).strip(), "    "), "op.py").f


def floats(*values):
    return np.array(values, np.float32)


def full(shape, value):
    return np.full(shape, value, np.float32)


def product(term, condition="True"):
    """`y[i, j] += term`, over `k`, on square matrices."""
    body = f"""
        y = zeros(a.shape, a.dtype)
        for i, j, k in grid(len(a), len(a), len(a)):
            if {condition}:
                y[i, j] += {term}
        return y
    """
    return op_of("a: Tensor, b: Tensor, s: Tensor", body)


def ragged(statement, shape="len(s) - 1"):
    body = f"""
        y = zeros({shape}, x.dtype)
        for b in range(len(s) - 1):
            for j in range(s[b], s[b + 1]):
                {statement}
        return y
    """
    return op_of("x: Tensor, s: Tensor", body)


def windowed(term, condition):
    body = f"""
        y = zeros((len(x), w.shape[2]), x.dtype)
        for i, k, r, c in grid(*y.shape, *w.shape[:2]):
            if {condition}:
                y[i, k] += {term} * w[r, c, k]
        return y
    """
    return op_of("x: Tensor, w: Tensor", body)


class StableHLOEdgeCases:
    def _compiled(self, function):
        """As a function of NumPy arrays, which gives a list of them. It is compiled once."""
        traced = self.traced(lambda *tensors: list(as_tuple(function(*tensors))))
        return lambda *arrays: list(map(self.array, traced(*map(self.tensor, arrays))))

    def _step(self, op, mask):
        """Takes the op's tensors and a cotangent, and gives its result and the gradients."""

        def step(*tensors):
            def of_floats(*sources):
                given = iter(sources)
                return [op(*(next(given) if m else t for m, t in zip(mask, tensors)))]

            sources = [tensor for m, tensor in zip(mask, tensors) if m]
            return [op(*tensors[:-1]), *self.gradients(of_floats, sources, [tensors[-1]])]

        return self._compiled(step)

    def _follows_the_source(self, op, *calls):
        """Holds the values to CPython's, and the gradients to the interpreter's."""
        step = self._step(op, list(map(is_float, calls[0])))
        for arrays in calls:
            with np.errstate(all="ignore"):
                expected = op.reference(*arrays)
            cotangent = np.resize(floats(1, 2, 0.5), expected.shape)
            _, pullback = _testing.vjp(_testing.Engine.INTERPRETER, op, *arrays)
            wanted = [expected, *pullback(cotangent).values()]
            for k, pair in enumerate(zip(step(*arrays, cotangent), wanted, strict=True)):
                assert_allclose(*pair, rtol=2e-5, err_msg=f"result {k} of {arrays}")

    def test_a_failed_check_fills_every_result(self):
        names = ["float16", "float32", "int8", "int32", "int64", "uint8", "uint32", "bool_"]
        casts = ", ".join(f"cast(x[ids], {name})" for name in names)
        run = self._compiled(op_of("x: Tensor, ids: Tensor", f"return {casts}"))
        fillers = [nan, nan, -128, -(2**31), -(2**63), 255, 2**32 - 1, True]
        for result, filler in zip(run(floats(0, 1), np.array([0, 2])), fillers, strict=True):
            assert_array_equal(result, [filler, filler])
        for result in run(floats(0, 1), np.array([0, 1])):
            assert_array_equal(result, [0, 1])

    @pytest.mark.parametrize(
        "op",
        [
            ragged("y[b] += x[j] * x[j]"),
            ragged("y[b] = max(y[b], x[j])"),
            ragged("y[j] = x[j] * (b + 1)", "len(x)"),
            op_of(
                "x: Tensor, s: Tensor",
                "y = zeros(3, x.dtype)\nfor b in range(3):\n"
                "    y[b] = prod(x[j] for j in range(s[b], s[b + 1]))\nreturn y",
            ),
        ],
        ids=["sum", "max", "assignment", "product"],
    )
    def test_row_splits_may_fall(self, op):
        x, splits = floats(1, 10, 100, 1000), [[0, 3, 1, 4], [4, 0, 4, 0], [0, 1, 1, 4]]
        self._follows_the_source(op, *((x, np.array(s)) for s in splits))

    def test_integer_sums_over_splits_that_fall_or_fail(self):
        run, x = self._compiled(ragged("y[b] += x[j]")), np.int32([1, 10, 100, 1000])
        assert_array_equal(run(x, np.array([0, 3, 1, 4])), [[111, 0, 1110]])
        assert_array_equal(run(x, np.array([9, 2, 2, -5])), [[0, 0, 0]])
        for wild in ([0, 3, 1, 2**62], [-(2**62), 0, 1, 4]):
            assert_array_equal(run(x, np.array(wild)), [[-(2**31)] * 3])

    def test_a_range_may_leave_the_axis_that_it_indexes(self):
        x = floats(1, 10, 100, 1000)
        op = ragged("y[b] += x.get(j, 0.5) * j")
        self._follows_the_source(op, (x, np.array([-3, 2, 2, 7])), (x, np.array([0, 1, 2, 4])))

    def test_splits_from_a_table_may_fall(self):
        module = ow.parse(r"""
            import opwright as ow
            from opwright.lang import *

            SPLITS, VALUES = b"\x00\x03\x01\x04", b"\x01\x02\x04\x08"

            @ow.op
            def f(x: Tensor):
                y = zeros(3, int64)
                for b in range(3):
                    for j in range(SPLITS[b], SPLITS[b + 1]):
                        y[b] += VALUES[j]
                return x * y
        """)
        assert_array_equal(self._compiled(module.f)(floats(1, 1, 1)), [[7, 0, 14]])

    def test_extremes_keep_a_nan(self):
        op = op_of("a: Tensor, b: Tensor", "return maximum(a, b), minimum(a, b), a.max(), a.min()")
        for result in self._compiled(op)(floats(5, nan, 5), floats(nan, 5, nan)):
            assert np.isnan(result).all()
        run = self._compiled(lambda x, ids: ops.unsorted_segment_max(x, ids, 2))
        assert_array_equal(run(floats(7, nan, 2, 1, 3), np.int32([0, 0, 0, 1, 1])), [[nan, 3]])

    def test_functions_at_special_values(self):
        names = "exp expm1 log log1p tanh sigmoid sqrt rsqrt erf floor ceil round abs"
        powers = [f"x ** {p}" for p in (0, 2, 3, -1, -2, -0.5, 1.5)]
        others = ["2 ** x", "clamp(x, -1, 1)", "sin(x / 1e25)", "cos(x / 1e25)", "x * 0", "x - x"]
        terms = [f"{name}(x)" for name in names.split()] + powers + others
        op, x = op_of("x: Tensor", "return " + ", ".join(terms)), floats(*SPECIAL, 88, 89, -110)
        with np.errstate(all="ignore"):
            expected = op.reference(x)
        for term, ours, theirs in zip(terms, self._compiled(op)(x), expected, strict=True):
            assert_allclose(ours, theirs, rtol=1e-5, atol=1e-37, err_msg=term)

    def test_zeros_keep_their_signs(self):
        assert_zeros_keep_their_signs(lambda op, *arrays: self._compiled(op)(*arrays))

    def test_a_value_is_rounded_in_one_way(self):
        inside = op_of(
            "x: Tensor", "z = x * 0.17\nreturn log(exp(z - z.max()).sum()) + z.max(), z - z.max()"
        )
        run = self._compiled(lambda x: (ops.reduce_logsumexp(x * 0.17), *inside(x)))
        outer, inner, differences = run(full(40, -1e30))
        assert_allclose([outer, inner], -1.7e29, rtol=1e-6)
        assert_array_equal(differences, 0)

    def test_arithmetic_is_not_regrouped(self):
        cases = {
            "(x + 12582912.0) - 12582912.0": (0.3, 0),
            "(1e30 - x) + -1e30": (1, 0),
            "x * 1e30 * 1e-30": (1e20, inf),
            "(x * 1e-30) * (x * 1e-30) * 1e30": (1e20, 1e10),
            "x / 1e30 / 1e30": (1e38, 1e-22),
            "1e30 / (x / 1e30)": (1e38, 1e22),
            "floor(x / 41)": (41, 1),
            "floor(x / x.max())": (41, 1),
            "x / 0.0": (1, inf),
            "1 / (x + 0.0)": (-0.0, inf),
            "1 / (x * 1.0)": (-0.0, -inf),
            "exp(x) * exp(-x)": (200, nan),
            "log(exp(x))": (200, inf),
            "sqrt(x * x)": (1e30, inf),
            "x * (x < 0)": (nan, nan),
            "(x < 0) * x": (inf, nan),
        }
        body = "return " + ", ".join(f"(lambda x: {e})(xs[{k}])" for k, e in enumerate(cases))
        inputs = np.repeat(floats(*(x for x, _ in cases.values()))[:, None], 20, 1)
        results = self._compiled(op_of("xs: Tensor", body))(inputs)
        for (term, (_, expected)), result in zip(cases.items(), results, strict=True):
            assert_allclose(result, expected, rtol=1e-6, err_msg=term)

    def test_random_arithmetic_has_numpys_bits(self, rng):
        def expression(depth):
            if depth == 0:
                return rng.choice(["x", "y", "x", "y", "z[0]", "(x < y) * y"])
            a, b = expression(depth - 1), expression(rng.integers(depth))
            c = rng.choice(["0.0", "1.0", "-1.0", "3.0", "0.1", "1e30", "16777216.0"])
            forms = [f"{p} {sign} {q}" for sign in "+-*/" for p, q in [(a, b), (a, c), (c, a)]]
            forms += [f"-{a}", f"abs({a})", f"sqrt({a})", f"maximum({a}, {c})", f"{a} ** 2"]
            return f"({rng.choice([*forms, f'minimum({a}, {b})', f'where({a} < {b}, x, {c})'])})"

        terms = [expression(3) + " + 0 * z[:1, None]" for _ in range(60)]
        op = op_of("x: Tensor, y: Tensor, z: Tensor", "return " + ", ".join(terms))
        values = floats(0, 1, -2.5, 0.3, 41, 7e6, inf, -inf, nan)
        arguments = *np.meshgrid(values, values), floats(49)
        with np.errstate(all="ignore"):
            expected = op.reference(*arguments)
        for term, *pair in zip(terms, self._compiled(op)(*arguments), expected, strict=True):
            assert_allclose(*pair, rtol=0, atol=1e-37, err_msg=term)

    def test_arithmetic_is_not_regrouped_with_that_of_the_caller(self):
        add, subtract = (op_of("x: Tensor", f"return x {sign} 12582912.0") for sign in "+-")
        run = self._compiled(lambda x: (add(x) - 12582912.0, subtract(x + 12582912.0)))
        assert_array_equal(run(floats(0.3, 0.7)), [[0, 1], [0, 1]])

    def test_a_constant_of_the_caller_keeps_the_sign_of_its_zero(self):
        op = op_of("a: Tensor, b: Tensor", "return a / b")
        run = self._compiled(lambda x: [op(x, self.tensor(full(2, zero))) for zero in (0.0, -0.0)])
        assert_array_equal(run(floats(1, -1)), [[inf, -inf], [-inf, inf]])

    def test_integers_wrap(self):
        def wrapped(value):
            return (value + 2**63) % 2**64 - 2**63

        op = op_of("a: Tensor, b: Tensor", "return a ** b, a + 5 < 9, a * b % 7")
        a, b = [3, 2, -1, 3, 2**63 - 1], [65, 64, 2**40 + 1, 2**62 + 5, 3]
        powers, is_less, rests = self._compiled(op)(np.array(a), np.array(b))
        assert powers.tolist() == [wrapped(pow(x, y, 2**64)) for x, y in zip(a, b)]
        assert is_less.tolist() == [wrapped(x + 5) < 9 for x in a]
        assert rests.tolist() == [wrapped(x * y) % 7 for x, y in zip(a, b)]

    @pytest.mark.soak
    def test_random_integer_arithmetic_is_the_interpreters(self, rng):
        def expression(depth):
            if depth == 0:
                return rng.choice(["a", "b", "arange(len(a))"])
            x, y = expression(depth - 1), expression(rng.integers(depth))
            c = rng.choice([1, -1, 2, -3, 8, 1664525, 2**31, 2**62, 2**63 - 1])
            signs = ["+", "-", "*", "&", "^"]
            forms = [f"{p} {sign} {q}" for sign in signs for p, q in [(x, y), (x, c)]]
            forms += [f"{x} // {c}", f"{x} % {c}", f"{x} // ({y} | 1)", f"{x} % ({y} | 1)"]
            forms += [f"{x} << ({y} & 127)", f"{x} >> {c % 70}", f"-{x}", f"abs({x})"]
            forms += [f"1 * ({x} + {c} {sign} {z})" for sign in ("<", ">=") for z in (y, 7)]
            forms += [f"maximum({x}, {c})", f"cast(cast({x}, int8), int64)", f"{x} ** 3"]
            return f"({rng.choice(forms)})"

        terms = [expression(3) for _ in range(60)]
        op = op_of("a: Tensor, b: Tensor", "return " + ", ".join(terms))
        values = np.array([0, 1, -1, 7, -70, 2**31, 2**62 + 1, 2**63 - 1, -(2**63)])
        arguments = np.meshgrid(values, values)
        expected = _testing.call(_testing.Engine.INTERPRETER, op, *arguments)
        for term, *pair in zip(terms, self._compiled(op)(*arguments), expected, strict=True):
            assert_array_equal(*pair, err_msg=term)

    def test_a_factor_is_not_applied_to_a_sum_of_no_terms(self):
        op, ones = product("a[i, k] * b[k, j] / (j - i) * s[i, j]", "i <= k < j"), full((5, 5), 1)
        self._follows_the_source(op, (ones, ones, ones), (ones, ones, full((5, 5), inf)))

    def test_skipped_terms_stay_skipped(self, rng):
        a, b, s = rng.uniform(1, 2, (3, 6, 6)).astype(np.float32)
        bad_a, bad_b = a.copy(), b.copy()
        bad_a[0, 3], bad_b[5, 2], bad_b[4, 0] = nan, inf, nan
        op = product("a[i, k] * b[k, j] * s[k, k]", "k <= i")
        self._follows_the_source(op, (a, b, s), (bad_a, b, s), (a, bad_b, s))

    def test_a_factor_that_keeps_a_sum_in_range_stays_in_it(self):
        body = """
            y = zeros(3, x.dtype)
            for i in range(len(x)):
                y[0] += x[i] / len(x)
                y[1] += x[i] * 0.001
                y[2] += x[i] * s[0]
            return y, sum(x[i] / len(x) for i in range(len(x)))
        """
        run = self._compiled(op_of("x: Tensor, s: Tensor", body))
        for result in run(full(1000, 3e38), floats(0.001)):
            assert_allclose(result, 3e38, rtol=1e-5)

    @pytest.mark.parametrize("last", ["s[k, 0]", "s[i, j]"])
    def test_factors_are_not_regrouped_out_of_range(self, last):
        op = product(f"exp(a[i, k]) * exp(b[k, j]) * exp({last})")
        swapped = product(f"exp(a[i, k]) * exp({last}) * exp(b[k, j])")
        step = self._step(op, [True] * 3)
        run = self._compiled(lambda a, b, s: swapped(a, s, b))
        for exponents in [(50, -80, 50), (-50, 80, -50), (1, 2, 3)]:
            arrays, expected = [full((5, 5), e) for e in exponents], 5 * np.exp(sum(exponents))
            assert_allclose(run(*arrays), expected, rtol=1e-5)
            result, by_a, _, _ = step(*arrays, full((5, 5), 1))
            assert_allclose([result, by_a], expected, rtol=1e-5)

    def test_a_dropped_row_reaches_no_gradient(self, rng):
        body = "return where(keep[:, None], tanh(log(x) @ w), 0)"
        step = self._step(op_of("x: Tensor, w: Tensor, keep: Tensor", body), [True, True, False])
        x, w, cotangent = rng.uniform(0.8, 1.2, (3, 6, 6)).astype(np.float32)
        keep, spoiled = np.arange(6) % 3 > 0, x.copy()
        spoiled[~keep] = [0, nan, inf, -1, 0, 1]
        for pair in zip(step(spoiled, w, keep, cotangent), step(x, w, keep, cotangent)):
            assert_allclose(*pair, rtol=1e-4, atol=1e-6, equal_nan=False)

    def test_a_hash_of_a_loop_variable_wraps(self):
        body = "h = arange(8) * seed\nreturn (h * h * 1664525 + 1013904223) % 5 + x"
        op = op_of("x: Tensor, seed: int", body)
        run = self._compiled(lambda x, seed: (op(x, seed), op(x, 123456789)))
        assert_array_equal(run(full(8, 0), np.array(123456789)), [[3, 3, 2, 0, 3, 0, 2, 3]] * 2)

    def test_a_divisor_is_not_inverted_into_underflow(self):
        huge, ones = full((5, 5), 2e38), full((5, 5), 1)
        assert_allclose(self._compiled(product("a[i, k] / b[k, j]"))(huge, huge, ones), 5)

    def test_a_matrix_that_is_not_chosen_is_not_read(self, rng):
        body = """
            y = zeros((len(x), w.shape[2]), x.dtype)
            for t, k, c in grid(*y.shape, x.shape[1]):
                y[t, k] += x[t, c] * w.get((kind[t], c, k), 0)
            return y
        """
        x, w = (rng.uniform(1, 2, shape).astype(np.float32) for shape in [(9, 6), (3, 6, 5)])
        w[2], x[1, 0] = nan, inf
        op = op_of("x: Tensor, w: Tensor, kind: Tensor", body)
        self._follows_the_source(op, (x, w, np.arange(9) % 2), (x, w, np.arange(9) % 2 * 3))

    @pytest.mark.parametrize("length", [1, 6])
    @pytest.mark.parametrize(
        "op",
        [
            windowed("x.get((i + r - 1, c), 0)", "True"),
            windowed("x[i + r - 1, c]", "0 <= i + r - 1 < len(x)"),
        ],
        ids=["filled", "skipped"],
    )
    def test_padding_times_infinity(self, op, length, rng):
        x, w = (rng.uniform(1, 2, shape).astype(np.float32) for shape in [(length, 4), (3, 4, 5)])
        bad_x, bad_w = x.copy(), w.copy()
        bad_x[0, 0] = bad_w[0, 1, 2] = inf
        self._follows_the_source(op, (x, w), (x, bad_w), (bad_x, w))

    def test_the_gaps_of_a_stride_and_other_groups_are_not_read(self, rng):
        def op(x, w):
            return ops.conv(x, w, stride=2)

        x, w = (rng.uniform(1, 2, shape).astype(np.float32) for shape in [(1, 9, 8), (3, 4, 6)])
        x[0, 3, 1] = w[1, 2, 4] = inf
        cotangent = full((1, 4, 6), 1)
        result, pullback = _testing.vjp(_testing.Engine.INTERPRETER, ops.conv, x, w, stride=2)
        expected = [result, *pullback(cotangent).values()]
        for ours, theirs in zip(self._step(op, [True, True])(x, w, cotangent), expected):
            assert np.isfinite(theirs).any()
            assert_allclose(ours, theirs, rtol=1e-5)

    def test_a_separate_sum_joins_a_large_total_whole(self):
        start = "t = zeros(2, float32)\nfor j in range(len(ids)):\n    t[ids[j]] += 1.0\nreturn "
        inside, alone = (op_of("total: Tensor, ids: Tensor", start + e) for e in ("total + t", "t"))
        run = self._compiled(lambda total, ids: (inside(total, ids), total + alone(total, ids)))
        assert_array_equal(run(full(2, 2**24), np.zeros(100, np.int32)), [[2**24 + 100, 2**24]] * 2)

    @pytest.mark.parametrize(
        ("terms", "width"), [(10**6, 1), (10**6, 8), pytest.param(2**25, 1, marks=pytest.mark.soak)]
    )
    def test_the_error_of_a_scatter_does_not_grow(self, terms, width):
        run = self._compiled(lambda x, ids: ops.unsorted_segment_mean(x, ids, 100_000))
        (means,) = run(full((terms, width), 0.1), np.zeros(terms, np.int32))
        assert_allclose(means[0], 0.1, rtol=1e-6)

    @pytest.mark.parametrize("width", [1, 8])
    def test_nor_that_of_a_long_bag_and_the_gradient_of_its_hot_row(self, width):
        count, splits = 10**6, np.int32([0, 0, 10**6])
        step = self._step(ops.embedding_bag, [True, False, False])
        ids, tenth = np.zeros(count, np.int32), full((2, width), 0.1)
        bags, gradient = step(full((1000, width), 0.1), ids, splits, tenth)
        assert_allclose([bags[1], gradient[0]], count / 10, rtol=1e-6)

    @pytest.mark.parametrize("width", [1, 3])
    def test_nor_that_of_a_long_product(self, width):
        count = 2**21 + 5
        op = op_of("a: Tensor, b: Tensor", "return a @ b, a.mean(1), (b * 0.1).mean(0)")
        products, *means = self._compiled(op)(full((width, count), 0.1), full((count, 2), 1))
        assert_allclose(products, count / 10, rtol=1e-5)
        assert_allclose(np.concatenate(means), 0.1, rtol=1e-5)

    @pytest.mark.parametrize(
        ("image", "kernel"), [((2**20, 1), (3, 1, 4)), ((2**19, 1), (99, 1, 1))]
    )
    def test_nor_that_of_the_gradient_of_a_filter(self, image, kernel):
        places = image[0] - kernel[0] + 1
        step = self._step(ops.conv, [False, True])
        _, gradient = step(full((1, *image), 0.1), full(kernel, 1), full((1, places, kernel[2]), 1))
        assert_allclose(gradient, places / 10, rtol=1e-5)
