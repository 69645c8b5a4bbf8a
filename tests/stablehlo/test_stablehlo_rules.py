"""What the StableHLO of an op is made of, and the language's rules under XLA."""

import math
import re
import textwrap

import jax
import numpy as np
import pytest

import opwright as ow
import xla
from comparison import normal
from opwright import _core, ops
from opwright._stablehlo import types_of

SPECIAL = [0.0, -0.0, 1.0, 2.0, -1.0, 0.5, -2.5, 3.5, 1e30, -1e30, np.inf, -np.inf, np.nan]


def op_of(parameters, body):
    header = f"import opwright as ow\nfrom opwright.lang import *\n@ow.op\ndef f({parameters}):\n"
    return ow.parse(header + textwrap.indent(textwrap.dedent(body).strip(), "    "), "op.py").f


def like(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def ops_in(text):
    return set(re.findall(r'"stablehlo\.(\w+)"', text))


def largest_tensor(text):
    return max(
        math.prod(map(int, sizes.split("x")[:-1]))
        for sizes in re.findall(r"tensor<((?:\d+x)*)", text)
    )


def adjoint_text(op, *tensors, sources, **attributes):
    bound, operands = op._operator.bind_operands(tensors, attributes)
    types = types_of(bound, operands)
    cotangents = [(*result, None) for result in bound.result_types(types)]
    return _core.stablehlo(bound.adjoint(sources, [0]), types + cotangents)


def test_a_convolution_and_its_gradients_are_convolutions():
    tensors, attributes = (like(2, 30, 30, 8), like(3, 3, 8, 16)), dict(padding="same", stride=2)
    forward = ops.conv.stablehlo(*tensors, **attributes)
    backward = adjoint_text(ops.conv, *tensors, sources=[0, 1], **attributes)
    assert [text.count("stablehlo.convolution") for text in (forward, backward)] == [1, 2]
    assert not ops_in(forward + backward) & {"gather", "scatter", "pad"}


def test_a_deformable_convolution_is_products_of_gathered_rows():
    tensors = like(2, 16, 16, 32), like(2, 16, 16, 18), like(3, 3, 32, 32)
    forward = ops.deform_conv2d.stablehlo(*tensors, padding=1)
    backward = adjoint_text(ops.deform_conv2d, *tensors, sources=[0, 1, 2], padding=1)
    assert "dot_general" in ops_in(forward) & ops_in(backward)
    assert set(re.findall(r"slice_sizes = array<i64: (.*?)>", forward)) == {"1, 1, 1, 32"}
    assert largest_tensor(forward + backward) == 2 * 16 * 16 * 9 * 32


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


def test_a_bad_write_is_dropped():
    labels = np.array([0, 2, -1, 1, 2**40])
    bound, operands = xla.bind(ops.confusion_matrix, labels, np.zeros(5, int), 2)
    (counts,) = xla.run(xla.text_of(bound, operands), operands, [np.zeros((2, 2), np.int32)])
    assert counts.tolist() == [[1, 0], [1, 0]]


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
