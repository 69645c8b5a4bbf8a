"""What the StableHLO of an op is made of, and the language's rules under XLA."""

import re
import types

import numpy as np
import pytest

import nested_sums
import opwright as ow
import xla
from comparison import normal
from opwright import _core, ops
from opwright._stablehlo import types_of
from stablehlo_conformance import AWKWARD_SOURCE
from stablehlo_edge_cases import SPECIAL, op_of
from xla import largest_tensor, ops_in, texts_of


def like(*shape, dtype=np.float32):
    return types.SimpleNamespace(shape=shape, dtype=np.dtype(dtype))


def test_a_convolution_and_its_gradients_are_convolutions():
    tensors = like(2, 30, 30, 8), like(3, 3, 8, 16)
    forward, backward = map(ops_in, texts_of(ops.conv, *tensors, padding="same", stride=2))
    assert [used.count("convolution") for used in (forward, backward)] == [1, 2]
    assert not {*forward, *backward} & {"gather", "scatter", "pad"}


def test_a_deformable_convolution_is_products_of_gathered_rows():
    tensors = like(2, 16, 16, 32), like(2, 16, 16, 18), like(3, 3, 32, 32)
    forward, backward = texts_of(ops.deform_conv2d, *tensors, padding=1)
    assert "dot_general" in ops_in(forward) and "dot_general" in ops_in(backward)
    assert set(re.findall(r"slice_sizes = array<i64: (.*?)>", forward)) == {"1, 1, 1, 32"}
    assert largest_tensor(forward + backward) == 2 * 16 * 16 * 9 * 32


def test_groups_of_channels_are_gathered_whole():
    tensors = like(2, 16, 16, 32), like(2, 16, 16, 4 * 18), like(3, 3, 32, 32)
    forward = ops.deform_conv2d.stablehlo(*tensors, padding=1)
    assert set(re.findall(r"slice_sizes = array<i64: (.*?)>", forward)) == {"1, 1, 1, 1, 8"}


def test_factors_leave_sums_so_that_gradients_share_them():
    """Two moments, the sums of dy and of dy * centred, and the sum of centred."""
    _, backward = texts_of(ops.batch_norm_training, like(50, 8), like(8), like(8))
    assert ops_in(backward).count("reduce") <= 5


@pytest.mark.parametrize("mask", ["m[i, j]", "m[i, j] and m[j, k]"])
def test_a_product_skips_the_infinities_and_nans_that_its_loops_skip(mask, rng):
    body = f"""
        y = zeros(a.shape, a.dtype)
        for i, j, k in grid(len(a), len(a), len(a)):
            if {mask}:
                y[i, k] += a[i, j] * b[j, k]
        return y
    """
    op = op_of("a: Tensor, b: Tensor, m: Tensor", body)
    values = np.float32([*[-2, 0, 1, 3] * 8, np.inf, np.inf, -np.inf, np.nan])
    arguments = *rng.choice(values, (2, 24, 24)), rng.random((24, 24)) < 0.2
    text, expected = op.stablehlo(*arguments), op.reference(*arguments)
    assert "dot_general" in ops_in(text) and largest_tensor(text) == 24 * 24
    assert all(test(expected).any() for test in (np.isnan, np.isinf, np.isfinite))
    np.testing.assert_array_equal(xla.run(text, arguments, [expected])[0], expected)


@pytest.mark.parametrize(
    "term", ["x[n, c, t] * x[n, k, t]", "x[n, c, t]", "x[n, c, t] * x[n, k, s] * x[n, 0, s]"]
)
def test_a_factor_that_leaves_an_empty_sum_makes_no_nan(term, rng):
    body = f"""
        N, C, T = x.shape
        y = zeros((N, C, C), x.dtype)
        for n, c, k, s in grid(N, C, C, {"T" if ", s]" in term else 1}):
            for t in range(lengths[n]):
                y[n, c, k] += {term} / lengths[n]
        return y
    """
    op = op_of("x: Tensor, lengths: Tensor", body)
    x = normal(rng, 3, 5, 6)
    bound, operands = xla.bind(op, x, np.array([2, 0, 6]))
    assert not xla.check(bound, operands)[0][1].any()


def test_padding_keeps_out_what_is_computed_from_it(rng):
    body = """
        y = zeros((len(x), w.shape[2]), x.dtype)
        for i, k, r, c in grid(*y.shape, *w.shape[:2]):
            if 0 <= i + r - 1 < len(x):
                y[i, k] += x[i + r - 1, c] / norm[i + r - 1] * w[r, c, k]
        return y
    """
    op = op_of("x: Tensor, norm: Tensor, w: Tensor", body)
    arguments = normal(rng, 9, 5), np.arange(1, 10, dtype=np.float32), normal(rng, 3, 5, 6)
    xla.check_with_gradients(*xla.bind(op, *arguments))


def test_a_scatter_whose_terms_cannot_collide_stays_in_float32():
    op = op_of("x: Tensor, ids: Tensor", "return sum(x[i, ids[i]] for i in range(len(x)))")
    assert "f64" not in texts_of(op, like(900, 5), like(900, dtype=np.int32))[1]


def test_row_splits_become_segment_ids():
    text = ops.embedding_bag.stablehlo(
        like(50, 8), like(900, dtype=np.int32), like(301, dtype=np.int32)
    )
    assert "scatter" in ops_in(text) and largest_tensor(text) == 900 * 8


def test_one_module_serves_every_size_and_refuses_those_that_fail_a_check(rng):
    bound, operands = xla.bind(
        ops.strip_pool_combine, normal(rng, 1, 1, 1, 2), normal(rng, 1, 1, 1, 2)
    )
    text = xla.text_of(bound, operands, unknown=lambda operand, axis: axis < 3)
    for B, H, W, n in [(1, 1, 1, 1), (2, 10, 11, 3), (3, 9, 4, 7)]:
        operands = [normal(rng, B, H, n, 2), normal(rng, B, n, W, 2)]
        expected = bound.run(operands)
        xla.assert_same(xla.run(text, operands, expected), expected)
    with pytest.raises(ValueError, match="refining shapes") as caught:
        xla.run(text, [operands[0], operands[1][:, 1:]], expected)
    assert "`strip_pool_combine` must satisfy h.1 == v.2" in str(caught.value.__cause__)


def test_an_int_that_decides_a_shape_is_known_or_is_a_size(rng):
    data, ids = normal(rng, 6, 2), rng.integers(0, 3, 6)
    with pytest.raises(ow.CompileError, match=r"segments\.py:\d+.*num_segments.* is not known"):
        ops.unsorted_segment_sum.stablehlo(data, ids, like(dtype=np.int32))
    bound, operands = xla.bind(ops.unsorted_segment_sum, data, ids, 5)
    unknown = [*types_of(bound, operands)[:2], ("int32", [], None), ("float32", [None, 2], None)]
    with pytest.raises(ow.CompileError, match="num_segments"):
        _core.stablehlo(bound.adjoint([0], [0]), unknown)
    text = _core.stablehlo(bound, [*types_of(bound, operands)[:2], ("int8", [None, 0], None)])
    expected = bound.run(operands)
    xla.assert_same(xla.run(text, [data, ids, np.zeros((5, 0), np.int8)], expected), expected)


def test_an_unknown_size_may_have_to_equal_known_ones(rng):
    op = op_of(
        "x: Tensor, y: Tensor, z: Tensor", "assert len(x) == len(y) == len(z)\nreturn x + y + z"
    )
    bound, operands = xla.bind(op, *(normal(rng, 5) for _ in range(3)))
    xla.check(bound, operands, unknown=lambda operand, axis: operand < 2)


@pytest.mark.parametrize(
    "demand", ["n * m == 49", "n + m <= 9", "n % 5 == 0 and n % 7 == 0 and n > 1000", "n % m == 49"]
)
def test_example_sizes_are_found_for_what_an_op_demands(demand):
    op = op_of("x: Tensor", f"n, m = x.shape\nassert {demand}\nreturn x * 2")
    assert "stablehlo.multiply" in op.stablehlo(like(None, None))


def test_sizes_that_no_values_could_satisfy_are_refused_at_the_op():
    op = op_of("x: Tensor, y: Tensor", "assert 2 * len(x) == len(y), 'pairs'\nreturn x * 2")
    assert "stablehlo.multiply" in op.stablehlo(like(None), like(2 * 1009))
    with pytest.raises(ValueError, match=r"op\.py:4.*`f` cannot be lowered.*\nop\.py:5.*pairs"):
        op.stablehlo(like(None), like(7))
    with pytest.raises(ValueError, match=r"^op\.py:5.*pairs"):
        op.stablehlo(like(3), like(7))


def test_the_first_check_may_be_the_hardest_to_meet():
    checks = ["a * d - b == 2998", "b * d == 6", "e >= 5", "a % c == 0"]
    lines = ["a, b, c, d, e = x.shape", *(f"assert {check}" for check in checks), "return x * 2"]
    op = op_of("x: Tensor", "; ".join(lines))
    assert "stablehlo.multiply" in op.stablehlo(like(*[None] * 5))


def test_a_guarded_index_asks_nothing_of_unknown_sizes(rng):
    op = op_of("x: Tensor, y: Tensor", "return sum(y[i] for i in range(len(x)) if x[i] > 0)")
    for x in ([1.0, 1.0, -1.0], [1.0]):
        xla.check(*xla.bind(op, np.array(x), np.ones(2)), unknown=lambda operand, axis: not operand)


def test_other_scalars_stay_operands(rng):
    op = op_of("x: Tensor, k: int, a: float", "return x[k] * a")
    x = normal(rng, 4, 3)
    text = op.stablehlo(x, like(dtype=np.int32), like())
    for k, expected in [(0, x[0] * 2), (3, x[3] * 2), (4, x[0] * np.nan)]:
        xla.assert_same(xla.run(text, [x, np.int32(k), np.float32(2)], [expected]), [expected])


@pytest.mark.parametrize(
    ("ids", "splits"),
    [
        ([0, 4, 1], [0, 1, 3]),
        ([0, -1, 1], [0, 1, 3]),
        ([0, 1, 1], [0, 2, 1]),
        ([0, 1, 1], [0, 1, 9]),
    ],
)
def test_a_failed_check_poisons_the_float_results(ids, splits):
    bound, operands = xla.bind(ops.embedding_bag, np.ones((4, 2)), np.array(ids), np.array(splits))
    (result,) = xla.run(xla.text_of(bound, operands), operands, [np.zeros((2, 2))])
    assert np.isnan(result).all()


@pytest.mark.parametrize(
    "body",
    [
        "assert x[k[0]] < 0, 'negative'\nreturn x * 2",
        "return x * (5 // (k[0] - 1))",
        "return x * x[k[0] + 3]",
        "unused = x[k[0] - 2]\nreturn x * 2",
        "y = zeros(3, x.dtype)\ny[k[0] * 3] += x[0]\nreturn y",
        "y = zeros(3, x.dtype)\nfor j in range(k[0] * 4):\n    y[0] += x[j]\nreturn y",
    ],
)
def test_each_kind_of_check_poisons_values_and_gradients_only_if_it_fails(body):
    op, x = op_of("x: Tensor, k: Tensor", body), np.float32([-1, 2, 3])
    bound, operands = xla.bind(op, x, np.array([1]))
    with pytest.raises((IndexError, ValueError, ZeroDivisionError)):
        bound.run(operands)
    forward, backward = texts_of(op, *operands)
    assert np.isnan(xla.run(forward, operands, [x])).all()
    assert np.isnan(xla.run(backward, [*operands, x], [x])).all()
    passing = [x, np.array([-1 if "+ 3" in body else 2 if "- 2" in body else 0])]
    xla.assert_same(xla.run(forward, passing, [x]), bound.run(passing))


def test_names_and_strings_stay_text():
    op = ow.parse(AWKWARD_SOURCE, 'a "b"\n\\ {0} é.py').größe_名
    x = np.float32([1, 2])
    known, unknown = op.stablehlo(x, x), op.stablehlo(x, like(None))
    for text in (known, unknown):
        assert text.isascii()
        xla.assert_same(xla.run(text, [x, x], [x]), [x * x])
    assert '"opwright.gr$C3$B6$C3$9Fe_$E5$90$8D"' in known
    with pytest.raises(ValueError, match="refining shapes") as caught:
        xla.run(unknown, [x, x[:1]], [x])
    assert re.search(r"é\.py:\d: .*`größe_名` must satisfy .*名", str(caught.value.__cause__))


def test_a_bad_write_fills_the_counts():
    labels = np.array([0, 2, -1, 1, 2**40])
    bound, operands = xla.bind(ops.confusion_matrix, labels, np.zeros(5, int), 2)
    (counts,) = xla.run(xla.text_of(bound, operands), operands, [np.zeros((2, 2), np.int32)])
    assert counts.tolist() == [[-(2**31)] * 2] * 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return sum(sin(x[0] * j) for j in range(n[0]))", "op.py:5.*indexes no axis"),
        (
            "t = zeros(n[0])\nt[0] = x[0]\nt[1] += 1\nreturn t.sum()",
            "op.py:\\d.*is not known from the shapes",
        ),
    ],
)
def test_what_has_no_static_shape_is_refused_at_its_line(body, cause):
    with pytest.raises(ow.CompileError, match=cause):
        op_of("x: Tensor, n: Tensor", body).stablehlo(like(9), like(9, dtype=np.int64))


def test_a_hook_is_never_dropped():
    with ow.replace_matmul(np.matmul), pytest.raises(ValueError, match=r"`matmul`.*replace_matmul"):
        ops.matmul.stablehlo(like(2, 3), like(3, 4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values(dtype):
    op = op_of(
        "x: Tensor, y: Tensor",
        """
        small = clamp(x, -9, 9)
        return (small // y, small % y, maximum(x, y), cast(x, int64), cast(x, int8), round(x),
                cast(cast(x / 3, float16), x.dtype), x.max(0), x.argmin(0),
                argsort(x, 0), argsort(x, 0, True))
        """,
    )
    values = np.array(SPECIAL, dtype)
    bound, operands = xla.bind(op, *np.meshgrid(values, values, indexing="ij"))
    expected = bound.run(operands)
    for ours, native in zip(xla.run(xla.text_of(bound, operands), operands, expected), expected):
        np.testing.assert_array_equal(ours, native)


def test_integer_arithmetic_is_pythons():
    body = "return a // b, a % b, a << abs(b), a >> abs(b), a ** (b & 3), cast(a * b, uint8)"
    values = np.array([-(2**63), -70, -7, -1, 1, 2, 7, 64, 2**40])
    xla.check(*xla.bind(op_of("a: Tensor, b: Tensor", body), values[:, None], values[1:]))


def test_a_quotient_of_sizes_is_not_rounded_twice():
    op = op_of("x: Tensor", "return cast(floor(arange(len(x)) * 49 / 49), int32)")
    xla.check(*xla.bind(op, np.zeros(200)))


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize("function", ["erf", "lgamma"])
def test_expanded_functions_and_their_derivatives(function, dtype, error):
    x = np.array([*SPECIAL[:8], *np.linspace(-6.03, 15, 400), 1e-9, 1e9, np.inf, np.nan], dtype)
    bound, operands = xla.bind(op_of("x: Tensor", f"return {function}(x)"), x)
    for order in range(3):
        expected = bound.run(operands)
        (actual,) = xla.run(xla.text_of(bound, operands), operands, expected)
        kept = (
            np.ones(x.shape, bool)
            if order == 0
            else np.isfinite(x) & ((x > 0) | (np.floor(x) != x))
        )
        np.testing.assert_allclose(actual[kept], expected[0][kept], error, error)
        bound, operands = bound.adjoint([0], [0]), [*operands, np.ones_like(x)]


def test_the_loops_behind_a_chain_run_only_under_an_if_and_make_no_large_tensor():
    op, calls = nested_sums.op_and_calls("chain", np.float32)
    for text in xla.texts_of(op, *calls["ordinary"]):
        assert "while" not in xla.ops_in(text)
        assert xla.largest_tensor(text) == nested_sums.SIZE**2
