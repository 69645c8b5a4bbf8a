"""Makes a whole program of a seed."""

import dataclasses
import re

from . import array_stages, fused_stages, loop_stages, naive_stages
from .corners import CORNERS
from .mixed_types import generate_mixed_types
from .program import HEADER, HELPERS, Builder, Input, Program
from .states import generate_state
from .tangles import generate_tangle

STAGES = {
    loop_stages.nest: 6,
    loop_stages.contraction: 5,
    loop_stages.padded_scatter: 1,
    loop_stages.accumulators: 1.5,
    loop_stages.bags: 1.5,
    loop_stages.ranked: 1.5,
    loop_stages.scratch: 1.5,
    loop_stages.revision: 1.5,
    loop_stages.counts: 1,
    array_stages.chain: 5,
    array_stages.slice_stores: 1,
}
LAYERS = {
    loop_stages.contraction: 3,
    fused_stages.siblings: 2,
    fused_stages.normalisation: 2,
    fused_stages.sampled_product: 3,
    fused_stages.stencil: 2,
    array_stages.chain: 1,
}
NAIVE = {
    naive_stages.cut_window: 3,
    naive_stages.grouped: 2,
    naive_stages.corners: 2,
    naive_stages.chosen: 1,
    naive_stages.chained_sums: 2,
    fused_stages.normalisation: 1,
    fused_stages.stencil: 1,
}
KINDS = {"stages": STAGES, "layers": LAYERS, "naive": NAIVE}
FAMILIES = ("stages", "stages", "naive", "stages", "layers", "layers", "tangle", "types")
WHOLE = {"tangle": generate_tangle, "types": generate_mixed_types, "state": generate_state}
LONGEST_BODY = 1500


def family_of(seed):
    return FAMILIES[seed % len(FAMILIES)]


def corner_of(seed):
    return list(CORNERS)[seed % len(CORNERS)]


def generate(seed, family=None):
    """A seed has a program in every family. It has a general family of its own, and a corner."""
    family = family or family_of(seed)
    program = _corner(seed, family) if family in CORNERS else _general(seed, family)
    return dataclasses.replace(program, family=family)


def _corner(seed, family):
    b = Builder(seed)
    b.plainness, b.takes_specials = 0.95, family in ("masked_window", "shared_address")
    # The first input only gives the dtype, and is not to hold the sizes down.
    b.inputs, b.nests = [Input("x0", ("1",), "real")], []
    result, traits = CORNERS[family](b)
    used = " ".join([*b.lines, *(extent for nest in b.nests for extent in nest)])
    b.dimensions = tuple(name for name in b.dimensions if _mentions(used, name))
    program = _assemble(seed, b, [result])
    return dataclasses.replace(program, is_smooth="precision" not in traits, **traits)


def _general(seed, family):
    if family in WHOLE:
        return WHOLE[family](seed)
    for attempt in range(1000):
        b = Builder(seed * 1000 + attempt)
        if family != "stages":
            b.plainness = 0.9
        results = _add_stages(b, KINDS[family])
        if sum(map(len, b.lines)) <= LONGEST_BODY:
            return _assemble(seed, b, results)
    raise AssertionError(f"seed {seed} gives no program that is short enough")


def _add_stages(b, kinds):
    """Returns the results: whatever no later stage reads, and a few of the rest."""
    made = {}
    for _ in range(b.choice([1, 1, 2, 2, 3, 4])):
        arrays = b.weighted(kinds)(b)
        b.arrays += [array for array in arrays if array.bits is not None]
        made |= {array.name: len(b.lines) for array in arrays}
    return [
        name
        for name, end in made.items()
        if not _mentions("\n".join(b.lines[end:]), name) or b.chance(0.2)
    ]


def _mentions(text, name):
    return re.search(rf"\b{re.escape(name)}\b", text) is not None


def _assemble(seed, b, results):
    body = "\n".join([*b.lines, f"    return {', '.join(results)}"])
    inputs = tuple(i for i in b.inputs if _mentions(body, i.name))
    tensors = [i for i in inputs if i.kind != "reals"]
    scalars, preamble = [name for name in ("alpha", "seed") if _mentions(body, name)], []
    for dimension in b.dimensions:
        sizes = [
            f"{i.name}.shape[{axis}]"
            for i in tensors
            for axis, extent in enumerate(i.shape)
            if extent == dimension
        ]
        if sizes and _mentions(body, dimension):
            preamble.append(f"    {dimension} = {sizes[0]}")
            if sizes[1:] and b.chance(0.5):
                preamble.append(f"    assert {' == '.join(sizes)}")
        elif _mentions(body, dimension):
            scalars.append(dimension)
    parameters = [f"{i.name}: {'list[Tensor]' if i.kind == 'reals' else 'Tensor'}" for i in inputs]
    parameters += [f"{name}: {'float' if name == 'alpha' else 'int'}" for name in scalars]
    function = "\n".join(["@ow.op", f"def f({', '.join(parameters)}):", *preamble, body])
    helpers = [text for name, text in HELPERS.items() if _mentions(body, name)]
    return Program(
        seed=seed,
        text="\n\n".join([HEADER, *helpers, function]) + "\n",
        inputs=inputs,
        dimensions=b.dimensions,
        scalars=tuple(scalars),
        nests=tuple(sorted(set(b.nests))),
        takes_specials=b.takes_specials,
        is_smooth=not _mentions(body, "stop_gradient"),
    )
