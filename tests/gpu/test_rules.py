"""The language's rules hold on the Triton route.

Most of these are the tests of `tests/language` that take the `run` fixture, and the edge cases of
StableHLO. The rest are about what a GPU does otherwise than a CPU.
"""

import ast
import importlib
import inspect
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import opwright as ow
from numpy_style_ops import positives
from opwright.torch._call import call_eagerly
from stablehlo_edge_cases import StableHLOEdgeCases, op_of, ragged

from .harness import TRITON, check, watched
from .test_conformance import OnTriton

LANGUAGE = Path(__file__).parents[1] / "language"
sys.path.append(str(LANGUAGE))


@pytest.fixture
def run(device):
    def call(op, /, *arguments, **attributes):
        if any(isinstance(value, np.ndarray) for value in (*arguments, *attributes.values())):
            return TRITON.call(op, arguments, attributes)
        return TRITON.finish(call_eagerly(op, arguments, attributes))

    return call


for path in sorted(LANGUAGE.glob("test_rules_*.py")):
    for name, test in vars(importlib.import_module(path.stem)).items():
        if name.startswith("test_") and "run" in inspect.signature(test).parameters:
            globals()[name] = test


@pytest.mark.soak
class TestEdgeCases(OnTriton, StableHLOEdgeCases):
    # These take the interpreter many minutes. Shorter ones follow.
    test_the_error_of_a_scatter_does_not_grow = None
    test_nor_that_of_a_long_bag_and_the_gradient_of_its_hot_row = None
    test_nor_that_of_the_gradient_of_a_filter = None

    def traced(self, function):
        return function

    @pytest.mark.parametrize("width", [1, 3])
    def test_the_error_of_a_long_bag_and_of_the_gradient_of_its_hot_row(self, width):
        count, tenths = 5000, np.full((1000, width), 0.1, np.float32)
        step = self._step(ow.ops.embedding_bag, [True, False, False])
        bags, gradient = step(tenths, np.zeros(count, int), np.array([0, 0, count]), tenths[:2])
        assert_allclose([bags[1], gradient[0]], count / 10, rtol=1e-5)

    def test_the_error_of_the_gradient_of_a_filter(self):
        x, cotangent = np.full((1, 50_002, 1), 0.1, np.float32), np.ones((1, 50_000, 4), np.float32)
        _, gradient = self._step(ow.ops.conv, [False, True])(
            x, x[0, :12].reshape(3, 1, 4), cotangent
        )
        assert_allclose(gradient, 5000, rtol=1e-5)

    def test_a_failed_check_fills_every_result(self, device):
        device.errors.raise_pending = lambda is_late=False: None
        super().test_a_failed_check_fills_every_result()

    def test_integer_sums_over_splits_that_fall_or_fail(self, device):
        device.errors.raise_pending = lambda is_late=False: None
        super().test_integer_sums_over_splits_that_fall_or_fail()


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("width", [1, pytest.param(5, marks=pytest.mark.soak)])
def test_the_error_of_a_skewed_scatter_does_not_grow(width, deterministic, rng):
    """Added one by one in float32, the hot row would be off by 2e-4 of its total."""
    ids = np.where(rng.random(30_000) < 0.9, 3, rng.integers(0, 5000, 30_000))
    with watched(deterministic=deterministic):
        x = np.full((len(ids), width), 0.1, np.float32)
        sums = TRITON.call(ow.ops.unsorted_segment_sum, (x, ids, 5000), {})
    assert_allclose(sums, np.bincount(ids, minlength=5000)[:, None] / 10 + 0 * sums, rtol=1e-5)


@pytest.mark.parametrize("minute", [False, True])
def test_deterministic_sums_do_not_depend_on_the_order_of_programs(minute, rng):
    x = rng.normal(size=(90 if minute else 3000, 3)).astype(np.float32)
    ids, outcomes = rng.integers(0, 4, len(x)), set()
    with watched(minute, deterministic=True):
        for _ in range(3):
            sums = TRITON.call(ow.ops.unsorted_segment_sum, (x, ids, 4), {})
            outcomes.add(
                sums.tobytes()
                + TRITON.call(op_of("x: Tensor", "return x.sum()"), (x,), {}).tobytes()
            )
    assert len(outcomes) == 1


WILD_SPLITS = [
    [0, 2, 2**31 - 1],
    [0, 2, 2**32 + 3],
    [-(2**63), 2, 2**63 - 1],
    [2**63 - 1, -(2**63), 4],
    [2**32 + 1, 2**32 + 3, 2],
    [4, 0, 4],
    [-1, 2, 4],
]


@pytest.mark.parametrize("splits", WILD_SPLITS, ids=str)
def test_wild_row_splits_harm_no_memory_and_take_no_time(splits):
    x, splits = np.float32([1, 2, 3, 4]), np.array(splits)
    check(ragged("y[b] += x[j] * x[j]"), x, splits)
    check(ow.ops.embedding_bag, np.ones((3, 5), np.float32), np.array([0, 1, 2, 1]), splits)


HOSTILE = r'''
import opwright as ow
from opwright.lang import Tensor, zeros

@ow.op
def MARK_größe(tl: Tensor, MARK_é: Tensor, triton: int, *, MARK: str = "MARK\n1/0 #") -> Tensor:
    """MARK \""" ; import os"""
    assert tl[0] > 0, f"MARK {MARK} \"\"\"\nraise SystemExit # {{0}}"
    libdevice = zeros(len(tl), tl.dtype)
    for MARK_i in range(len(tl)):  # MARK
        libdevice[MARK_i] = tl[MARK_é[MARK_i]] * triton
    return libdevice
'''


def test_an_ops_text_stays_text():
    op = ow.parse(HOSTILE, 'MARK"\nimport os\n.py').MARK_größe
    x, ids = np.float32([1, 2, 3]), np.array([2, 0, 1])
    for plan in check(op, x, ids, 5).plans:
        assert "MARK" not in plan.source.upper() and plan.source.isascii()
    assert "MARK" not in ast.dump(ast.parse(op.triton(x, ids, 5, wrt=None))).upper()
    with pytest.raises(ValueError) as native:
        op(-x, ids, 5)
    with watched(), pytest.raises(ValueError) as ours:
        op(torch.tensor(-x), torch.tensor(ids), 5)
    assert str(ours.value) == str(native.value)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_run_time_float_keeps_its_bits(dtype, device):
    op, x = op_of("x: Tensor, scale: float", "return x * scale"), np.ones(2, dtype)
    for scale in (0.0, -0.0, 0.1, np.nan, 1e-320, -np.inf):
        assert repr(TRITON.call(op, (x, scale), {})) == repr(op(x, scale))


def test_a_result_sized_by_data(rng):
    check(positives, rng.normal(size=(9, 3)), rng.normal(size=3))
