"""Which calls share a kernel."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from opwright.lang import Tensor, full
from sample_ops import (
    affine,
    bag_arguments,
    bag_sum,
    deform_arguments,
    deform_conv,
    histogram,
    product,
    ranked_pool,
    train,
)

X = np.arange(10, dtype=np.float32)


def compilations_of(function, *arguments, **attributes):
    before = ow.stats().compilations
    function(*arguments, **attributes)
    return ow.stats().compilations - before


def fresh(op):
    return getattr(ow.parse(op.source), op.__name__)


def test_the_first_call_compiles_and_the_second_does_not():
    before = ow.stats().compilations
    op = fresh(affine)
    assert ow.stats().compilations == before
    assert [compilations_of(op, X), compilations_of(op, X + 1)] == [1, 0]


@pytest.mark.parametrize(
    ("op", "make"),
    [
        (deform_conv, deform_arguments),
        (ranked_pool, lambda rng, N, H, W: (normal(rng, N, H, W, 8), normal(rng, 4))),
        (product, lambda rng, N, H, W: (normal(rng, N * H, W), normal(rng, W, H))),
        (bag_sum, lambda rng, N, H, W: bag_arguments(rng, H, H * W, N)),
        (histogram, lambda rng, N, H, W: (normal(rng, H * W), rng.integers(0, N, H * W), N)),
    ],
    ids=lambda value: getattr(value, "__name__", "").strip("<>"),
)
def test_a_new_size_of_a_small_call_compiles_nothing(rng, op, make):
    op = fresh(op)
    assert compilations_of(train, op, *make(rng, 2, 10, 12)) > 0
    for sizes in [(3, 10, 12), (5, 9, 8), (1, 19, 18), (1, 16, 16)]:
        assert compilations_of(train, op, *make(rng, *sizes)) == 0, sizes


def test_a_batch_is_its_samples(rng):
    x, offset, w = deform_arguments(rng, 33, 4, 5)
    samples = [deform_conv(x[n : n + 1], offset[n : n + 1], w)[0] for n in range(33)]
    for N in (0, 2, 33):
        assert_close(deform_conv(x[:N], offset[:N], w), np.array(samples)[:N])


def test_run_time_scalars_and_the_thread_count_compile_nothing():
    op = fresh(affine)
    op(X, None, 3.0)
    before = ow.stats().compilations
    for threads, scale in enumerate([0.0, 1.0, -2.5, np.nan], 1):
        ow.set_num_threads(threads)
        assert_array_equal(op(X, None, scale), X * np.float32(scale))
    assert ow.stats().compilations == before


def test_ranks_dtypes_and_attributes_each_have_a_kernel():
    op = fresh(affine)
    calls = [
        ([X], {}),
        ([X[None]], {}),
        ([X.astype("f8")], {}),
        ([X, X], {}),
        ([X], {"negate": True}),
    ]
    assert [compilations_of(op, *a, **k) for a, k in calls * 2] == [1] * 5 + [0] * 5


def test_attributes_that_python_calls_equal_are_told_apart():
    @ow.op
    def filled(x: Tensor, *, value) -> Tensor:
        return full(x.shape, value)

    assert [filled(X, value=v).dtype for v in (1, 1.0, True)] == ["i8", "f4", "?"]
    assert [np.signbit(filled(X, value=v)[0]) for v in (0.0, -0.0)] == [False, True]


def test_a_kernel_is_not_reused_where_its_assumptions_fail(rng):
    op = fresh(product)
    for M, K, N in [(9, 3, 3), (9, 4, 3), (9, 9, 9), (9, 20, 10), (1, 1, 1), (0, 9, 9), (9, 3, 3)]:
        a, b = normal(rng, M, K), normal(rng, K, N)
        assert_close(op(a, b), a @ b)
        with pytest.raises(ValueError, match="the inner sizes differ"):
            op(a, normal(rng, K + 1, N))


def test_hundreds_of_sizes():
    op = fresh(affine)
    op(X)
    before = ow.stats().compilations
    for size in [*range(10, 600), 10]:
        assert_array_equal(op(np.ones(size, np.float32)), np.full(size, 2))
    assert ow.stats().compilations == before
