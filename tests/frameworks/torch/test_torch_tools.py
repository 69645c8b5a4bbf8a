import pytest
import torch

import opwright as ow
from host_tools import assert_tools_take, größe


def test_the_tools_take_tensors_that_need_gradients():
    def tensor_of(values, dtype):
        return torch.tensor(values, dtype=getattr(torch, dtype), requires_grad="float" in dtype)

    assert_tools_take(tensor_of, torch.float16)


def test_explain_sees_a_tensor_s_layout():
    x, op = torch.ones(40, 50), ow.ops.cumsum
    assert op.explain(x.T) == op.explain(x.numpy().T) != op.explain(x)


@pytest.mark.parametrize(
    ("x", "word"), [(torch.ones(3, device="meta"), "meta"), (torch.ones(3).to_sparse(), "sparse")]
)
def test_a_tensor_without_dense_values_is_refused(x, word):
    with pytest.raises(TypeError, match=word):
        größe.reference([x, x], x, 1)


def test_the_profiler_names_each_op():
    x = torch.ones(5, requires_grad=True)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        größe([x, x], x, 2).sum().backward()
    counts = {event.key: event.count for event in profile.key_averages()}
    assert counts["opwright::größe"] == counts["opwright::größe_adjoint"] == 1
