import re

import numpy as np
import pytest

import opwright as ow
from comparison import assert_fast, normal
from sample_ops import affine, bag_sum, deform_arguments, deform_conv, product, total


def test_it_tells_of_vectors_threads_and_products(rng):
    arguments = deform_arguments(rng, 2, 64, 64, C=64, K=64)
    assert_fast(deform_conv, *arguments)
    assert "matrix product" in deform_conv.explain(*arguments, wrt=())


def test_stages_have_their_source_lines(rng):
    op = ow.parse(product.source, "mine.py").product
    line = product.source[: product.source.index("+=")].count("\n") + 1
    assert re.search(rf"mine\.py:{line}\b", op.explain(normal(rng, 99, 99), normal(rng, 99, 99)))


def test_wrt_chooses_the_gradients(rng):
    a = normal(rng, 99, 99)
    none, one, both = (product.explain(a, a, wrt=wrt) for wrt in ((), "a", None))
    assert "backward" not in none and "backward" in one
    assert len(none) < len(one) < len(both)


def test_integers_have_no_backward_pass():
    assert "backward" not in total.explain(np.arange(99))


def test_it_reads_no_element():
    stray = np.full(5, 10**9)
    assert bag_sum.explain(np.ones((3, 8)), stray, stray)


def test_it_checks_the_call(rng):
    with pytest.raises(ValueError, match="the inner sizes differ"):
        product.explain(normal(rng, 2, 3), normal(rng, 2, 3))
    with pytest.raises(ValueError, match="no parameter `y`"):
        affine.explain(normal(rng, 2), wrt="y")
