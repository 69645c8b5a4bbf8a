"""`op.triton`, and `op.explain` for a GPU."""

import ast
import re

import numpy as np
import pytest
import torch

import opwright as ow
from opwright._triton.offline import TARGETS
from stablehlo_edge_cases import op_of

from .harness import check

product = op_of("a: Tensor, b: Tensor", "return abs(a) @ b")


def test_the_source_is_what_runs(rng):
    a = rng.normal(size=(20, 20)).astype(np.float32)
    source = product.triton(a, a.T)
    assert source == check(product, a, a.T, wrt=()).plans[0].source
    assert any(isinstance(node, ast.FunctionDef) for node in ast.parse(source).body)
    meta = torch.empty(20, 20, device="meta")
    assert product.triton(meta, meta.T) == source


def test_wrt_adds_the_gradients():
    a = np.empty((20, 20), np.float32)
    none, one, both = (product.triton(a, a, wrt=wrt) for wrt in ((), "a", None))
    assert len(none) < len(one) < len(both) and "# backward" in one
    with pytest.raises(ValueError, match="no parameter `y`"):
        product.triton(a, a, wrt="y")


@pytest.mark.parametrize(
    "target", [t if t == "sm_80" else pytest.param(t, marks=pytest.mark.soak) for t in TARGETS]
)
def test_it_tells_what_each_kernel_uses(target):
    a = torch.empty(2048, 2048, dtype=torch.float16, device="meta")
    text = product.explain(a, a, target=target, wrt=())
    assert re.search(r"a grid of [\d,]+ programs", text)
    assert re.search(r"\d+ registers, no spills", text)
    assert re.search(r"tensor cores: (mma|wgmma|v_mfma)", text) and "of 16 bytes" in text


def test_it_checks_the_call_and_the_target():
    a = np.empty((2, 3), np.float32)
    with pytest.raises(ValueError, match=r"op\.py:5"):
        product.explain(a, a, target="sm_90")
    for target in ("h100", 90, ""):
        for method in (product.explain, product.triton):
            with pytest.raises(ValueError, match="such as sm_80"):
                method(a, a.T, target=target)


def test_an_ops_own_target_keeps_its_meaning():
    x = np.ones(3, np.float32)
    loss = op_of("x: Tensor, target: Tensor", "return x - target")
    assert loss.explain(x, target=x) == loss.explain(x, x)
    assert loss.triton(x, x, target="gfx942") and loss.triton(x, target=x)
    chosen = op_of("x: Tensor, *, target: str = 'a'", "return x if target == 'a' else -x")
    assert "registers" not in chosen.explain(x, target="sm_90")


def test_it_reads_no_element():
    stray = np.full((4, 2), 10**9)
    assert "tl.load" in ow.ops.embedding_bag.triton(np.ones((3, 8)), stray, wrt=None)
