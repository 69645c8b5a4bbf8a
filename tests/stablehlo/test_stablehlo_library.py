"""The library under XLA in the forms that the conformance suite lacks, against its kernels."""

import jax
import numpy as np
import pytest

import opwright as ow
import xla
from comparison import normal
from library_calls import NO_GRADIENT, call_of
from opwright import ops
from opwright._stablehlo import types_of
from sampling import quick_every


def library_call(name, rng, **sizes):
    arguments, attributes = call_of(name, rng, **sizes)
    return xla.bind(getattr(ops, name), *arguments, **attributes)


@pytest.mark.parametrize(
    "name",
    [
        "batch_norm_training",
        "concat",
        "conv",
        "conv_transpose",
        "deform_conv2d",
        "matmul",
        "sparse_softmax_cross_entropy_with_logits",
        "strip_pool_combine",
        "top_k",
        "unsorted_segment_max",
    ],
)
def test_an_op_and_its_gradients_with_unknown_sizes(name, rng):
    """A batch of 7 marks the images, whose height and width are unknown too."""
    bound, operands = library_call(name, rng, n=7)
    shapes = [array.shape for array in (*operands, *filter(xla.is_float, bound.run(operands)))]

    def unknown(operand, axis):
        is_weight = "conv" in name and shapes[operand][0] != 7
        return not is_weight and axis < max(len(shapes[operand]) - 1, 1)

    xla.check_with_gradients(bound, operands, unknown=unknown)


@pytest.mark.parametrize("name", sorted(set(ow.ops.__all__) - NO_GRADIENT))
def test_a_gradient_is_lowered_whichever_sizes_are_known(name, rng):
    bound, operands = library_call(name, rng)
    results = [
        np.zeros(shape, dtype) for dtype, shape in bound.result_types(types_of(bound, operands))
    ]
    bound, operands = xla.adjoint_of(bound, operands, results)
    for known in (None, 0, len(operands) - 1):
        text = xla.text_of(bound, operands, lambda operand, axis, known=known: operand != known)
        assert "func.return" in text


@pytest.mark.parametrize("name", ["conv", "conv_transpose", "depthwise_conv3d", "global_owa_pool"])
def test_with_the_sizes_of_filters_unknown_too(name, rng):
    xla.check_with_gradients(*library_call(name, rng), unknown=lambda operand, axis: True)


@pytest.mark.parametrize("name", quick_every(3, ow.ops.__all__))
def test_a_training_step_exports_for_accelerators_with_no_call_outside(name, rng):
    bound, operands = library_call(name, rng)
    bound, operands = xla.adjoint_of(bound, operands, bound.run(operands)) or (bound, operands)
    with jax.enable_x64():
        function = xla.jitted(xla.text_of(bound, operands), bound.run(operands))
        text = jax.export.export(function, platforms=["tpu", "cuda"])(*operands).mlir_module()
    assert f'stablehlo.composite "opwright.{bound.name}"' in text and "custom_call" not in text


@pytest.mark.parametrize(
    ("name", "shapes", "attributes"),
    quick_every(
        2,
        [
            ("conv", [(2, 9, 8, 6), (3, 2, 3, 4)], dict(stride=(2, 1), dilation=(1, 2), padding=2)),
            ("conv", [(2, 4, 11), (6, 4, 3)], dict(stride=4, data_format="channels_first")),
            ("conv", [(2, 8, 6, 3), (2, 3, 3, 5)], dict(stride=(2, 3))),
            ("conv", [(1, 12, 12, 1), (9, 9, 1, 1)], dict(padding="same")),
            ("conv_transpose", [(2, 4, 5, 6), (3, 2, 2, 6)], dict(stride=3, groups=2, padding=1)),
            ("depthwise_conv3d", [(1, 5, 6, 5, 3), (5, 5, 3, 3, 2)], dict(stride=2, padding=1)),
            ("deform_conv2d", [(2, 5, 6, 8), (2, 4, 5, 16), (2, 2, 4, 6)], {}),
            ("owa_pool", [(2, 7, 6, 3), (6,)], dict(size=(2, 3), padding="same")),
            ("global_owa_pool", [(2, 7, 6, 3), (42,)], {}),
            ("matmul", [(0, 3), (3, 2)], {}),
            ("matmul", [(4, 0), (0, 2)], {}),
            ("matmul", [(3, 1, 4, 5), (2, 5, 6)], {}),
            ("reduce_logsumexp", [(3, 0)], dict(axis=1)),
        ],
        first=1,
    ),
)
def test_other_forms(name, shapes, attributes, rng):
    arrays = [normal(rng, *shape) for shape in shapes]
    xla.check_with_gradients(*xla.bind(getattr(ops, name), *arrays, **attributes))


@pytest.mark.parametrize("mode", ["sum", "sqrtn", "max"])
def test_ragged_bags_with_empty_ones_and_padding(mode, rng):
    ids, splits = rng.integers(0, 9, 20), np.array([0, 0, 3, 3, 3, 11, 20, 20])
    arguments = normal(rng, 9, 5), ids, splits, normal(rng, 20)
    bound, operands = xla.bind(ops.embedding_bag, *arguments, mode=mode, padding_idx=-1)
    xla.check_with_gradients(bound, operands)
    xla.check(bound, operands, unknown=lambda operand, axis: operand > 0)
