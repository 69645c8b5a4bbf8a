import pytest
import tensorflow as tf
from tensorflow.tsl.profiler.protobuf import xplane_pb2

import opwright as ow
from host_tools import assert_tools_take, größe


def test_the_tools_take_variables():
    assert_tools_take(lambda values, dtype: tf.Variable(tf.cast(values, dtype)), tf.float16)


def test_they_take_ragged_tensors():
    table, ids = tf.constant([[1.0], [2.0]]), tf.ragged.constant([[1, 1, 0], []])
    assert ow.ops.embedding_bag.reference(table, ids).tolist() == [[5], [0]]


def test_a_traced_tensor_is_refused():
    with pytest.raises(TypeError, match="traced tensor has no values"):
        tf.function(lambda x: ow.ops.cumsum.explain(x), autograph=False)(tf.ones(3))


@pytest.mark.parametrize(
    ("options", "name"),
    [
        (None, "opwright::cumprod"),
        ({}, "cumprod:OpwrightCall"),
        ({"jit_compile": True}, "opwright_cumprod"),
    ],
)
def test_a_trace_names_each_op(options, name, tmp_path):
    def step(x):
        return ow.ops.cumprod(größe([x, x], x, 2))

    with tf.profiler.experimental.Profile(str(tmp_path)):
        (step if options is None else tf.function(step, **options))(tf.ones(5))
    trace = xplane_pb2.XSpace.FromString(next(tmp_path.rglob("*.xplane.pb")).read_bytes())
    assert any(name in e.name for plane in trace.planes for e in plane.event_metadata.values())
