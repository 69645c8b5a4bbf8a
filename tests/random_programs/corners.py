"""Small programs that each dwell on one place where a rewrite may change the meaning."""

from .expressions import smooth
from .indices import open_loops
from .loop_stages import Target
from .program import Real, Scope, spelled, subscript
from .several_writes import several_writes

MULTIPLIERS = ["1664525", "2654435761", "48271", "-1103515245", "6364136223846793005"]


def _load(b, loops, kind="real"):
    return f"{b.input(kind, [v.extent for v in loops]).name}[{subscript(loops)}]"


def _grouped(b, factors):
    """Their product, in some grouping."""
    if len(factors) == 1:
        return factors[0]
    cut = len(factors) - 1 if b.chance(0.6) else b.between(1, len(factors) - 1)
    return f"({_grouped(b, factors[:cut])} * {_grouped(b, factors[cut:])})"


def _loops(b, count):
    return [b.variable(b.choice(b.dimensions)) for _ in range(count)]


def guarded_product(b):
    """A sum that may have no terms, with a factor that is infinite just then."""
    (i, j, k), target = _loops(b, 3), Target(b)
    left = [f"{i} <= {k}", f"{k} < {i}", f"({i} + {k}) % 3 == 0", _load(b, [i, k], "mask")]
    right = [f"{k} < {j}", f"{j} <= {k} + 1", _load(b, [k, j], "mask"), _load(b, [j], "mask")]
    test = " and ".join(b.some([b.choice(left), b.choice(right)], 1, 2))
    factors = [_load(b, b.shuffled(axes)) for axes in ([i, k], [k, j])]
    factors += [_load(b, axes) for axes in b.some([[k], [i], [j], [i, j]], 0, 2)]
    count = b.name("y")
    b.emit(f"{count} = zeros({spelled([i.extent, j.extent])}, x0.dtype)")
    with b.closing():
        b.open(f"for {subscript([i, j, k])} in grid({i.extent}, {j.extent}, {k.extent}):")
        b.nests.append((i.extent, j.extent, k.extent))
        b.emit(f"{count}[{i}, {j}] += 1 if {test} else 0")
    outer = b.choice(["/ {}", "* rsqrt({})", "* log({})", "* (1 / {})"])
    term = f"{_grouped(b, b.shuffled(factors))} {outer.format(f'{count}[{i}, {j}]')}"
    with b.closing():
        if b.chance(0.7):
            open_loops(b, Scope(), b.shuffled([i, j, k]))
            b.open(f"if {test}:")
            b.emit(f"{target.at([i, j])} += {term}")
        else:
            open_loops(b, Scope(), [i, j])
            b.emit(f"{target.at([i, j])} = sum({term} for {k} in range({k.extent}) if {test})")
    return target.finish([i, j], 0).name, {}


def extreme_factors(b):
    """A product whose every step, as it is written, is in range, though others would not be."""
    loops, target = _loops(b, b.between(3, 4)), Target(b, "0")
    first, last = loops[0], loops[-1]
    axes = [loops[n : n + 2] for n in range(len(loops) - 1)]
    axes += b.some([[loops[1]], [first], [last], [first, last], []], 1, 2)
    factors, so_far = [], 0
    for own in b.shuffled(axes):
        exponent = b.choice(e for e in (-80, -50, -30, 0, 30, 50, 80) if abs(so_far + e) <= 60)
        so_far += exponent
        factors.append(f"exp({_load(b, own)} + {exponent})")
    kept = b.choice([[first, last], [first, last], [first], []])
    with b.closing():
        open_loops(b, Scope(), b.shuffled(loops))
        b.emit(f"{target.at(kept)} += {' * '.join(factors)}")
    return target.finish(kept, 0).name, {"precision": 2e-5}


def _positive_sums(b, term):
    """Terms that go to rows by data, by a quotient or all to one, a few of which get most."""
    (j, row), target = _loops(b, 2), Target(b, "0")
    columns = [b.variable(b.choice(["3", "16", *b.dimensions])) for _ in range(b.choice([0, 0, 1]))]
    ids = f"{b.input('skewed', [j.extent], row.extent).name}[{j}]"
    place = b.choice(
        [ids, ids, ids, f"{j} // 50000 % {row.extent}", f"{j} * {j} % 2 % {row.extent}"]
    )
    with b.closing():
        open_loops(b, Scope(), b.shuffled([j, *columns]))
        if b.chance(0.2):
            b.open(f"if {_load(b, [j], 'mask')}:")
        b.emit(f"{target.at([place, *columns])} += {term.format(_load(b, [j, *columns]))}")
    return target.finish([row, *columns], 0)


def skewed_scatter(b):
    term = b.choice(["0.1 + 0 * {}", "abs({}) + 0.1", "exp({})"])
    return _positive_sums(b, term).name, {"precision": 1e-5}


def large_total(b):
    """A sum of small terms that is added, whole, to a total in which each alone would be lost."""
    sums = _positive_sums(b, "(1 if {} > 0 else 0.5)")
    total = f"({b.input('real', sums.shape).name} * 2 + {2 ** b.between(24, 26)})"
    return " + ".join(b.shuffled([total, sums.name])), {"precision": 2**-22}


def _hashed(b, leaves, depth):
    if depth == 0:
        return b.choice(leaves)
    first, second = (_hashed(b, leaves, b.between(0, depth - 1)) for _ in range(2))
    forms = [f"{first} * {second}", f"{first} * {first}", f"{first} * {b.choice(MULTIPLIERS)}"]
    forms += [f"{first} * seed", f"{first} {b.choice('+-')} {second}", f"{first} + 1013904223"]
    others = [f"{first} << {b.between(20, 62)}", f"{first} ^ {second}", f"{first} ** 3"]
    return f"({b.choice(others if b.chance(0.1) else forms)})"


def wrapping_integers(b):
    """Hashes of loop variables, and what a proof about their order or remainders would fold."""
    loops, target = _loops(b, b.between(1, 2)), Target(b, "0", "int64")
    leaves = [f"({b.choice(loops)} * {b.choice(['seed', *MULTIPLIERS[:3]])})", *map(str, loops)]
    if b.chance(0.3):
        stored = Target(b, "0", "int64")
        with b.closing():
            open_loops(b, Scope(), loops)
            b.emit(f"{stored.at(loops)} = {_hashed(b, leaves, 1)}")
        stored.finish(loops, 0)
        leaves[0] = stored.at(loops)
    with b.closing():
        open_loops(b, Scope(), loops)
        h = _hashed(b, leaves[:1] * 2 + leaves, b.between(1, 3))
        factor = b.choice([5, 7, 25, 1664525])
        forms = [
            f"({h} * {factor * b.between(1, 9)} + {b.between(0, 99)}) % {factor}",
            f"({h} * {factor} + {b.between(0, 4)}) // {factor}",
            f"int({h} * {h} >= 0)",
            f"int({h} + {b.choice(loops)} * 2**61 >= {h})",
            f"{b.choice(['max', 'min'])}({h}, 0)",
            f"abs({h}) % 1000",
            f"{h} % {loops[0].extent}",
        ]
        b.emit(f"{target.at(loops)} = {b.choice(forms)}")
    return target.finish(loops, 0).name, {}


def masked_window(b):
    """Windows whose tests of indices are factors and choices, and vanish away from the edges."""
    axes, target = _loops(b, b.between(1, 2)), Target(b)
    tap, moved = b.variable(str(b.between(2, 7))), b.choice(axes)
    place = f"{moved} + {tap} - {b.between(0, 2)}"
    index = [place if axis is moved else axis for axis in axes]
    source = b.input("real", [axis.extent for axis in axes]).name
    term = f"{source}.get({spelled(index)}) * {_load(b, [tap])}"
    test = b.choice(
        [f"{place} < {moved.extent}", f"{place} >= 0", f"0 <= {place} < {moved.extent}"]
    )
    forms = [f"{term} * ({test})", f"({test}) * ({term})", f"({term} if {test} else 0.5)", term]
    with b.closing():
        open_loops(b, Scope(), [*axes, tap])
        b.emit(f"{target.at(axes)} += {b.choice(forms)}")
    return target.finish(axes, 0).name, {}


def shared_address(b):
    """Stores to an element that stays the same for many iterations of the innermost loop."""
    axes, target, divisor = _loops(b, b.between(1, 2)), Target(b), b.choice([2, 3, 8, 16, 100])
    last = axes[-1]
    ids = b.input("index", [last.extent], last.extent).name
    places = [f"{last} // {divisor}", f"{last} // {b.choice(b.dimensions)}", f"{ids}[{last}]"]
    place = target.at([*axes[:-1], b.choice([*places, f"{ids}[{last} // {divisor}]"])])
    value = b.choice([_load(b, axes), _load(b, axes), _load(b, axes[:-1]), "1"])
    with b.closing():
        open_loops(b, Scope(), axes)
        b.emit(f"{place} {b.choice([f'= {value}', f'+= {value}', f'= max({place}, {value})'])}")
    return target.finish(axes, 0).name, {}


def unread_rows(b):
    """Rows that go through some layers and are then dropped, so that they may hold anything."""
    *b.dimensions, repeats = b.dimensions
    i, column = _loops(b, 2)
    drop = b.choice(["where", "if", "ragged", "empty"])
    kind = "unread if none" if drop == "empty" else "unread"
    value = b.input(kind, [i.extent, column.extent], repeats if drop == "empty" else "1").name
    for _ in range(b.between(1, 3)):
        name, step = b.name("z"), b.choice(["product", "product", "map", "gain", "norm"])
        if step == "product":
            before, column = column, b.variable(b.choice(b.dimensions))
            weights = b.input("real", [before.extent, column.extent]).name
            b.nests.append((i.extent, before.extent, column.extent))
            b.emit(
                f"{name} = tanh(log({value} * {value} + 0.5) @ {weights} / (1 + {before.extent}))"
            )
        elif step == "map":
            b.emit(f"{name} = {smooth(b, Real(value, 8)).text.replace('lgamma', 'exp')}")
        elif step == "gain":
            b.emit(f"{name} = {value} * {b.input('real', [column.extent]).name}")
        else:
            b.emit(f"{name} = {value} * rsqrt(({value} ** 2).sum(1, keepdims=True) + 1)")
        value = name
    b.dimensions = (*b.dimensions, repeats)
    keep = b.input("kept", [i.extent]).name
    if drop == "where":
        return f"where({keep}[:, None], {value}, {b.choice([0, 1])})", {}
    target, axes = Target(b), b.choice([[i, column], [column], []])
    with b.closing():
        b.open(f"for {i}, {column} in grid({i.extent}, {column.extent}):")
        loop = f"for _ in range({repeats if drop == 'empty' else f'2 * {keep}[{i}]'}):"
        b.open(f"if {keep}[{i}]:" if drop == "if" else loop)
        b.nests.append((i.extent, column.extent, repeats if drop == "empty" else "2"))
        b.emit(f"{target.at(axes)} += {value}[{i}, {column}] * {_load(b, [column])}")
    return target.finish(axes, 0).name, {}


CORNERS = {
    make.__name__: make
    for make in (
        guarded_product,
        extreme_factors,
        skewed_scatter,
        large_total,
        wrapping_integers,
        masked_window,
        shared_address,
        unread_rows,
        several_writes,
    )
}
