"""Ops that carry a state from step to step."""

import opwright as ow
from opwright.lang import Tensor, sigmoid, tanh, zeros, zeros_like
from opwright.ops import ctc_loss, reduce_logsumexp


@ow.op
def gated_recurrence(x: Tensor, gate: Tensor) -> Tensor:
    """The core of a QRNN, an SRU or a minGRU."""
    N, T, D = x.shape
    y = zeros_like(x)
    for n in range(N):
        h = zeros(D, x.dtype)
        for t in range(T):
            z = sigmoid(gate[n, t])
            h = (1 - z) * h + z * x[n, t]
            y[n, t] = h
    return y


@ow.op
def lstm(x: Tensor, w_input: Tensor, w_hidden: Tensor, bias: Tensor) -> Tensor:
    """With PyTorch's layouts."""
    (T, N, _), H = x.shape, w_hidden.shape[1]
    y = zeros((T, N, H), x.dtype)
    h, c = zeros((N, H), x.dtype), zeros((N, H), x.dtype)
    for t in range(T):
        gates = x[t] @ w_input.T + h @ w_hidden.T + bias
        i, f, g, o = [gates[:, k * H : (k + 1) * H] for k in range(4)]
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)
        y[t] = h
    return y


@ow.op
def ctc_of_logits(logits: Tensor, targets: Tensor, frames: Tensor, lengths: Tensor) -> Tensor:
    """Only with the softmax is PyTorch's gradient the true one."""
    log_probs = logits - reduce_logsumexp(logits, axis=-1, keepdims=True)
    loss: Tensor = ctc_loss(log_probs, targets, frames, lengths)
    return loss
