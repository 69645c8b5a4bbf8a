"""Array style against NumPy, which runs the very same text."""

import textwrap

import numpy as np
import pytest

from short_ops import op_of

NUMPY = {
    name: getattr(np, name)
    for name in """arange broadcast_to einsum exp full_like maximum minimum ones ones_like
    take_along_axis where zeros zeros_like argmax argmin""".split()  # noqa: SIM905
} | {"sort": np.sort, "argsort": lambda x, axis=-1: np.argsort(x, axis, kind="stable")}

SHAPES = [(3, 4, 5), (2, 19, 7)]


def by_numpy(body, *arguments):
    namespace = dict(NUMPY)
    exec(f"def f(x, y):\n{textwrap.indent(textwrap.dedent(body), ' ')}", namespace)
    return namespace["f"](*arguments)


def agree(run, rng, body, shapes=SHAPES):
    for shape in shapes:
        x, y = rng.standard_normal(shape), rng.standard_normal(shape[-1])
        expected, actual = by_numpy(body, x, y), run(op_of("x, y", body), x, y)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize(
    "expression",
    [
        "x * y - 2 / (1 + x**2)",
        "x[:, :1] + x[:1] * y",
        "y[:, None] - y",
        "where(x > y, x, -y)",
        "maximum(x, y) + minimum(0.5, x)",
        "(x > 0) & ~(y > 0) | (x < -1)",
        "x // 0.75 + x % 0.75",
        "x[1]",
        "x[-1, 2]",
        "x[..., 1, None]",
        "x[None, :, ::2, ::-1]",
        "x[1:-1, -3:, 4:1:-2]",
        "x[5:100, -100:2]",
        "x[:, 3:1]",
        "x[..., y.shape[0] // 2 :]",
        "x[1:][::-1][0]",
        "x.T",
        "x.mT",
        "x.transpose(1, -1, 0)",
        "x.swapaxes(0, -2)",
        "x.reshape(-1)",
        "x.reshape(x.shape[0], -1)",
        "x.reshape(x.shape[::-1])",
        "x.T.reshape(-1, x.shape[1])",
        "x[:, ::2].flatten()",
        "x[:, :1].squeeze(1)",
        "broadcast_to(y, (2, *x.shape))",
        "x.sum()",
        "x.sum((0, -1), keepdims=True)",
        "x.mean(1) * y",
        "x.prod(-1)",
        "x.max((1, 2)) - x.min()",
        "(x > 0).sum(0)",
        "(x > 1).any(1) ^ (x > -1).all(1)",
        "x.argmax(1)",
        "x.argmin()",
        "argmax(x, 0)",
        "sort(x, 1)",
        "sort(x)[..., :2]",
        "sort(x)[..., -2:]",
        "argsort(x, 0)",
        "take_along_axis(x, argsort(-x, 1), 1)",
        "x[..., argsort(y)]",
        "x[arange(2), :, arange(1, 3)]",
        "x[:, arange(2)[:, None], arange(3)]",
        "x @ y",
        "y @ y",
        "y @ x.mT",
        "x @ x[0].T",
        "x[:, None] @ x.mT",
        'einsum("abc,c->ba", x, y)',
        'einsum("...i,...j->...ij", x, x)',
        'einsum("ii", y[:, None] * y)',
        'einsum("abc,adc,c", x, x, y)',
        "arange(7, -4, -3) * 2",
        "full_like(x, 2) + ones_like(y) - zeros_like(x)",
        "exp(x - x.max(-1, keepdims=True)).sum(-1)",
        "sum(row * row for row in x)",
        "sum(x[..., k] * y[k] for k in range(len(y)))",
    ],
)
def test_an_expression_is_numpys(run, rng, expression):
    agree(run, rng, f"return {expression}")


@pytest.mark.parametrize(
    "expression", ["x + y", "x.sum(1)", "x.prod((0, 1))", "x[:, 1:]", "x @ y", "sort(x, 1)", "x.T"]
)
def test_sizes_of_zero_and_one_are_numpys(run, rng, expression):
    agree(run, rng, f"return {expression}", [(2, 3, 4), (1, 1, 1), (2, 0, 3), (2, 1, 0), (3, 2, 1)])


STATEMENTS = {
    "overlapping slices": "z = x.copy()\nz[1:] += z[:-1]\nreturn z",
    "a view sees stores": "z = x.copy()\nrow = z[0]\nz[0, 1] = y\nreturn row",
    "a store through a view": "z = x.copy()\nrow = z.T[1]\nrow *= 3\nreturn z",
    "a store through a reshape": "z = x.copy()\nz.reshape(-1)[::3] = 0\nreturn z",
    "a value does not see stores": "z = x.copy()\nold = z + 1\nz[...] = 5\nreturn old + z",
    "a gather is a copy": "z = y.copy()\nold = z[arange(2)]\nz[0] = 5\nreturn old",
    "an alias sees +=": "z = x.copy()\nsame = z\nz += y\nreturn same",
    "an alias does not see =": "z = x.copy()\nold = z\nz = z + y\nreturn old",
    "rows in a loop": """
        z = zeros_like(x)
        for i in range(len(x)):
            e = exp(x[i] - x[i].max())
            z[i] = e / e.sum(-1, keepdims=True)
        return z
    """,
    "an array accumulates in place": """
        total = zeros(y.shape, y.dtype)
        for plane in x:
            for row in plane:
                total += row * y
        return total
    """,
    "an array accumulates by rebinding": """
        best = y
        for plane in x:
            for row in plane:
                if row[0] > 0:
                    best = maximum(best, row)
        return best
    """,
    "a number becomes an array": "t = 0\nfor plane in x:\n    t = t + plane\nreturn t",
    "data chooses an array": "z = x[0] if y[0] > 0 else -x[1]\nreturn z * y",
    "a size chooses a rank": "if x.shape[1] > 10:\n    x = x[0]\nreturn x.sum(0)",
    "a ragged slice": """
        z = zeros_like(y)
        for i in range(len(y)):
            z[i] = y[: i + 1].sum() + sort(y[i:])[0]
        return z
    """,
    "a long chain of shifted reads": """
        for k in tuple(range(9)):
            y = y + y[::-1] * 0.5 - y[(arange(len(y)) + k) % len(y)] * 0.25
        return y
    """,
    "a scan of constant length": """
        z = y.copy()
        for i in range(1, 4):
            z[i] += z[i - 1]
        return z
    """,
    "a list of accumulators": """
        sums = [0.0, 0.0, 0.0]
        for i, v in enumerate(y):
            sums[i % 3] += v
        return x * sums[0] + sums[1] * sums[2]
    """,
    "a filtered list": """
        kept = [v * i for i, v in enumerate(y) if v > -0.5]
        return x * len(kept) + sum(v * k for k, v in enumerate(sorted(kept)))
    """,
    "a triangular list": """
        pairs = sorted(y[i] * y[j] for i in range(len(y)) for j in range(i))
        return x * pairs[1] + pairs[-1]
    """,
    "tuples sort by their parts": """
        ranked = sorted([(y[k] > 0, y[k + 1]) for k in range(4)], reverse=True)
        return x * ranked[0][1] + ranked[2][1]
    """,
    "a key chooses": "return x * y[max(range(len(y)), key=lambda i: abs(y[i]))]",
    "an early return": """
        for k in range(3):
            if y[k] > 0.3:
                return x * k
            if y[k] < -0.3:
                continue
            x = x + 1
        return -x
    """,
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements_mean_what_they_do_in_numpy(run, rng, name):
    agree(run, rng, STATEMENTS[name], SHAPES * 3)


def test_a_size_that_is_one_in_a_later_call_broadcasts(rng):
    add = op_of("x, y", "return x + y")
    for shapes in [((4, 5), (4, 5)), ((4, 1), (4, 5)), ((1, 5), (4, 1)), ((1, 1), (0, 3))]:
        x, y = map(rng.standard_normal, shapes)
        np.testing.assert_array_equal(add(x, y), x + y)
