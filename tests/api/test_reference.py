"""`op.reference` as a debugging tool. tests/language holds it to the language's rules."""

import inspect
import io
import pdb
import traceback

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from opwright.lang import Tensor, zeros
from sample_ops import bag_arguments, bag_sum, deform_arguments, deform_conv, ranked_pool

X = np.array([1, 2, 3], np.float32)


@ow.op
def next_doubled(x: Tensor, count: int) -> Tensor:
    y = zeros((count,), x.dtype)
    for i in range(count):
        following = x[i + 1]
        y[i] = following * 2
    return y


def line_of(op, text):
    lines, first = inspect.getsourcelines(op.__wrapped__)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_it_agrees_with_the_compiled_op(rng):
    calls = [
        (bag_sum, bag_arguments(rng, 5, 9, 3)),
        (deform_conv, deform_arguments(rng, 1, 2, 3, C=2, K=2)),
        (ranked_pool, (normal(rng, 1, 4, 5, 2), normal(rng, 4))),
    ]
    for op, arguments in calls:
        assert_close(op.reference(*arguments), op(*arguments))


def test_it_compiles_nothing():
    before = ow.stats().compilations
    assert_array_equal(next_doubled.reference(X.astype(np.float16), 2), [4, 6])
    assert ow.stats().compilations == before


def test_print_shows_each_iteration_once(capsys):
    @ow.op
    def chatty(x: Tensor) -> Tensor:
        total = 0.0
        for i in range(x.shape[0]):
            if x[i] > 1:
                print(i, f"{x[i]:.2f}", total)
                total += x[i]
        print(x)
        return total

    assert chatty.reference(X) == 5
    assert capsys.readouterr().out == "1 2.00 0.0\n2 3.00 2.0\nTensor([1., 2., 3.], float32)\n"


def test_a_traceback_points_into_the_users_file():
    with pytest.raises(IndexError) as raised:
        next_doubled.reference(X, 3)
    frame = next(f for f in traceback.extract_tb(raised.tb) if f.name == "next_doubled")
    assert (frame.filename, frame.lineno) == (__file__, line_of(next_doubled, "x[i + 1]"))


def test_a_traceback_shows_a_parsed_text():
    with pytest.raises(IndexError) as raised:
        ow.parse(next_doubled.source).next_doubled.reference(X, 3)
    assert "following = x[i + 1]" in [frame.line for frame in traceback.extract_tb(raised.tb)]


def test_pdb_stops_at_a_breakpoint():
    commands = [f"break {__file__}:{line_of(next_doubled, '* 2')}, i == 1", "continue"]
    commands += ["p i, following", "continue"]
    output = io.StringIO()
    debugger = pdb.Pdb(
        stdin=io.StringIO("\n".join(commands) + "\n"), stdout=output, nosigint=True, readrc=False
    )
    try:
        debugger.runcall(next_doubled.reference, X, 2)
    finally:
        debugger.clear_all_breaks()
    assert "(1, 3.0)" in output.getvalue()


def test_it_runs_what_the_compiler_refuses():
    @ow.op
    def halvings(x: Tensor) -> Tensor:
        count, v = 0, x[2]
        while v > 1:
            count, v = count + 1, v / 2
        return count + x * float(np.fft.fft(x).size)

    assert_array_equal(halvings.reference(X), 2 + 3 * X)
    with pytest.raises(ow.CompileError):
        halvings(X)


def test_it_cannot_write_to_an_argument():
    @ow.op
    def clobber(x: Tensor) -> Tensor:
        x[0] = 9
        return x

    x = X.copy()
    with pytest.raises(TypeError, match="cannot store to `x`"):
        clobber.reference(x)
    assert x[0] == 1 and x.flags.writeable
