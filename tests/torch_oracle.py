"""PyTorch's results and gradients as an oracle."""

from functools import partial

import numpy as np
import torch

from comparison import as_tuple, assert_matches, is_float


def assert_matches_torch(op, oracle, *arguments, **attributes):
    """`oracle` takes the positional arguments alone, as PyTorch's tensors."""
    assert_matches(op, partial(_differentiate, oracle), *arguments, **attributes)


def _differentiate(oracle, arguments, cotangents):
    leaves = [_leaf(argument) for argument in arguments]
    results = as_tuple(oracle(*leaves))
    pairs = zip(results, cotangents, strict=True)
    terms = [(r * torch.tensor(c)).sum() for r, c in pairs if r.requires_grad]
    if terms:
        sum(terms).backward()
    return [r.detach().numpy() for r in results], [_gradient(leaf) for leaf in leaves]


def _leaf(value):
    if isinstance(value, list):
        return [_leaf(item) for item in value]
    if isinstance(value, np.ndarray):
        return torch.tensor(value.copy(), requires_grad=is_float(value))
    return value


def _gradient(leaf):
    if isinstance(leaf, list):
        return [_gradient(item) for item in leaf]
    gradient = getattr(leaf, "grad", None)
    return None if gradient is None else gradient.numpy()
