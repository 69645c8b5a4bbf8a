"""Random sums of products, with masks, windows and quotients, against the interpreter."""

import os
import random

import numpy as np
import pytest

import opwright as ow
import xla
from opwright import _testing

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


@pytest.mark.parametrize("seed", SEEDS)
def test_values_and_gradients(seed):
    op, rng = ow.parse(random_source(seed)).f, np.random.default_rng(seed)
    *floats, cotangent = rng.normal(size=(4, SIZE, SIZE))
    operands = [*floats, rng.integers(0, SIZE, SIZE)]
    result, pullback = _testing.vjp(_testing.Engine.INTERPRETER, op, *operands)
    gradients = list(pullback(cotangent).values())
    forward, backward = xla.texts_of(op, *operands)
    xla.assert_same(xla.run(forward, operands, [result]), [result])
    xla.assert_same(xla.run(backward, [*operands, cotangent], gradients), gradients)
