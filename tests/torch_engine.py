"""PyTorch as an engine for `opwright._testing`: NumPy arrays in and out, and autograd between."""

import warnings

import numpy as np
import torch
from torch.autograd import forward_ad

import opwright as ow
from opwright.torch import with_sparse_gradient


class TorchEngine:
    def __init__(self, name, device="cpu"):
        self.name, self.device = name, torch.device(device)

    def tensor(self, array):
        """With the array's strides, and on the CPU its memory, unless they are negative."""
        if min(array.strides, default=0) < 0:
            array = array.copy()
        is_bfloat16 = array.dtype.name == "bfloat16"
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That the array is read-only.
            tensor = torch.from_numpy(array.view(np.int16) if is_bfloat16 else array)
        return (tensor.view(torch.bfloat16) if is_bfloat16 else tensor).to(self.device)

    def array(self, tensor):
        if tensor.is_sparse:
            rows, values = map(self.array, (tensor._indices()[0], tensor._values()))
            return ow.RowSparse(rows, values, tuple(tensor.shape))
        if tensor.dtype is torch.bfloat16:
            return self.array(tensor.detach().view(torch.int16)).view(ow.lang.bfloat16.dtype)
        return tensor.detach().cpu().numpy()

    def finish(self, tensors):
        return _mapped(self.array, tensors)

    def call(self, op, positional, keywords):
        return self.finish(op(**self._arguments(op, positional, keywords)))

    def vjp(self, op, positional, keywords, wrt, sparse):
        def pullback(*cotangents):
            pairs = zip(_leaves(results), cotangents, strict=True)
            given = [(r, self.tensor(np.asarray(c))) for r, c in pairs if _is_seeded(r, c)]
            gradients = [None] * len(leaves)
            if given:
                outputs, seeds = zip(*given)
                options = dict(retain_graph=True, allow_unused=True)
                gradients = torch.autograd.grad(outputs, leaves, seeds, **options)
            filled = (torch.zeros_like(x) if g is None else g for x, g in zip(leaves, gradients))
            return self.finish(_mapped(lambda _: next(filled), wanted))

        arguments = self._arguments(op, positional, keywords)
        floats = [n for n, v in arguments.items() if any(map(torch.is_floating_point, _leaves(v)))]
        wanted = {name: arguments[name] for name in floats if wrt is None or name in wrt}
        leaves = [leaf.requires_grad_() for leaf in _leaves(wanted)]
        results = (with_sparse_gradient(op, sparse) if sparse else op)(**arguments)
        return self.finish(results), pullback

    def jvp(self, op, positional, keywords, tangents):
        def tangent_of(result):
            tangent = forward_ad.unpack_dual(result).tangent
            return torch.zeros_like(result) if tangent is None else tangent

        def dual(primal):  # Its tangent takes its layout, so it must have no overlaps.
            return forward_ad.make_dual(primal.clone(), self.tensor(next(given)))

        arguments = self._arguments(op, positional, keywords)
        with forward_ad.dual_level():
            for name, tangent in tangents.items():
                given = iter(tangent if isinstance(tangent, list) else [tangent])
                arguments[name] = _mapped(dual, arguments[name])
            results = op(**arguments)
            pushed = _mapped(tangent_of, results)
            return self.finish(results), self.finish(pushed)

    def _arguments(self, op, positional, keywords):
        named = dict(zip(op.__signature__.parameters, positional)) | keywords
        return _mapped(self.tensor, named, np.ndarray)


def _is_seeded(result, cotangent):
    return cotangent is not None and result.requires_grad


def _mapped(function, tree, kind=torch.Tensor):
    if isinstance(tree, dict):
        return {name: _mapped(function, value, kind) for name, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(_mapped(function, value, kind) for value in tree)
    return function(tree) if isinstance(tree, kind) else tree


def _leaves(tree):
    found = []
    _mapped(found.append, tree)
    return found
