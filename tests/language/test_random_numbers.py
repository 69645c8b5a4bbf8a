"""Counter-based random numbers, against the generator's published answers and SciPy's tests."""

import numpy as np
import pytest
from scipy import stats

import opwright as ow
from short_ops import op_of

# From Random123's tests of philox4x32_10: the key, the counter's halves, and the first word.
KNOWN_ANSWERS = [
    (0, 0, 0, 0x6627E8D5),
    (2**64 - 1, 2**64 - 1, 2**64 - 1, 0x408F276D),
    (0x299F31D0_A4093822, 0x03707344_13198A2E, 0x85A308D3_243F6A88, 0xD16CFE09),
]


def draws(function, dtype="float32"):
    index = "arange(300)[:, None], arange(301)"
    return op_of("seed: int", f"return {function}(seed, {index}, dtype={dtype})")


def test_the_known_answers(run):
    *arguments, expected = np.array(KNOWN_ANSWERS, np.uint64).T
    op = op_of("seed, i, j", "return random_bits(seed, i, j)")
    np.testing.assert_array_equal(run(op, *arguments), expected.astype(np.uint32), strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("function", "law"), [("random_uniform", "uniform"), ("random_normal", "norm")]
)
def test_the_distribution(function, law, dtype):
    first, second = (draws(function, dtype)(seed) for seed in (1, 2))
    assert first.dtype == dtype
    assert stats.kstest(first.ravel(), law).pvalue > 1e-3
    for a, b in (first, second), (first[1:], first[:-1]), (first[:, 1:], first[:, :-1]):
        assert stats.pearsonr(a.ravel(), b.ravel()).pvalue > 1e-3


def test_a_narrow_uniform_number_is_never_one():
    assert draws("random_uniform", "float16")(0).max() == 1 - 2**-11


def test_threads_and_style_change_no_draw():
    body = (
        "y = zeros((300, 301))\nfor i, j in grid(300, 301):\n  y[i, j] = random_normal(seed, i, j)"
    )
    expected = draws("random_normal")(5)
    for threads in (1, 2, 5):
        ow.set_num_threads(threads)
        np.testing.assert_array_equal(op_of("seed: int", f"{body}\nreturn y")(5), expected)


def test_every_index_counts(run):
    op = op_of("i", "return random_bits(1, i[0], i[1], i[2], i[3], i[4])")
    assert len({int(run(op, i)) for i in np.eye(6, 5, dtype=np.int64)}) == 6


def test_a_float_is_no_index(run):
    with pytest.raises(TypeError, match="must be integers"):
        run(op_of("x", "return random_uniform(0, x)"), np.ones(2))
