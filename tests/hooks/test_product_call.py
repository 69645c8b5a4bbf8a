"""What `fn` is told of the whole product, and how a report is shown."""

import functools
import threading
from html.parser import HTMLParser

import numpy as np
import pytest

import opwright as ow
from comparison import normal


def test_derivatives_know_where_the_weight_is(rng):
    x, w, told = normal(rng, 3, 5), normal(rng, 5, 7), []

    def fn(a, b, *, product):
        told.append((product.op, product.layer, product.backward, product.weight, b.shape))
        return a @ b

    with ow.replace_matmul(fn).labelled("dense", layer="head", weight="b") as report:
        y, pullback = ow.vjp(ow.ops.matmul, x, w)
    pullback(y)
    assert sorted(told, key=lambda call: call[-1]) == [
        ("dense", "head", True, None, (3, 7)),
        ("dense", "head", False, "b", (5, 7)),
        ("dense", "head", True, "b", (7, 5)),
    ]
    assert report.layers == {"head": 3 * 3 * 5 * 7}


def test_a_scale_from_the_whole_operand_does_not_depend_on_blocks(rng):
    x, w, blocks = normal(rng, 3, 128, 128, 8), normal(rng, 3, 3, 8, 2), []
    x[-1] *= 8

    def rounded(values, greatest):
        step = np.float32(greatest / 7)
        return np.round(values / step) * step

    def fn(a, b, product):
        blocks.append(len(a))
        assert (product.rows, product.inner, product.columns) == (3 * 126 * 126, 72, 2)
        assert product.range("a") == (x.min(), x.max())
        return rounded(a, product.max_abs("a")) @ rounded(b, product.max_abs("b"))

    with ow.replace_matmul(fn):
        y = ow.ops.conv(x, w)
    assert len(blocks) > 1
    windows = np.lib.stride_tricks.sliding_window_view(rounded(x, abs(x).max()), (3, 3), (1, 2))
    expected = np.einsum("nijcrs,rsck->nijk", windows, rounded(w, abs(w).max()))
    np.testing.assert_allclose(y, expected, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_range_covers_the_batch_and_only_finite_entries(rng, dtype):
    a, b = (rng.uniform(1, 2, (3, 2, 1500)).astype(dtype) for _ in range(2))
    expected, ranges = (a[..., 3:].min(), a[..., 3:].max()), []
    a[..., :3] = np.inf, -np.inf, np.nan

    def fn(a, b, product):
        ranges.append((product.range("a"), product.range("b")))
        return np.zeros((len(a), b.shape[1]))

    with ow.replace_matmul(fn):
        ow.ops.matmul(a, b.swapaxes(1, 2))
        ow.ops.matmul(a[:1, :, :3], -b[:1, :, :3].swapaxes(1, 2))
    corner = -b[0, :, :3]
    assert ranges == [(expected, (b.min(), b.max()))] * 3 + [((0, 0), (corner.min(), corner.max()))]


def test_a_product_serves_any_thread_until_fn_returns():
    kept, greatest = [], []

    def fn(a, b, product):
        kept.append(product)
        thread = threading.Thread(target=lambda: greatest.append(product.max_abs("b")))
        thread.start()
        thread.join()
        with pytest.raises(ValueError, match='"a" or "b", not None'):
            product.range(product.weight)
        return a @ b

    with ow.replace_matmul(fn):
        ow.ops.matmul(np.eye(2), -3 * np.eye(2))
    assert greatest == [3] and (kept[0].op, kept[0].layer) == ("matmul", "")
    with pytest.raises(ValueError, match="operands of this product are gone"):
        kept[0].range("a")


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, product: a @ product,
        lambda a, b, **product: a @ b + len(product),
        functools.partial(lambda a, b, product: product(a, b), product=np.matmul),
        np.dot,
    ],
)
def test_only_a_free_keyword_parameter_gets_the_product(fn):
    with ow.replace_matmul(fn):
        assert ow.ops.matmul(np.ones((1, 2)), np.ones((2, 1))) == 2


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_a_report_shows_names_as_text():
    name, scope = "<script>x</script>&amp;\x1b[2J\n", ow.replace_matmul(np.matmul, allow=True)
    assert Page(scope.report._repr_html_()).texts[-2:] == ["total", "0"]
    for layer, rows in ((name, 3), ("head", 1)):
        part = scope.labelled("mm", layer=layer, weight="b")
        part.call(ow.ops.matmul, np.ones((rows, 5)), np.ones((5, 100)))
    scope.refuse("<b>", "it is <i>")

    shown = "<script>x</script>&amp;\\x1b[2J\\n"
    row = [shown, "mm", "forward", "[3, 5] @ [5, 100]", "b", "1", "1,500", "75.0%"]
    page = Page(scope.report._repr_html_())
    assert page.texts[8:16] == row
    assert page.texts[-3:] == ["total", "2,000", "not replaced: <b>, as it is <i>"]
    assert not page.tags & {"script", "b", "i"}
    lines = str(scope.report).splitlines()
    assert len(lines) == 5 and lines[1].split() == " ".join(row).split()


def test_a_layer_with_many_shapes_has_one_row():
    scope = ow.replace_matmul(np.matmul).labelled("mm", layer="scores")
    for length in range(1, 7):
        scope.call(ow.ops.matmul, np.ones((1, 5)), np.ones((5, length)))
    _, row, _ = str(scope.report).splitlines()
    assert " ".join(row.split()) == "scores mm forward [1, 5] @ [5, 1..6] 6 105 100.0%"
