"""One nest with several writes, which the scheduler must divide among chunks and tasks together."""

from .indices import open_loops
from .loop_stages import Target
from .program import Scope, subscript


def _place(b, loop, loops):
    """An index within the loop's extent."""
    n, other = loop.extent, b.choice(loops)
    kind = b.weighted({"own": 6, "computed": 3, "index": 1, "skewed": 1})
    if kind == "computed":
        flipped = f"{n} - 1 - {loop}"
        return b.choice([flipped, flipped, f"{loop} // 2", f"({loop} + {other}) % {n}", "0"])
    return loop if kind == "own" else f"{b.input(kind, [other.extent], n).name}[{other}]"


def _consumed(b, array):
    y, last = array.name, array.shape[-1]
    kind = b.choice(["whole", "whole", "map", "shares", "shares", "rows", "columns", "product"])
    if kind == "product":
        columns = b.choice(b.dimensions)
        b.nests.append((*array.shape, columns))
        return f"{y} @ {b.input('real', [last, columns]).name}"
    return {
        "map": f"{y} / (1 + {y} * {y})",
        "shares": f"{y} / (1 + ({y} * {y}).sum(-1, keepdims=True))",
        "rows": f"({y} * {y}).sum(-1)",
        "columns": f"{y}.sum(0)",
    }.get(kind, y)


def several_writes(b):
    """The writes share a value, so that they stay in one nest. Some share their target too."""
    loops = [b.variable(n) for n in (b.shuffled(b.dimensions) * 2)[: b.between(2, 3)]]
    element, weight = (
        f"{b.input('real', [v.extent for v in axes]).name}[{subscript(axes)}]"
        for axes in (loops, b.some(loops, 1, 2))
    )
    is_exact, usual = b.chance(0.5), b.choice([loops, loops[:-1], loops[:-1]])
    targets = {
        Target(b): (
            usual if b.chance(0.7) else b.some(loops),
            b.choice(["max", "min"]) if is_exact and b.chance(0.3) else "+",
        )
        for _ in range(b.choice([1, 2, 2, 3]))
    }
    written = [*targets, *(b.choice(targets) for _ in range(b.between(len(targets) == 1, 1)))]
    with b.closing():
        open_loops(b, Scope(), b.shuffled(loops) if b.chance(0.3) else loops)
        b.emit(f"v = {element if is_exact else f'exp({element})'} * {weight}")
        for target in b.shuffled(written):
            axes, combine = targets[target]
            place = target.at([_place(b, axis, loops) for axis in axes])
            term = b.choice(["v", "v", "v + 1", f"v * {element}", f"v * {weight}"])
            with b.closing():
                if b.chance(0.15):
                    b.open(f"if {b.choice([f'{weight} > 0.2', f'{loops[0]} >= {loops[-1]}'])}:")
                update = f"+= {term}" if combine == "+" else f"= {combine}({place}, {term})"
                b.emit(f"{place} {update}")
    arrays = [target.finish(axes, 0) for target, (axes, _) in targets.items()]
    return ", ".join(_consumed(b, array) for array in arrays), {}
