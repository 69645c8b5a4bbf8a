"""Which sums are matrix products. An interpreter runs the pieces, so that this compiles nothing."""

import textwrap

import numpy as np
import pytest

import opwright as ow
from comparison import as_tuple, assert_close, is_float
from library_calls import arrays_in, call_of
from opwright import _testing
from opwright._testing import Engine

ENGINE = Engine.TRANSFORMED_INTERPRETER
M, K, N = 3, 5, 4


def op_of(body):
    """`a` is [M, K], `b` is [K, N], `g` is [K], `ids` is [M] and below M, and `y` is [M, N]."""
    return ow.parse(
        "import opwright as ow\nfrom opwright.lang import *\n"
        "@ow.op\ndef f(a: Tensor, b: Tensor, g: Tensor, ids: Tensor):\n"
        "    M, K = a.shape\n    N = b.shape[1]\n    y = zeros((M, N), a.dtype)\n"
        + textwrap.indent(textwrap.dedent(body).strip(), "    ")
        + "\n    return y\n"
    ).f


@pytest.fixture
def arguments(rng):
    return rng.normal(size=(M, K)), rng.normal(size=(K, N)), rng.normal(size=K), np.array([2, 0, 2])


def differentiate(op, *arguments, **attributes):
    results, pullback = _testing.vjp(ENGINE, op, *arguments, **attributes)
    rng = np.random.default_rng(0)
    seeds = [rng.normal(size=r.shape) if is_float(r) else None for r in as_tuple(results)]
    return arrays_in([results, pullback(*seeds)])


def assert_unchanged(op, *arguments, allow=(), **attributes):
    """Gives the report of a call and its gradients, which `a @ b` must leave as they were."""
    expected = differentiate(op, *arguments, **attributes)
    with ow.replace_matmul(lambda a, b: a @ b, allow=allow) as report:
        actual = differentiate(op, *arguments, **attributes)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs)
    return report


def forward_shapes(report):
    products = [p for p in report.products if not p.backward]
    return sorted((p.batch, p.rows, p.inner, p.columns) for p in products for _ in range(p.runs))


WHOLE = [(1, M, K, N)]
LOOPS = "for i, k, j in grid(M, K, N):\n    "
PRODUCTS = {
    "operator": ("y = a @ b", WHOLE),
    "loops": (LOOPS + "y[i, j] += a[i, k] * b[k, j]", WHOLE),
    "other order": ("for k, j, i in grid(K, N, M):\n    y[i, j] += a[i, k] * b[k, j]", WHOLE),
    "as written": (LOOPS + "y[i, j] += b[k, j] * a[i, k]", [(1, N, K, M)]),
    "generator": (
        "for i, j in grid(M, N):\n    y[i, j] = sum(a[i, k] * b[k, j] for k in range(K))",
        WHOLE,
    ),
    "accumulator": (
        """
        for i, j in grid(M, N):
            s = 0.0
            for k in range(K):
                s -= a[i, k] * b[k, j]
            y[i, j] = tanh(s)
        """,
        WHOLE,
    ),
    "short list": (
        "for i, j in grid(M, N):\n    y[i, j] = sum([a[i, k] * b[k, j] for k in (0, 2, 3)])",
        [(1, M, 3, N)],
    ),
    "broadcast": ("y = (a[:, :, None] * b).mean(1)", WHOLE),
    "temporary": (
        "t = zeros((M, K, N), a.dtype)\n" + LOOPS + "t[i, k, j] = a[i, k] * b[k, j]\ny = t.sum(1)",
        WHOLE,
    ),
    "scaled": (LOOPS + "y[i, j] -= a[i, k] * b[k, j] * a[i, 0] / K", WHOLE),
    "regrouped": (LOOPS + "y[i, j] += a[i, k] * b[k, j] * g[k]", WHOLE),
    "divided": (LOOPS + "y[i, j] += a[i, k] * b[k, j] / exp(g[k])", WHOLE),
    "computed": (LOOPS + "y[i, j] += tanh(a[i, k] * g[k]) * cos(cast(k * j, a.dtype))", WHOLE),
    "two terms": (LOOPS + "y[i, j] += a[i, k] * b[k, j] - exp(a[i, k]) * b[k, j]", WHOLE * 2),
    "guarded": (LOOPS + "if a[i, k] > 0:\n        y[i, j] += sqrt(a[i, k]) * b[k, j]", WHOLE),
    "guard on all": (
        LOOPS + "if i + j != k:\n        y[i, j] += a[i, k] * b[k, j]",
        [(N, M, K, 1)],
    ),
    "causal": (
        "for i, j in grid(M, N):\n    y[i, j] = sum(a[i, k] * b[k, j] for k in range(i + 1))",
        [(1, M, M, N)],
    ),
    "triangle": (
        "for k in range(M):\n    for i, j in grid(range(k, M), N):\n"
        "        y[i, j] += a[i, k] * b[k, j]",
        [(1, M, M, N)],
    ),
    "window": (
        "for i, j in grid(M, N):\n    y[i, j] = sum(a[i, k] * b[k, j] for k in range(i, i + 2))",
        [(M, 1, 2, N)],
    ),
    "gathered": (LOOPS + "y[i, j] += a[ids[i], k] * b[k, j]", WHOLE),
    "scattered": (LOOPS + "y[ids[i], j] += a[i, k] * b[k, j]", WHOLE),
    "overlapping": ("for i, j in grid(M, 2):\n    y[0, i + j] += a[i, 0] * g[j]", [(1, M, 1, 2)]),
    "matrix and vector": ("y = a @ g", [(1, M, K, 1)]),
    "vector and matrix": ("y = g @ b", [(1, 1, K, N)]),
    "dot": ("y = (g * a[0]).sum()", [(1, 1, K, 1)]),
    "dots": ("y = (a[:2] * b.T[:2]).sum(1)", [(2, 1, K, 1)]),
    "chain": ("y = tanh(a @ b) @ b.T", [(1, M, N, K), *WHOLE]),
    "nested": (
        "for i in range(M):\n    y[i, 0] = (a[i] @ b) @ b[0]",
        [(1, M, N, 1), *WHOLE],
    ),
    "used thrice": (
        "for i in range(M):\n    s = a[i] @ b\n    e = exp(s - s.max())\n    y[i] = e / e.sum()",
        WHOLE,
    ),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_is_found_however_it_is_written(name, arguments):
    body, shapes = PRODUCTS[name]
    op = op_of(body)
    report = assert_unchanged(op, *arguments)
    assert forward_shapes(report) == shapes
    assert report.backward_multiply_adds >= report.forward_multiply_adds
    with ow.replace_matmul(lambda a, b: 0 * (a @ b)):
        result = _testing.call(ENGINE, op, *arguments)
    assert np.all(result == (1 / N if name == "used thrice" else 0))


OTHERS = {
    "elementwise": "y = a * g",
    "outer": "y = a[:, 0, None] * b[0]",
    "scaled sum": "y = (a * g[0]).sum(1)",
    "squares": "c = a - a.mean(1, keepdims=True)\ny = (c * c).mean(1)",
    "squares of a list": "y = sum(a[:, k] * a[:, k] for k in (0, 2))",
    "entropy": "y = (exp(a) * a).sum(1)",
    "distance": LOOPS + "y[i, j] += (a[i, k] - b[k, j]) ** 2",
    "greatest": "y = (a[:, :, None] * b).max(1)",
    "rectified terms": "t = a[:, :, None] * b\ny = where(t > 0, t, 0).sum(1)",
    "written out": "y = a[:, 0] * g[0] + a[:, 1] * g[1]",
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_arithmetic_is_left_alone_and_so_is_its_gradient(name, arguments):
    assert assert_unchanged(op_of(OTHERS[name]), *arguments).products == []


OBSTACLES = {
    "ragged": (
        "for i, j in grid(M, N):\n    y[i, j] = sum(a[i, k] * b[k, j] for k in range(ids[i]))",
        "bounds of its loops depend on data",
    ),
    "ragged rows": (
        "for i, k, j in grid(ids[0], K, N):\n    y[i, j] += a[i, k] * b[k, j]",
        "bounds of its loops depend on data",
    ),
    "sparse": (
        "for i, j in grid(M, N):\n    y[ids[i], j] += a[i, 0] * b[i, j]",
        "data decides which of its terms are added",
    ),
    "integers": ("y = a * (ids @ ids[::-1])", "its operands are integers"),
}


@pytest.mark.parametrize("name", OBSTACLES)
def test_a_product_that_cannot_be_replaced_is_an_error_unless_allowed(name, arguments):
    body, reason = OBSTACLES[name]
    op = op_of(body + "\ny = y * (g @ b)[0]")
    line = 8 + body.count("\n")
    for allow in ((), "another"):
        message = rf'<text>:{line}:.*`f` holds a matrix product.*{reason}.*allow="f"'
        with (
            ow.replace_matmul(np.matmul, allow=allow),
            pytest.raises(ow.UnreplacedProductError, match=message),
        ):
            _testing.call(ENGINE, op, *arguments)
    for allow in ("f", [op], True):
        report = assert_unchanged(op, *arguments, allow=allow)
        assert reason in report.unreplaced["f"] and "not replaced: f" in str(report)
        assert forward_shapes(report) == [(1, 1, K, N)]


def test_a_backward_pass_alone_is_refused_too(arguments):
    adjoint = ow.adjoint(op_of(OBSTACLES["ragged"][0]))
    with ow.replace_matmul(np.matmul), pytest.raises(ow.UnreplacedProductError):
        _testing.call(ENGINE, adjoint, *arguments, [np.ones((M, N))])


@pytest.mark.parametrize("m, k, n", [(1, 1, 1), (1, 5, 1), (4, 1, 3), (2, 3, 1), (1, 2, 9)])
def test_sizes_do_not_decide(m, k, n, rng):
    report = assert_unchanged(ow.ops.matmul, rng.normal(size=(m, k)), rng.normal(size=(k, n)))
    shapes = [(p.rows, p.inner, p.columns) for p in report.products for _ in range(p.runs)]
    assert sorted(shapes) == sorted([(m, k, n), (m, n, k), (k, m, n)])


@pytest.mark.parametrize("sizes", 2 - 2 * np.eye(4, dtype=int), ids=list("bmkn"))
def test_an_empty_product_makes_no_call(sizes):
    b, m, k, n = sizes
    assert assert_unchanged(ow.ops.matmul, np.ones((b, m, k)), np.ones((b, k, n))).products == []


# With call_of's sizes: a batch of 2, images of 3 by 3, and 2 channels.
LIBRARY = {
    "conv": [(1, 18, 18, 2)],
    "conv_transpose": [(1, 18, 2, 18)],
    "deform_conv2d": [(1, 18, 18, 2)],
    "depthwise_conv3d": [(2, 54, 27, 1)],
    "global_owa_pool": [(2, 1, 9, 2)],
    "matmul": [(1, 6, 2, 2)],
    "owa_pool": [(2, 1, 9, 2)],
    "separable_conv3d": [(1, 16, 4, 2), (2, 16, 8, 2)],
    "tensordot": [(1, 3, 6, 2)],
    "batch_norm_training": [],
    "l2_normalize": [],
    "moments": [],
    "reduce_logsumexp": [],
    "sparse_softmax_cross_entropy_with_logits": [],
}


@pytest.mark.parametrize("name", LIBRARY)
def test_the_products_of_the_library(name, rng):
    tensors, attributes = call_of(name, rng, n=2, m=3, c=2)
    report = assert_unchanged(getattr(ow.ops, name), *tensors, **attributes)
    assert forward_shapes(report) == LIBRARY[name]
    assert report.backward_multiply_adds == 2 * report.forward_multiply_adds


def test_a_grouped_convolution_is_a_product_for_each_group(rng):
    x, weight = rng.normal(size=(2, 6, 5)), rng.normal(size=(9, 2, 3))
    report = assert_unchanged(ow.ops.conv, x, weight, data_format="channels_first")
    assert forward_shapes(report) == [(3, 2 * 3, 2 * 3, 3)]
