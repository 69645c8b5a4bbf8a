"""Programs that bind a few names to arrays, to each other and to views, and store through them."""

from .plain import Writer

TEMPLATE = """import numpy as np

def same(v):
    return v

def scaled(v):
    v *= 0.5
    return v

def first(x, u, v):
    for row in x:
        if row[0] > 1:
            return u
    return v

def f(x, k, n):
    s, y, m = 0.0, np.zeros(x.shape), x * 2
    a, b, c = x[0] * 1, x[1] * 1, x[2] * 1
    pair, kept = ({paired}, 1), [x[0] * 1]
{body}
    return {results}
"""


class _Aliases(Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.names = self.pick("ab", "ab", "abc")
        self.has_list, self.has_pair = self.chance(0.15), self.chance(0.2)

    def name(self):
        return self.pick(*self.names)

    def condition(self):
        return self.pick(f"x[{self.row()}, {self.pick(0, 0, 1, 2)}] > 0", f"{self.name()}[0] > 0.1")

    def fresh(self):
        name, x = self.name(), f"x[{self.row()}]"
        return self.pick(f"{x} * 1", f"{name} * 0.5 + {x}", "np.zeros(3)", f"{name}.copy()")

    def shared(self):
        name, row = self.name(), self.row()
        views = [f"m[{row}]", f"x[{row}]", f"{name}[::-1]", "pair[0]"]
        views += [f"np.asarray({name})", f"{name}.reshape(3, 1).T[0]", f"{name}.ravel()"]
        views += [f"m[:3, {row} % 3]", "m.T[1, 1:]", f"(a, b)[{row} % 2]", f"{name}[[2, 0, 1]]"]
        views += ["max(a, b, key=np.sum)", f"[r for r in m][{row}]", f"+{name}"]
        return self.pick(*views, f"same({name})", f"first(x, {name}, {self.either()})")

    def either(self):
        return self.pick(self.name(), self.fresh())

    def store(self):
        name, x = self.name(), f"x[{self.row()}]"
        parts = [f"{name}[{self.pick(0, 1, 2)}] = {x}[1]", f"{name}[1] += {name}[0]"]
        if self.chance(0.7):
            return self.pick(*parts, f"{name} += {x}", f"{name}[:] = {x}", f"{name} *= 0.5")
        other = self.name()
        return self.pick(
            f"{name}[1:] {self.pick('=', '+=')} {other}[:-1]",
            f"{name}[0], {other}[2] = {other}[2], {name}[0]",
            f"{name}[{other} > 0] = 0.25",
            f"{name} += {other}[::-1]",
            f"for e in {name}: {other}[2] += e * 0.5",
            f"for r in m: r += {name} * 0.5",
            f"for r in (a, b): r[0] += {x}[0]",
            f"lazy = (e for e in {name}); {other}[1] = 3.0; s += sum(lazy)",
            f"s += ({name} + scaled({other})).sum()",
        )

    def simple_statements(self):
        name, other = self.random.sample(self.names, 2)
        row, condition = self.row(), self.condition()
        return {
            f"{name} = {self.fresh()}": 3,
            f"{name} = {other}": 0.9,
            f"{name}, {other} = {other}, {name}": 0.5,
            f"{name} = {self.shared()}": 0.5,
            f"{name} = {self.either()} if {condition} else {self.either()}": 0.7,
            f"if {condition}: {name} = {self.fresh()}": 2,
            self.store(): 3,
            f"m[{row}] += 1": 0.3,
            self.pick(f"s += {name}.sum()", f"y[{row}] = {name}", f"y[{row}] += {name}"): 2,
            f"pair = ({self.either()}, 1)": 0.5 * self.has_pair,
            f"kept.append({name})": 0.6 * self.has_list,
        }


def generate_aliases(seed):
    writer = _Aliases(seed)
    results = ["s", "y", *(name for name in f"{writer.names}m" if writer.chance(0.5))]
    results += ["pair[0]"] * writer.has_pair + ["np.array(kept).sum()"] * writer.has_list
    paired = "a" if writer.has_pair else "x[0] * 3"
    return TEMPLATE.format(paired=paired, body=writer.body(), results=", ".join(results))
