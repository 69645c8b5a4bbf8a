"""Layers' paths, weights, `only` and `skip`, and the members of a replaced PyTorch module."""

import copy
import pickle

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import weight_norm
from torch.utils.checkpoint import checkpoint

from opwright.torch import replace_matmul
from releases import needs
from stock_models import Multiplier, Witness, assert_all_close, lopsided

pytestmark = needs("torch", "2.14", "no earlier one reports the nodes that autograd makes")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(6, 2, batch_first=True)
        self.mix = nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        return self.mix @ self.attention(x, x, x, need_weights=False)[0]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv1d(5, 4, 3)
        self.blocks = nn.ModuleList([Block()])
        self.head = nn.Linear(6, 8, bias=False)
        self.steps = 2

    def forward(self, x):
        return self.head(self.blocks[0](self.stem(x)))

    def generate(self, x):
        for _ in range(self.steps):
            x = self.head(x)[..., :6]
        return x


@pytest.fixture
def model():
    torch.manual_seed(0)
    return Network()


@pytest.fixture
def x(model):
    return torch.randn(2, 5, 8, requires_grad=True)


WEIGHTED = {
    ("stem", "b"),
    ("blocks.0.attention", "b"),
    ("blocks.0.attention.out_proj", "b"),
    ("blocks.0", "a"),
    ("head", "b"),
}


def test_fn_is_told_the_layer_and_the_weight_in_both_passes(model, x):
    fn = Witness()
    replaced = replace_matmul(model, fn)
    replaced(x).sum().backward()
    assert fn.told() == WEIGHTED | {("blocks.0.attention", None)}
    assert fn.told(backward=True) == WEIGHTED | {(layer, None) for layer, _ in WEIGHTED}
    fn.check_weights(
        {n.rpartition(".")[0]: p.detach() for n, p in model.named_parameters() if p.ndim > 1}
    )
    assert replaced.report.layers["head"] == 3 * 8 * 6 * 8


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")]
)
def test_a_weight_is_known_through_casts_and_parametrisations(mode):
    model = nn.Sequential(weight_norm(nn.Linear(5, 5)), nn.Linear(5, 5))
    x, fn = torch.randn(3, 5), Witness()
    with mode():
        model(x)  # Autocast keeps the weights that it has cast.
        replace_matmul(model, fn)(x)
    assert fn.told() == {("0", "b"), ("1", "b")}


def test_a_copy_of_a_weight_that_data_is_written_to_is_no_weight():
    w, x, fn = nn.Parameter(torch.randn(5, 5)), torch.randn(5, 5), Witness()

    def function(x):
        changed = w.clone()
        changed[0] += x[0]
        return x @ changed, w.new_ones(5, 5) @ x, (w @ w) @ x, (w / x.norm()).T @ x

    replace_matmul(function, fn)(x)
    assert [product.weight for product, _ in fn.calls] == [None, None, "b", None, "a"]


@pytest.mark.parametrize(
    ("choice", "doubled"),
    [
        (dict(only="head"), ["head.weight"]),
        (dict(only=["*.out_proj", "h*"]), ["blocks.0.attention.out_proj.weight", "head.weight"]),
        (dict(only="blocks", skip="*.attention"), ["blocks.0.mix"]),
        (dict(skip=["blocks.?", "head"]), ["stem.weight"]),
        (dict(only=[]), []),
    ],
)
def test_only_and_skip(model, x, choice, doubled):
    """To double a layer's products, in both passes, is to double its weight."""
    expected = copy.deepcopy(model)
    for name in doubled:
        expected.get_parameter(name).data *= 2
    results = []
    for each in (replace_matmul(model, Witness(), **choice), expected):
        y = each(x)
        results.append([y.detach(), *torch.autograd.grad(y.sin().sum(), x)])
    assert_all_close(*results, 1e-4)


def test_a_skipped_layer_may_hold_any_op():
    model = nn.Sequential(nn.Linear(3, 3), nn.Identity())
    model[1].forward = torch.linalg.inv
    x = torch.randn(3, 3)
    replaced = replace_matmul(model, np.matmul, skip="1")
    assert_all_close([replaced(x).detach()], [model(x).detach()], 1e-3)


def test_a_pattern_that_matches_nothing_is_pointed_out(model, x):
    with pytest.raises(ValueError, match=r"'haed'.*matches no layer.*\['head'"):
        replace_matmul(model, np.matmul, skip="haed")
    with pytest.raises(TypeError, match="patterns of layers' paths, not Linear"):
        replace_matmul(model, np.matmul, skip=[model.head])
    replaced = replace_matmul(lambda x: model(x), np.matmul, only=["head", "tail"])
    with pytest.warns(UserWarning, match="'tail'"):
        replaced(x)
    assert list(replaced.report.layers) == ["head"]


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_recomputes_in_the_same_layers(is_reentrant):
    class Inner(nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.last = nn.Parameter(torch.randn(5, 5)), nn.Linear(5, 5)

        def forward(self, x):
            return checkpoint(lambda x: self.last(x @ self.w).sin(), x, use_reentrant=is_reentrant)

    model, fn = nn.Sequential(Inner(), nn.Linear(5, 5)), Witness()
    replace_matmul(model, fn)(torch.randn(3, 5, requires_grad=True)).sum().backward()
    forward = [product.layer for product, _ in fn.calls if not product.backward]
    assert forward == ["0", "0.last", "1", "0", "0.last"]
    assert {layer for layer, _ in fn.told(backward=True)} == {"0", "0.last", "1"}


def test_methods_and_layers_go_through_fn(model):
    x, replaced = torch.randn(3, 6), replace_matmul(model, Multiplier(2.0))
    replaced.steps = 3
    with torch.no_grad():
        assert model.steps == 3
        assert_all_close([replaced.generate(x)], [8 * model.generate(x)])
        assert_all_close(
            [replace_matmul(model.generate, lopsided, skip="head")(x)], [model.generate(x)]
        )
        for head in (replaced.head, replaced.get_submodule("head"), replaced.head.forward):
            assert_all_close([head(x)], [2 * model.head(x)])
        for block in replaced.blocks:
            block(torch.randn(2, 4, 6))
    assert {"head", "blocks.0", "blocks.0.attention"} <= set(replaced.report.layers)


def test_the_state_is_the_original_s(model, x):
    replaced = replace_matmul(model, Multiplier(0.0))
    assert isinstance(replaced, Network) and replaced.module is model
    assert replaced.eval().float() is replaced and not model.training
    assert replaced.head.weight is model.head.weight and len(replaced.blocks) == 1
    assert list(replaced.state_dict()) == list(model.state_dict())
    assert list(dict(replaced.named_parameters())) == list(dict(model.named_parameters()))
    other = Network()
    nn.Sequential(replaced).load_state_dict(nn.Sequential(other).state_dict())
    assert torch.equal(model.head.weight, other.head.weight)
    replaced.head = replaced.head
    assert model(x).any() and not replaced(x).any()
    with pytest.raises(AttributeError, match="has no attribute 'tail'"):
        _ = replaced.tail


def test_nothing_turns_it_back_into_the_stock_model():
    model, x = nn.Linear(5, 5, bias=False), torch.randn(3, 5)
    replaced = replace_matmul(model, Multiplier(0.0))
    replica = next(replaced.modules())._replicate_for_data_parallel()
    replica.weight, replica.bias = model.weight.detach(), None
    assert not replica(x).any()
    for holder in (replaced, nn.Sequential(replaced), lambda x: replaced(x.sin())):
        assert not torch.compile(holder, backend="eager")(x).any()
    for duplicate in (copy.copy, copy.deepcopy, pickle.dumps):
        with pytest.raises(TypeError, match="save its weights"):
            duplicate(replaced)


def test_functional_call_has_weights(model, x):
    fn = Witness()
    replaced = replace_matmul(model, fn)
    weights = {name: weight.detach() for name, weight in model.named_parameters()}
    torch.func.grad(lambda w: torch.func.functional_call(replaced, w, x.detach()).sum())(weights)
    assert fn.told() > WEIGHTED


def test_a_misaligned_weight_is_moved_unless_it_has_an_alias():
    model, x = nn.Linear(5, 7), torch.randn(3, 5)
    for weight in model.parameters():
        memory = bytearray(b"\0" + weight.detach().numpy().tobytes())
        weight.data = torch.frombuffer(memory, dtype=weight.dtype, offset=1).view(weight.shape)
    alias, expected = model.bias.detach(), model(x).detach()
    replaced = replace_matmul(model, np.matmul)
    assert model.weight.data_ptr() % 4 == 0 and model.bias.data_ptr() == alias.data_ptr()
    assert_all_close([replaced(x).detach()], [expected])


def test_an_op_that_fails_leaves_the_number_of_threads():
    before = torch.get_num_threads()
    with pytest.raises(RuntimeError, match="must match"):
        replace_matmul(torch.add, np.matmul)(torch.ones(2), torch.ones(3))
    assert torch.get_num_threads() == before


def test_fn_may_keep_a_weight_that_is_then_freed():
    model, fn = nn.Linear(5, 7), Witness()
    before = model.weight.detach().clone()
    replace_matmul(model, fn)(torch.randn(3, 5))
    model.weight.detach().zero_().untyped_storage().resize_(0)
    assert_all_close([fn.calls[0][1]], [before.T])
