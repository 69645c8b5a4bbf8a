"""Losses that sum over every alignment of a sequence of labels with a sequence of frames."""

from typing import Any

import opwright as ow
from opwright.lang import (
    Tensor,
    exp,
    full,
    grid,
    inf,
    int64,
    log,
    stop_gradient,
    where,
    zeros,
    zeros_like,
)
from opwright.ops._dtypes import require_floating, require_integer, widened
from opwright.ops.reductions import reduce_logsumexp


def _log_sum(*terms: Any) -> Any:
    """The sum of probabilities that are held as logarithms. If all are 0, so is its gradient."""
    largest = stop_gradient(max(terms))
    return -inf if largest == -inf else largest + log(sum(exp(term - largest) for term in terms))


def _lengths(given: Tensor | None, batch: int, longest: int, name: str) -> Tensor:
    if given is None:
        return full(batch, longest, int64)
    require_integer(given, name)
    assert given.shape == (batch,), f"{name} must be [batch]"
    for length in given:
        assert 0 <= length <= longest, f"{name} must lie between 0 and {longest}, but has {length}"
    return given


def _check_targets(targets: Tensor, batch: int) -> None:
    require_integer(targets, "targets")
    assert targets.ndim == 2 and len(targets) == batch, "targets must be [batch, labels]"


def _blank_class(blank: int, classes: int) -> int:
    assert -classes <= blank < classes, f"blank {blank} is not one of {classes} classes"
    return blank if blank >= 0 else blank + classes


def _label(targets: Tensor, b: int, u: int, blank: int, classes: int) -> Any:
    label = targets[b, u]
    assert 0 <= label < classes, f"the target {label} is not one of {classes} classes"
    assert label != blank, "a target must not be the blank"
    return label


@ow.op
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
    *,
    blank: int = 0,
    zero_infinity: bool = False,
) -> Tensor:
    """Connectionist temporal classification: `-log P(targets)` for each sequence of a batch.

    As in PyTorch, `log_probs` is `[frames, batch, classes]`, and `targets` is `[batch, labels]`.
    What lies beyond a sequence's lengths is ignored. A negative `blank` counts from the end, and a
    target that is the blank or no class raises `ValueError`. Where no alignment is possible the
    loss is `inf`, or 0 with `zero_infinity`, and its gradient is 0. The loss of 16-bit floats is
    float32. See A. Graves and others, "Connectionist temporal classification" (2006).

    PyTorch adds `exp(log_probs)` to the gradient, which a `log_softmax` before the loss cancels.

    >>> log_probs = np.log(np.full((2, 1, 2), 0.5))  # Three of four paths spell the target.
    >>> np.exp(-ow.ops.ctc_loss(log_probs, np.array([[1]]))).round(4).tolist()
    [0.75]
    """
    require_floating(log_probs, "log_probs")
    assert log_probs.ndim == 3, "log_probs must be [frames, batch, classes]"
    T, batch, classes = log_probs.shape
    _check_targets(targets, batch)
    frames = _lengths(input_lengths, batch, T, "input_lengths")
    lengths = _lengths(target_lengths, batch, targets.shape[1], "target_lengths")
    log_probs, blank = widened(log_probs), _blank_class(blank, classes)

    S = 2 * targets.shape[1] + 1
    labels = full((batch, S), blank, int64)  # With a blank before and after each.
    for b, u in grid(*targets.shape):
        if u < lengths[b]:
            labels[b, 2 * u + 1] = _label(targets, b, u, blank, classes)

    loss = zeros(batch, log_probs.dtype)
    for b in range(batch):
        alpha = full(S, -inf, loss.dtype)
        alpha[0] = 0
        for t in range(T):  # With a count from the shapes, the forward pass can save its states.
            if t >= frames[b]:
                break
            before, alpha = alpha, zeros_like(alpha)
            for s in range(S):
                skipped = before[s - 2] if s >= 2 and labels[b, s] != labels[b, s - 2] else -inf
                paths = _log_sum(before[s], before.get((s - 1,), -inf), skipped)
                alpha[s] = paths + log_probs[t, b, labels[b, s]]
        loss[b] = -_log_sum(alpha[2 * lengths[b]], alpha.get((2 * lengths[b] - 1,), -inf))
    return where(loss == inf, 0, loss) if zero_infinity else loss


@ow.op
def rnnt_loss(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Tensor | None = None,
    target_lengths: Tensor | None = None,
    *,
    blank: int = -1,
    zero_infinity: bool = False,
) -> Tensor:
    """The transducer's loss: `-log P(targets)` for each sequence of a batch.

    As in torchaudio, `logits` is `[batch, frames, labels + 1, classes]`, the softmax is part of
    the op, and the blank is the last class unless `blank` names another. The rest is as in
    `ctc_loss`. See A. Graves, "Sequence transduction with recurrent neural networks" (2012).

    >>> logits = np.zeros((1, 2, 2, 2))  # Two paths of three steps spell the target.
    >>> np.exp(-ow.ops.rnnt_loss(logits, np.array([[0]]))).round(4).tolist()
    [0.25]
    """
    require_floating(logits, "logits")
    assert logits.ndim == 4, "logits must be [batch, frames, labels + 1, classes]"
    batch, T, U, classes = logits.shape
    _check_targets(targets, batch)
    assert targets.shape[1] + 1 == U, "logits must be [batch, frames, labels + 1, classes]"
    frames = _lengths(logit_lengths, batch, T, "logit_lengths")
    lengths = _lengths(target_lengths, batch, U - 1, "target_lengths")
    logits, blank = widened(logits), _blank_class(blank, classes)
    total = reduce_logsumexp(logits, axis=-1)

    stay, emit = full((batch, T, U), -inf, total.dtype), full((batch, T, U), -inf, total.dtype)
    for b, t, u in grid(batch, T, U):
        if t < frames[b] and u <= lengths[b]:
            stay[b, t, u] = logits[b, t, u, blank] - total[b, t, u]
        if t < frames[b] and u < lengths[b]:
            emit[b, t, u] = logits[b, t, u, _label(targets, b, u, blank, classes)] - total[b, t, u]

    alpha, loss = zeros((batch, T + 1, U), total.dtype), zeros(batch, total.dtype)
    for b in range(batch):
        for t, u in grid(T + 1, U):
            by_blank = alpha[b, t - 1, u] + stay[b, t - 1, u] if t > 0 else -inf
            by_label = alpha[b, t, u - 1] + emit[b, t, u - 1] if u > 0 and t < T else -inf
            alpha[b, t, u] = 0 if t == u == 0 else _log_sum(by_blank, by_label)
        loss[b] = -alpha[b, frames[b], lengths[b]]
    return where(loss == inf, 0, loss) if zero_infinity else loss
