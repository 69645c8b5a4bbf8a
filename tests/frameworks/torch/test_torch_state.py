"""Ops with state on PyTorch's tensors, against its autograd of a plain loop."""

import pytest
import torch
from torch.testing import assert_close

import plain_loops
from stateful_ops import arguments_of, elman, newton_root


def leaves(op):
    return [torch.tensor(x, requires_grad=True) for x in arguments_of(op, 9)]


def step(function, tensors):
    y = function(*tensors)
    return y, *torch.autograd.grad(y.sin().sum(), tensors)


@pytest.mark.parametrize("op", [elman, newton_root], ids=lambda op: op.__name__)
@pytest.mark.parametrize("compiles", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_a_training_step(op, compiles):
    loop = getattr(plain_loops, op.__name__)
    ours = torch.compile(lambda *xs: op(*xs), backend="aot_eager", dynamic=True, fullgraph=True)
    expected = step(lambda *xs: loop(torch, *xs), leaves(op))
    assert_close(step(ours if compiles else op, leaves(op)), expected)


def test_the_backward_pass_takes_the_states_from_the_stash():
    """The gradient of `x` needs only those. Autograd does not see a change through `data`."""
    tensors = leaves(elman)
    expected = step(elman, tensors)[1]
    y = elman(*tensors)
    tensors[0].data *= 2
    y.sin().sum().backward()
    assert_close(tensors[0].grad, expected)
