"""The library, the examples and random programs as StableHLO, under TensorFlow's XLA."""

import tensorflow as tf

import test_tensorflow_conformance
from stablehlo_conformance import StableHLOConformance


class TestStableHLO(StableHLOConformance, test_tensorflow_conformance.TestTensorFlow):
    def traced(self, function):
        return tf.function(function, autograph=False, jit_compile=True)
