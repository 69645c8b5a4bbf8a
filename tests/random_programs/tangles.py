"""Programs whose statements read and write the same few variables, with no care for what is legal.

The compiler may refuse one. If it takes it, it must compute what CPython does.
"""

from .program import HEADER, Builder, Input, Program

INPUTS = (
    Input("x0", ("A",), "real"),
    Input("x1", ("A", "B"), "real"),
    Input("ids", ("A",), "index", "A"),
    Input("mask", ("A", "B"), "mask"),
)
HELPER = """
def bump(target, i, v):
    if v < 0:
        return v
    target[i] += v
    return 2 * v
"""
PREAMBLE = """
@ow.op
def f(x0: Tensor, x1: Tensor, ids: Tensor, mask: Tensor):
    A, B = x1.shape
    y, z = x0 * 1, zeros((A, B), x0.dtype)
    s, t, k = x0[0], 0.0, 0
    pair, view = [x0[0], x0[-1]], y
"""


def generate_tangle(seed):
    b = Builder(seed)
    for _ in range(b.between(1, 3)):
        _statement(b, (), nesting=0.85)
    b.emit("return y, z, s, x0[k % A] * t, pair[0] - pair[1], view")
    return Program(
        seed=seed,
        text=f"{HEADER}\n{HELPER}{PREAMBLE}" + "\n".join(b.lines) + "\n",
        inputs=INPUTS,
        dimensions=("A", "B"),
        nests=(("A", "B", "A"),),
        takes_specials=False,
        may_be_refused=True,
        dtype="float64",
        has_state=True,
    )


def index(b, loops, extent):
    own = [loop for loop in loops if loop.extent == extent]
    if own and b.chance(0.75):
        return str(b.choice(own))
    forms = ["0", "-1", f"k % {extent}"]
    for i in loops:
        forms += [f"({i} + 1) % {extent}", f"{i} // 2 % {extent}", f"max({i} - 1, 0) % {extent}"]
    forms += [f"{extent} - 1 - {i}" for i in own]
    forms += [f"ids[{i}] % {extent}" for i in loops if i.extent == "A"]
    return b.choice(forms)


def element(b, loops, vector, matrix):
    row = index(b, loops, "A")
    return b.choice([f"{vector}[{row}]", f"{matrix}[{row}, {index(b, loops, 'B')}]"])


def place(b, loops):
    scalars = ["s", "s", "t", f"pair[{b.between(0, 1)}]"]
    return (
        element(b, loops, b.choice(["y", "y", "view"]), "z") if b.chance(0.6) else b.choice(scalars)
    )


def value(b, loops, depth=1):
    given = element(b, loops, "x0", "x1")
    if depth == 0 or b.chance(0.3):
        return place(b, loops) if b.wild(0.9) else given
    left, right = value(b, loops, depth - 1), value(b, loops, depth - 1)
    row = index(b, loops, "A")
    forms = [
        f"({left} + {right})",
        f"({left} - {right})",
        f"{left} * {given}",
        f"max({left}, {right})",
    ]
    forms += [f"({left} if {condition(b, loops)} else {right})"]
    if b.wild():
        forms = [
            "y.sum()",
            f"z[{row}].sum()",
            f"max(z[{row}, c] for c in range(B))",
            f"k * {given}",
        ]
        forms += [f"bump(y, {row}, {given})", f"sorted(pair)[0] * {given}"]
    return b.choice(forms)


def condition(b, loops):
    forms = [f"mask[{index(b, loops, 'A')}, {index(b, loops, 'B')}]", "A > B"]
    forms += [f"{value(b, loops, 0)} > 0.3"] * 2
    forms += [f"{i} {b.choice(['== 0', '% 2 == 1', '< k', '> 1'])}" for i in loops]
    return b.choice(forms)


def update(b, loops):
    target, term, other = place(b, loops), value(b, loops), place(b, loops)
    forms = {
        f"{target} += {term}": 5,
        f"{target} = {term}": 4,
        f"{target} -= {term}": 1,
        f"{target} = {term} + {target}": 1,
        f"{target} = {term} - {target}": 0.3,
        f"{target} = max({target}, {term})": 1,
        f"{target} = min({term}, {target})": 1,
        f"{target} *= {element(b, loops, 'x0', 'x1')}": 1,
        f"{target}, {other} = {other}, {target}": 0.3,
        f"if {term} > {target}: {target} = {term}": 0.5,
        f"k {b.choice(['+=', '='])} {b.choice(['1', *loops])}": 1.5,
    }
    return b.weighted(forms)


def array_update(b, loops, rebinds=True):
    row, column, scalar = index(b, loops, "A"), index(b, loops, "B"), value(b, loops, 0)
    vectors = ["y", "y[::-1]", "view", "x0", f"z[:, {column}]", f"x1[:, {column}]", "z.sum(1)"]
    vector, store = b.choice(vectors), b.choice(["=", "+=", "-="])
    stores = [
        f"y[:] {store} {vector}",
        f"y[1:] {store} {vector}[:-1]",
        f"z[:, {column}] {store} {vector}",
        f"z[{row}] {store} {b.choice(['x1', 'z'])}[{index(b, loops, 'A')}]",
        f"z[{row}] {store} {scalar}",
        f"y += {vector}",
    ]
    bindings = [
        f"y = y + {vector}",
        f"view = {b.choice(['y[::-1]', 'y.copy()', f'z[:, {column}]'])}",
        f"z = zeros((A, B), x0.dtype) + {scalar}",
        f"pair = [pair[1], {scalar}]",
    ]
    return b.choice(stores + bindings * rebinds)


def _block(b, header, loops):
    with b.closing():
        b.open(header)
        for _ in range(b.choice([1, 1, 2, 2, 3])):
            _statement(b, loops, nesting=0.35 * (b.depth < 4))


def _statement(b, loops, nesting):
    if not b.chance(nesting):
        if loops and b.chance(0.05):
            b.emit(f"if {condition(b, loops)}: continue")
        else:
            b.emit((array_update if b.chance(0.2) else update)(b, loops))
    elif b.chance(0.7):
        variable = b.variable(b.choice(["A", "A", "B", "B", "2", "3"]))
        n = variable.extent
        ranges = [f"range({n})"] * 5 + [f"range(1, {n})", f"reversed(range({n}))"]
        ranges += [f"range(min({outer}, {n}))" for outer in loops]
        _block(b, f"for {variable} in {b.choice(ranges)}:", (*loops, variable))
    else:
        _block(b, f"if {condition(b, loops)}:", loops)
        if b.chance(0.5):
            _block(b, "else:", loops)
