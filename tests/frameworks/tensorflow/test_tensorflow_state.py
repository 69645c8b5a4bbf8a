"""Ops with state on TensorFlow's tensors, against its gradients of a plain loop."""

import functools

import pytest
import tensorflow as tf

import plain_loops
from comparison import assert_close
from opwright.tensorflow import _gradient
from stateful_ops import arguments_of, elman, newton_root


def tensors_of(op):
    return [tf.constant(x) for x in arguments_of(op, 9)]


def step(function, *tensors):
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        y = function(*tensors)
        loss = tf.sin(y)
    return y, *tape.gradient(loss, tensors)


def expected_of(op):
    return step(functools.partial(getattr(plain_loops, op.__name__), tf), *tensors_of(op))


@pytest.mark.parametrize("op", [elman, newton_root], ids=lambda op: op.__name__)
def test_a_training_step(op, mode):
    actual = mode(lambda *tensors: step(op, *tensors))(*tensors_of(op))
    for ours, theirs in zip(actual, expected_of(op), strict=True):
        assert_close(ours.numpy(), theirs.numpy())


def test_the_backward_pass_takes_the_states_from_the_stash(mode, monkeypatch):
    """The gradient of `x` needs only those. The backward pass is given another `x`."""

    def pull_back(call, bound, operands, *others):
        return original(call, bound, [2 * operands[0], *operands[1:]], *others)

    original = _gradient._pull_back
    monkeypatch.setattr(_gradient, "_pull_back", pull_back)
    actual = mode(lambda *tensors: step(elman, *tensors))(*tensors_of(elman))
    assert_close(actual[1].numpy(), expected_of(elman)[1].numpy())
