import pytest
import torch

from numpy_style_ops import check_training, positives


def loss(x, w):
    return positives(x, w).square().sum()


@pytest.mark.parametrize(
    "backend", [None, "aot_eager", pytest.param("inductor", marks=pytest.mark.soak)]
)
def test_a_result_sized_by_data_trains(backend):
    torch.compiler.reset()
    function = torch.compile(loss, backend=backend, fullgraph=True) if backend else loss

    def gradient_of(x, w):
        leaf = torch.tensor(w, requires_grad=True)
        return torch.autograd.grad(function(torch.tensor(x), leaf), leaf)[0].numpy()

    check_training(gradient_of)


def test_it_exports():
    class Model(torch.nn.Module):
        def forward(self, x, w):
            return positives(x, w)

    x, w = torch.tensor([[1.0], [-1.0], [2.0]]), torch.ones(1)
    exported = torch.export.export(Model(), (x, w)).module()
    torch.testing.assert_close(exported(-x, w), torch.ones(1, 1).tanh())
