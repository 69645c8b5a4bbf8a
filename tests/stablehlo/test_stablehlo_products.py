"""Random sums of products, with masks, windows and quotients, against the interpreter."""

import os
import random

import jax
import numpy as np
import pytest

import nested_sums
import opwright as ow
import xla
from opwright import _testing
from sampling import quick_every

SEEDS = range(*map(int, os.environ.get("STABLEHLO_SEEDS", "0:15").split(":")))
SIZE = 6


def random_source(seed):
    """Every axis has one size, so that any index suits any axis."""
    choose = random.Random(seed)
    names = "ijkl"[: choose.randint(3, 4)]

    def index(a):
        b = choose.choice([name for name in names if name != a])
        forms = [
            f"{a} // 2",
            f"{a} % 3",
            f"ids[{a}]",
            f"({a} + {b}) % {SIZE}",
            f"{a} // 3 * 3 + {b} % 3",
        ]
        return choose.choice([*[a] * 10, *forms, f"{a} + {b} - 2", f"{a} - {b}"])

    def place():
        return ", ".join(map(index, choose.sample(names, 2)))

    def product():
        factors = [f"{x}.get(({place()}), 0)" for x in choose.sample("abc", choose.randint(2, 3))]
        return " * ".join(factors) + choose.choice(["", "", f" / (ids[{names[0]}] + 1)"])

    def condition():
        a, b = choose.sample(names, 2)
        return choose.choice(
            [f"{a} <= {b}", f"{a} < ids[{b}]", f"c[{a}, {b}] > 0", f"ids[{a}] > 1"]
        )

    row, column = map(index, choose.sample(names, 2))
    guard = [f"0 <= {row} < {SIZE}", f"0 <= {column} < {SIZE}"]
    guard += [condition() for _ in range(choose.choice([0, 1, 1, 2]))]
    value = " - ".join(product() for _ in range(choose.randint(1, 2)))
    return f"""
        import opwright as ow
        from opwright.lang import *

        @ow.op
        def f(a: Tensor, b: Tensor, c: Tensor, ids: Tensor):
            y = zeros(a.shape, a.dtype)
            for {", ".join(names)} in grid({", ".join([str(SIZE)] * len(names))}):
                if {" and ".join(guard)}:
                    y[{row}, {column}] += {value}
            return y
    """


def finite_or_nan(array):
    """A factor that is applied once to a sum may give an infinity where the terms give NaN."""
    return np.where(np.isfinite(array), array, np.nan)


@pytest.mark.parametrize("seed", quick_every(3, SEEDS))
def test_values_and_gradients(seed):
    op, rng = ow.parse(random_source(seed)).f, np.random.default_rng(seed)
    *floats, cotangent = rng.normal(size=(4, SIZE, SIZE))
    operands = [*floats, rng.integers(0, SIZE, SIZE)]
    forward, backward = map(xla.jitted, xla.texts_of(op, *operands), ([cotangent], floats))
    for spoiler in (0, np.inf, np.nan, -np.inf):
        operands[rng.integers(3)][*rng.integers(0, SIZE, 2)] = spoiler
        result, pullback = _testing.vjp(_testing.Engine.INTERPRETER, op, *operands)
        with jax.enable_x64():
            actual = [*forward(*operands), *backward(*operands, cotangent)]
        expected = [result, *pullback(cotangent).values()]
        xla.assert_same(list(map(finite_or_nan, actual)), list(map(finite_or_nan, expected)))


@pytest.mark.parametrize("is_batched", [False, True])
@pytest.mark.parametrize("name", nested_sums.FORMS)
def test_a_nested_sum_has_the_value_of_its_terms(name, is_batched):
    op, calls = nested_sums.op_and_calls(name, np.float32)
    with np.errstate(all="ignore"):
        cases = [(arguments, op.reference(*arguments)) for arguments in calls.values()]
    bound, _ = xla.bind(op, *calls["ordinary"])
    if is_batched:
        bound = bound.batched([0, 1])
        cases = [(list(map(np.stack, zip(*calls.values()))), np.stack([y for _, y in cases]))]
    text = xla.text_of(bound, cases[0][0], unknown=lambda operand, axis: is_batched)
    function = xla.jitted(text, [cases[0][1]])
    for arguments, expected in cases:
        np.testing.assert_allclose(function(*arguments)[0], expected, rtol=1e-4)


def test_a_batch_of_gradients_sees_the_sums_that_were_computed_again():
    op, calls = nested_sums.op_and_calls("shared factor", np.float32, result="y * (y / 1e30)")
    a, s = map(np.stack, zip(calls["ordinary"], calls["overflow"]))
    gradient = xla.bind(op, a[0], s[0])[0].adjoint([0], [0]).batched([0, 1])
    (by_a,) = xla.check(gradient, [a, s, np.ones_like(s[0])])
    y = a[1].sum(dtype=np.float64) * s[1]
    np.testing.assert_allclose(by_a[1], (2 * y / 1e30 * s[1]).sum(), rtol=1e-5)
