"""What Keras does around a layer's call: passing masks on, and casting for mixed precision."""

import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
import stored_statistics as stored
from opwright import ops
from opwright.keras import DeformableConv2D, EmbeddingBag, OpLayer, OWAPooling2D
from opwright.lang import Tensor, floor, grid, zeros

IDS = np.array([[1, 2, 0, 0]], np.int32)
ROW = (np.arange(512, dtype=np.float32) % 7 + 1)[None]
COLUMN = np.float32([[301]])


def numpy_of(tensor):
    return keras.ops.convert_to_numpy(keras.ops.cast(tensor, "float32"))


def dtype_of(tensor):
    return keras.backend.standardize_dtype(tensor.dtype)


def reloaded(layer):
    return keras.saving.deserialize_keras_object(keras.saving.serialize_keras_object(layer))


@ow.op
def copied(x: Tensor) -> Tensor:
    return x * 1


@ow.op
def delayed(x: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for n, t, c in grid(*x.shape):
        y[n, t, c] = x.get((n, t - 1, c), 0)
    return y


@ow.op
def both(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x + y, 2 * y


@ow.op
def pick(row: Tensor, column: Tensor) -> Tensor:
    y = zeros(column.shape, row.dtype)
    for n, i in grid(*column.shape):
        y[n, i] = row[n, int(floor(column[n, i]))]
    return y


@ow.op
def pick_alike(row: Tensor, column: Tensor) -> Tensor:
    if row.dtype != column.dtype:
        raise TypeError("row and column must have one dtype")
    return pick(row, column)


def embedding():
    table = keras.initializers.Constant(np.float32([[100], [1], [3]]))
    return keras.layers.Embedding(3, 1, mask_zero=True, embeddings_initializer=table)


def pooled(layer):
    ids = keras.Input((None,), dtype="int32")
    return keras.Model(ids, keras.layers.GlobalAveragePooling1D()(layer(embedding()(ids))))


def test_a_mask_passes_through_an_op_that_keeps_its_axes_apart():
    model = pooled(reloaded(OpLayer(copied)))
    assert numpy_of(model(IDS)) == 2
    assert model.predict(IDS, verbose=0) == 2


def test_an_op_that_mixes_masked_axes_must_be_told():
    for layer in (OpLayer(delayed), OpLayer(ops.reduce_std, dict(axis=1))):
        with pytest.raises(ValueError, match=r'mask on `x`.*masking="keep"'):
            pooled(layer)
    assert numpy_of(pooled(reloaded(OpLayer(delayed, masking="keep")))(IDS)) == 1 / 2
    assert numpy_of(pooled(reloaded(OpLayer(delayed, masking="drop")))(IDS)) == 104 / 4
    with pytest.raises(ValueError, match="masking must be"):
        OpLayer(delayed, masking=True)


def test_a_layer_that_was_saved_without_the_choice_computes_what_it_did():
    config = OpLayer(copied).get_config()
    del config["masking"], config["autocast"]
    assert numpy_of(pooled(OpLayer.from_config(config))(IDS)) == 51


def test_a_result_is_masked_wherever_an_input_of_it_is():
    x, y = embedding()(IDS), embedding()(np.array([[0, 1, 1, 0]], np.int32))
    pool = keras.layers.GlobalAveragePooling1D()
    assert [numpy_of(pool(result)).item() for result in OpLayer(both)([x, y])] == [4, 2]


@pytest.mark.parametrize("op", [pick, pick_alike])
def test_a_coordinate_is_not_cast_down(op):
    inputs = [keras.Input((512,)), keras.Input((1,))]
    model = keras.Model(inputs, OpLayer(op, dtype="mixed_bfloat16")(inputs))
    y = model([ROW, COLUMN])
    assert numpy_of(y) == ROW[0, 301]
    assert dtype_of(y) == model.output.dtype == "bfloat16"


def test_a_weight_that_is_a_coordinate_is_not_cast_down():
    column = dict(shape=(1, 1), initializer=keras.initializers.Constant(301))
    layer = OpLayer(pick, weights=dict(column=column), dtype="mixed_bfloat16")
    assert numpy_of(layer(ROW)) == ROW[0, 301]


def test_other_inputs_are_cast_unless_autocast_is_off():
    assert numpy_of(reloaded(OpLayer(copied, dtype="mixed_bfloat16"))(COLUMN)) == 300
    layer = reloaded(OpLayer(copied, dtype="mixed_bfloat16", autocast=False))
    assert numpy_of(layer(COLUMN)) == 301
    assert reloaded(OWAPooling2D(autocast=False)).autocast is False


@pytest.mark.parametrize("is_learned", [False, True])
def test_the_offsets_of_a_deformable_convolution_are_not_cast_down(is_learned):
    layer = DeformableConv2D(1, 1, kernel_initializer="ones", dtype="mixed_bfloat16")
    x, offset = ROW.reshape(1, 1, 512, 1), np.float32([0, 301])
    if is_learned:
        layer.build(x.shape)
        layer.offset_bias.assign(offset)
    y = layer(x if is_learned else [x, np.tile(offset, (1, 1, 512, 1))])
    assert dtype_of(y) == "bfloat16"
    assert_array_equal(numpy_of(y).ravel()[:200], ROW[0, 301:501])


def test_ids_that_a_model_has_rounded_are_refused():
    def bag():
        table = keras.initializers.Constant(ROW.T)
        return EmbeddingBag(512, 1, embeddings_initializer=table, dtype="mixed_bfloat16")

    ids = COLUMN.astype(np.int32)
    with pytest.raises(ValueError, match=r"`ids` in bfloat16.*keras\.Input"):
        keras.Sequential([bag()])(ids)
    assert numpy_of(keras.Sequential([keras.Input((1,), dtype="int32"), bag()])(ids)) == ROW[0, 301]


def test_equal_weights_average_the_zeros_of_the_padding_too():
    x = np.arange(9, dtype=np.float32).reshape(1, 3, 3, 1)
    padded = keras.layers.ZeroPadding2D(((0, 1), (0, 1)))(x)
    expected = keras.layers.AveragePooling2D(2)(padded)
    assert_allclose(numpy_of(OWAPooling2D(2, padding="same")(x)), numpy_of(expected))


def test_statistics_that_the_first_release_saved():
    model = keras.saving.load_model(stored.SAMPLES / "statistics.keras")
    results = list(map(keras.ops.convert_to_numpy, model(stored.X)))
    dtypes = [output.dtype for output in model.outputs]
    assert dtypes == ["float32", "float16", "float32", "float32"]
    stored.assert_near(results, stored.expected(), dtypes)
