"""Programs whose loops carry state: a tangle's statements, in loops that may end early, on each of
several independent rows."""

from .program import HEADER, Builder, Input, Program
from .tangles import HELPER, array_update, condition, element, index, place, update, value

INPUTS = (
    Input("xs0", ("C", "A"), "real"),
    Input("xs1", ("C", "A", "B"), "real"),
    Input("w", ("B", "B"), "real"),
    Input("ids", ("A",), "index", "A"),
    Input("mask", ("A", "B"), "mask"),
    Input("splits", ("C + 1",), "splits", "A"),
)
PREAMBLE = """
def search(v, start):
    for j in range(start, len(v)):
        if v[j] > 0.3:
            return v[j] * 0.5
    return v[0]

@ow.op
def f(xs0: Tensor, xs1: Tensor, w: Tensor, ids: Tensor, mask: Tensor, splits: Tensor):
    C, A, B = xs1.shape
    ys, zs, hs = xs0 * 1, zeros_like(xs1), zeros((C, B), w.dtype)
    out, total = zeros((C, 3), w.dtype), 0.0
"""
ROW = (
    "x0, x1, y, z = xs0[r], xs1[r], ys[r], zs[r]",
    "s, t, k, h = x0[0], 0.0, 0, x1[0] * 0.5",
    "pair, view = [x0[0], x0[-1]], y",
)
END_OF_ROW = (
    "out[r, 0], out[r, 1], out[r, 2] = s, x0[k % A] * t, pair[0] - pair[1]",
    "hs[r] = h",
)


def generate_state(seed):
    b = Builder(seed)
    with b.closing():
        b.open("for r in range(C):" if b.chance(0.7) else "for r in [C - 1]:")
        for line in ROW:
            b.emit(line)
        for _ in range(b.choice([1, 1, 2])):
            _loop(b, ())
        for line in END_OF_ROW:
            b.emit(line)
    b.emit("return ys, zs, hs, out, w[0, 0] * total")
    return Program(
        seed=seed,
        text=f"{HEADER}\n{HELPER}{PREAMBLE}" + "\n".join(b.lines) + "\n",
        inputs=INPUTS,
        dimensions=("A", "B", "C"),
        nests=(("A", "B", "A", "C"),),
        takes_specials=False,
        dtype="float64",
        has_state=True,
    )


def _recurrence(b, loops):
    row, column = index(b, loops, "A"), index(b, loops, "B")
    given, scalar = element(b, loops, "x0", "x1"), b.choice(["s", "t"])
    lagged = [f"y[{i}] = 0.5 * y.get(({i} - {b.between(1, 3)},)) + {given}" for i in loops]
    forms = [
        f"{scalar} = 0.5 * {scalar} + {given}",
        f"{scalar} = tanh({scalar} * {given} + {value(b, loops, 0)})",
        f"s, t = t, 0.5 * (s - t) + {given}",
        f"{place(b, loops)} = sin({value(b, loops)})",
        f"y[{row}] = {scalar}",
        f"h = 0.5 * h + x1[{row}] * {value(b, loops, 0)}",
        f"h = tanh(0.25 * (h @ w) + x1[{row}])",
        f"h[{column}] = 0.5 * h[{index(b, loops, 'B')}] + {given}",
        f"z[{row}] = h",
        f"z[{row}, {column}] = max(z[{index(b, loops, 'A')}, {column}], h[{column}]) + {given}",
        f"{scalar} = cos({scalar}) + (h * x1[{row}]).sum()",
        f"total += {value(b, loops, 0)} * {given}",
        "k = ids[k % A]",
        f"k = ids[k] if 0 <= k < A and {condition(b, loops)} else k + 1",
        f"{scalar} = search(y, {row}) - 0.5 * {scalar}",
        f"{scalar} += y[ids[k % A]] * {given}",
        f"if {given} > {scalar}: {scalar}, k = {given}, {b.choice([*loops, 1])}",
    ]
    return b.choice(forms + [line for line, i in zip(lagged, loops) if i.extent == "A"])


def _statement(b, loops):
    kinds = {"recurrence": 6, "update": 2, "array": 0.6, "break": 0.8, "continue": 0.3}
    kinds |= {"loop": 1.5 * (len(loops) < 2), "if": 0.7 * (b.depth < 5)}
    kind = b.weighted(kinds)
    if kind == "loop":
        _loop(b, loops)
    elif kind == "if":
        _block(b, f"if {condition(b, loops)}:", loops)
    elif kind in ("break", "continue"):
        b.emit(f"if {condition(b, loops)}: {kind}")
    elif kind == "array":
        b.emit(array_update(b, loops, rebinds=False))
    else:
        b.emit((_recurrence if kind == "recurrence" else update)(b, loops))


def _block(b, header, loops, first=None):
    with b.closing():
        b.open(header)
        if first:
            b.emit(first)
        for _ in range(b.choice([1, 2, 2, 3])):
            _statement(b, loops)


def _loop(b, loops):
    i = b.variable(b.choice(["A", "A", "A", "B"]))
    n = i.extent
    if b.chance(0.2):
        b.emit(f"{i} = -1")
        test = f"{i} < {n} - 1" + (f" and abs({place(b, loops)}) < 1.9" if b.chance(0.6) else "")
        _block(b, f"while {test}:", (*loops, i), first=f"{i} += 1")
    else:
        ranges = [f"range({n})"] * 5 + [f"range(1, {n})", f"range({n} - 1, -1, -1)"]
        ranges += [f"range(0, {n}, 2)", *(f"range(min({outer}, {n}))" for outer in loops)]
        ranges += ["range(splits[r], splits[r + 1])"] * 2 * (n == "A")
        _block(b, f"for {i} in {b.choice(ranges)}:", (*loops, i))
    if b.chance(0.08):
        b.emit(f"else: {_recurrence(b, loops).removeprefix('if ').split(': ')[-1]}")
