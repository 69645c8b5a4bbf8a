"""Ops on PyTorch tensors, run eagerly: arguments, memory and errors."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import opwright as ow
from host_ops import convert, layer, lookup, peak, ramp, wave
from opwright._dtypes import DTYPES


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_goes_in_and_comes_out(name):
    x = torch.tensor([[0, 1], [1, 1], [1, 0]]).to(getattr(torch, name))
    y = lookup(x, torch.tensor([2, 0]))
    assert y.dtype == x.dtype
    assert y.tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[1:, ::2],
        lambda x: x[:1].expand(3, -1),
        lambda x: x[:0],
        lambda x: x[2, 3],
        lambda x: x.unfold(1, 3, 1),
        lambda x: torch.complex(x, x).conj().imag,
    ],
    ids=["transposed", "sliced", "broadcast", "empty", "scalar", "overlapping", "lazily negated"],
)
def test_any_view_reads_as_its_values(view):
    x = view(torch.randn(4, 6))
    assert_close(wave(x, x.abs()), x.sin() * x.abs())


def test_a_broadcast_input_is_not_copied():
    table = torch.arange(4.0).expand(2**40, 4)
    assert lookup(table, torch.tensor([2**40 - 1])).tolist() == [[0, 1, 2, 3]]


def test_results_are_ordinary_tensors():
    x = torch.randn(3, 4, requires_grad=True)
    y = wave(x, x)
    y.mul_(2)
    y.sum().backward()
    assert_close(x.grad, 2 * (x.cos() * x + x.sin()))
    assert type(y) is torch.Tensor and y.is_contiguous()


def test_keywords_lists_and_absent_tensors():
    x, w, bias = torch.randn(3, 4), torch.randn(4, 2), torch.randn(2)
    assert_close(layer(w=w, x=x), (x @ w).tanh())
    assert_close(layer(x, w, bias=bias), (x @ w).tanh() * bias)
    assert_close(ow.ops.concat([x, w.T], axis=0), torch.cat([x, w.T]))


def test_arrays_and_numbers_may_stand_beside_tensors():
    x = torch.randn(3, 2)
    assert_close(lookup(x, np.array([0, 2])[::-1]), x[[2, 0]])
    assert_close(lookup(x, [1]), x[[1]])
    assert_close(wave(x, 2.0), x.sin() * 2)
    assert_close(wave(x.double(), 0.1), x.double().sin() * 0.1, rtol=1e-14, atol=0)


def test_tuples_stay_tuples():
    x = torch.randn(3, 4)
    assert_close(peak(x), (x.argmax(1), x.amax(1), (x * x).sum(1)))
    (y,) = result = convert(x, dtype=torch.bfloat16)
    assert isinstance(result, tuple)
    assert_close(y, x.bfloat16())


def test_run_time_scalars_compile_nothing_new():
    x = torch.ones(9, dtype=torch.float64)
    ramp(x, 20)
    before = ow.stats().compilations
    for count, slope in [(30, 0.1), (np.int32(11), 2), (torch.tensor(12), torch.tensor(0.5))]:
        assert_close(ramp(x, count, slope), torch.arange(int(count)).double() * float(slope))
    assert ow.stats().compilations == before


def test_an_adjoint_op_takes_tensors():
    x, y, seed = torch.randn(3, 5).unbind()
    assert_close(ow.adjoint(wave, "x")(x, y, [seed]), (x.cos() * y * seed,))


def test_meta_tensors_give_shapes():
    y = layer(torch.empty(3, 4, device="meta"), torch.empty(4, 2, device="meta"))
    assert (y.shape, y.device.type) == ((3, 2), "meta")


def test_inference_mode():
    x = torch.randn(5, requires_grad=True)
    with torch.inference_mode():
        y = wave(x, x + 1)
    assert not y.requires_grad
    assert_close(y, x.detach().sin() * (x.detach() + 1))


def test_the_bits_do_not_depend_on_the_threads():
    x = torch.randn(2000, 300)
    before = torch.get_num_threads()
    ow.set_num_threads(3)
    try:
        results = []
        for threads in (1, 2, 4):
            torch.set_num_threads(threads)
            results.append(ow.ops.moments(x, axis=0))
    finally:
        torch.set_num_threads(before)
    for result in results:
        assert_close(
            result, tuple(map(torch.tensor, ow.ops.moments(x.numpy(), axis=0))), rtol=0, atol=0
        )


X = torch.ones(3, 2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lookup(X, torch.tensor([3])), IndexError, r"host_ops.py:\d+.*index 3 .* `table`"),
        (lambda: layer(X, X), ValueError, "host_ops.py"),
        (lambda: layer(X), TypeError, "needs a value for `w`"),
        (lambda: wave(X, None), TypeError, "a tensor for `y`"),
        (lambda: wave(X, "two"), TypeError, "`y` must be a tensor"),
        (lambda: wave(X, X.cfloat()), TypeError, "`y` has dtype torch.complex64"),
        (lambda: wave(X.to_sparse(), X), TypeError, "`x` must be a dense tensor"),
        (lambda: ow.ops.concat(X, axis=0), TypeError, "a list of tensors"),
        (lambda: convert(X, dtype=torch.complex64), TypeError, "not supported"),
        (lambda: ramp(X[0], 2.5), TypeError, "`count` must be an int"),
        (lambda: ramp(X[0], 2**70), ValueError, "`count`"),
        (lambda: ramp(X[0], X), TypeError, "`count` must be a number"),
        (lambda: ramp(X[0], 2**50), MemoryError, "cannot allocate"),
        (lambda: ramp(X[0], 2, torch.ones((), requires_grad=True)), TypeError, "has no gradient"),
        (lambda: torch.ops.opwright.call("junk", [X], [], []), ValueError, "damaged"),
    ],
)
def test_errors(call, error, message):
    wave(X, X)
    with pytest.raises(error, match=message):
        call()


def test_a_tensor_whose_storage_was_freed_is_refused():
    x = torch.ones(1000)
    x.untyped_storage().resize_(0)
    with pytest.raises((ValueError, RuntimeError), match="storage"):
        wave(x, x)


def test_tensors_on_two_devices_are_refused_by_name():
    with torch._subclasses.FakeTensorMode():
        x = torch.empty(3, device="cuda")
        assert wave(x, x).device == x.device
        with pytest.raises(RuntimeError, match=r"`wave`.*`x` is on cuda:0 and `\w+` is on cpu"):
            wave(x, torch.empty(3))
