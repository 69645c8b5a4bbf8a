"""PyTorch's own checks of an operator and its derivatives, on every op in the library."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from comparison import as_tuple, is_float
from conformance import NAMES
from library_calls import NO_GRADIENT, arrays_in, call_of, map_arrays
from opwright import ops
from sampling import quick_every


def leaf(array):
    if not is_float(array):
        return torch.tensor(array)
    return torch.tensor(array.astype(np.float64), requires_grad=True)


@pytest.mark.parametrize("name", quick_every(10, sorted(set(NAMES) - NO_GRADIENT)))
def test_gradcheck_and_gradgradcheck(name, rng):
    """Their fast mode tests one random direction, so it needs few calls."""

    def function(*tensors):
        given = iter(tensors)
        results = getattr(ops, name)(*map_arrays(lambda _: next(given), arguments), **attributes)
        return tuple(result for result in as_tuple(results) if result.is_floating_point())

    torch.manual_seed(0)
    arguments, attributes = call_of(name, rng)
    tensors = [leaf(array) for array in arrays_in(arguments)]
    # Each set of absent cotangents would be one more kernel.
    options = dict(fast_mode=True, check_undefined_grad=False)
    assert gradcheck(function, tensors, **options)
    assert gradgradcheck(function, tensors, **options)


@pytest.mark.parametrize("name", quick_every(4, NAMES, first=1))
def test_opcheck(name, rng):
    arguments, attributes = call_of(name, rng)
    bound, operands = getattr(ops, name)._operator.bind_operands(
        map_arrays(leaf, arguments), attributes
    )
    lists = [[x for x in operands if isinstance(x, kind)] for kind in (torch.Tensor, int, float)]
    torch.library.opcheck(torch.ops.opwright.call.default, (bound.text, *lists))
