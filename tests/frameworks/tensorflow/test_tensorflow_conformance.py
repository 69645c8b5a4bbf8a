"""Every library op through TensorFlow."""

import numpy as np
import tensorflow as tf

from conformance import Conformance


class TestTensorFlow(Conformance):
    def tensor(self, array):
        return tf.constant(array)

    def array(self, tensor):
        assert isinstance(tensor, tf.Tensor)
        return np.asarray(tensor)

    def gradients(self, function, tensors, cotangents):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            results = function(*tensors)
        return [*map(tf.convert_to_tensor, tape.gradient(results, tensors, cotangents))]

    def traced(self, function):
        def with_unknown_sizes(*tensors):
            specs = [tf.TensorSpec([None] * tensor.ndim, tensor.dtype) for tensor in tensors]
            return tf.function(function, input_signature=specs, autograph=False)(*tensors)

        return with_unknown_sizes
