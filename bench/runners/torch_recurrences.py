"""Recurrences in PyTorch: its own kernel where it has one, and else a Python loop over the steps.

Loops take their steps by `unbind`, since the gradient of each `x[t]` would be as large as `x`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from bench.runners import Formula
from workloads.recurrences import LONGEST_RAY

# It stands for infinity where two of them would give a gradient of NaN.
FAR = 1e30


def selective_scan(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, z: Tensor, bias: Tensor
) -> Tensor:
    delta = functional.softplus(delta + bias)
    h, ys = x.new_zeros(len(x), *A.shape), []
    for dt, drive, b, c in zip(*(t.unbind(1) for t in (delta, delta * x, B, C))):
        h = torch.addcmul(drive[..., None] * b[:, None], (dt[..., None] * A).exp(), h)
        ys.append((h @ c[..., None])[..., 0])
    return (torch.stack(ys, 1) + D * x) * functional.silu(z)


def gated_recurrence(x: Tensor, gate: Tensor) -> Tensor:
    states = [torch.zeros_like(x[:, 0])]
    for value, z in zip(x.unbind(1), gate.sigmoid().unbind(1)):
        states.append(torch.lerp(states[-1], value, z))
    return torch.stack(states[1:], 1)


def lstm(x: Tensor, w_input: Tensor, w_hidden: Tensor, bias: Tensor) -> Tensor:
    """By the kernel of `nn.LSTM`."""
    start = x.new_zeros(1, x.shape[1], w_hidden.shape[1])
    weights = [w_input, w_hidden, bias, torch.zeros_like(bias)]
    return torch.lstm(x, (start, start), weights, True, 1, 0.0, bias.requires_grad, False, False)[0]


def ctc_of_logits(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor) -> Tensor:
    return functional.ctc_loss(logits.log_softmax(-1), targets, frames, lengths, reduction="none")


def rnnt_loss(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor) -> Tensor:
    """Within a frame the recurrence is a `logcumsumexp`."""
    N, T, U, _ = logits.shape
    log_probs = logits.log_softmax(-1)
    labels = functional.pad(targets, (0, 1))[:, None, :, None].expand(N, T, U, 1)
    emitted = functional.pad(log_probs.gather(3, labels)[:, :, :-1, 0].cumsum(2), (1, 0))
    alphas = [functional.pad(logits.new_zeros(N, 1), (0, U - 1), value=-FAR)]
    for before, stay in zip(emitted.unbind(1), log_probs[..., -1].unbind(1)):
        alphas.append((alphas[-1] - before).logcumsumexp(1) + before + stay)
    return -torch.stack(alphas)[frames, torch.arange(N), lengths]


def soft_dtw(x: Tensor, y: Tensor) -> Tensor:
    """An anti-diagonal at a time. Both series have one length."""
    N, T, _ = x.shape
    cost = (x * x).sum(2)[:, :, None] + (y * y).sum(2)[:, None] - 2 * x @ y.mT
    skewed = functional.pad(cost, (0, T), value=FAR).flatten(1)[:, :-T].reshape(N, T, 2 * T - 1)
    older = old = x.new_full((N, T + 1), -FAR)
    older = functional.pad(older[:, 1:], (1, 0))
    for diagonal in skewed.unbind(2):
        paths = torch.logaddexp(torch.logaddexp(older[:, :-1], old[:, :-1]), old[:, 1:])
        older, old = old, functional.pad(paths - diagonal, (1, 0), value=-FAR)
    return -old[:, T]


def render(density: Tensor, rgb: Tensor, widths: Tensor, splits: Tensor) -> Tensor:
    """With no loop, over padded rays."""
    samples = splits[:-1, None] + torch.arange(LONGEST_RAY)
    is_there, samples = samples < splits[1:, None], samples.clamp(max=len(rgb) - 1)
    depth = (density * widths).gather(0, samples.flatten()).view_as(samples) * is_there
    light = (depth - depth.cumsum(1)).exp()
    weights = light * -torch.expm1(-depth) * (light >= 1e-4)
    return (weights[:, None] @ rgb.index_select(0, samples.flatten()).view(len(light), -1, 3))[:, 0]


def lfilter(b: Tensor, a: Tensor, x: Tensor) -> Tensor:
    b, feedback = b / a[0], -a[1:].flip(0) / a[0]
    fed = functional.conv1d(functional.pad(x, (len(b) - 1, 0))[:, None], b.flip(0)[None, None])
    ys = [x.new_zeros(len(x))] * len(feedback)
    for value in fed[:, 0].unbind(1):
        ys.append(torch.addmv(value, torch.stack(ys[-len(feedback) :], 1), feedback))
    return torch.stack(ys[len(feedback) :], 1)


def nms(boxes: Tensor, scores: Tensor) -> Tensor:
    import torchvision  # The other formulas serve without it.

    kept = torchvision.ops.nms(boxes, scores, 0.5)
    return functional.pad(kept, (0, len(boxes) - len(kept)), value=-1)


FORMULAS: dict[str, Formula] = {
    "selective_scan": selective_scan,
    "gated_recurrence": gated_recurrence,
    "lstm": lstm,
    "ctc_of_logits": ctc_of_logits,
    "rnnt_loss": rnnt_loss,
    "soft_dtw": soft_dtw,
    "render": render,
    "cumsum": lambda x: x.cumsum(1),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "lfilter": lfilter,
    "nms": nms,
}
