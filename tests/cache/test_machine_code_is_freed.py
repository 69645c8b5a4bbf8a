"""A process that meets ever more ops, or variants of one, does not keep all their code."""

from pathlib import Path

import numpy as np

import opwright as ow

SHIFT = """
import opwright as ow
from opwright.lang import Tensor

@ow.op
def shift(x: Tensor, *, by: int = 0) -> Tensor:
    return x * 2 + by
"""
ONE = np.array(1.0)


def pages_of_generated_code():
    total = 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, permissions, *rest = line.split()
        if "x" in permissions and len(rest) == 3:
            begin, end = (int(address, 16) for address in addresses.split("-"))
            total += (end - begin) // 4096
    return total


def test_an_op_takes_its_code_with_it():
    before = pages_of_generated_code()
    ops = [ow.parse(SHIFT).shift for _ in range(20)]
    assert [op(ONE) for op in ops] == [2] * 20
    held = pages_of_generated_code()
    del ops
    assert pages_of_generated_code() <= before < held


def test_an_op_keeps_only_the_variants_that_it_used_last():
    shift = ow.parse(SHIFT).shift
    _, pullback = ow.vjp(shift, ONE, by=-1)
    pages = []
    for by in range(1, 341):
        assert (shift(ONE, by=by), shift(ONE)) == (2 + by, 2)
        if by % 20 == 0:
            pages.append(pages_of_generated_code())
    assert pages[0] < pages[-3] and pages[-1] <= pages[-3]

    before = ow.stats().compilations
    assert (shift(ONE), shift(ONE, by=300)) == (2, 302)
    assert ow.stats().compilations == before
    assert shift(ONE, by=1) == 3
    assert ow.stats().compilations == before + 1
    assert pullback(ONE)["x"] == 2
