"""What loops with state must do as whole-tensor ops, in every framework that has that route.

A framework's tests subclass `StatefulConformance` beside `StableHLOConformance`.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
import stateful_ops
from comparison import as_tuple, is_float
from random_programs.cases import cases_of
from random_programs.generator import generate
from stablehlo_edge_cases import op_of
from stateful_ops import CALLS, arguments_of


def stateful_cases(*quick):
    """Each op at each length. All are left to the soak, but for these ops at the greatest."""
    return [
        pytest.param(
            op,
            length,
            id=f"{op.__name__}-{length}",
            marks=() if op in quick and length > 1 else pytest.mark.soak,
        )
        for op in CALLS
        for length in (0, 1, 37)
    ]


def pacing():
    """On the zero of a load that is out of range, its loop would never end."""
    body = """
        pace = x[i[0]]
        total = 0.0
        while total < 10:
            total += pace
        return total
    """
    return op_of("x: Tensor, i: Tensor", body)


def wide_state(rng):
    """Its gradient has checkpoints, and a last segment that is short."""
    body = """
        y, h = zeros_like(x), zeros_like(w)
        for t in range(len(x)):
            h = tanh(h * w + x[t])
            y[t] = h.sum()
        return y
    """
    return op_of("x: Tensor, w: Tensor", body), [rng.normal(size=75), rng.normal(size=40)]


def long_while(rng):
    """It takes more steps than a window holds."""
    body = """
        y = zeros_like(x)
        for i in range(len(x)):
            v = abs(x[i])
            while v < 3:
                v += 0.004 + 0.001 * sin(v * x[i])
            y[i] = v
        return y
    """
    return op_of("x: Tensor", body), [np.array([0.1, -2.9, 5, 1.5])]


def long_rows(rng):
    splits = np.array([0, 3, 3, 290, 300])
    return stateful_ops.segment_scan, [rng.normal(size=300), splits]


def ragged_network(rows):
    """The gradient of its weight is one product, over the histories of all steps."""
    body = f"""
        y = zeros((len(n) - 1, len(w)), x.dtype)
        for b in range(len(y)):
            h = zeros(len(w), x.dtype)
            for t in {rows}:
                h = tanh(0.3 * (h @ w) + x[t])
            y[b] = h
        return y
    """
    return op_of("x: Tensor, w: Tensor, n: Tensor", body)


def network_by_lengths(rng):
    arrays = [rng.normal(size=(9, 6)), rng.normal(size=(6, 6)), np.array([9, 0, 4, 0])]
    return ragged_network("range(n[b])"), arrays


def network_by_splits(rng):
    arrays = [rng.normal(size=(270, 6)), rng.normal(size=(6, 6)), np.array([0, 2, 2, 270])]
    return ragged_network("range(n[b], n[b + 1])"), arrays


def ragged_table(rng):
    body = """
        y, a = zeros(len(x), x.dtype), zeros_like(x)
        for b in range(len(x)):
            for t in range(n[b, 0]):
                for u in range(n[b, 1]):
                    a[b, t, u] = tanh(a.get((b, t - 1, u)) + a.get((b, t, u - 1)) * x[b, t, u] + 1)
            y[b] = a[b].sum()
        return y
    """
    sizes = np.array([[5, 4], [0, 3], [2, 1]])
    return op_of("x: Tensor, n: Tensor", body), [rng.normal(size=(3, 5, 4)), sizes]


def colliding_stores(rng):
    """Some are skipped, and in one step all are."""
    body = """
        table = zeros((20, 2), x.dtype)
        for t in range(len(x)):
            total = table.sum()
            for k in range(ids.shape[1]):
                if ids[t, k] >= 0:
                    table[ids[t, k]] = x[t, k] + 0.1 * total
        return table
    """
    ids = np.array([[19, 3, 19, -1], [-1, -1, -1, -1], [-1, 0, 0, 3], [5, 19, -1, 5]])
    return op_of("x: Tensor, ids: Tensor", body), [rng.normal(size=(4, 4, 2)), ids]


def constant_count(rng):
    """Too many steps to unroll."""
    body = """
        y = x.copy()
        for i in range(100):
            y = y + 0.01 * sin(y[::-1] * (i % 3))
        return y
    """
    return op_of("x: Tensor", body), [rng.normal(size=5)]


CORNERS = [
    wide_state,
    long_while,
    long_rows,
    network_by_lengths,
    network_by_splits,
    ragged_table,
    colliding_stores,
    constant_count,
]


class StatefulConformance:
    # Whether it can keep a value from each step of any loop.
    has_any_history = False

    @pytest.mark.parametrize(("op", "length"), stateful_cases(stateful_ops.moving_average))
    def test_an_op_with_state(self, op, length):
        arguments = arguments_of(op, length)
        if op is not stateful_ops.insertion_sort or length < 2 or self.has_any_history:
            self._check(op, arguments, {})
            return
        (actual,) = self._compiled(op)(*arguments)
        assert_array_equal(actual, np.sort(*arguments))
        with pytest.raises(Exception, match=r"stateful_ops.py:\d+.* a `for` with a greatest count"):
            self._check(op, arguments, {})

    @pytest.mark.soak
    @pytest.mark.parametrize("corner", CORNERS)
    def test_state_in_a_corner(self, corner, rng):
        self._check(*corner(rng), {})

    @pytest.mark.soak
    @pytest.mark.parametrize("name", ["moving_average", "newton_root", "segment_scan"])
    def test_the_gradient_of_a_scan_has_a_gradient(self, name, rng):
        op = getattr(stateful_ops, name)
        arguments = arguments_of(op, 35)
        seeds = [rng.normal(size=r.shape) for r in as_tuple(op(*arguments)) if is_float(r)]
        self._check(ow.adjoint(op), [*arguments, seeds], {})

    @pytest.mark.soak
    @pytest.mark.parametrize("seed", range(100, 130))
    def test_a_random_program_with_state(self, seed):
        program = generate(seed, "state")
        try:
            has_run = self._check_program(program, cases_of(program)[0])
        except Exception as error:
            if self.has_any_history or "a `for` with a greatest count" not in str(error):
                raise
            has_run = False
        if not has_run:
            pytest.skip("it fails a check, or is refused")
