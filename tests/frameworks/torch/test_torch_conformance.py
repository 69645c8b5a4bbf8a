"""Every library op through PyTorch."""

import torch

from conformance import Conformance


class TestTorch(Conformance):
    def tensor(self, array):
        return torch.tensor(array.copy())

    def array(self, tensor):
        assert isinstance(tensor, torch.Tensor)
        return tensor.detach().numpy()

    def gradients(self, function, tensors, cotangents):
        leaves = [tensor.requires_grad_() for tensor in tensors]
        return torch.autograd.grad(function(*leaves), leaves, cotangents)

    def traced(self, function):
        torch.compiler.reset()
        return torch.compile(function, backend="aot_eager", fullgraph=True)
