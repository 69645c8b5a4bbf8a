"""`ow.replace_matmul` on compiled kernels: what the function is given, and what comes of it."""

import ctypes
import gc
import threading
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from opwright.lang import Tensor, floor, grid, sort, tanh, zeros

C_FUNCTION = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_void_p, ctypes.c_int32, *[ctypes.c_int64] * 3, *[ctypes.c_void_p] * 3
)


@ow.op
def layer(x: Tensor, w: Tensor) -> Tensor:
    return tanh(x @ w)


@ow.op
def floored_matmul(a: Tensor, b: Tensor) -> Tensor:
    return floor(a) @ floor(b)


def floored(a, b):
    return np.floor(a) @ np.floor(b)


class Recorder(list):
    def __call__(self, a, b):
        self.append((a, b))
        return a @ b


@pytest.fixture
def x(rng):
    return rng.normal(size=(6, 5))


@pytest.fixture
def w(rng):
    return rng.normal(size=(5, 7))


@pytest.mark.parametrize("forward_only", [False, True])
@pytest.mark.filterwarnings("ignore:no opwright op")
def test_gradients_are_the_ideal_products_even_after_the_scope(x, w, rng, forward_only):
    with ow.replace_matmul(floored, forward_only=forward_only) as report:
        y, pullback = ow.vjp(layer, x, w)
    assert_allclose(y, np.tanh(floored(x, w)))
    seed = rng.normal(size=y.shape) * 4
    with ow.replace_matmul(lambda a, b: 0 * (a @ b)):
        gradients = pullback(seed)
    multiply, inner = np.matmul if forward_only else floored, seed * (1 - y * y)
    assert_allclose(gradients["x"], multiply(inner, w.T), atol=1e-12)
    assert_allclose(gradients["w"], multiply(x.T, inner), atol=1e-12)
    assert report.forward_multiply_adds == 6 * 5 * 7
    assert report.backward_multiply_adds == (0 if forward_only else 2 * 6 * 5 * 7)


@pytest.mark.parametrize("forward_only", [False, True])
def test_forward_mode_and_second_order(x, w, rng, forward_only):
    dx, dw, seed = (rng.normal(size=shape) * 3 for shape in (x.shape, w.shape, (6, 7)))
    with ow.replace_matmul(floored, forward_only=forward_only):
        y, dy = ow.jvp(ow.ops.matmul, x, w, tangents={"a": dx, "b": dw})
        _, pullback = ow.vjp(ow.adjoint(ow.ops.matmul, "a"), x, w, [seed])
    multiply = np.matmul if forward_only else floored
    assert_allclose(y, floored(x, w))
    assert_allclose(dy, multiply(dx, w) + multiply(x, dw))
    second = pullback(dx)
    assert_allclose(second["b"], multiply(dx.T, seed))
    assert_allclose(second["cotangents"][0], multiply(dx, w))


def test_the_products_of_a_gradient_of_ones_own_go_through_too(x, w):
    def feedback(x, w, cotangent):
        return cotangent @ tanh(w).T, None

    @ow.op(gradient=feedback)
    def aligned(x: Tensor, w: Tensor) -> Tensor:
        return x @ w

    with ow.replace_matmul(floored) as report:
        y, pullback = ow.vjp(aligned, x, w)
    assert_allclose(pullback(y)["x"], floored(y, np.tanh(w).T))
    assert [p.backward for p in report.products] == [False, True]


def test_matrices_are_passed_in_place_and_read_only_and_results_share_nothing(x, w):
    kept, w = np.ones((6, 7)), np.asfortranarray(w)
    before = ow.stats().compilations
    with ow.replace_matmul(calls := Recorder()):
        ow.ops.matmul(x, w)
    with ow.replace_matmul(lambda a, b: kept):
        y = ow.ops.matmul(x, w)
    ((a, b),) = calls
    assert np.shares_memory(a, x) and np.shares_memory(b, w) and not a.flags.writeable
    assert not np.shares_memory(y, kept) and y.flags.c_contiguous and y.flags.writeable
    assert ow.stats().compilations == before


def test_a_function_may_keep_a_temporary_and_runs_on_the_calling_thread(rng):
    @ow.op
    def project_sorted(x: Tensor, w: Tensor) -> Tensor:
        return tanh(sort(x) @ w) + (x.max(0) @ w)

    def function(a, b):
        kept.append((a, a.copy(), threading.get_ident()))
        return a @ b

    kept, w = [], rng.normal(size=(300, 2))
    for _ in range(3):  # Each call would reuse the memory of the one before.
        x = rng.normal(size=(300, 300))
        with ow.replace_matmul(function):
            y = project_sorted(x, w)
        assert_allclose(y, np.tanh(np.sort(x) @ w) + x.max(0) @ w)
    assert len(kept) == 6
    for a, copy, thread in kept:
        assert_array_equal(a, copy)
        assert thread == threading.get_ident()


@pytest.mark.parametrize("rows, blocks", [(0, 0), (9, 1), (3000, 2), (5000, 3)])
def test_a_scattered_product_is_added_to_its_start_block_by_block(rows, blocks, rng):
    @ow.op
    def scatter(start: Tensor, ids: Tensor, a: Tensor, b: Tensor) -> Tensor:
        y = start * 2
        for i, k, j in grid(len(a), *b.shape):
            y[ids[i], j] += a[i, k] * b[k, j]
        return y

    start, ids = rng.normal(size=(5, 512)), rng.integers(5, size=rows)
    a, b = rng.normal(size=(rows, 2)), rng.normal(size=(2, 512))
    with ow.replace_matmul(calls := Recorder()):
        y = scatter(start, ids, a, b)
    expected = start * 2
    np.add.at(expected, ids, a @ b)
    assert_allclose(y, expected, atol=1e-10)
    assert len(calls) == blocks


def test_sixteen_bit_operands_arrive_as_float32(x, w):
    x, w = x.astype(np.float16), w.astype(np.float16)
    with ow.replace_matmul(calls := Recorder()):
        y = ow.ops.matmul(x, w)
    assert [a.dtype for a in calls[0]] == [np.float32] * 2
    assert_array_equal(y, (x.astype(np.float32) @ w.astype(np.float32)).astype(np.float16))


@pytest.mark.parametrize(
    "image, groups", [((3, 90, 200), 1), ((40, 30, 30), 1), ((1, 150, 150), 8)]
)
def test_patches_come_in_blocks_of_rows(image, groups, rng):
    x = rng.normal(size=(*image, 16)).astype(np.float32)
    weight = rng.normal(size=(3, 3, 16 // groups, 8)).astype(np.float32)
    with ow.replace_matmul(calls := Recorder()):
        y, pullback = ow.vjp(ow.ops.conv, x, weight, padding="same")
    assert len(calls) > groups or groups > 1
    assert all(a.nbytes <= 8 << 20 and a.shape[1] == 9 * 16 // groups for a, _ in calls)
    assert sum(len(a) for a, _ in calls) == groups * np.prod(image)

    ideal, ideal_pullback = ow.vjp(ow.ops.conv, x, weight, padding="same")
    assert_allclose(y, ideal, atol=1e-4)
    gradients = pullback(y)
    for name, expected in ideal_pullback(y).items():
        assert_allclose(gradients[name], expected, atol=1e-4 * abs(expected).max())


def test_the_patches_of_a_convolution_and_their_gradients_never_exist_as_a_whole(run_script):
    script = """
        import resource, numpy as np, opwright as ow

        def step(images):
            x, weight = np.ones((images, 64, 64, 8), np.float32), np.ones((7, 7, 8, 2), np.float32)
            y, pullback = ow.vjp(ow.ops.conv, x, weight, padding="same")
            pullback(y)
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, 49 * x.nbytes

        with ow.replace_matmul(np.matmul):
            (before, _), (after, patches) = step(2), step(32)
        print((after - before) / patches)
    """
    assert float(run_script(script)) < 0.35


def test_patches_on_the_right_come_in_blocks_of_columns(rng):
    @ow.op
    def filters(w: Tensor, x: Tensor) -> Tensor:
        y = zeros((w.shape[0], x.shape[0] - w.shape[1] + 1), x.dtype)
        for k, i, r in grid(*y.shape, w.shape[1]):
            y[k, i] += w[k, r] * x[i + r]
        return y

    w, x = rng.normal(size=(2, 50)), rng.normal(size=50_000)
    with ow.replace_matmul(calls := Recorder()):
        assert_allclose(filters(w, x), w @ sliding_window_view(x, 50).T, atol=1e-12)
    assert len(calls) == 3 and all(b.nbytes <= 8 << 20 for _, b in calls)


def test_a_bad_index_raises_before_the_function_is_called(x, w):
    @ow.op
    def project(x: Tensor, ids: Tensor, w: Tensor) -> Tensor:
        return x[ids] @ w

    with ow.replace_matmul(calls := Recorder()):
        with pytest.raises(IndexError, match="index 6 is out of range"):
            project(x, [1, 6], w)
        assert calls == []
        y, pullback = ow.vjp(project, x, [4, 1, 4], w, sparse="x")
    gradient = pullback(y)["x"]
    assert gradient.rows.tolist() == [1, 4]
    assert_allclose(gradient.values, [y[1] @ w.T, 2 * y[0] @ w.T])


def test_an_op_as_the_function(x, w):
    with ow.replace_matmul(floored_matmul):
        assert_allclose(layer(x, w), np.tanh(floored(x, w)))
    wrong = ow.parse(
        "import opwright as ow\n@ow.op\ndef f(a: ow.lang.Tensor, b: ow.lang.Tensor):\n return a"
    )
    with ow.replace_matmul(wrong.f), pytest.raises(ValueError, match=r"shape \(6, 7\), but"):
        layer(x, w)
    with pytest.raises(TypeError, match="`tensordot` must take two tensors, and have a default"):
        ow.replace_matmul(ow.ops.tensordot)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_c_function_gets_dense_rows(x, w, dtype):
    def multiply(context, bits, m, k, n, a, b, c):
        element = ctypes.c_float if bits == 32 else ctypes.c_double

        def matrix(address, *shape):
            return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(element)), shape)

        matrix(c, m, n)[:] = floored(matrix(a, m, k), matrix(b, k, n))
        return 0

    scope = ow.replace_matmul(C_FUNCTION(multiply))
    gc.collect()
    with scope:
        y = ow.ops.matmul(np.asfortranarray(x, dtype), w.astype(dtype))
    assert_array_equal(y, floored(x, w))


def test_a_c_function_that_fails_or_is_none(x, w):
    with ow.replace_matmul(C_FUNCTION(lambda *_: 7)), pytest.raises(ValueError, match="status 7"):
        layer(x, w)
    with pytest.raises(ValueError, match="null"):
        ow.replace_matmul(C_FUNCTION())
    with pytest.raises(TypeError, match="int32_t bits"):
        ow.replace_matmul(ctypes.CFUNCTYPE(None)(lambda: None))


@pytest.mark.parametrize(
    "function, kind, message",
    [
        (lambda a, b: {}["gain"], KeyError, r"(?s)gain.*replace_matmul.*\(6, 5\) and \(5, 7\)"),
        (lambda a, b: (a @ b).T, ValueError, r"shape \(6, 7\), but it returned shape \(7, 6\)"),
        (lambda a, b: 0.0, ValueError, r"returned shape \(\)"),
        (lambda a, b: None, TypeError, "not NoneType"),
        (lambda a, b: a @ b * 1j, TypeError, "not an array of complex128"),
    ],
    ids=["raises", "transposed", "scalar", "none", "complex"],
)
def test_a_fault_of_the_function_reaches_the_caller(x, w, function, kind, message):
    with pytest.raises(kind, match=message), ow.replace_matmul(function):
        layer(x, w)
    assert_allclose(layer(x, w), np.tanh(x @ w))


def test_bad_arguments():
    with pytest.raises(TypeError, match="takes a function, an op or a C function, not 3"):
        ow.replace_matmul(3)
    with pytest.raises(TypeError, match="`allow` takes ops"):
        ow.replace_matmul(np.matmul, allow=[3])


def test_scopes_nest_and_a_function_runs_under_those_outside_it(x, w):
    inner = ow.replace_matmul(lambda a, b: ow.ops.matmul(a, b) + 1)
    with ow.replace_matmul(floored):
        with inner, inner:
            assert_allclose(ow.ops.matmul(x, w), floored(x, w) + 2)
        assert_allclose(ow.ops.matmul(x, w), floored(x, w))
    assert_allclose(ow.ops.matmul(x, w), x @ w)


def test_scopes_may_close_in_any_order(x, w):
    def hold(function):
        with ow.replace_matmul(function):
            yield

    first, second = hold(floored), hold(lambda a, b: ow.ops.matmul(a, b) + 1)
    next(first), next(second)
    first.close()
    assert_allclose(ow.ops.matmul(x, w), x @ w + 1)
    second.close()
    assert_allclose(ow.ops.matmul(x, w), x @ w)


@pytest.mark.filterwarnings("ignore:no opwright op")
def test_each_thread_has_its_own_scopes(x, w):
    results, all_inside = {}, threading.Barrier(4)

    def work(gain):
        with ow.replace_matmul(lambda a, b: gain * (a @ b)):
            all_inside.wait()
            results[gain] = [layer(x, w) for _ in range(20)]

    def work_unhooked():
        all_inside.wait()
        results[1] = [layer(x, w) for _ in range(20)]

    threads = [threading.Thread(target=work, args=[gain]) for gain in (2, 3, 4)]
    threads.append(threading.Thread(target=work_unhooked))
    with ow.replace_matmul(floored) as report:
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert report.products == []
    for gain in (1, 2, 3, 4):
        assert_allclose(results[gain], [np.tanh(gain * (x @ w))] * 20, atol=1e-12)


def test_another_function_compiles_nothing_and_is_not_kept(x, w):
    with ow.replace_matmul(floored):
        layer(x, w)
    plain = layer(x, w)
    before, function = ow.stats().compilations, Recorder()
    with ow.replace_matmul(function):
        layer(x[:5], w)
    assert_array_equal(layer(x, w), plain)
    assert ow.stats().compilations == before and len(function) == 1
    alive = weakref.ref(function)
    del function
    assert alive() is None


def test_the_report(x, w):
    scope = ow.replace_matmul(np.matmul)
    with scope as report:
        layer(x, w), layer(x, w)
    scope.labelled("Dense", backward=True).call(layer, x[:2], w)
    place = f"{__file__}:{layer.__wrapped__.__code__.co_firstlineno + 2}"
    assert report.products == [
        ow.Product("layer", place, False, 1, 6, 5, 7, 2),
        ow.Product("Dense", place, True, 1, 2, 5, 7, 1),
    ]
    lines = [line.split() for line in str(report).splitlines()]
    assert lines[1][2:] == ["forward", "[6,", "5]", "@", "[5,", "7]", "2", "420"]
    assert lines[-1] == ["total", "490"]
    report.clear()
    assert report.multiply_adds == 0


@pytest.mark.filterwarnings("error")
def test_a_scope_that_meets_no_op_warns():
    scope = ow.replace_matmul(np.matmul)
    with pytest.warns(UserWarning, match=r"opwright\.\w+\.replace_matmul\(model, fn\)"), scope:
        np.eye(2) @ np.eye(2)
    with pytest.raises(KeyError), scope:
        raise KeyError
    with scope, ow.replace_matmul(np.matmul):
        ow.ops.reduce_variance(np.ones(2))  # An op need hold no product.
    with scope:
        pass  # A function that was traced before runs no Python.
