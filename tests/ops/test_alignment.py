"""CTC against PyTorch's, and the transducer's loss against a sum over every path."""

import itertools

import numpy as np
import pytest
import torch
from numpy import inf, nan
from numpy.testing import assert_array_equal
from scipy.special import log_softmax

import opwright as ow
from comparison import assert_close, normal
from opwright import ops
from sampling import quick_every
from torch_oracle import assert_matches_torch


def ctc_call(rng, frames, lengths, classes=5, blank=0):
    targets = (rng.integers(1, classes, (len(frames), max(lengths))) + blank) % classes
    log_probs = log_softmax(normal(rng, max(frames), len(frames), classes), -1)
    return log_probs, targets, np.array(frames), np.array(lengths)


def check_ctc(*arguments, blank=0, zero_infinity=False):
    def oracle(log_probs, targets, frames, lengths):
        given = log_probs, targets, frames, lengths, blank % log_probs.shape[2], "none"
        loss = torch.nn.functional.ctc_loss(*given, zero_infinity=True)
        is_possible = torch.nn.functional.ctc_loss(*given).isfinite()
        # PyTorch's gradient has the extra term that the op's docstring speaks of.
        is_used = (torch.arange(len(log_probs))[:, None] < frames) & is_possible
        extra = (log_probs.exp().sum(2) * is_used).sum(0)
        return torch.where(is_possible | zero_infinity, loss - (extra - extra.detach()), inf)

    assert_matches_torch(ops.ctc_loss, oracle, *arguments, blank=blank, zero_infinity=zero_infinity)


# The frames and the labels of each sequence. The first has some that are impossible.
CTC_BATCHES = [
    ([9, 4, 1, 1, 0, 7, 2, 0, 5], [3, 2, 1, 0, 0, 0, 3, 1, 6]),
    ([50, 41, 33] * 6, [12, 1, 9] * 6),
    ([1, 1], [1, 0]),
    ([3, 2], [0, 0]),
    ([40], [7]),
]
RNNT_BATCHES = [
    ([5, 4, 1, 1, 0, 0, 3], [3, 2, 3, 0, 0, 2, 0]),
    ([35, 2] * 5, [1, 2] * 5),
    ([1, 1], [0, 0]),
    ([0, 0], [0, 2]),
    ([6], [3]),
]


@pytest.mark.parametrize(("frames", "lengths"), quick_every(5, CTC_BATCHES))
@pytest.mark.parametrize(
    ("blank", "zero_infinity"), [(0, False), pytest.param(-1, True, marks=pytest.mark.soak)]
)
def test_ctc_on_ragged_and_impossible_inputs(rng, frames, lengths, blank, zero_infinity):
    check_ctc(
        *ctc_call(rng, frames, lengths, blank=blank), blank=blank, zero_infinity=zero_infinity
    )


def test_a_repeated_label_needs_a_blank_between(rng):
    log_probs, _, frames, lengths = ctc_call(rng, [2, 3, 2], [2, 2, 2])
    arguments = log_probs, np.array([[1, 1], [1, 1], [1, 2]]), frames, lengths
    check_ctc(*arguments)
    assert np.isinf(ops.ctc_loss(*arguments)).tolist() == [True, False, False]
    assert (ops.ctc_loss(*arguments, zero_infinity=True) == 0).tolist() == [True, False, False]


def test_ctc_with_no_frames_and_with_no_lengths(rng):
    assert_array_equal(ops.ctc_loss(*ctc_call(rng, [0, 0], [0, 2])), [0, inf])
    arguments = ctc_call(rng, [9, 9], [3, 3])
    assert_close(ops.ctc_loss(*arguments[:2]), ops.ctc_loss(*arguments))


def value_and_gradient(op, *arguments):
    loss, pullback = ow.vjp(op, *arguments)
    return loss, *pullback(np.ones_like(loss)).values()


@pytest.mark.parametrize("op", quick_every(2, [ops.ctc_loss, ops.rnnt_loss]), ids=["ctc", "rnnt"])
def test_a_class_that_cannot_occur_acts_as_a_very_unlikely_one(rng, op):
    x, *rest = (ctc_call if op is ops.ctc_loss else rnnt_call)(rng, [12, 9], [3, 2])
    is_masked = rng.random(x.shape) < 0.1
    actual = value_and_gradient(op, np.where(is_masked, -inf, x), *rest)
    expected = value_and_gradient(op, np.where(is_masked, -200, x), *rest)
    assert (expected[0] < 100).all()
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs)


def test_ctc_ignores_whatever_pads_its_inputs(rng):
    log_probs, targets, *lengths = ctc_call(rng, [9, 5], [3, 1])
    expected = value_and_gradient(ops.ctc_loss, log_probs, targets, *lengths)
    log_probs, targets = log_probs.copy(), targets.copy()
    log_probs[5:, 1], targets[1, 1:] = nan, -1
    actual = value_and_gradient(ops.ctc_loss, log_probs, targets, *lengths)
    for ours, theirs in zip(actual, expected, strict=True):
        assert_array_equal(ours, theirs)


def rnnt_call(rng, frames, lengths, classes=5, blank=-1):
    targets = (rng.integers(1, classes, (len(frames), max(lengths))) + blank) % classes
    logits = normal(rng, len(frames), max(frames), max(lengths) + 1, classes)
    return logits, targets, np.array(frames), np.array(lengths)


def by_every_path(log_probs, target, blank):
    """A path says at which frame each label comes, and each frame ends with a blank."""
    T, U = len(log_probs), len(target)
    paths = [
        sum(log_probs[t, u, target[u]] for u, t in enumerate(times))
        + sum(log_probs[t, sum(time <= t for time in times), blank] for t in range(T))
        + log_probs.new_zeros(())
        for times in itertools.combinations_with_replacement(range(T), U)
    ]
    return -torch.stack(paths).logsumexp(0) if paths else log_probs.new_tensor(inf)


@pytest.mark.parametrize(("frames", "lengths"), quick_every(5, RNNT_BATCHES))
@pytest.mark.parametrize(
    ("blank", "zero_infinity"), [(-1, False), pytest.param(0, True, marks=pytest.mark.soak)]
)
def test_rnnt_on_ragged_and_impossible_inputs(rng, frames, lengths, blank, zero_infinity):
    def oracle(logits, targets, frames, lengths):
        rows = zip(logits.log_softmax(-1), targets, frames, lengths, strict=True)
        loss = torch.stack([by_every_path(x[:T], y[:U], blank) for x, y, T, U in rows])
        return torch.where(loss.isinf() & zero_infinity, 0, loss)

    arguments = rnnt_call(rng, frames, lengths, blank=blank)
    options = dict(blank=blank, zero_infinity=zero_infinity)
    assert_matches_torch(ops.rnnt_loss, oracle, *arguments, **options)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, 5, "the target 5 is not one of 5 classes"),
        (1, -1, "the target -1 is not one of 5 classes"),
        (1, None, "must not be the blank"),
        (2, 7, "_lengths must lie between 0 and 6, but has 7"),
        (3, -1, "target_lengths must lie between 0 and 2, but has -1"),
    ],
)
def test_bad_targets_and_lengths_are_refused(rng, position, value, message):
    for op, call, blank in (ops.ctc_loss, ctc_call, 0), (ops.rnnt_loss, rnnt_call, 4):
        arguments = call(rng, [6, 5], [2, 1])
        arguments[position].flat[0] = blank if value is None else value
        with pytest.raises(ValueError, match=message):
            op(*arguments)
