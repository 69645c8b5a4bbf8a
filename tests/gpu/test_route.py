"""PyTorch's features on the Triton route, against the same things composed of its own ops."""

import pytest
import torch
from torch.testing import assert_close

import opwright as ow
from opwright._triton.plan import Launch, Matmul, Sort
from opwright.torch import with_sparse_gradient
from stablehlo_edge_cases import op_of

soften = op_of(
    "x: Tensor, w: Tensor",
    """
    powers = exp(x * w - (x * w).max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)
    """,
)
product = op_of("a: Tensor, b: Tensor", "return abs(a) @ b")


def composed(x, w):
    return (x * w).softmax(1)


def randn(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def leaves():
    return randn(3, 5).requires_grad_(), randn(5).requires_grad_()


def steps_of(device, kind):
    return [step for plan in device.plans for step in plan.steps if isinstance(step, kind)]


def test_gradients_of_the_third_order(device):
    def third(function):
        value = function(*(given := leaves()))
        for _ in range(3):
            value = torch.autograd.grad(value.sin().sum(), given, create_graph=True)[0]
        return value

    assert_close(third(soften), third(composed))
    assert len(device.plans) > 3


TRANSFORMS = {
    "vmap": lambda f: lambda x, w: torch.func.vmap(f, (None, 1))(x, w[:, None] * x[0]),
    "per sample": lambda f: torch.func.vmap(
        torch.func.grad(lambda row, w: f(row[None], w)[0, 1], 1), (0, None)
    ),
    "jacfwd": lambda f: torch.func.jacfwd(f, 1),
    "hessian": lambda f: torch.func.hessian(lambda x, w: f(x, w)[1, 2], 1),
}


@pytest.mark.parametrize(
    "name", [n if n == "vmap" else pytest.param(n, marks=pytest.mark.soak) for n in TRANSFORMS]
)
def test_torch_func(name, device):
    x, w = randn(3, 5), randn(5)
    assert_close(TRANSFORMS[name](soften)(x, w), TRANSFORMS[name](composed)(x, w))
    assert device.plans


@pytest.mark.soak
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_torch_compile_with_dynamic_sizes(backend, device):
    compiled = torch.compile(
        lambda x, w: soften(x, w), backend=backend, dynamic=True, fullgraph=True
    )
    for rows in (3, 11):
        x, w, seed = randn(rows, 5).requires_grad_(), randn(5).requires_grad_(), randn(rows, 5) ** 2
        ours, theirs = (torch.autograd.grad(f(x, w), (x, w), seed) for f in (compiled, composed))
        assert_close(ours, theirs)
    assert len(device.plans) == 4


def test_a_stash_saves_work_and_a_copy_of_it_is_ignored(device):
    def gradients(function):
        x, w = randn(40, 50).requires_grad_(), randn(50).requires_grad_()
        return torch.autograd.grad(function(x, w).square().sum(), (x, w))

    def reads_the_stash():
        return any(buffer.role == "stash" for buffer in device.plans[-1].buffers)

    assert_close(gradients(soften), gradients(composed))
    assert reads_the_stash()
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        assert_close(gradients(soften), gradients(composed))
    assert not reads_the_stash()


def test_a_pass_may_take_another_route_than_the_one_before(device, monkeypatch):
    seed = randn(3, 5) ** 2
    for forward, backward in [("auto", "triton"), ("triton", "auto")]:
        monkeypatch.setenv("OPWRIGHT_ROUTE", forward)
        result = soften(*(given := leaves()))
        monkeypatch.setenv("OPWRIGHT_ROUTE", backward)
        expected = torch.autograd.grad(composed(*given), given, seed)
        assert_close(torch.autograd.grad(result, given, seed), expected)


@pytest.mark.parametrize("ids", [[[7, 999, 7], [0, 3, 7]], [[], []]], ids=["some", "none"])
def test_a_sparse_gradient(ids, device):
    table, ids = randn(1000, 4).requires_grad_(), torch.tensor(ids, dtype=torch.int64)
    bags = with_sparse_gradient(ow.ops.embedding_bag, "table")
    (ours,) = torch.autograd.grad(bags(table, ids), table, randn(2, 4))
    assert ours._indices()[0].equal(ids.unique())
    assert_close(ours.to_dense(), torch.autograd.grad(table[ids].sum(1), table, randn(2, 4))[0])


def test_a_size_that_depends_on_data(device):
    op = op_of("x: Tensor, n: Tensor", "return sorted(x[i] for i in range(n.max()))[1]")
    assert op(randn(9), torch.tensor([2, 6, 1])) == randn(9)[:6].sort().values[1]
    assert device.plans[0].measures


def test_tensors_of_any_layout_and_a_python_float(device):
    x, w = randn(6, 11), randn(5)
    for view in (x[1:4, 3:8], x.T[:5, :5], x[0, 1:6].expand(4, 5), x[::2, :10:2]):
        assert_close(soften(view, w), composed(view, w))
    assert_close(soften(x, 2.5), composed(x, 2.5))


def test_a_plain_product_is_pytorchs_and_autocast_leaves_it(device):
    a, b = randn(1024, 1024, dtype=torch.float32), randn(1025, 1024, dtype=torch.float32).T
    with torch.autocast("cpu", torch.bfloat16):
        ours = ow.ops.matmul(a, b)
    assert_close(ours, a @ b, rtol=0, atol=1e-3)
    assert steps_of(device, Matmul)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_products_of_16_bit_floats_are_summed_in_32(dtype, device):
    a, b = randn(20, 300, dtype=dtype), randn(300, 24, dtype=dtype)
    assert_close(product(a, b), (a.double().abs() @ b.double()).to(dtype))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_long_sort_is_pytorchs_with_our_rules_for_ties(reverse, device):
    body = f"order = sorted(range(len(x)), key=lambda i: x[i], reverse={reverse})\n"
    body += "y = zeros(len(x), int64)\nfor k in range(len(x)):\n    y[k] = order[k]\nreturn y"
    op, x = op_of("x: Tensor", body), randn(9000).round()
    x[::7], x[3::11] = torch.nan, -torch.tensor(torch.nan)
    assert op(x).tolist() == op(x.numpy()).tolist()
    assert steps_of(device, Sort)


ALLOWING_TF32 = [
    "torch.backends.cuda.matmul.allow_tf32 = True",
    "torch.set_float32_matmul_precision('high')",
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
    "torch.backends.fp32_precision = 'tf32'",
]


@pytest.mark.parametrize("statement", ALLOWING_TF32)
def test_tf32_is_used_only_where_pytorch_allows_it(statement, device):
    def error():
        return (product(a, b) - a.double().abs() @ b.double()).abs().max()

    a, b = randn(64, 64, dtype=torch.float32), randn(64, 65, dtype=torch.float32)
    assert error() < 1e-4
    try:
        exec(statement)
        assert 1e-3 < error() < 1e-1
    finally:
        torch.set_float32_matmul_precision("highest")
        torch.backends.fp32_precision = torch.backends.cuda.matmul.fp32_precision = "none"
        torch.backends.mkldnn.matmul.fp32_precision = "none"
    assert error() < 1e-4


def test_new_sizes_have_few_sources(device):
    sizes = range(100, 5000, 37)
    assert len({soften.triton(torch.empty(n, 96), torch.empty(96)) for n in sizes}) <= 8
    assert len({soften.triton(torch.empty(64, n), torch.empty(n)) for n in sizes}) <= 16


def test_nothing_is_launched_for_no_elements(device):
    assert product(torch.ones(0, 3), torch.ones(3, 2)).shape == (0, 2)
    assert not any(step.programs for step in steps_of(device, Launch)) and not device.moved


def test_the_cpu_needs_the_interpreter_to_be_asked_for(device, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.delitem(ow.torch._triton.DEVICES, device.place)
    with pytest.raises(RuntimeError, match="TRITON_INTERPRET=1"):
        soften(*leaves())


@pytest.mark.soak
def test_the_route_as_a_user_sets_it(run_script, monkeypatch):
    monkeypatch.setenv("OPWRIGHT_ROUTE", "triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    printed = run_script("""
        import torch, opwright as ow
        x = torch.zeros(2, 4, requires_grad=True)
        ow.ops.reduce_logsumexp(x, axis=1).sum().backward()
        print(x.grad[0].tolist(), ow.stats().compilations)
        print("registers" in ow.ops.reduce_logsumexp.explain(x, target="sm_80", wrt=()))
    """)
    assert printed == "[0.25, 0.25, 0.25, 0.25] 0\nTrue"
