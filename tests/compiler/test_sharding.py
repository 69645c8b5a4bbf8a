"""The splits that the compiler finds, against the op run on shards that are cut by hand."""

import os
import runpy
from dataclasses import replace

import numpy as np
import pytest

import opwright as ow
from conformance import NAMES
from host_ops import bind, layer, lookup
from library_calls import call_of
from opwright import _core
from random_programs.cases import arguments_of, cases_of
from random_programs.generator import generate
from sampling import quick_every
from stablehlo_conformance import EXAMPLES, assert_same, example_calls, is_float
from workloads import ops
from workloads.users import user_workloads

SEEDS = range(*map(int, os.environ.get("SHARDING_SEEDS", "0:400").split(":")))
USERS = {workload.name: workload for workload in user_workloads()}
NEVER_SPLIT = {"is_non_decreasing", "is_strictly_increasing", "zero_fraction", "nms"}
USER_ERRORS = (IndexError, ValueError, ZeroDivisionError)


def types_of(bound, operands):
    return [
        (a.dtype.name, a.shape, None if kind is _core.ParameterKind.TENSOR else a.item())
        for (_, kind), a in zip(bound.parameters, operands, strict=True)
    ]


def spelled(split):
    """Each operand's and result's split axis, `.` if it is replicated, or `+` for a partial sum."""

    def word(placements):
        return "".join(
            "+" if p.is_partial else "." if p.axis is None else str(p.axis) for p in placements
        )

    return split and f"{word(split.operands)}>{word(split.results)}"


def splits_of(bound, operands):
    return _core.splits_of(bound, types_of(bound, operands))


def plan_for(bound, operands, *mesh, may_be_uneven=True):
    return _core.plan_sharding(bound, types_of(bound, operands), mesh, may_be_uneven)


def chunk(array, axis, devices, device):
    """As `torch.chunk` cuts it."""
    if axis is None:
        return array
    size = -(-array.shape[axis] // devices)
    return array[(slice(None),) * axis + (slice(device * size, (device + 1) * size),)].copy()


def joined(placement, parts):
    if placement.is_partial:
        wide = np.float64 if is_float(parts[0]) else None
        with np.errstate(invalid="ignore"):
            return np.asarray(np.sum(parts, 0, wide)).astype(parts[0].dtype)
    if placement.axis is not None:
        return np.concatenate(parts, placement.axis)
    for part in parts[1:]:
        assert_same([part], parts[:1])
    return parts[0]


def run_on_shards(bound, operands, steps):
    """`steps` has the devices and the split of each axis of the mesh."""
    if not steps:
        return bound.interpret(operands)
    (devices, split), shards = steps[0], []
    for device in range(devices):
        own = [chunk(a, p.axis, devices, device) for a, p in zip(operands, split.operands)]
        if any(p.axis is not None and a.shape[p.axis] == 0 for a, p in zip(own, split.operands)):
            assert all(p.is_partial or p.axis is not None for p in split.results)
        else:
            shards.append(run_on_shards(bound, own, steps[1:]))
    return [joined(p, parts) for p, parts in zip(split.results, zip(*shards), strict=True)]


def outcome(run, *arguments):
    try:
        return run(*arguments)
    except USER_ERRORS:
        return None


def check_every_split(bound, operands, rng):
    """On one axis of devices, with shards of one, uneven and empty ones; and on two axes."""
    splits, found = splits_of(bound, operands), set()
    expected = outcome(bound.interpret, operands) if splits else None
    axes = [[p.axis for p in split.operands] for split in splits]
    meshes = [
        [(devices, given)]
        for split, given in zip(splits, axes)
        for devices in (int(rng.integers(2, 5)), split.samples + int(rng.integers(2)))
    ]
    meshes += [[(2, axes[i]) for i in rng.integers(len(axes), size=2)]] if axes else []
    for mesh in meshes:
        plan = plan_for(bound, operands, *mesh)
        steps = [(devices, split) for (devices, _), split in zip(mesh, plan) if split]
        actual = outcome(run_on_shards, bound, operands, steps) if steps else expected
        assert (actual is None) == (expected is None), [*map(spelled, plan)]
        if expected is not None:
            assert_same(actual, expected)
        found |= {spelled(split) for _, split in steps}
    return found


def derived_calls(bound, operands, rng):
    """Its adjoint, as a framework asks for it, and then its tangent or its batched form."""

    def like(array):
        return np.asarray(rng.integers(-4, 5, array.shape) / 2).astype(array.dtype)

    kinds = [kind for _, kind in bound.parameters]
    tensors = [i for i, kind in enumerate(kinds) if kind is _core.ParameterKind.TENSOR]
    sources = [i for i in tensors if is_float(operands[i])]
    results = outcome(bound.interpret, operands) or []
    seeded = [i for i, result in enumerate(results) if is_float(result)]
    if not sources or not seeded:
        return
    unread = bound.unread_by_derivatives(types_of(bound, operands), sources)
    kept = [np.empty((0, *a.shape), a.dtype) if i in unread else a for i, a in enumerate(operands)]
    yield bound.adjoint(sources, seeded, [], unread), [*kept, *(like(results[i]) for i in seeded)]
    if rng.random() < 0.5:
        yield bound.tangent(sources), [*operands, *(like(operands[i]) for i in sources)]
    else:
        first = sources[0]
        batch = np.stack([operands[first], like(operands[first])])
        yield bound.batched([first]), [*operands[:first], batch, *operands[first + 1 :]]


def check_with_derivatives(bound, operands, rng):
    """The splits that were run: of the op, and of each op derived from it."""
    calls = [(bound, operands), *derived_calls(bound, operands, rng)]
    return [check_every_split(*call, rng) for call in calls]


def op_of(body):
    if body.startswith("y["):
        loops = "y = zeros(x.shape, x.dtype)\n    for n, c in grid(N, C): "
        body = f"{loops}{body}\n    return y"
    header = "import opwright as ow\nfrom opwright.lang import *\n@ow.op\n"
    body = body if "return" in body else f"return {body}"
    return ow.parse(f"{header}def f(x: Tensor, w: Tensor):\n    N, C = x.shape\n    {body}\n").f


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tanh(x) * w", "0.>0 10>1"),
        ("x @ w", "0.>0 10>+"),
        ("x.T * w[:, None]", "0.>1 10>0"),
        ("x.sum(0), x.max(1), w * w", "0.>+0. .0>..0"),
        ("(x > 0).sum(0)", "0.>+ 1.>0 .0>."),
        ("-x.sum() / 4", "0.>+ 1.>+ .0>."),
        ("sort(x) * w", "0.>0"),
        ("x @ x.T * w[0]", ""),
        ("(x.reshape(-1, 2) @ w[:2]).reshape(N, -1)", "0.>0"),
        ("x.reshape(-1) * w[0]", "0.>0"),
        ("x.reshape(N // 2, 2, C).max(1) * w", "0.>0 10>1"),
        # The size or the position is a value.
        ("x.mean(0) * w", "10>0"),
        ("(x - x.mean(0)) * w", "10>1"),
        ("x * w * N", "10>1"),
        ("y[n, c] = x[n, c] * w[c] + n", "10>1"),
        ("y[n, c] = x[n, c] * w[c] if n % 2 else 0", "10>1"),
        # Other samples are read.
        ("y[n, c] = x.get((n - 1, c), 0) * w[c]", "10>1"),
        ("x[::-1] * w", "10>1"),
        ("(x - x[0]) * w", "10>1"),
        ("sort(x, 0) * w", "10>1"),
        ("y[n, c] = sum(x[m, c] for m in range(n + 1)) * w[c]", "10>1"),
        ("y[n, c] = x[int(abs(w[c])) % N, c]", "10>1"),
        # Partial sums do not add up to these.
        ("x.sum(0) + w", "10>0"),
        ("x.sum(0) * w", "10>0"),
        ("tanh(x.sum(0)) + w", "10>0"),
        ("x.max(0), w", "1.>0. .0>.0"),
        ("(x > w).any(0)", "10>0"),
        ("assert x.sum() < 1000\n    return x * w", ""),
    ],
)
def test_the_splits_of_a_small_op(rng, body, expected):
    call = bind(op_of(body), rng.normal(size=(6, 4)), rng.normal(size=4))
    assert sorted(map(spelled, splits_of(*call))) == sorted(expected.split())
    check_with_derivatives(*call, rng)


@pytest.mark.parametrize(
    ("body", "devices"),
    [
        ("return x * w", [1, 2, 3, 4, 5, 6, 7]),
        ("assert N >= 2\n    return x * w", [1, 2, 3, 4, 5]),
        ("assert N % 3 == 0\n    return x * w", [1, 2]),
        ("if N > 2:\n        return x * w\n    return cast(x, float32)", [1, 2]),
        ("return x * w if N > 2 else x", [1, 2]),
        # An empty shard would have to compute the second result.
        ("return x * w, w + 1", [1, 2, 3, 6]),
    ],
)
def test_a_shard_must_take_the_path_of_the_whole(rng, body, devices):
    bound, operands = bind(op_of(body), rng.normal(size=(6, 4)), rng.normal(size=4))
    plans = {count: plan_for(bound, operands, (count, [0, None]))[0] for count in range(1, 8)}
    assert [count for count, split in plans.items() if split] == devices
    for count in devices:
        actual = run_on_shards(bound, operands, [(count, plans[count])])
        assert_same(actual, bound.interpret(operands))


def test_a_size_of_one_is_broadcast_to_shards_of_one(rng):
    bound, operands = bind(ow.ops.matmul, rng.normal(size=(3, 2, 4)), rng.normal(size=(1, 4, 5)))
    forward, backward, _ = check_with_derivatives(bound, operands, rng)
    assert "0.>0" in forward and "0.0>0+" in backward
    assert spelled(plan_for(bound, operands, (3, [0, None]))[0]) == "0.>0"


@pytest.mark.parametrize("mode", ["mean", "max"])
def test_dense_bags_are_split_and_share_their_table(rng, mode):
    table, ids, weights = rng.normal(size=(5, 2)), rng.integers(0, 5, (3, 4)), rng.random((3, 4))
    call = bind(ow.ops.embedding_bag, table, ids, None, weights, mode=mode, padding_idx=0)
    forward, backward, _ = check_with_derivatives(*call, rng)
    assert ".00>0" in forward and ".000>+0" in backward


def test_a_gradient_that_mixes_samples_is_not_split(rng):
    clipped = ow.parse("""
        import opwright as ow
        from opwright.lang import *

        def unit(x, dy):
            return dy * rsqrt((dy * dy).sum())

        @ow.op(gradient=unit)
        def clipped(x: Tensor) -> Tensor:
            return x * 1
    """).clipped
    bound, (x,) = bind(clipped, rng.normal(size=4))
    assert [*map(spelled, splits_of(bound, [x]))] == ["0>0"]
    assert splits_of(bound.adjoint([0], [0]), [x, x]) == []


def test_what_is_never_split():
    bound, operands = bind(lookup, np.ones((5, 3)), np.zeros(4, int))
    assert splits_of(bound, operands)
    assert splits_of(bound.stashing([0]), [*operands, np.array(64)]) == []
    assert splits_of(bound.adjoint([0], [0], [0]), [*operands, np.ones((4, 3))]) == []
    assert _core.splits_of(bound, [("float64", (5, 3), None), ("int64", (None,), None)]) == []
    with ow.replace_matmul(np.matmul):
        layer(np.ones((4, 3)), np.ones((3, 2)))
        assert splits_of(*bind(layer, np.ones((4, 3)), np.ones((3, 2)))) == []


def test_a_scalar_of_unknown_value_may_not_decide_for_a_shard():
    text = "@ow.op\ndef f(x: Tensor, k: int):\n    assert k <= {}\n    return x * k\n"
    for limit, count in [("9", 1), ("len(x)", 0)]:
        op = ow.parse("import opwright as ow\nfrom opwright.lang import *\n" + text.format(limit)).f
        types = [("float32", (40,), None), ("int64", (), None)]
        assert len(_core.splits_of(bind(op, 0, 0)[0], types)) == count


def test_the_first_operand_that_can_stay_decides():
    call = bind(layer, np.ones((6, 4)), np.ones((4, 8)))

    def plan(*mesh):
        return [*map(spelled, plan_for(*call, *mesh, may_be_uneven=False))]

    assert plan((2, [0, 1])) == ["0.>0"]
    assert plan((2, [1, 1])) == plan((4, [0, 1])) == [".1>1"]
    assert plan((2, [0, None]), (2, [None, 1]), (2, [None, None])) == ["0.>0", ".1>1", None]
    assert plan((2, [0, None]), (2, [0, None])) == ["0.>0", None]


def test_a_check_on_split_data_may_fail_on_one_shard():
    splits = splits_of(*bind(lookup, np.ones((5, 3)), np.zeros(4, int)))
    assert {spelled(split): split.checks_shards for split in splits} == {"1.>1": 0, ".0>0": 1}


@pytest.mark.parametrize("name", quick_every(2, NAMES))
def test_library_ops(rng, name):
    arguments, attributes = call_of(name, rng, 3, 4, 2)
    found = check_with_derivatives(*bind(getattr(ow.ops, name), *arguments, **attributes), rng)
    assert bool(found[0]) == (name not in NEVER_SPLIT)
    assert name in NEVER_SPLIT or len(found[1:]) == 0 or len(found[1]) >= len(found[0])


@pytest.mark.parametrize("place", quick_every(3, example_calls(np.random.default_rng(0)), 2))
def test_examples(rng, place):
    file, name = place.split(".")
    op = runpy.run_path(str(EXAMPLES / f"{file}.py"))[name]
    found = check_with_derivatives(*bind(op, *example_calls(rng)[place]), rng)
    assert len(found) == 3 and all(found)


@pytest.mark.parametrize("name", quick_every(8, USERS))
def test_users_ops(rng, name):
    workload = USERS[name]
    sizes = {key: min(size, 4) for key, size in workload.sizes.items()}
    sizes |= {"N": 3} if "N" in sizes else {}
    sizes |= {"G": workload.attributes["groups"]} if "groups" in workload.attributes else {}
    sizes |= {"H": 7, "W": 8} if name == "neighbourhood_attention" else {}
    problem, _ = replace(workload, sizes=sizes).build()
    keywords = {**problem.numbers, **workload.attributes}
    call = bind(ops.find(workload.op), *problem.inputs.values(), **keywords)
    found = check_with_derivatives(*call, rng)
    assert len(found) == 3 and all(found)


@pytest.mark.parametrize("first", quick_every(10, SEEDS[::20]))
def test_random_programs(first):
    rng, found = np.random.default_rng(first), []
    for seed in range(first, first + 20):
        program = generate(seed)
        for case in cases_of(program):
            if case.name != "small" or case.values not in ("lattice", "stray", "nan"):
                continue
            try:
                call = bind(ow.parse(program.text).f, **arguments_of(program, case))
                # Whether a zero cotangent stops a NaN differs from kernel to kernel.
                if case.values == "nan":
                    check_every_split(*call, rng)
                else:
                    found += check_with_derivatives(*call, rng)
            except ow.CompileError:
                assert program.may_be_refused
            except AssertionError as failure:
                raise AssertionError(f"seed {seed}, {case}:\n{program.text}") from failure
    assert sum(map(bool, found)) >= 5
