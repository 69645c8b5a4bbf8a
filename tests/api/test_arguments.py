"""How a call's arguments are matched and converted, and what is said of bad ones."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from opwright import lang
from opwright.lang import Tensor, arange, cast, zeros
from sample_ops import affine, bag_sum, histogram, identity, product, sum_of_squares

X = np.array([1, 2, 3], np.float32)
IDS = np.array([0, 1, 1])
DTYPES = [
    *map(np.dtype, "bool int8 int16 int32 int64 uint8 uint32 float16 float32 float64".split()),  # noqa: SIM905
    np.dtype(ml_dtypes.bfloat16),
]


@ow.op
def converted(x: Tensor, *, dtype=lang.float64) -> Tensor:
    return cast(x, dtype)


@ow.op
def reduced(x: Tensor, *, axis=None) -> Tensor:
    return x.sum(axis)


def test_arguments_bind_as_in_python(run):
    assert_array_equal(run(affine, X), 2 * X)
    assert_array_equal(run(affine, X, X, 3), 4 * X)
    assert_array_equal(run(affine, X, None, 0.5), X / 2)
    assert_array_equal(run(affine, scale=1, x=X, negate=True), -X)


def test_an_attribute_may_be_named_like_the_apis_own_parameters(run):
    @ow.op
    def named(op: Tensor, *, self: int = 1, tensors: int = 1) -> Tensor:
        return op * self + tensors

    assert_array_equal(run(named, op=X, self=2, tensors=3), 2 * X + 3)
    assert_array_equal(ow.vjp(named, op=X, self=2)[1](X)["op"], 2 * X)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_comes_back_as_it_went(run, dtype):
    x = np.array([0, 1, 100]).astype(dtype)
    assert_array_equal(run(identity, x), x, strict=True)


@pytest.mark.parametrize(
    "x",
    [1.5, 2, True, np.float32(2), [[1.0, 2.0]], (1, 2), range(3), memoryview(b"ab")],
    ids=lambda x: type(x).__name__,
)
def test_whatever_numpy_takes_for_an_array(run, x):
    result = run(identity, x)
    assert type(result) is np.ndarray
    assert_array_equal(result, np.asarray(x), strict=True)


@pytest.mark.parametrize("bins", [2, np.int32(2), np.array(2)], ids=repr)
def test_a_run_time_int_may_be_numpys(run, bins):
    assert_array_equal(run(histogram, X, IDS, bins), [1, 5])


@pytest.mark.parametrize("axis", [(0, 2), [0, 2], range(0, 3, 2), (np.int64(0), -1)], ids=repr)
def test_any_sequence_is_a_tuple_attribute(run, axis):
    assert_array_equal(run(reduced, np.ones((2, 3, 4)), axis=axis), [8, 8, 8])


@pytest.mark.parametrize("dtype", [lang.float16, np.float16, np.dtype("float16")], ids=repr)
def test_a_dtype_attribute_may_be_numpys(run, dtype):
    assert run(converted, X, dtype=dtype).dtype == np.float16


def test_a_list_of_tensors_may_mix_ranks(run):
    assert run(sum_of_squares, [X, np.ones((2, 2), np.float32)]) == 18
    assert run(sum_of_squares, (X,)) == 14


def test_an_op_may_take_no_tensor(run):
    @ow.op
    def counting(n: int) -> Tensor:
        return arange(n)

    assert_array_equal(run(counting, 3), np.arange(3), strict=True)


def test_a_tuple_of_one_stays_a_tuple(run):
    @ow.op
    def wrapped(x: Tensor) -> tuple[Tensor]:
        return (x,)

    result = run(wrapped, X)
    assert isinstance(result, tuple) and len(result) == 1


def endless_list():
    items = []
    items.append(items)
    return items


BAD_CALLS = [
    (affine, (), {}, TypeError, r"affine\(\) needs a value for `x`"),
    (affine, (X, X, 1, True), {}, TypeError, "takes 3 positional arguments, but got 4.*negate="),
    (affine, (X,), {"x": X}, TypeError, "two values for `x`"),
    (affine, (X,), {"negated": True}, TypeError, "no parameter `negated`"),
    (affine, (None,), {}, TypeError, "a tensor for `x`, not None"),
    (affine, ("text",), {}, TypeError, "`x` must be an array of numbers, not str"),
    (affine, ({},), {}, TypeError, "`x` must be an array of numbers, not dict"),
    (affine, (X.astype(complex),), {}, TypeError, "`x` has dtype complex128"),
    (affine, (X, X.astype(np.complex64)), {}, TypeError, "`bias` has dtype complex64"),
    (affine, (X.astype(object),), {}, TypeError, "`x` has dtype object"),
    (affine, (np.zeros(2, "f4,f4"),), {}, TypeError, "`x` has dtype"),
    (affine, (np.ma.array(X, mask=[0, 1, 0]),), {}, TypeError, "`x` is a masked array"),
    (affine, ([[1], [2, 3]],), {}, ValueError, "inhomogeneous"),
    (affine, (X, X, "2"), {}, TypeError, "a float for `scale`, not str"),
    (affine, (X, X, X), {}, TypeError, "a float for `scale`"),
    (affine, (X,), {"negate": X}, TypeError, "for `negate`, not numpy.ndarray"),
    (affine, (X,), {"negate": endless_list()}, TypeError, "for `negate`, not list"),
    (affine, (X, np.ones(2)), {}, ValueError, r"3.*2"),
    (histogram, (X, IDS, 2.0), {}, TypeError, "an int for `bins`, not float"),
    (histogram, (X, IDS, 2**63), {}, ValueError, "`bins` does not fit in 64 bits"),
    (histogram, (X, IDS, -1), {}, ValueError, "negative"),
    (histogram, (X, IDS, 1), {}, IndexError, "index 1 is out of range"),
    (histogram, (X, IDS[:2], 2), {}, IndexError, "index 2 is out of range for axis 0 of `ids`"),
    (histogram, (X, X, 2), {}, TypeError, "float32"),
    (product, (X, X), {}, ValueError, "unpack"),
    (product, (X[None], X[None]), {}, ValueError, "the inner sizes differ"),
    (sum_of_squares, (X,), {}, TypeError, "a list of tensors for `xs`"),
    (sum_of_squares, ([X, None],), {}, TypeError, "a tensor for `xs`, not None"),
    (converted, (X,), {"dtype": np.complex64}, TypeError, "complex64"),
]


@pytest.mark.parametrize(("op", "tensors", "attributes", "error", "message"), BAD_CALLS)
def test_a_bad_call(run, op, tensors, attributes, error, message):
    with pytest.raises(error, match=message):
        run(op, *tensors, **attributes)


@pytest.mark.parametrize("shape", [(2**50, 1), (2**40, 2**40)])
def test_a_result_that_cannot_fit_in_memory(shape):
    @ow.op
    def blank(rows: int, columns: int) -> Tensor:
        return zeros((rows, columns))

    with pytest.raises(MemoryError):
        blank(*shape)
    assert_array_equal(blank(1, 2), [[0, 0]])


def test_an_op_works_after_a_failed_call():
    table, splits = np.eye(2, dtype=np.float32), np.array([0, 3])
    for _ in range(2):
        with pytest.raises(IndexError):
            bag_sum(table, IDS + 1, splits)
        assert_array_equal(bag_sum(table, IDS, splits), [[1, 2]])


@pytest.mark.parametrize("call", [affine, affine.reference])
def test_a_bool_takes_no_string(call):
    with pytest.raises(TypeError, match="`negate` of `affine` takes a bool, not a string"):
        call(np.ones(2), negate="false")
