"""The selective scan against a loop under PyTorch's autograd, and the filter against SciPy's."""

import numpy as np
import pytest
import torch
from scipy import signal

from comparison import assert_close, normal
from opwright import ops
from sampling import quick_every
from torch_oracle import assert_matches_torch


def scan_by_steps(x, delta, A, B, C, D=None, z=None, delta_bias=None, softplus=False):
    delta = delta if delta_bias is None else delta + delta_bias
    delta = torch.nn.functional.softplus(delta, threshold=100) if softplus else delta
    decay = torch.einsum("btd,dn->btdn", delta, A).exp()
    drive = torch.einsum("btd,btn,btd->btdn", delta, B, x)
    h, states = 0, torch.zeros_like(drive)
    for t in range(x.shape[1]):
        states[:, t] = h = decay[:, t] * h + drive[:, t]
    y = torch.einsum("btdn,btn->btd", states, C)
    y = y if D is None else y + x * D
    return y if z is None else y * torch.nn.functional.silu(z)


def scan_inputs(rng, batch, steps, channels, states):
    x, delta, z = normal(rng, 3, batch, steps, channels)
    A, (B, C) = -np.exp(normal(rng, channels, states)), normal(rng, 2, batch, steps, states)
    return x, delta, A, B, C, normal(rng, channels), z, normal(rng, channels)


SCAN_SIZES = [(2, 70, 19, 5), (3, 0, 19, 5), (3, 1, 19, 5), (0, 4, 19, 5), (2, 300, 19, 5)]


@pytest.mark.parametrize(("sizes",), quick_every(5, [(sizes,) for sizes in SCAN_SIZES]))
def test_selective_scan_with_everything(rng, sizes):
    def oracle(*tensors):
        return scan_by_steps(*tensors, softplus=True)

    assert_matches_torch(ops.selective_scan, oracle, *scan_inputs(rng, *sizes), delta_softplus=True)


@pytest.mark.soak
@pytest.mark.parametrize("sizes", [*SCAN_SIZES, (1, 40, 33, 16), (2, 9, 1, 1), (2, 9, 3, 0)])
def test_selective_scan_with_nothing_optional(rng, sizes):
    x, delta, A, B, C, *_ = scan_inputs(rng, *sizes)
    assert_matches_torch(ops.selective_scan, scan_by_steps, x, abs(delta), A, B, C)


def test_selective_scan_names_a_tensor_of_the_wrong_shape(rng):
    x, delta, A, B, C, *_ = scan_inputs(rng, 2, 3, 4, 5)
    with pytest.raises(ValueError, match=r"A must be \[channels, states\]"):
        ops.selective_scan(x, delta, A.T, B, C)


def filter_by_solving(b, a, x):
    """A filter from rest is a quotient of two triangular Toeplitz matrices."""

    def toeplitz(taps):
        lags = torch.arange(x.shape[-1])[:, None] - torch.arange(x.shape[-1])
        return sum(tap * (lags == k) for k, tap in enumerate(taps))

    return torch.linalg.solve_triangular(toeplitz(a), toeplitz(b) @ x.T, upper=False).T


@pytest.mark.parametrize(("zeros", "poles"), quick_every(4, [(3, 2), (0, 1), (4, 0), (1, 5)]))
def test_lfilter_and_its_gradients(rng, zeros, poles):
    b, a = rng.normal(size=zeros + 1), 2 * np.atleast_1d(np.poly(rng.uniform(-0.7, 0.7, poles)))
    for length in (0, 1, 2, 45, 300):
        x = rng.normal(size=(19, length))
        assert_matches_torch(ops.lfilter, filter_by_solving, b, a, x)
        if x.size:
            assert_close(ops.lfilter(b, a, x), signal.lfilter(b, a, x))


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [((100_000,), 0, np.float64), ((50, 3, 9), 0, np.float32), ((4, 50), -1, np.int16)],
)
def test_lfilter_is_scipys(rng, shape, axis, dtype):
    b, a = np.array(signal.butter(4, 0.4), np.result_type(dtype, np.float32))
    x = (100 * rng.normal(size=shape)).astype(dtype)
    actual, expected = ops.lfilter(b, a, x, axis=axis), signal.lfilter(b, a, x, axis)
    assert actual.dtype == expected.dtype
    assert_close(actual, expected)


@pytest.mark.parametrize(
    ("b", "a", "message"), [([1], [0, 1], "must not be zero"), ([], [1], "must not be empty")]
)
def test_lfilter_refuses_what_is_no_filter(b, a, message):
    with pytest.raises(ValueError, match=message):
        ops.lfilter(np.float64(b), np.float64(a), np.ones(5))
