"""Every library op through JAX."""

import jax
import numpy as np

from conformance import Conformance


class TestJax(Conformance):
    def tensor(self, array):
        return jax.numpy.asarray(array)

    def array(self, tensor):
        assert isinstance(tensor, jax.Array)
        return np.asarray(tensor)

    def gradients(self, function, tensors, cotangents):
        return jax.vjp(function, *tensors)[1](cotangents)

    def traced(self, function):
        return jax.jit(function)
