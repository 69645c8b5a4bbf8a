"""Ops in several spellings, through chunks, triangles, groups and skipped zeros, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opwright as ow
from comparison import assert_close, normal
from language.short_ops import op_of
from opwright import _testing
from opwright._testing import Engine
from workloads import ops
from workloads.assorted import assorted_workloads
from workloads.spelled import spelled_workloads

WORKLOADS = {w.name: w for w in [*spelled_workloads(), *assorted_workloads()] if w.name == w.op}


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def attention(q, k, v, is_seen):
    return softmax(np.where(is_seen, q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]), -np.inf)) @ v


def ragged_attention(q, k, v, starts):
    segment = np.searchsorted(starts, np.arange(len(q)), side="right")
    return attention(q, k, v, segment[:, None] == segment)


def gated_norm(x, gate, gain):
    h = x * gate / (1 + np.exp(-gate))
    return h * gain / np.sqrt(np.mean(h**2, 1, keepdims=True) + 1e-5)


def sparse_conv(x, w, neighbours):
    return np.tensordot(np.where(neighbours[..., None] >= 0, x[neighbours], 0), w, 2)


def shared_key_attention(q, k, v, bias):
    places = np.arange(q.shape[1])
    k, v = (np.repeat(x, len(q) // len(x), 0) for x in (k, v))
    scores = q @ k.swapaxes(1, 2) / np.sqrt(q.shape[2])
    return softmax(scores + bias[:, np.abs(places - places[:, None])]) @ v


def rotary_embedding(x, cosines, sines):
    return (np.ascontiguousarray(x).view(complex) * (cosines + 1j * sines)).view(float)


def contrastive_loss(a, b):
    return -np.mean(np.log(np.diag(softmax(a @ b.T) * softmax(b @ a.T))))


# For each formula: NumPy's, and odd sizes that make several chunks and tiles.
ORACLES = {
    "causal_attention": (
        lambda q, k, v: attention(q, k, v, np.tri(q.shape[1], dtype=bool)),
        dict(H=2, T=421, D=27),
    ),
    "ragged_attention": (ragged_attention, dict(B=37, L=23, D=27)),
    "linear_cross_entropy": (
        lambda x, w, labels: -np.log(softmax(x @ w.T)[np.arange(len(x)), labels]).sum(),
        dict(N=811, D=27, V=701),
    ),
    "nearest": (
        lambda x, y: np.sort(((x[:, None] - y) ** 2).sum(2), 1)[:, :8],
        dict(P=301, Q=1001, D=25),
    ),
    "gated_norm": (gated_norm, dict(T=701, D=397)),
    "experts": (lambda x, w, e: (x[:, None] @ w[e])[:, 0], dict(T=901, E=7, K=37, N=41)),
    "sparse_conv": (sparse_conv, dict(N=1201, K=9, C=37, percent=20)),
    "tiny_products": (np.matmul, dict(B=701, M=7)),
    "convolve": (np.convolve, dict(N=20_001, R=21)),
    "shared_key_attention": (shared_key_attention, dict(G=2, T=211, D=27)),
    "rotary_embedding": (rotary_embedding, dict(H=5, T=101, P=43)),
    "contrastive_loss": (contrastive_loss, dict(N=1201, D=27)),
}
NAMES = [name for name, workload in WORKLOADS.items() if workload.formula in ORACLES]


def trained(workload, inputs, cotangent, engine=Engine.COMPILED):
    result, pullback = _testing.vjp(engine, ops.find(workload.op), *inputs, **workload.attributes)
    return [result, *pullback(cotangent).values()]


def built(name, **sizes):
    workload = replace(WORKLOADS[name], sizes={**WORKLOADS[name].sizes, **sizes})
    problem, cotangent = workload.build()
    return workload, list(problem.inputs.values()), cotangent


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.soak] * name.endswith("numbers")) for name in NAMES],
)
def test_values_and_gradients_on_any_number_of_threads(rng, name):
    oracle, sizes = ORACLES[WORKLOADS[name].formula]
    workload, inputs, cotangent = built(name, **sizes)
    ow.set_num_threads(1)
    result, *gradients = alone = trained(workload, inputs, cotangent)
    for threads in (2, 7):
        ow.set_num_threads(threads)
        for actual, expected in zip(trained(workload, inputs, cotangent), alone, strict=True):
            assert_array_equal(actual, expected)

    wide = [x.astype(float) if x.dtype.kind == "f" else x for x in inputs]
    assert_allclose(result, oracle(*wide), rtol=1e-4, atol=1e-4)
    for i, gradient in enumerate(gradients):
        step = 1e-7 * rng.standard_normal(gradient.shape)
        above, below = (oracle(*wide[:i], wide[i] + s, *wide[i + 1 :]) for s in (step, -step))
        scale = np.linalg.norm(gradient * step)
        assert abs(np.sum((above - below) * cotangent) / 2 - np.sum(gradient * step)) < 1e-3 * scale


@pytest.mark.parametrize("name", ["causal_attention", "linear_cross_entropy", "experts", "nearest"])
def test_small_sizes_and_odd_numbers(name):
    """The suites run this again with minute grains and random estimates."""
    sizes = {
        axis: min(size, 2 if axis == "H" else 9 + 2 * i)
        for i, (axis, size) in enumerate(WORKLOADS[name].sizes.items())
    }
    workload, inputs, cotangent = built(name, **sizes)
    for odd in (1, np.inf, np.nan):
        inputs[1].reshape(-1)[-2] = odd
        expected = trained(workload, inputs, cotangent, Engine.INTERPRETER)
        actual = trained(workload, inputs, cotangent)
        # Gradients may be regrouped, so that a NaN reaches other elements.
        for ours, theirs in list(zip(actual, expected, strict=True))[: None if odd == 1 else 1]:
            assert_close(ours, theirs)


@pytest.mark.parametrize("odd", [np.inf, np.nan])
def test_a_masked_array_still_meets_what_a_triangle_never_reads(rng, odd):
    q, k, v = normal(rng, 3, 1, 600, 32)
    v[0, 599, 5] = odd
    assert np.isnan(ops.find("causal_attention")(q, k, v)[0, :599, 5]).all()
    assert np.isfinite(ops.find("causal_attention_by_rows")(q, k, v)[0, :599]).all()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("zeroed", ["a[::3]", "a[:, ::3]", "a[:, :40]", "b[::3]"])
@pytest.mark.parametrize("odd", [1, np.inf])
def test_lines_of_zeros_are_skipped_only_beside_finite_numbers(rng, order, zeroed, odd):
    a, b = (np.asarray(normal(rng, *shape), order=order) for shape in [(131, 300), (300, 70)])
    is_kept = np.zeros_like(b if zeroed[0] == "b" else a)
    eval(zeroed, dict(a=is_kept, b=is_kept))[...] = 1
    sparse, other = (b, a) if zeroed[0] == "b" else (a, b)
    sparse *= is_kept
    other[-1, -1] = odd
    with np.errstate(invalid="ignore"):
        expected = (2 * a.astype(float)[:, :, None] * (2 * b)).sum(1)
    assert_allclose(op_of("a, b", "return (2 * a) @ (2 * b)")(a, b), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    "bounds", ["i + 1", "i", "i, T", "i + 3, T", "T - i", "min(T, i // 16 * 16 + 16)", "i // 2, i"]
)
def test_triangles_of_any_shape(rng, bounds):
    body = f"""
        T = len(a)
        y = zeros(a.shape, a.dtype)
        for i in range(T):
            for j in range({bounds}):
                y[i] += tanh(a[i] @ b[j]) * b[j]
        return y
    """
    a, b = normal(rng, 2, 401, 41) / 4
    is_seen = np.zeros((401, 401), bool)
    for i in range(401):
        is_seen[i, list(eval(f"range({bounds})", dict(i=i, T=401)))] = True
    y, pullback = ow.vjp(op_of("a, b", body), a, b, wrt="a")
    weights = np.tanh(a.astype(float) @ b.T)
    assert_allclose(y, is_seen * weights @ b, atol=1e-4)
    assert_allclose(pullback(a)["a"], is_seen * (1 - weights**2) * (a @ b.T) @ b, atol=1e-4)


def test_tokens_with_two_experts_or_none(rng):
    body = """
        y = zeros((len(x), w.shape[2]), x.dtype)
        for t, s in grid(*chosen.shape):
            if chosen[t, s] >= 0:
                y[t] += x[t] @ w[chosen[t, s]]
        return y
    """
    x, w, chosen = normal(rng, 901, 37), normal(rng, 7, 37, 41), rng.integers(-1, 5, (901, 2))
    op = op_of("x, w, chosen", body)
    assert "matrix product" in op.explain(x, w, chosen, wrt=())
    counts = (chosen[..., None] == np.arange(7)).sum(1)
    y, pullback = ow.vjp(op, x, w, chosen)
    assert_allclose(y, np.einsum("te,tk,ekn->tn", counts, x, w, optimize=True), atol=1e-4)
    expected = np.einsum("te,tk,tn->ekn", counts, x, y, optimize=True)
    assert_allclose(pullback(y)["w"], expected, rtol=1e-4, atol=1e-2)


def test_ragged_segments_that_are_empty_overlap_and_look_up_rows(rng):
    body = """
        y = zeros((len(ids), table.shape[1]), table.dtype)
        for b in range(len(first)):
            for i in range(first[b], stop[b]):
                for j in range(first[b], stop[b]):
                    y[i] += tanh(table[ids[i]] @ table[ids[j]]) * table[ids[j]]
        return y
    """
    op = op_of("table, ids, first, stop", body)
    table, ids = normal(rng, 50, 9), rng.integers(0, 50, 20)
    for first, stop in [([0, 3, 9, 7], [5, 12, 9, 2]), ([4], [4]), ([], [])]:
        arguments = table, ids, np.array(first, int), np.array(stop, int)
        expected, plain = _testing.vjp(Engine.INTERPRETER, op, *arguments)
        y, pullback = ow.vjp(op, *arguments, sparse="table")
        assert_close(y, op.reference(*arguments))
        assert_close(pullback(y)["table"].to_dense(), plain(expected)["table"])
    with pytest.raises(IndexError):
        op(table, ids, np.array([0]), np.array([1 << 40]))


def scratch_of(workload, inputs, cotangent):
    """With what passes from the forward to the backward pass."""
    ow.set_num_threads(2)
    ow.stats(reset_peak=True)
    trained(workload, inputs, cotangent)
    forward, _ = _testing.schedules(ops.find(workload.op), *inputs, **workload.attributes)
    assert not any(step.kind == "product" for step in forward)
    return ow.stats().peak_scratch_bytes


@pytest.mark.parametrize(
    ("name", "axes", "others"),
    [
        *((name, "T", dict(H=1, D=27)) for name in NAMES if name.startswith("causal")),
        *((name, "NV", dict(D=27)) for name in NAMES if name.startswith("linear")),
        *((name, "PQ", dict(D=25)) for name in NAMES if name.startswith("nearest")),
        ("contrastive_loss", "N", dict(D=27)),
    ],
)
def test_scratch_grows_with_the_rows_and_not_with_the_pairs(name, axes, others):
    for n in (3072, 6144):
        scratch = scratch_of(*built(name, **dict.fromkeys(axes, n), **others))
        assert scratch < (8 << 20) + 4 * 700 * n, "one table of all pairs is 36 or 144 MiB"


@pytest.mark.parametrize("name", [name for name in NAMES if "attention" in name])
def test_the_backward_pass_is_a_small_multiple_of_the_forward_one(name):
    for length in (12, 24):
        sizes = dict(H=1, G=1, B=3, T=length, L=length, D=16)
        workload, inputs, _ = built(
            name, **{k: v for k, v in sizes.items() if k in WORKLOADS[name].sizes}
        )
        cost = _testing.arithmetic(ops.find(workload.op), *inputs)
        starts = inputs[3] if name.startswith("ragged") else [0, length]
        pairs = np.sum(np.diff(starts) ** 2) * (len(inputs[0]) if inputs[0].ndim == 3 else 1)
        assert cost.forward <= 2 * (4 * 16 * pairs) and cost.backward <= 5 * cost.forward


@pytest.mark.parametrize("name", ["convolve", "convolve_by_taps"])
@pytest.mark.parametrize("sizes", [(3000, 20), (20, 3000), (3000, 400)])
def test_a_convolution_loops_over_the_shorter_of_its_two_lengths(name, sizes):
    x, w = (np.ones(n, np.float32) for n in sizes)
    steps = ops.find(name).explain(x, w, wrt=())
    longer = "x.0" if len(x) > len(w) else "w.0"
    assert " in range(w.0 + x.0 - 1)" in steps.replace("x.0 + w.0", "w.0 + x.0")
    assert f" in range({longer})" not in steps


@pytest.mark.parametrize("reverse", [False, True])
def test_sorting_ragged_rows_pads_none_of_them(rng, reverse):
    body = f"""
        y = zeros(x.shape, x.dtype)
        for b in range(len(starts) - 1):
            for i, value in enumerate(sorted(x[starts[b] : starts[b + 1]], reverse={reverse})):
                y[starts[b] + i] = value
        return y
    """
    x, starts = normal(rng, 3000).round(1), np.array([0, 0, *range(2000, 3001, 2), 3000])
    x[[5, 2001, 2002]] = np.inf, -np.inf, np.inf
    ow.set_num_threads(2)
    ow.stats(reset_peak=True)
    y, pullback = ow.vjp(op_of("x, starts", body), x, starts)
    order = np.lexsort([-x if reverse else x, np.searchsorted(starts, np.arange(3000), "right")])
    assert_array_equal(y, x[order])
    assert_array_equal(pullback(np.arange(3000, dtype=np.float32))["x"], np.argsort(order))
    assert ow.stats().peak_scratch_bytes < 1 << 20


def test_a_loop_that_rescales_an_array_costs_in_proportion_to_its_count(rng):
    def cost(steps):
        body = f"""
            p = exp(x)
            for _ in range({steps}):
                p = p / p.sum(axis=1, keepdims=True)
                p = p / p.sum(axis=0, keepdims=True)
            return p
        """
        return _testing.arithmetic(op_of("x", body), normal(rng, 9, 11)).backward

    assert cost(20) < 2.5 * cost(10)


def test_a_training_loop_over_many_sizes_compiles_a_dozen_kernels_at_most(rng):
    op = op_of("x, w", "h = tanh(x @ w)\nreturn h / sqrt((h * h).sum(axis=1, keepdims=True) + 1)")
    x, w = normal(rng, 4096, 256), normal(rng, 256, 128)

    def compilations(sizes):
        before = ow.stats().compilations
        for size in sizes:
            y, pullback = ow.vjp(op, x[:size], w)
            pullback(y)
        return ow.stats().compilations - before

    assert 2 <= compilations(np.unique(np.geomspace(1, 4096, 40).astype(int))) <= 12
    assert compilations(rng.integers(1, 4097, 20)) == 0


def test_keys_that_are_out_of_range_keep_their_other_uses(rng):
    body = """
        y = zeros((len(x), w.shape[2]), x.dtype)
        for t, k, n in grid(*x.shape, w.shape[2]):
            y[t, n] += x[t, k] * (w.get((e[t], k, n)) + w.get((e[t] + 1, k, n)))
        return y
    """
    x, w, e = normal(rng, 901, 37), normal(rng, 3, 37, 41), rng.integers(-2, 5, 901)
    counts = np.isin(np.arange(3) - e[:, None], [0, 1])
    y, pullback = ow.vjp(op_of("x, w, e", body), x, w, e)
    assert_allclose(y, np.einsum("te,tk,ekn->tn", counts, x, w, optimize=True), atol=1e-4)
    expected = np.einsum("te,tk,tn->ekn", counts, x, y, optimize=True)
    assert_allclose(pullback(y)["w"], expected, rtol=1e-4, atol=1e-2)


def test_the_lengths_of_a_concatenation_have_no_classes(rng):
    def joined():
        parts = [np.ones((n, 5000), np.float32) for n in rng.choice([2, 9, 30], 5)]
        assert ow.ops.concat(parts, axis=0).all()
        return ow.stats().compilations

    assert len({joined() for _ in range(12)}) == 1
