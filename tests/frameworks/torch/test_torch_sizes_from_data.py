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


def test_second_order():
    x = torch.tensor(
        [[1.0, 2.0], [-1.0, 3.0], [0.5, -1.0]], dtype=torch.float64, requires_grad=True
    )
    assert torch.autograd.gradgradcheck(positives, (x, x[0].detach().clone().requires_grad_()))


def test_a_batch_is_refused_with_the_remedy():
    with pytest.raises(Exception, match="eturn a buffer"):
        torch.vmap(positives)(torch.ones(2, 3, 4), torch.ones(2, 4))
