import numpy as np
import pytest

import opwright as ow
from numpy_style_ops import appended, check_training, positives


@pytest.mark.parametrize("op", [positives, appended])
def test_a_result_sized_by_data_trains(op):
    def gradient_of(x, w):
        y, pullback = ow.vjp(op, x, w)
        return pullback(2 * y)["w"]

    check_training(gradient_of)


def test_a_cotangent_of_another_size_is_refused():
    _, pullback = ow.vjp(positives, np.float32([[1], [-1], [2]]), np.float32([1]))
    for rows in (1, 3):
        with pytest.raises(ValueError, match="must have size 2"):
            pullback(np.ones((rows, 1), np.float32))


def test_a_prefix_of_a_buffer(run):
    @ow.op
    def peaks(x):
        found, count = np.zeros(len(x), int), 0
        for i in range(1, len(x) - 1):
            if x[i - 1] < x[i] > x[i + 1]:
                found[count] = i
                count += 1
        return found[:count]

    assert run(peaks, np.array([0, 2, 1, 1, 5, 4, 4.0])).tolist() == [1, 4]
    assert run(peaks, np.zeros(3)).shape == (0,)


def test_a_list_as_a_stack(run):
    @ow.op
    def rising_minima(x):
        stack = []
        for v in x:
            while len(stack) > 0 and stack[-1] > v:
                stack.pop()
            stack.append(v)
        return np.array(stack)

    assert run(rising_minima, np.array([3, 1, 4, 1.5, 5, 9, 2, 6])).tolist() == [1, 1.5, 2, 6]


def test_a_product_of_such_rows_never_slips_past_a_hook(rng):
    @ow.op
    def projected(x, w):
        return x[x[:, 0] > 0] @ w

    x, w = rng.normal(size=(9, 3)), rng.normal(size=(3, 2))
    np.testing.assert_allclose(projected(x, w), x[x[:, 0] > 0] @ w)
    with ow.replace_matmul(np.matmul), pytest.raises(ow.UnreplacedProductError):
        projected(x, w)


def test_forward_mode(rng):
    x, w, tangent = rng.normal(size=(3, 8, 3))
    y, slope = ow.jvp(positives, x, w[0], tangents={"x": tangent})
    np.testing.assert_allclose(slope, (1 - y * y) * tangent[x[:, 0] > 0] * w[0], 1e-9)
