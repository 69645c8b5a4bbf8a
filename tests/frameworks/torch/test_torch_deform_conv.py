"""`opwright.torch` stands in for `torchvision.ops`."""

import inspect

import pytest
import torch
import torchvision.ops as theirs
from torch.testing import assert_close

import opwright.torch as ours


@pytest.mark.parametrize("name", ["deform_conv2d", "DeformConv2d", "DeformConv2d.forward"])
def test_the_signatures_are_the_same(name):
    def parameters(target):
        for part in name.split("."):
            target = getattr(target, part)
        return [(p.name, p.kind, p.default) for p in inspect.signature(target).parameters.values()]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize(
    ("settings", "size", "masked"),
    [
        (dict(kernel_size=3, padding=1), (7, 8), False),
        (dict(kernel_size=(3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2)), (4, 6), True),
        (dict(kernel_size=1, groups=2, bias=False), (7, 8), True),
    ],
)
def test_a_state_dict_gives_the_same_values_and_gradients(settings, size, masked):
    torch.manual_seed(0)
    stock, conv = (module.DeformConv2d(4, 6, **settings).double() for module in (theirs, ours))
    conv.load_state_dict(stock.state_dict())
    taps = 2 * stock.weight[0, 0].numel()
    shapes = [(2, 4, 7, 8), (2, 2 * taps, *size), (2, taps, *size)][: 2 + masked]
    inputs = [torch.randn(shape).double().requires_grad_() for shape in shapes]

    def step(module):
        y = module(*inputs)
        return y, torch.autograd.grad(y.square().sum(), [*inputs, *module.parameters()])

    assert_close(step(conv), step(stock))


def test_a_seed_gives_the_same_initial_weights():
    def initial(module):
        torch.manual_seed(1)
        return module.DeformConv2d(4, 6, 3, groups=2).state_dict()

    assert_close(initial(ours), initial(theirs))


def test_under_autocast_it_computes_in_float32_and_gives_the_inputs_dtype():
    x, offset, weight = torch.randn(1, 2, 5, 5), torch.randn(1, 18, 3, 3), torch.randn(3, 2, 3, 3)
    with torch.autocast("cpu"):
        y = ours.deform_conv2d(x.bfloat16(), offset, weight)
    assert_close(y, theirs.deform_conv2d(x.bfloat16().float(), offset, weight).bfloat16())


def test_groups_must_divide_the_channels():
    with pytest.raises(ValueError, match="groups must divide"):
        ours.DeformConv2d(4, 5, 3, groups=2)
