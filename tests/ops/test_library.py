"""What holds of every op in the library."""

import ast
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import opwright as ow
from comparison import as_tuple, assert_close, is_float, normal
from library_calls import NO_GRADIENT, arrays_in, call_of, map_arrays
from opwright import ops
from opwright._testing import Engine, arithmetic, call, jvp, vjp
from sampling import quick_every

DIFFERENTIABLE = sorted(set(ops.__all__) - NO_GRADIENT)
# The results that are float32 for 16-bit inputs.
STATISTICS = {
    "batch_norm_training": (1, 2),
    "confusion_matrix": (0,),
    "ctc_loss": (0,),
    "lbeta": (0,),
    "moments": (0, 1),
    "rnnt_loss": (0,),
    "sparse_softmax_cross_entropy_with_logits": (0,),
    **{name: (0,) for name in ops.__all__ if name.startswith("reduce_")},
}


def assert_same_results(actual, expected):
    for ours, theirs in zip(as_tuple(actual), as_tuple(expected), strict=True):
        assert ours.dtype == theirs.dtype
        assert_close(ours, theirs)


def in_dtype(dtype, value):
    def convert(array):
        is_real = is_float(array) or array.dtype == ml_dtypes.bfloat16
        return array.astype(dtype) if is_real else array

    return map_arrays(convert, value)


def noise_like(rng, value):
    return map_arrays(lambda a: normal(rng, *a.shape, dtype=a.dtype), value)


def test_no_body_is_over_thirty_lines():
    lengths = {}
    for path in Path(ops.__file__).parent.glob("*.py"):
        text = path.read_text()
        for function in ast.parse(text).body:
            if isinstance(function, ast.FunctionDef):
                first = function.body[1 if ast.get_docstring(function) else 0]
                lines = text.splitlines()[first.lineno - 1 : function.end_lineno]
                lengths[function.name] = sum(bool(line.strip()) for line in lines)
    assert set(ops.__all__) <= set(lengths)
    assert {name: length for name, length in lengths.items() if length > 30} == {}


@pytest.mark.parametrize("name", ops.__all__)
def test_the_reference_agrees(rng, name):
    op, (arguments, attributes) = getattr(ops, name), call_of(name, rng, 2, 3, 4)
    assert_same_results(op(*arguments, **attributes), op.reference(*arguments, **attributes))


@pytest.mark.parametrize("name", ops.__all__)
def test_a_text_can_import_it(rng, name):
    op, (arguments, attributes) = getattr(ops, name), call_of(name, rng, 2, 3, 4)
    kinds = {np.ndarray: "Tensor", list: "list[Tensor]", int: "int"}
    parameters = [f"a{i}: {kinds[type(argument)]}" for i, argument in enumerate(arguments)]
    passed = [f"a{i}" for i in range(len(arguments))]
    passed += [f"{key}={value!r}" for key, value in attributes.items()]
    caller = ow.parse(f"""
        import opwright as ow
        from opwright.lang import Tensor
        from opwright.ops import {name}

        @ow.op
        def caller({", ".join(parameters)}):
            return {name}({", ".join(passed)})
    """).caller
    assert_same_results(call(Engine.INTERPRETER, caller, *arguments), op(*arguments, **attributes))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_backward_does_at_most_five_times_the_arithmetic_of_forward(rng, name):
    op, (arguments, attributes) = getattr(ops, name), call_of(name, rng, 2, 6, 12)
    counted = arithmetic(op, *arguments, **attributes)
    # An op that only moves or picks its values does no arithmetic, so each of them counts as one.
    results = as_tuple(call(Engine.INTERPRETER, op, *arguments, **attributes))
    assert counted.backward <= 5 * max(counted.forward, sum(r.size for r in results if is_float(r)))


def test_depthwise_backward_does_at_most_three_times_the_arithmetic_of_forward(rng):
    arguments, _ = call_of("depthwise_conv3d", rng, 1, 9, 4)
    for stride in (1, 2):
        counted = arithmetic(ops.depthwise_conv3d, *arguments, stride=stride, padding="same")
        assert 0 < counted.backward <= 3 * counted.forward


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_mode_is_the_transpose_of_reverse_mode(rng, name):
    def dot(a, b):
        return sum(np.vdot(x, y) for x, y in zip(arrays_in(a), arrays_in(b), strict=True))

    op, (arguments, attributes) = getattr(ops, name), call_of(name, rng, 2, 3, 4)
    arguments, engine = in_dtype(np.float64, arguments), Engine.TRANSFORMED_INTERPRETER
    results, pullback = vjp(engine, op, *arguments, **attributes)
    cotangents = [noise_like(rng, r) if is_float(r) else None for r in as_tuple(results)]
    gradients = pullback(*cotangents)
    tangents = noise_like(rng, gradients)
    _, slopes = jvp(engine, op, *arguments, tangents=tangents, **attributes)
    slopes = [s for s, c in zip(as_tuple(slopes), cotangents, strict=True) if c is not None]
    assert dot(slopes, cotangents) == pytest.approx(dot(tangents, gradients), rel=1e-9)


@pytest.mark.parametrize(
    "name",
    quick_every(2, ["batch_norm_training", "deform_conv2d", "embedding_bag", "lbeta", "owa_pool"]),
)
def test_gradients_of_gradients(rng, name):
    op, (arguments, attributes) = getattr(ops, name), call_of(name, rng, 1, 3, 2)
    results = as_tuple(call(Engine.INTERPRETER, op, *arguments, **attributes))
    ow.check_gradients(ow.adjoint(op), *arguments, list(noise_like(rng, results)), **attributes)


@pytest.mark.parametrize(
    ("name", "dtype"),
    quick_every(
        2,
        [
            *((name, np.float16) for name in DIFFERENTIABLE),
            *((name, ml_dtypes.bfloat16) for name in ("conv", "embedding_bag", "moments", "top_k")),
        ],
    ),
)
def test_sixteen_bit_floats_round_only_their_results(rng, name, dtype):
    op, (arguments, attributes) = getattr(ops, name), call_of(name, rng, 2, 5, 19)
    narrow = in_dtype(dtype, arguments)
    results, pullback = ow.vjp(op, *narrow, **attributes)
    exact, exact_pullback = vjp(Engine.INTERPRETER, op, *in_dtype(np.float64, narrow), **attributes)
    cotangents = in_dtype(dtype, [noise_like(rng, r) for r in as_tuple(exact)])

    actual = arrays_in([results, pullback(*cotangents)])
    expected = arrays_in([exact, exact_pullback(*cotangents)])
    for i, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        rounded = np.float32 if i in STATISTICS.get(name, ()) else dtype
        assert ours.dtype == (rounded if is_float(theirs) else theirs.dtype)
        # An empty segment's maximum is the lowest value of its own dtype.
        theirs = np.maximum(theirs, float(ml_dtypes.finfo(dtype).min))
        tolerance = float(ml_dtypes.finfo(dtype).eps)
        scale = np.median(np.abs(theirs[np.abs(theirs) < 1e4]))
        np.testing.assert_allclose(ours.astype(float), theirs, tolerance, tolerance * scale + 1e-6)
