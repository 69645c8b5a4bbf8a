"""The residuals that a framework carries from an op's forward pass to its backward one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from comparison import as_tuple, is_float, normal
from host_ops import bind, energy, quantise_by, ramp, snap, stretch, wave
from library_calls import NO_GRADIENT, call_of
from opwright._core import BoundOp
from opwright._outline import OperandType, stash_room
from opwright.lang import Tensor, log
from sampling import quick_every

ANY_ROOM = np.int64(-1)


def room_of(stashing, operands):
    types = [OperandType(a.dtype.name, a.shape, None if a.ndim else a.item()) for a in operands]
    return stash_room(stashing, types)


@pytest.mark.parametrize("name", quick_every(3, sorted(set(ow.ops.__all__) - NO_GRADIENT), first=1))
def test_a_stash_gives_the_bits_of_vjp(name, rng):
    op, (arguments, attributes) = getattr(ow.ops, name), call_of(name, rng, 5, 7, 9)
    bound, operands = bind(op, *arguments, **attributes)
    sources = [i for i, operand in enumerate(operands) if is_float(operand)]
    expected, pullback = ow.vjp(op, *arguments, **attributes)
    *results, stash = bound.stashing(sources).run([*operands, ANY_ROOM])
    assert stash.size == (room_of(bound.stashing(sources), operands) or 1)
    if stash.size == 1:
        return
    for result, theirs in zip(results, as_tuple(expected), strict=True):
        assert_array_equal(result, theirs, strict=True)
    seeds = [normal(rng, *result.shape) if is_float(result) else None for result in results]
    seeded = [i for i, seed in enumerate(seeds) if seed is not None]
    resuming = bound.adjoint(sources, seeded).resuming()
    gradients = resuming.run([*operands, *(seeds[i] for i in seeded), stash])
    by_name = pullback(*seeds)
    for source, gradient in zip(sources, gradients, strict=True):
        parameter, _, item = bound.parameters[source][0].partition("[")
        theirs = by_name[parameter][int(item[:-1])] if item else by_name[parameter]
        assert_array_equal(gradient, theirs, strict=True)


class Energy:
    """The gradient of `energy` is `2 * x / total`, so it shows whose total a stash holds."""

    def __init__(self):
        self.bound, _ = bind(energy, np.ones((3, 5)))

    def stash(self, x, room=ANY_ROOM):
        y, stash = self.bound.stashing([0]).run([x, np.int64(room)])
        assert_allclose(y, np.log((x * x).sum(1)))
        return stash

    def total_used(self, x, stash):
        (gradient,) = self.bound.adjoint([0], [0]).resuming().run([x, np.ones(len(x)), stash])
        return 2 * x[0, 0] / gradient[0, 0]


ONES, TWOS = np.ones((3, 5)), np.full((3, 5), 2.0)


@pytest.mark.parametrize("room", [-1, 128, 1000])
def test_the_backward_pass_does_not_repeat_a_reduction(room):
    stash = Energy().stash(TWOS, room)
    assert stash.shape == (max(room, 128),)
    assert Energy().total_used(ONES, stash) == pytest.approx(20)


def shifted(stash):
    return np.concatenate([stash[:1], stash])[1:]


@pytest.mark.parametrize(
    "foreign",
    [
        pytest.param(lambda op: op.stash(TWOS, 0), id="no room"),
        pytest.param(lambda op: op.stash(TWOS, 127), id="too little room"),
        pytest.param(lambda op: op.stash(np.full((3, 6), 2.0)), id="other sizes"),
        pytest.param(lambda op: op.stash(np.asfortranarray(TWOS)), id="another kernel"),
        pytest.param(lambda op: op.stash(TWOS)[:-1], id="cut short"),
        pytest.param(lambda op: op.stash(TWOS) ^ 1, id="another stamp"),
        pytest.param(lambda op: shifted(op.stash(TWOS)), id="unaligned"),
        pytest.param(lambda op: op.stash(TWOS).repeat(2)[::2], id="strided"),
        pytest.param(lambda op: op.stash(TWOS).view(np.float64), id="floats"),
        pytest.param(lambda op: op.stash(TWOS)[0, ...], id="a scalar"),
    ],
)
def test_any_other_stash_is_ignored(foreign):
    assert Energy().total_used(ONES, foreign(Energy())) == pytest.approx(5)


def test_every_byte_of_a_stash_is_written():
    stash = Energy().stash(TWOS, 1 << 20)
    expected = stash.copy()
    stash[:] = 255
    del stash  # The next one takes its memory.
    assert_array_equal(Energy().stash(TWOS, 1 << 20), expected)


def test_a_pointwise_op_and_a_derivative_want_no_room():
    x = np.ones(9)
    assert room_of(bind(wave, x, x)[0].stashing([0]), [x, x]) is None
    adjoint = Energy().bound.adjoint([0], [0])
    assert room_of(adjoint.stashing([0]), [ONES, np.ones(3)]) is None


def test_what_is_derived_from_them_ignores_the_stash():
    op, seed = Energy(), np.ones(3)
    y, stashes = op.bound.stashing([0]).batched([0]).run([np.stack([ONES, TWOS]), np.int64(128)])
    assert_allclose(y[:, 0], np.log([5, 20]))
    assert_array_equal(stashes, np.zeros((2, 128)))
    adjoint = op.bound.adjoint([0], [0])
    second = adjoint.resuming().adjoint([0], [0]).run([ONES, seed, op.stash(TWOS), ONES])
    assert_allclose(second, adjoint.adjoint([0], [0]).run([ONES, seed, ONES]))


def test_only_a_text_with_a_stash_is_of_the_second_format():
    bound = BoundOp.load(Energy().bound.text.replace("library 2\n", ""))
    assert bound.adjoint([0], [0]).text.startswith("opwright 1\n")
    for derived in (bound.stashing([0]), bound.adjoint([0], [0]).resuming().batched([0])):
        assert derived.text.startswith("opwright 2\n")
        renamed = derived.text.replace("host_ops.py", "elsewhere.py")
        assert BoundOp.load(renamed).text == renamed


def test_the_gradient_by_a_run_time_float():
    def gradient(op, *arguments):
        bound, operands = bind(op, *arguments)
        seed = np.ones_like(bound.run(operands)[0])
        return bound.adjoint([len(operands) - 1], [0]).run([*operands, seed])[0]

    x = np.float32([1, 2])
    assert_array_equal(gradient(ramp, x, 4, 0.5), np.float64(0 + 2 + 2 + 6), strict=True)
    assert gradient(stretch, x, 1.5) == 0
    # It reaches the rule through an argument: `floor(x / s) - clamp(s, -1, 1) * x / s**2`.
    assert gradient(quantise_by, x, 0.5) == (2 + 4) - (2 + 4)
    assert gradient(quantise_by, x, 2.0) == (0 + 1) - (0.25 + 0.5)
    with pytest.raises(TypeError, match="`step` has no gradient"):
        gradient(snap, x, 0.5)


@ow.op
def scaled_energy(x: Tensor, scale: float) -> Tensor:
    return log((x * x).sum(1)) * scale


def test_a_stash_serves_the_gradient_by_a_run_time_float():
    bound, (_, scale) = bind(scaled_energy, ONES, 3.0)
    _, stash = bound.stashing([0, 1]).run([TWOS, scale, ANY_ROOM])
    resuming = bound.adjoint([0, 1], [0]).resuming()
    # The totals are those of the stash, 20, and not those of the operand, 5.
    d_x, d_scale = resuming.run([ONES, scale, np.ones(3), stash])
    assert_allclose(d_x, 3 * 2 * ONES / 20)
    assert_allclose(d_scale, 3 * np.log(20))
