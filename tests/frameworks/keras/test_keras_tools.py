import keras
import numpy as np

from host_tools import assert_tools_take


def test_the_tools_take_variables():
    def variable_of(values, dtype):
        return keras.Variable(values, dtype=dtype, trainable="float" in dtype)

    assert_tools_take(variable_of, np.float16)
