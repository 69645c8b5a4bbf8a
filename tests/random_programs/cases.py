"""Sizes and arguments for a program."""

import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from .guard_pages import guarded
from .mixed_types import FLOATS, INTEGERS

SLOW_WORK, LARGE_WORK = 600, 300_000
"""The most iterations of a nest, for the reference and for the interpreter."""


@dataclass(frozen=True)
class Case:
    name: str
    sizes: dict
    values: str = "lattice"
    """lattice (with many ties), smooth (float64, with none), rough (which rounds, so that only the
    bits on several threads are compared), nan, inf, poisoned (those, where they are never read), or
    stray (a bad index)."""


def cases_of(program):
    """Each new class of sizes costs compilations, so most share the class of general sizes."""
    rng = random.Random(program.seed)
    small = _sizes(program, rng, [2, 3, 4, 5, 6, 7], SLOW_WORK)
    edge = _sizes(program, rng, [0, 0, 1, 1, 1, 2, 3, 17], SLOW_WORK)
    most_work = LARGE_WORK // 20 if program.has_state else LARGE_WORK
    tails = _sizes(program, rng, [3, *range(9, 36), 47, 65], max(most_work // 15, 4000))
    cases = [Case("small", small), Case("edge", edge)]
    cases += [Case("smooth", small, "smooth")] if program.is_smooth else []
    large = _large_sizes(program, rng, tails, most_work)
    cases += [Case("tails", tails), Case("large", large)]
    if program.precision is not None:
        return cases
    if program.is_smooth:
        cases.append(Case("large", _large_sizes(program, rng, large, 4 * most_work), "rough"))
    cases += [Case("relaid", tails)] if program.seed % 5 == 1 else []
    for given in program.inputs:
        if given.kind.startswith("unread"):
            none = {given.bound: 0} if given.kind == "unread if none" else {}
            cases += [
                Case("small", small | none, "poisoned"),
                Case("tails", tails | none, "poisoned"),
            ]
    if program.takes_specials:
        cases += [
            Case("small", small, "nan"),
            Case("small", small, "inf"),
            Case("tails", tails, "nan"),
        ]
    if any(i.kind in ("index", "splits") for i in program.inputs):
        cases += [Case("small", small, "stray"), Case("tails", tails, "stray")]
    return cases


def extents(shape, sizes):
    return tuple(max(eval(extent, dict(sizes)), 0) for extent in shape)


def work(program, sizes):
    return max(math.prod(max(n, 1) for n in extents(nest, sizes)) for nest in program.nests)


def _sizes(program, rng, choices, most_work):
    sizes = {dimension: rng.choice(choices) for dimension in program.dimensions}
    while work(program, sizes) > most_work and max(sizes.values()) > 1:
        dimension = rng.choice([name for name, size in sizes.items() if size > 1])
        sizes[dimension] = sizes[dimension] * 2 // 3
    return sizes


def _large_sizes(program, rng, start, most_work):
    """Grows some dimensions far more than others, since a schedule depends on which is long."""
    sizes = dict(start)
    appetites = [rng.choice([0.05, 1, 1, 4]) for _ in sizes]
    for dimension in rng.choices(program.dimensions, appetites, k=40):
        grown = {**sizes, dimension: sizes[dimension] * 3 // 2 + rng.randint(0, 1)}
        if work(program, grown) <= most_work:
            sizes = grown
    return sizes


def arguments_of(program, case):
    """By name. An input's values do not depend on which other inputs there are."""
    arguments = {}
    main = random.Random(program.seed).choices(
        [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, None], [12, 4, 1, 1, 1]
    )[0]
    for given in program.inputs:
        habits = random.Random(f"{program.seed} {given.name}")
        rng = np.random.default_rng(habits.getrandbits(32))
        dtype = program.dtype or main or habits.choice([np.float32, np.float64, np.float16])
        dtype = dtype if program.precision is None else np.float32
        if given.kind.startswith("any"):
            dtype = np.dtype(habits.choice(FLOATS if given.kind == "any float" else INTEGERS))
        array = _elements(given, case, rng, dtype, habits.choice([np.int32, np.int64]))
        layouts = [*["dense"] * 12, *["permuted"] * 4, "sliced", "reversed", *["broadcast"] * 2]
        layout = habits.choice(layouts[11:] if case.name == "relaid" else layouts)
        # Copies of an element would tie under finite differences, or spread what is unread.
        if layout == "broadcast" and (case.values == "smooth" or given.kind in ("kept", "unread")):
            layout = "dense"
        arguments[given.name] = _laid_out(array, layout, habits, at_start=program.seed % 4 == 0)
        if given.kind == "reals":
            arguments[given.name] = [array, _elements(given, case, rng, dtype, None)]
    seed = random.Random(f"{program.seed} {case.name}").choice([3, 123456789, -(2**31) + 1, 2**40])
    scalars = {"alpha": -1.5, "seed": seed, **case.sizes}
    return arguments | {name: scalars[name] for name in program.scalars}


def lattice(rng, shape, dtype):
    return np.asarray(rng.integers(-4, 5, shape) / 2).astype(dtype)


def _kept(rows):
    return np.random.default_rng(rows).random(rows) < 0.6


def _elements(given, case, rng, dtype, integer_type):
    shape, (bound,) = extents(given.shape, case.sizes), extents([given.bound], case.sizes)
    if given.kind == "mask":
        return np.asarray(rng.random(shape) < 0.6)
    if given.kind == "kept":
        return _kept(*shape)
    if given.kind == "skewed":
        array = rng.integers(0, max(bound, 1), shape)
        return np.where(rng.random(shape) < 0.9, array[:1], array).astype(integer_type)
    if given.kind == "any integer":
        return rng.choice([-128, -3, -2, -1, 0, 1, 2, 3, 5, 127], shape).astype(dtype)
    if given.kind in ("index", "splits"):
        array = np.asarray(rng.integers(0, max(bound + (given.kind == "splits"), 1), shape))
        if rng.random() < 0.2:
            array = np.asarray(array // 8)  # Most of them collide.
        if given.kind == "splits":
            array.sort()
        if case.values == "stray" and array.size and rng.random() < 0.6:
            array.flat[rng.integers(array.size)] = rng.choice([-1, bound + 1, bound + 40])
        return array.astype(integer_type)
    if case.values == "smooth":
        return np.asarray(rng.normal(size=shape))
    if case.values == "rough":
        return np.asarray(rng.normal(size=shape)).astype(dtype)
    array = lattice(rng, shape, dtype)
    if case.values == "poisoned" and given.kind.startswith("unread"):
        rows = ~_kept(shape[0]) if given.kind == "unread" else np.full(shape[0], bound == 0)
        array[rows] = rng.choice([np.nan, np.inf, -np.inf, 0], array[rows].shape)
    if case.values in ("nan", "inf") and array.size and rng.random() < 0.6:
        special = [np.nan] if case.values == "nan" else [np.inf, -np.inf]
        array.flat[rng.integers(array.size)] = rng.choice(special)
    return array


def _laid_out(array, layout, habits, at_start):
    """The layouts that a kernel reads in place are beside a guard page."""
    if array.ndim == 0 or layout == "dense":
        return guarded(array, at_start)
    if layout == "permuted":
        order = habits.sample(range(array.ndim), array.ndim)
        return guarded(array.transpose(order), at_start).transpose(np.argsort(order))
    if layout == "broadcast":
        axis = habits.randrange(array.ndim)
        first = array[(slice(None),) * axis + (slice(1),)]
        return np.broadcast_to(guarded(first, at_start), array.shape)
    if layout == "sliced":
        return np.repeat(array, 2, -1)[..., ::2]
    return np.flip(np.flip(array).copy())
