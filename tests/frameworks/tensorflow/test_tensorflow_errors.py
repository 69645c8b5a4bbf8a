import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal
from tensorflow.python.eager import context, execute

import opwright as ow
import opwright.tensorflow
from opwright.lang import Tensor
from tensorflow_ops import copy, spec, squared_rows, wave

Invalid = tf.errors.InvalidArgumentError
TABLE, SCALE = tf.ones((9, 8)), tf.ones(8)


def test_a_bad_index_names_its_place(mode):
    function = mode(squared_rows)
    with pytest.raises(Invalid, match=r"tensorflow_ops\.py:\d+:\d+: index 9 .* `table`"):
        function(TABLE, tf.constant([0, 9]), SCALE)
    assert_array_equal(function(TABLE, tf.constant([0, 8]), SCALE), tf.ones((2, 8)))


def test_a_bad_index_does_not_pass_for_the_end_of_a_dataset():
    dataset = tf.data.Dataset.from_tensor_slices([[0], [9], [1]])
    with pytest.raises(Invalid, match="index 9"):
        list(dataset.map(lambda ids: squared_rows(TABLE, ids, SCALE)))


def test_a_bad_shape_raises_what_a_stock_op_does():
    a = tf.ones((9, 8))
    for multiply in (tf.matmul, ow.ops.matmul):
        function = tf.function(lambda a, b, multiply=multiply: multiply(a, b))
        with pytest.raises(Invalid):
            multiply(a, a)
        with pytest.raises(ValueError):
            function(a, a)
        unknown = function.get_concrete_function(spec(None, None), spec(None, None))
        with pytest.raises(Invalid):
            unknown(a, a)


def test_a_result_that_is_too_large():
    with pytest.raises(tf.errors.ResourceExhaustedError):
        ow.ops.unsorted_segment_sum(TABLE, tf.zeros(9, tf.int32), 2**50)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: copy(tf.constant(["a"])), "`x` has dtype string"),
        (lambda: copy(tf.constant([1j])), "`x` has dtype complex128"),
        (lambda: copy(tf.sparse.from_dense(SCALE)), "`x` must be a dense tensor"),
        (lambda: wave(SCALE), "needs a value for `rate`"),
        (lambda: wave(SCALE, SCALE), "`rate`"),
        (lambda: wave(SCALE, 1.0, power=tf.constant(2)), "`power`"),
        (lambda: ow.ops.top_k(SCALE, tf.constant(2.0)), "`k`"),
        (lambda: squared_rows(TABLE, None, SCALE), "`ids`"),
        (lambda: opwright.tensorflow.apply(tf.matmul, TABLE), "expected an op"),
    ],
)
def test_a_bad_argument(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_an_unknown_rank():
    with pytest.raises(ValueError, match="rank of `x`"):
        tf.function(copy).get_concrete_function(tf.TensorSpec(None))


def test_a_compile_error_stays_one():
    @ow.op
    def forever(x: Tensor) -> Tensor:
        while True:
            pass

    with pytest.raises(ow.CompileError, match=r"test_tensorflow_errors\.py:.*never ends"):
        forever(SCALE)


TEXT = copy._operator.bind_operands((SCALE,), {})[0].text


@pytest.mark.parametrize(
    ("text", "operands", "dtypes", "message"),
    [
        ("", [SCALE], [tf.float32], "damaged"),
        (b"\xff\x00\xfe", [SCALE], [tf.float32], "damaged"),
        (TEXT[:-30], [SCALE], [tf.float32], None),
        (TEXT.replace("opwright 3", "opwright 999", 1), [SCALE], [tf.float32], "999"),
        (TEXT, [], [tf.float32], "takes 1 operands"),
        (TEXT, [tf.constant(["a"])], [tf.float32], "dtype"),
        (TEXT, [SCALE], [tf.float64], "another dtype"),
        (TEXT, [SCALE], [tf.float32] * 2, "declares 2"),
    ],
    ids=["empty", "binary", "cut", "later", "operands", "string", "dtype", "results"],
)
def test_a_damaged_node(text, operands, dtypes, message):
    attributes = (
        *("op", text),
        *("operand_types", [operand.dtype.as_datatype_enum for operand in operands]),
        *("result_types", [dtype.as_datatype_enum for dtype in dtypes]),
    )
    with pytest.raises(Invalid, match=message):
        execute.execute("OpwrightCall", len(dtypes), operands, attributes, context.context())
