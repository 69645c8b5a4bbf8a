"""Recurrences in JAX: `lax.scan`, or its own op where it has one."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from bench.runners import Formula
from workloads.recurrences import LONGEST_RAY

# It stands for infinity where two of them would give a gradient of NaN.
FAR = 1e30
Pair = tuple[Array, Array]


def steps_first(*arrays: Array) -> list[Array]:
    return [x.swapaxes(0, 1) for x in arrays]


def shifted(x: Array, by: int, fill: float) -> Array:
    """Along the last axis, towards its end."""
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(by, 0)], constant_values=fill)[..., :-by]


def selective_scan(
    x: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, z: Array, bias: Array
) -> Array:
    def step(h: Array, inputs: list[Array]) -> Pair:
        dt, drive, b, c = inputs
        h = jnp.exp(dt[:, None] * A.T) * h + drive[:, None] * b[..., None]
        return h, (h * c[..., None]).sum(1)

    delta = jax.nn.softplus(delta + bias)
    start = jnp.zeros((len(x), *A.T.shape))
    _, y = lax.scan(jax.checkpoint(step), start, steps_first(delta, delta * x, B, C))
    return (y.swapaxes(0, 1) + D * x) * jax.nn.silu(z)


def gated_recurrence(x: Array, gate: Array) -> Array:
    def step(h: Array, inputs: list[Array]) -> Pair:
        value, z = inputs
        h = h + z * (value - h)
        return h, h

    _, y = lax.scan(step, jnp.zeros_like(x[:, 0]), steps_first(x, jax.nn.sigmoid(gate)))
    return y.swapaxes(0, 1)


def lstm(x: Array, w_input: Array, w_hidden: Array, bias: Array) -> Array:
    def step(state: Pair, driven: Array) -> tuple[Pair, Array]:
        h, c = state
        i, f, g, o = jnp.split(driven + h @ w_hidden.T, 4, 1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    start = jnp.zeros((x.shape[1], w_hidden.shape[1]))
    return lax.scan(step, (start, start), x @ w_input.T + bias)[1]


def ctc_of_logits(logits: Array, targets: Array, frames: Array, lengths: Array) -> Array:
    def step(alpha: Array, inputs: Pair) -> tuple[Array, None]:
        t, emitted = inputs
        skipped = jnp.where(may_skip, shifted(alpha, 2, -FAR), -FAR)
        paths = jnp.logaddexp(jnp.logaddexp(alpha, shifted(alpha, 1, -FAR)), skipped)
        return jnp.where(t < frames[:, None], paths + emitted, alpha), None

    (T, N, K), U = logits.shape, targets.shape[1]
    labels = jnp.zeros((N, 2 * U + 1), int).at[:, 1::2].set(targets)
    may_skip = labels != shifted(labels, 2, 0)
    emitted = jnp.einsum("tnk,nsk->tns", jax.nn.log_softmax(logits), jax.nn.one_hot(labels, K))
    start = jnp.full(labels.shape, -FAR).at[:, 0].set(0)
    alpha, _ = lax.scan(step, start, (jnp.arange(T), emitted))
    return -jnp.logaddexp(alpha, shifted(alpha, 1, -FAR))[jnp.arange(N), 2 * lengths]


def rnnt_loss(logits: Array, targets: Array, frames: Array, lengths: Array) -> Array:
    """Within a frame the recurrence is a `cumlogsumexp`."""

    def step(alpha: Array, inputs: list[Array]) -> Pair:
        before, stay = inputs
        alpha = lax.cumlogsumexp(alpha - before, 1) + before + stay
        return alpha, alpha

    N, _, U, _ = logits.shape
    total = jax.nn.logsumexp(logits, -1)
    labels = jnp.pad(targets, [(0, 0), (0, 1)])[:, None, :, None]
    emitted = shifted((jnp.take_along_axis(logits, labels, 3)[..., 0] - total).cumsum(2), 1, 0)
    start = jnp.full((N, U), -FAR).at[:, 0].set(0)
    _, alphas = lax.scan(step, start, steps_first(emitted, logits[..., -1] - total))
    return -alphas[frames - 1, jnp.arange(N), lengths]


def soft_dtw(x: Array, y: Array) -> Array:
    """An anti-diagonal at a time. Both series have one length."""

    def step(state: Pair, diagonal: Array) -> tuple[Pair, None]:
        older, old = state
        paths = jnp.logaddexp(jnp.logaddexp(older[:, :-1], old[:, :-1]), old[:, 1:])
        return (old, jnp.pad(paths - diagonal, [(0, 0), (1, 0)], constant_values=-FAR)), None

    N, T, _ = x.shape
    cost = (x * x).sum(2)[:, :, None] + (y * y).sum(2)[:, None] - 2 * x @ y.mT
    padded = jnp.pad(cost, [(0, 0), (0, 0), (0, T)], constant_values=FAR)
    skewed = padded.reshape(N, -1)[:, :-T].reshape(N, T, 2 * T - 1)
    nowhere = jnp.full((N, T + 1), -FAR)
    (_, last), _ = lax.scan(step, (nowhere.at[:, 0].set(0), nowhere), skewed.transpose(2, 0, 1))
    return -last[:, T]


def render(density: Array, rgb: Array, widths: Array, splits: Array) -> Array:
    """Over padded rays."""

    def step(light: Array, alpha: Array) -> Pair:
        return light * (1 - alpha), jnp.where(light >= 1e-4, light * alpha, 0)

    samples = splits[:-1] + jnp.arange(LONGEST_RAY)[:, None]
    alpha = jnp.take(-jnp.expm1(-density * widths), samples, mode="clip") * (samples < splits[1:])
    _, weights = lax.scan(step, jnp.ones(len(splits) - 1), alpha)
    return (weights[..., None] * jnp.take(rgb, samples, 0, mode="clip")).sum(0)


def lfilter(b: Array, a: Array, x: Array) -> Array:
    """In the transposed direct form, as SciPy's is."""

    def step(delays: list[Array], value: Array) -> tuple[list[Array], Array]:
        y = b[0] * value + delays[0]
        return [b[k] * value - a[k] * y + z for k, z in enumerate([*delays[1:], 0], 1)], y

    b, a = b / a[0], a / a[0]
    return lax.scan(step, [jnp.zeros(len(x))] * (len(a) - 1), x.T)[1].T


FORMULAS: dict[str, Formula] = {
    "selective_scan": selective_scan,
    "gated_recurrence": gated_recurrence,
    "lstm": lstm,
    "ctc_of_logits": ctc_of_logits,
    "rnnt_loss": rnnt_loss,
    "soft_dtw": soft_dtw,
    "render": render,
    "cumsum": lambda x: x.cumsum(1),
    "logcumsumexp": lambda x: lax.cumlogsumexp(x, 1),
    "lfilter": lfilter,
}
