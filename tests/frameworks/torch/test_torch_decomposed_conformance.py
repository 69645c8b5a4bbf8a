"""The library, the examples, users' ops and the language's rules, as PyTorch's own ops."""

import numpy as np
import pytest
import test_torch_conformance
import torch
from numpy.testing import assert_array_equal

from opwright.torch import _decomposed, _primitives
from stablehlo_conformance import StableHLOConformance
from stablehlo_edge_cases import StableHLOEdgeCases, floats, op_of, ragged
from stateful_conformance import StatefulConformance


class TestDecomposed(
    StableHLOConformance, StableHLOEdgeCases, StatefulConformance, test_torch_conformance.TestTorch
):
    test_random_programs = None  # test_torch_decomposed_programs.py has more.
    has_any_history = True

    @pytest.fixture(autouse=True)
    def _force_stablehlo(self, monkeypatch):
        monkeypatch.setenv("OPWRIGHT_ROUTE", "decomposed")

    def traced(self, function):
        return function

    def gradients(self, function, tensors, cotangents):
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        return torch.autograd.grad(function(*leaves), leaves, cotangents, materialize_grads=True)

    def test_a_failed_check_fills_every_result(self):
        """Here it raises."""
        run = self._compiled(op_of("x: Tensor, ids: Tensor", "return x[ids]"))
        with pytest.raises(IndexError, match=r"op.py:5:\d+: index 2 is out of range .* size 2"):
            run(floats(0, 1), np.array([0, 2]))

    def test_random_arithmetic_has_numpys_bits(self, rng, monkeypatch):
        """PyTorch's own square root may be off by one in the last place."""
        cpu = torch.device("cpu")
        monkeypatch.delitem(_primitives.in_place_for(cpu), "sqrt")
        monkeypatch.setitem(_primitives.table_for(cpu), "sqrt", lambda a: a.double().sqrt().float())
        super().test_random_arithmetic_has_numpys_bits(rng)

    def test_integer_sums_over_splits_that_fall_or_fail(self):
        run, x = self._compiled(ragged("y[b] += x[j]")), np.int32([1, 10, 100, 1000])
        assert_array_equal(run(x, np.array([0, 3, 1, 4])), [[111, 0, 1110]])
        assert_array_equal(run(x, np.array([9, 2, 2, -5])), [[0, 0, 0]])
        for wild in ([0, 3, 1, 2**62], [-(2**62), 0, 1, 4]):
            with pytest.raises(IndexError, match="out of range"):
                run(x, np.array(wild))


@pytest.mark.soak
class TestDecomposedForTheLeastDevice(TestDecomposed):
    """With no float64, no branches on ordinary data, and no trust in how ops treat NaN."""

    @pytest.fixture(autouse=True)
    def _least_device(self, monkeypatch):
        target = _decomposed.target_for(torch.device("mps"))
        monkeypatch.setattr(_decomposed, "target_for", lambda device: target)
