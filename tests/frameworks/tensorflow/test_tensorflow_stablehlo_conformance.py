"""Every library op as StableHLO, under TensorFlow's XLA."""

import pytest
import tensorflow as tf

import test_tensorflow_conformance


class TestStableHLO(test_tensorflow_conformance.TestTensorFlow):
    # An eager call compiles the module that a traced one does.
    test_values = None
    # XLA is slow to compile sobol_sample, and tests/stablehlo has it.
    test_an_op_of_numbers_alone_serves_inside_another = None

    @pytest.fixture(autouse=True)
    def _force_stablehlo(self, monkeypatch):
        monkeypatch.setenv("OPWRIGHT_ROUTE", "stablehlo")

    def gradients(self, function, tensors, cotangents):
        plain = super().gradients
        return self.traced(lambda *given: plain(function, given, cotangents))(*tensors)

    def traced(self, function):
        return tf.function(function, autograph=False, jit_compile=True)
