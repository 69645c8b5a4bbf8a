"""The library, the examples and random programs as StableHLO, under TensorFlow's XLA."""

import numpy as np
import tensorflow as tf

import test_tensorflow_conformance
from stablehlo_conformance import StableHLOConformance
from stablehlo_edge_cases import StableHLOEdgeCases
from stateful_conformance import StatefulConformance


class TestStableHLO(
    StableHLOConformance,
    StableHLOEdgeCases,
    StatefulConformance,
    test_tensorflow_conformance.TestTensorFlow,
):
    def array(self, tensor):
        # NumPy cannot take a bfloat16 scalar straight from a tensor.
        return np.asarray(tensor.numpy())

    def traced(self, function):
        return tf.function(function, autograph=False, jit_compile=True)
