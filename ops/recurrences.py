"""Linear recurrences: a state-space layer and a recursive filter."""

import opwright as ow
from opwright.lang import Tensor, exp, grid, is_floating, logaddexp, result_type, sigmoid, zeros
from opwright.ops._dtypes import require_floating
from opwright.ops.cumulative import along


@ow.op
def selective_scan(
    x: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    z: Tensor | None = None,
    delta_bias: Tensor | None = None,
    *,
    delta_softplus: bool = False,
) -> Tensor:
    """Mamba's state-space layer: `h = exp(delta * A) * h + delta * B * x` and `y = h @ C + D * x`.

    `x`, `delta`, `z` and the result are `[batch, steps, channels]`, and `A` is
    `[channels, states]`. `B` and `C` are `[batch, steps, states]`, and `D` and `delta_bias` are
    `[channels]`. The state starts at zero. `delta_bias` is added to `delta` before the softplus,
    and the result is multiplied by `silu(z)`. See A. Gu and T. Dao, "Mamba: linear-time sequence
    modeling with selective state spaces" (2023).

    >>> x, ones = np.array([[[4.0], [0.0], [1.0]]]), np.ones((1, 3, 1))
    >>> ow.ops.selective_scan(x, ones, np.log([[0.5]]), ones, ones).round(4).tolist()
    [[[4.0], [2.0], [2.0]]]
    """
    require_floating(x, "x")
    assert x.ndim == 3 and delta.shape == x.shape, "x and delta must be [batch, steps, channels]"
    batch, steps, channels = x.shape
    assert A.ndim == 2 and len(A) == channels, "A must be [channels, states]"
    for given in (B, C):
        assert given.shape == (batch, steps, A.shape[1]), "B, C must be [batch, steps, states]"
    if delta_bias is not None:
        assert delta_bias.shape == (channels,), "delta_bias must be [channels]"
        delta = delta + delta_bias
    if delta_softplus:
        delta = logaddexp(delta, 0)

    y = zeros(x.shape, result_type(x, delta, A, B, C))
    for b in range(batch):
        h = zeros(A.shape, y.dtype)
        for t in range(steps):
            h = exp(delta[b, t, :, None] * A) * h + (delta[b, t] * x[b, t])[:, None] * B[b, t]
            y[b, t] = h @ C[b, t]

    if D is not None:
        assert D.shape == (channels,), "D must be [channels]"
        y = y + D * x
    if z is not None:
        assert z.shape == x.shape, "z must have the shape of x"
        y = y * (z * sigmoid(z))
    return y


@ow.op
def lfilter(b: Tensor, a: Tensor, x: Tensor, *, axis: int = -1) -> Tensor:
    """Filters `x` along `axis`, from rest, as `scipy.signal.lfilter` does.

    The result solves `sum(a[k] * y[t - k]) = sum(b[k] * x[t - k])`, and has the widest dtype of
    the three. `a[0]` must not be zero.

    >>> ow.ops.lfilter(np.array([1.0]), np.array([1.0, -0.5]), np.array([4.0, 0.0, 1.0])).tolist()
    [4.0, 2.0, 2.0]
    """
    y = zeros(x.shape, result_type(b, a, x))
    if not is_floating(y):
        raise TypeError(f"b, a or x must be floating point, but together they are {y.dtype}")
    assert b.ndim == 1 and a.ndim == 1, "b and a must be vectors"
    assert len(b) > 0 and len(a) > 0, "b and a must not be empty"
    assert a[0] != 0, "a[0] must not be zero"
    b, a = b / a.astype(y.dtype)[0], a.astype(y.dtype) / a[0]

    inputs, outputs = along(x, axis), along(y, axis)
    for *row, t in grid(*inputs.shape):
        fed = sum(b[k] * inputs.get((*row, t - k)) for k in range(len(b)))
        fed_back = sum(a[k] * outputs.get((*row, t - k)) for k in range(1, len(a)))
        outputs[*row, t] = fed - fed_back
    return y
