import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from tensorflow_ops import copy, squared_rows, stock_squared_rows

BAGS = [[3], [], [7, 3, 20], [], [0], []]


@pytest.fixture
def table(rng):
    return tf.Variable(normal(rng, 30, 9))


def stock_bags(table, ids, weights):
    return tf.reduce_sum(tf.gather(table, ids) * weights[..., None], axis=1)


@pytest.mark.parametrize("splits", [tf.int32, tf.int64])
def test_ragged_ids_and_weights(rng, table, mode, splits):
    ids = tf.ragged.constant(BAGS, row_splits_dtype=splits)
    values = tf.Variable(normal(rng, 5))

    def compute(bags):
        with tf.GradientTape() as tape:
            y = bags(
                table, ids, weights=tf.RaggedTensor.from_row_lengths(values, ids.row_lengths())
            )
            loss = tf.reduce_sum(tf.sin(y))
        return [y, *map(tf.convert_to_tensor, tape.gradient(loss, [table, values]))]

    for ours, stock in zip(mode(compute)(ow.ops.embedding_bag), compute(stock_bags)):
        assert_close(ours.numpy(), stock.numpy())


def test_ragged_batches_of_a_dataset(table):
    dataset = tf.data.Dataset.from_tensor_slices(tf.ragged.constant(BAGS)).batch(4)
    dataset = dataset.map(lambda ids: ow.ops.embedding_bag(table, ids, mode="mean"))
    assert dataset.element_spec.shape.as_list() == [None, 9]
    expected = [table.numpy()[bag].sum(0) / max(len(bag), 1) for bag in BAGS]
    assert_close(np.concatenate(list(dataset)), np.stack(expected))


@pytest.mark.parametrize("lengths", [[1, 0, 3, 1, 0, 0], [1, 0, 3, 0, 1], [5]])
def test_weights_with_other_rows(table, mode, lengths):
    weights = tf.RaggedTensor.from_row_lengths(tf.ones(5), lengths)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must have the rows of `ids`"):
        mode(lambda ids, w: ow.ops.embedding_bag(table, ids, weights=w))(
            tf.ragged.constant(BAGS), weights
        )


def test_misplaced_ragged_tensors(table):
    ids = tf.ragged.constant(BAGS)
    weights = tf.ones_like(ids, tf.float32)
    with pytest.raises(TypeError, match="has no `row_splits`"):
        copy(ids)
    with pytest.raises(TypeError, match="by keyword"):
        ow.ops.embedding_bag(table, ids, weights)
    with pytest.raises(TypeError, match="only if `ids` is one"):
        ow.ops.embedding_bag(table, ids.values, weights=weights)
    with pytest.raises(ValueError, match="one ragged axis"):
        ow.ops.embedding_bag(table, tf.ragged.constant([BAGS]))
    assert_array_equal(ow.ops.embedding_bag(table, ids, None, weights)[0], table[3])


def test_the_gradient_of_a_table_holds_only_the_rows_that_were_read(table, mode):
    def gradient(ids):
        with tf.GradientTape() as tape:
            y = ow.ops.embedding_bag(table, ids)
        return tape.gradient(y, table)

    slices = mode(gradient)(tf.ragged.constant(BAGS))
    assert isinstance(slices, tf.IndexedSlices)
    assert_array_equal(slices.indices, [0, 3, 7, 20])
    assert_array_equal(slices.values, np.repeat([[1], [2], [1], [1]], 9, axis=1))
    assert_array_equal(slices.dense_shape, table.shape)


def test_a_users_op_has_indexed_slices_from_outside_a_function(table):
    scale = tf.Variable(tf.ones(9))
    function = tf.function(lambda ids: squared_rows(table, ids, scale))
    with tf.GradientTape() as tape:
        y = function(tf.constant([7, 2, 7]))
    slices, dense = tape.gradient(y, [table, scale])
    assert isinstance(dense, tf.Tensor)
    assert_array_equal(slices.indices, [2, 7])
    assert_close(slices.values.numpy(), table.numpy()[[2, 7]] * [[2], [4]])


def test_second_order_through_indexed_slices(rng, table, mode):
    leaves = [table, tf.Variable(normal(rng, 9))]

    def compute(op):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                loss = tf.nn.l2_loss(op(table, tf.constant([7, 2, 7]), leaves[1]))
            penalty = sum(
                tf.nn.l2_loss(tf.convert_to_tensor(g)) for g in inner.gradient(loss, leaves)
            )
        return [tf.convert_to_tensor(g) for g in outer.gradient(penalty, leaves)]

    for ours, stock in zip(mode(compute)(squared_rows), compute(stock_squared_rows)):
        assert_close(ours.numpy(), stock.numpy())


def test_a_jacobian_by_a_table(table):
    def jacobian(op):
        with tf.GradientTape() as tape:
            y = op(table, tf.constant([7, 2, 7]), tf.ones(9))
        return tape.jacobian(y, table).numpy()

    assert_close(jacobian(squared_rows), jacobian(stock_squared_rows))
