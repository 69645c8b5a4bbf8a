"""PyTorch's stock modules under `replace_matmul`."""

import contextlib
import gc
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import opwright as ow
from opwright.torch import replace_matmul
from releases import needs
from stock_models import (
    EQUATIONS,
    Multiplier,
    assert_all_close,
    check_replaced,
    lopsided,
    operands_for,
)

pytestmark = needs("torch", "2.14", "no earlier one reports the nodes that autograd makes")


class Applied(nn.Module):
    def __init__(self, function, module):
        super().__init__()
        self.function, self.module = function, module

    def forward(self, x):
        return self.function(self.module, x)


def unbiased(module, *positional, apply=lambda module, x: module(x), **keywords):
    return lambda: Applied(apply, module(*positional, bias=False, **keywords))


def attend(module, x):
    return module(x, x, x, need_weights=False)[0]


def recur(module, x):
    return module(x)[0]


def separable():
    return nn.Sequential(nn.Conv2d(5, 5, 3, groups=5, bias=False), nn.Conv2d(5, 6, 1, bias=False))


# The module, the input's shape, and the multiply-adds of the forward pass. Those of a convolution
# are the result's pixels (the input's, if it is transposed) x taps x channels of a group x filters.
CASES = {
    "Linear": (unbiased(nn.Linear, 5, 7), (2, 3, 5), 6 * 5 * 7),
    "einsum": (
        unbiased(nn.Linear, 5, 8, apply=lambda m, x: torch.einsum("abc,dc->adb", x, m.weight)),
        (2, 3, 5),
        6 * 5 * 8,
    ),
    "Conv1d": (unbiased(nn.Conv1d, 5, 6, 3, dilation=2), (2, 5, 9), 10 * 3 * 5 * 6),
    "Conv2d": (
        unbiased(nn.Conv2d, 5, 6, (3, 2), stride=2, padding=(1, 0)),
        (2, 5, 8, 7),
        (2 * 4 * 3) * 6 * 5 * 6,
    ),
    "Conv3d": (unbiased(nn.Conv3d, 5, 6, 2), (1, 5, 3, 4, 5), (2 * 3 * 4) * 8 * 5 * 6),
    "ConvTranspose2d": (
        unbiased(nn.ConvTranspose2d, 10, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        (2, 10, 4, 3),
        24 * 9 * 5 * 6,
    ),
    "grouped": (unbiased(nn.Conv2d, 10, 6, 3, groups=2), (2, 10, 5, 6), (2 * 3 * 4) * 9 * 5 * 6),
    "depthwise": (unbiased(nn.Conv2d, 5, 10, 3, groups=5), (2, 5, 5, 6), (2 * 3 * 4) * 9 * 1 * 10),
    "separable": (separable, (2, 5, 5, 6), (2 * 3 * 4) * (9 * 1 * 5 + 5 * 6)),
    # Four projections, then the scores and the weighted sum of each of 2 x 2 heads.
    "MultiheadAttention": (
        unbiased(nn.MultiheadAttention, 6, 2, batch_first=True, apply=attend),
        (2, 4, 6),
        4 * (8 * 6 * 6) + 2 * (4 * 4 * 4 * 3),
    ),
    "LSTM": (unbiased(nn.LSTM, 5, 6, apply=recur), (4, 2, 5), 8 * (5 + 6) * 4 * 6),
    "GRU": (unbiased(nn.GRU, 5, 6, apply=recur), (4, 2, 5), 8 * (5 + 6) * 3 * 6),
}
# PyTorch takes no gradient by the state that the first step starts from.
SKIPPED = {"LSTM": 2 * 6 * 4 * 6, "GRU": 2 * 6 * 3 * 6}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def output_and_gradients(model, x, *weights):
    x = x.clone().requires_grad_()
    y = model(x)
    seed = torch.randn(y.shape, generator=torch.Generator().manual_seed(0))
    return [y.detach(), *torch.autograd.grad(y, [x, *(weights or model.parameters())], seed)]


@pytest.mark.parametrize("name", CASES)
def test_a_module(name):
    module, shape, forward = CASES[name]
    x, backward = torch.randn(shape), 2 * forward - SKIPPED.get(name, 0)
    check_replaced(
        replace_matmul, module(), lambda m: output_and_gradients(m, x), forward, backward
    )


def encoder():
    layer = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True)
    multiply_adds = 10 * (4 * 8 * 8 + 2 * 8 * 16) + 2 * (4 * 5 * 5 * 4)
    return nn.TransformerEncoder(layer, 2), torch.randn(2, 5, 8), 2 * multiply_adds


def test_transformer_encoder():
    (model, x, forward), fn = encoder(), Multiplier()
    replaced = replace_matmul(model, fn)
    assert_all_close(output_and_gradients(replaced, x), output_and_gradients(model, x), 1e-4)
    assert (replaced.report.forward_multiply_adds, fn.multiply_adds) == (forward, 3 * forward)
    assert not replaced.report.unreplaced


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_takes_no_fused_path(mode):
    (model, x, forward), fn = encoder(), Multiplier()
    with mode():
        assert_all_close([replace_matmul(model.eval(), fn)(x)], [model(x)])
    assert fn.multiply_adds == forward


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x @ w

    @staticmethod
    def backward(ctx, dy):
        x, w = ctx.saved_tensors
        return 2 * dy @ w.T, 2 * x.T @ dy


def penalty(x, w):
    return torch.autograd.grad((x @ w).sin().sum(), x, create_graph=True)[0]


@pytest.mark.parametrize(
    ("function", "products"),
    [
        (Doubled.apply, 3),
        (lambda x, w: checkpoint(lambda x: (x @ w).sin(), x, use_reentrant=False), 4),
        (penalty, 6),
        (lambda x, w: x.clone().addmm_(x, w, beta=0.5, alpha=3), 3),
        (lambda x, w: torch.addbmm(x * torch.nan, x[None], w[None], beta=0).nan_to_num(7), 3),
        (lambda x, w: torch.stack([w @ row for row in x]), 2),  # One gradient is an outer product.
        (lambda x, w: ow.ops.tensordot(x, w, axes=1), 3),
    ],
    ids=["Function", "checkpoint", "second_order", "in_place", "beta_0", "mv", "our_op"],
)
def test_products_are_found_inside(function, products):
    x, w, fn = torch.randn(3, 5), torch.randn(5, 5, requires_grad=True), Multiplier()
    actual = output_and_gradients(replace_matmul(lambda x: function(x, w), fn), x, w)
    expected = output_and_gradients(lambda x: function(x, w), x, w)
    assert_all_close([a.nan_to_num() for a in actual], [e.nan_to_num() for e in expected])
    assert fn.multiply_adds == products * 3 * 5 * 5


def test_bilinear_and_biases():
    model = nn.Sequential(
        nn.Conv1d(5, 6, 3, dilation=2),
        nn.Linear(5, 5),
        Applied(lambda m, x: m(x, x), nn.Bilinear(5, 5, 3)),
    )
    x, replaced = torch.randn(2, 5, 9), replace_matmul(model, np.matmul)
    assert_all_close(output_and_gradients(replaced, x), output_and_gradients(model, x))
    assert replaced.report.forward_multiply_adds == 10 * 3 * 5 * 6 + 12 * (25 + 75 + 15)


def test_only_the_call_is_replaced():
    x, w, fn = torch.randn(3, 5), torch.randn(5, 5, requires_grad=True), Multiplier()

    def function(x):
        other = threading.Thread(target=lambda: x @ w)
        other.start()
        other.join()
        return x @ w

    (replace_matmul(function, fn)(x @ w) @ w).sum().backward()
    assert fn.multiply_adds == 3 * 3 * 5 * 5


def test_forward_only_gives_the_ideal_gradient():
    model, x, fn = nn.Linear(5, 7, bias=False), torch.randn(3, 5), Multiplier(2.0)
    y, *gradients = output_and_gradients(replace_matmul(model, fn, forward_only=True), x)
    assert_all_close([y / 2, *gradients], output_and_gradients(model, x))
    assert fn.multiply_adds == 3 * 5 * 7


def test_torch_func():
    x, w = torch.randn(3, 5), torch.randn(5, 5)
    gradient = torch.func.grad(replace_matmul(lambda w: (x @ w).sum(), Multiplier(2.0)))(w)
    assert_all_close([gradient], [2 * x.T @ torch.ones(3, 5)])


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("aten.linalg_inv_ex", torch.linalg.inv),
        ("aten.mm", lambda x: x.long() @ x.long()),
        ("aten.mm", lambda x: x.to_sparse() @ x),
        ("aten._cdist_forward", lambda x: torch.cdist(x, x)),
    ],
)
def test_what_cannot_be_replaced_is_refused_unless_allowed(name, function):
    x = torch.tensor([[2.0, 1.0], [0.0, 4.0]])
    with pytest.raises(ow.UnreplacedProductError, match=name):
        replace_matmul(function, np.matmul)(x)
    replaced = replace_matmul(function, np.matmul, allow=[name])
    assert_all_close([replaced(x)], [function(x)])
    assert list(replaced.report.unreplaced) == [name]


def test_a_wrong_call_still_fails():
    with pytest.raises(RuntimeError, match="takes 5 channels, but the input has 10"):
        replace_matmul(nn.Conv1d(5, 6, 3), np.matmul)(torch.ones(1, 10, 9))
    with pytest.raises(RuntimeError, match="one dtype"):
        replace_matmul(torch.mm, np.matmul)(torch.eye(2), torch.eye(2).double())
    with pytest.raises(TypeError, match="a model or a function"):
        replace_matmul(None, np.matmul)


def test_an_error_in_the_backward_pass_leaves_nothing_behind():
    model, x, fn = nn.Linear(5, 7), torch.randn(3, 5), Multiplier()
    y = replace_matmul(model, fn)(x)
    fn.gain = None
    with pytest.raises(TypeError, match="NoneType"):
        y.sum().backward()
    gc.collect()
    model(x).sum().backward()
    assert torch.backends.mkldnn.enabled and torch.backends.mha.get_fastpath_enabled()
    assert torch.backends.cuda.flash_sdp_enabled()


@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum_keeps_its_factors_in_order(rng, equation):
    a, b, expected = operands_for(equation, rng)
    y = replace_matmul(torch.einsum, lopsided)(equation, torch.tensor(a), torch.tensor(b))
    assert_all_close([y], [expected])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda a, b: torch.tensordot(a, b.T, 2), [(3, 4), (4, 3)]),
        (lambda a, b: torch.tensordot(a, b, ([1, 0], [0, 2])), [(3, 4), (4, 1, 3)]),
        (lambda a, b: torch.tensordot(a, b, 1), [(3, 4), (4, 2)]),
        (torch.linalg.vecdot, [(3, 4), (3, 4)]),
        (lambda a, b: torch.linalg.vecdot(a, b, dim=0), [(3, 1), (3, 4)]),
        (torch.inner, [(4,), (4,)]),
        (lambda a, b: a.inner(b), [(1, 4), (1, 4)]),
        (nn.CosineSimilarity(), [(3, 4), (1, 4)]),
        (lambda a, b: torch.einsum("ij,jk", a, b), [(3, 1), (1, 4)]),
        (lambda a, b: torch.einsum(a, [0, 1], b, [1, 2], [2, 0]), [(3, 4), (4, 2)]),
        (torch.matmul, [(3, 4), (2, 4, 5)]),
        (lambda a, b: a @ b.mT, [(4,), (2, 5, 4)]),
        (torch.matmul, [(1, 3, 4), (2, 4, 5)]),
    ],
)
def test_a_composite_function_reaches_fn_as_it_is_written(function, shapes, mode):
    a, b = (torch.randn(shape, requires_grad=True) for shape in shapes)
    with mode():
        actual, expected = replace_matmul(function, lopsided)(a, b), function(a.abs(), b)
    assert_all_close([actual.detach()], [expected.detach()])
    if mode is torch.enable_grad:
        gradients = torch.autograd.grad(replace_matmul(function, np.matmul)(a, b).sum(), [a, b])
        assert_all_close(gradients, torch.autograd.grad(function(a, b).sum(), [a, b]))


@pytest.mark.parametrize("bias", [None, torch.zeros(5)])
@pytest.mark.parametrize("by_columns", ["", "a", "b", "ab"])
def test_derivatives_keep_their_factors_in_order_whatever_the_strides(by_columns, bias):
    a, b, dc = torch.randn(3, 4), torch.randn(4, 5), torch.randn(3, 5)
    a, b = (t.T.contiguous().T if n in by_columns else t for n, t in zip("ab", (a, b)))
    leaves, seeds = [t.requires_grad_() for t in (a, b, dc)], [torch.randn(3, 4), torch.randn(4, 5)]
    linear = replace_matmul(lambda a, b: nn.functional.linear(a, b.T, bias), lopsided)
    first = torch.autograd.grad(linear(a, b), [a, b], dc, create_graph=True)
    second = torch.autograd.grad(first, leaves, seeds)
    a, b, dc, u, v = (t.detach().numpy() for t in (*leaves, *seeds))
    assert_all_close([t.detach() for t in first], [lopsided(dc, b.T), lopsided(a.T, dc)])
    expected = [lopsided(v, dc.T).T, lopsided(dc.T, u).T, lopsided(u, b) + lopsided(a, v)]
    assert_all_close(second, expected)


@pytest.mark.parametrize("is_reentrant", [False, True])
@pytest.mark.parametrize("is_around", [False, True])
def test_a_checkpoint_recomputes_through_fn_under_forward_only(is_reentrant, is_around):
    x, w = torch.randn(3, 5), torch.randn(5, 5, requires_grad=True)

    def gradient(inside, around):
        replaced = replace_matmul(inside(lambda w: (x @ w).sin()), lopsided, forward_only=True)
        w.grad = None
        around(replaced)(w).sum().backward()
        return w.grad

    def same(function):
        return function

    def recomputed(function):
        return lambda w: checkpoint(function, w, use_reentrant=is_reentrant)

    actual = gradient(same, recomputed) if is_around else gradient(recomputed, same)
    assert_all_close([actual], [x.T @ (x.abs() @ w.detach()).cos()])


@pytest.fixture(scope="module")
def lazy():
    """A device other than the CPU, which every build of PyTorch has."""
    from torch._lazy import ts_backend

    with contextlib.suppress(RuntimeError):  # Another test may have started it.
        ts_backend.init()
    return torch.device("lazy", 0)


@pytest.mark.parametrize("name", ["Linear", "einsum", "Conv2d"])
def test_a_module_on_another_device(lazy, name):
    def evaluate(model):
        given = x.to(lazy).requires_grad_()
        y = model(given)
        tensors = [y, *torch.autograd.grad(y.sin().sum(), [given, *model.parameters()])]
        assert {tensor.device for tensor in tensors} == {lazy}
        return [tensor.detach().cpu() for tensor in tensors]

    module, shape, forward = CASES[name]
    x = torch.randn(shape)
    check_replaced(replace_matmul, module().to(lazy), evaluate, forward)


def test_a_hook_gets_arrays_from_another_device_also_for_our_ops(lazy):
    def fn(a, b):
        assert type(a) is type(b) is np.ndarray
        return lopsided(a, b)

    a, b = torch.randn(3, 4), torch.randn(4, 2)
    for function in (torch.matmul, ow.ops.matmul):
        y = replace_matmul(function, fn)(a.to(lazy), b.to(lazy))
        assert y.device == lazy
        assert_all_close([y.cpu()], [a.abs() @ b])
    with pytest.raises(RuntimeError, match="one device"):
        replace_matmul(torch.matmul, fn)(a.to(lazy), b)


def test_meta_tensors_have_nothing_to_give_a_hook():
    a = torch.empty(3, 3, device="meta")
    with pytest.raises(ow.UnreplacedProductError, match="meta tensor"):
        replace_matmul(torch.matmul, np.matmul)(a, a)
