"""`op.profile`, and the warnings of `op.explain`."""

import numpy as np
import pytest

import opwright as ow
from comparison import normal
from opwright.lang import Tensor, exp, grid, sin, zeros


@ow.op
def planted(x: Tensor, w: Tensor) -> Tensor:
    y = zeros(x.shape, x.dtype)
    for i in range(len(x)):
        top = x[i].max()
        slow = sum(sin(x[i, j] * w[k]) for j, k in grid(x.shape[1], len(w)))  # <b>
        y[i] = (x[i] - top) * slow
    return y


def test_steps_name_their_lines_and_count_their_work(rng):
    x, w = normal(rng, 300, 200), normal(rng, 500)
    profile = planted.profile(x, w)
    assert {step.backward for step in profile.steps} == {False, True}
    most = max((s for s in profile.steps if not s.backward), key=lambda step: step.operations)
    assert most.source.startswith("slow = sum(") and most.file == __file__
    assert most.operations == 3 * x.size * w.size
    assert x.nbytes + w.nbytes <= most.bytes <= x.nbytes + w.nbytes + 4 * len(x)
    # Steps lie within the call, however fast or slow the machine is.
    assert 0 < sum(step.seconds for step in profile.steps) <= profile.seconds
    assert f"test_profile.py:{most.line}: slow = sum(" in repr(profile)
    assert "&lt;b&gt;" in profile._repr_html_() and "<b>" not in profile._repr_html_()


def test_only_the_passes_that_are_asked_for(rng):
    x, w = normal(rng, 3, 5), normal(rng, 7)
    assert planted.profile(x, w, wrt=()).backward_seconds is None
    names = {step.name for step in planted.profile(x, w, wrt="w").steps}
    assert any("d_w" in name for name in names) and not any("d_x" in name for name in names)
    assert (
        ow.ops.matmul.profile(np.ones((2, 2), int), np.ones((2, 2), int)).backward_seconds is None
    )


def test_a_profile_raises_what_the_call_would():
    with pytest.raises(ValueError, match=r"matmul|size|shape|axis"):
        ow.ops.matmul.profile(np.ones((2, 3)), np.ones((2, 3)))


@ow.op
def balanced(a: Tensor, b: Tensor) -> Tensor:
    pairs = exp(a @ b.T)
    columns = (pairs / pairs.sum(axis=1, keepdims=True)).sum(axis=0)
    return (pairs / columns).sum(axis=1)


@ow.op
def smoothed(x: Tensor) -> Tensor:
    y, level = zeros(x.shape, x.dtype), 0.0
    for t in range(len(x)):
        level = sin(level + x[t])
        y[t] = level
    return y


def test_explain_warns_of_what_is_large_or_slow_at_these_sizes():
    def warnings(op, *shapes):
        text = op.explain(*(np.zeros(shape, np.float32) for shape in shapes), wrt=())
        return " ".join(line for line in text.splitlines() if "warning:" in line)

    assert "exists whole, and takes 64 MiB" in warnings(balanced, (4096, 16), (4096, 16))
    assert "one by one" in warnings(smoothed, 1 << 21)
    assert "is no matrix product" in warnings(planted, (100, 1000), 100_000)
    assert not warnings(balanced, (40, 16), (40, 16)) and not warnings(smoothed, 100)
    assert not warnings(ow.ops.matmul, (2048, 2048), (2048, 2048))
