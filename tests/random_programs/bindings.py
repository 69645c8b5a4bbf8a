"""Programs that bind and change the values that are not arrays."""

from dataclasses import dataclass

from .plain import Writer

TEMPLATE = """import numpy as np

def bump(items, v):
    if v < 0:
        return v
    items[0] += v
    return 2 * v

def find(x, v, otherwise):
    for i in range(len(x)):
        for j in range(3):
            if x[i, j] > v + 1:
                return x[i, j], i
            if x[i, j] < -1:
                break
    return otherwise

def f(x, k, n):
    s, y = 0.0, np.zeros(len(x))
{starts}
{body}
    return {results}
"""


@dataclass(frozen=True)
class Kind:
    """In each text, {v} is a number, {i} an index and {c} a condition."""

    start: str
    changes: tuple
    reads: tuple


KINDS = (
    Kind(
        "p, q = 0.5, x[0, 0]",
        ("p = {v}", "p += {v}", "p, q = q, p", "p = q = {v}", "q = max(q, {v})", "q *= {v}"),
        ("p", "q"),
    ),
    Kind("j = 0", ("j = {i}", "j += 1", "j = -j"), ("j", "x[j % 4, 0]")),
    Kind(
        "on = False",
        ("on = True", "on = {c}", "on = not on", "on |= {c}", "on = on and {c}"),
        ("(1.0 if on else 2.0)",),
    ),
    Kind(
        "best = (0.0, -1)",
        (
            "best = find(x, {v}, best)",
            "best = ({v}, {i})",
            "best = ({v}, 2) if {c} else best",
            "best = best[0] + {v}, best[1]",
        ),
        ("best[0]", "best[1]"),
    ),
    Kind(
        "deep = (0.0, [1.0, 2.0])",
        ("deep = ({v}, deep[1])", "deep[1][0] += {v}", "deep = ({v}, [{v}, {v}])"),
        ("deep[0]", "deep[1][0]", "deep[1][1]"),
    ),
    Kind(
        "u = v = [0.0, 1.0]; w = [2.0, 3.0]",
        (
            *("u = [{v}, {v}]", "u = w", "u, w = w, u", "v = list(u)", "u = u[::-1]"),
            *("u[0] = {v}", "u[1] += {v}", "w[0] += {v}", "v[{i} % 2] = {v}", "s += bump(u, {v})"),
        ),
        ("u[0]", "v[0]", "w[0]", "u[1]", "sum(v)"),
    ),
    Kind(
        "grown = same = [1.0]",
        ("grown.append({v})", "grown.extend([{v}])", "grown = same", "grown = [{v}]"),
        ("grown[-1]", "len(grown)", "sum(grown)", "len(same)"),
    ),
    Kind("found = None", ("found = {v}", "found = None"), ("(0.0 if found is None else found)",)),
    Kind("mode = 'a'", ("mode = 'a'", "mode = 'b'"), ("(1.0 if mode == 'a' else 2.0)",)),
    Kind("g = np.sin", ("g = np.cos", "g = lambda z, d={v}: z + d"), ("g(0.5)",)),
    Kind("span = range(2)", ("span = range({i})", "span = range(1, 3)"), ("len(span)",)),
    Kind(
        "late = 1.0; h = lambda: late",
        ("late = {v}", "late += {v}", "late = h() * 0.5"),
        ("h()", "late"),
    ),
    Kind(
        "cell = np.zeros(1); add = lambda z: np.add.at(cell, 0, z)",
        ("add({v})", "cell = cell * 0.5", "cell[0] = {v}"),
        ("cell[0]",),
    ),
    Kind(
        "t = 0",
        ("for t in range({i}): s += t", "for t in range(n): t += 1", "t = {i}", "for t in k: pass"),
        ("t",),
    ),
    Kind(
        "rows = [[0.0, 1.0]] * 2",
        ("rows[0][0] += {v}", "rows[1] = [{v}, {v}]", "rows[{i} % 2][1] = {v}", "rows.reverse()"),
        ("rows[0][0]", "rows[1][0]", "rows[1][1]"),
    ),
    Kind(
        "stack = [0.5]",
        ("stack.append({v})", "if len(stack) > 1: s += stack.pop()", "stack[-1] += {v}"),
        ("stack[-1]", "stack[0]", "len(stack)", "max(stack)"),
    ),
    Kind(
        "z = x[0, 0] * np.ones(()); z2 = z",
        ("z += {v}", "z = z + {v}", "z2 = z", "z2 *= 0.5"),
        ("z", "z2"),
    ),
    Kind("last = -1", ("if {c}: last = {i}", "y[0] += sum(last for last in range(n))"), ("last",)),
)


class _Bindings(Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.kinds = self.random.sample(KINDS, self.pick(1, 1, 2))

    def read(self):
        return self.pick(*self.pick(*self.kinds).reads)

    def element(self):
        return f"x[{self.row()}, {self.pick(0, 1, 2)}]"

    def value(self):
        element = self.element()
        return self.pick(element, element, f"({self.read()} * 0.5 + {element})")

    def condition(self):
        return f"{self.value()} > {self.pick(0, 0, self.read())}"

    def simple_statements(self):
        change = self.pick(*self.pick(*self.kinds).changes)
        return {
            change.format(v=self.value(), i=self.row(), c=self.condition()): 6,
            self.pick(f"s += {self.read()}", f"y[{self.row()}] = {self.read()}"): 2,
            f"if {self.condition()}: return {self.results()}": 0.2,
        }

    def results(self):
        return f"s, y, {self.read()} * 1.0, {self.read()} * 1.0"


def generate_bindings(seed):
    writer = _Bindings(seed)
    starts = "\n".join(f"    {kind.start}" for kind in writer.kinds)
    return TEMPLATE.format(starts=starts, body=writer.body(), results=writer.results())
