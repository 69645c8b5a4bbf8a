"""The library, the examples and random programs as StableHLO, through JAX."""

import jax
import pytest
import test_jax_conformance

from stablehlo_conformance import StableHLOConformance
from stablehlo_edge_cases import StableHLOEdgeCases
from stateful_conformance import StatefulConformance


class TestStableHLO(
    StableHLOConformance, StableHLOEdgeCases, StatefulConformance, test_jax_conformance.TestJax
):
    @pytest.fixture(autouse=True)
    def _allow_64_bits(self):
        with jax.enable_x64():
            yield
