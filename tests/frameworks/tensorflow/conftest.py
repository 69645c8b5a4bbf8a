import pytest
import tensorflow as tf


@pytest.fixture(params=["eager", "graph"])
def mode(request):
    """A decorator that leaves a function as it is, or else makes a tf.function of it."""
    return tf.function if request.param == "graph" else lambda function: function
