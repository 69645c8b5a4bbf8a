"""Programs about what names are bound to, in loops and under conditions. Python itself says what
they give. The compiler may refuse one, but not give anything else."""

import random

import numpy as np

import opwright as ow
from opwright import _testing


class Writer:
    """The control flow of `f(x, k, n)`, whose `x` has 4 rows of 3, and `k` and `n` are counts."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.loops, self.depth = [], [], 1

    def condition(self):
        raise NotImplementedError

    def simple_statements(self):
        """Some, each with its weight."""
        raise NotImplementedError

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def row(self):
        return self.pick(*self.loops, *self.loops, "0", "1")

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def block(self, header, most, first=None):
        self.emit(header)
        self.depth += 1
        if first:
            self.emit(first)
        for _ in range(self.random.randint(1, most)):
            self.statement()
        self.depth -= 1

    def loop(self):
        i = f"i{len(self.lines)}"
        count = self.pick("len(x)", "len(x)", "len(x)", "k[0]", "k[1]", "n", "2")
        self.loops.append(i)
        if self.chance(0.9):
            self.block(f"for {i} in range({count}):", 4)
        else:
            self.emit(f"{i} = -1")
            self.block(f"while {i} + 1 < {count}:", 4, f"{i} += 1")
        self.loops.pop()
        if self.chance(0.05):
            self.block("else:", 1)

    def statement(self):
        weights = self.simple_statements()
        plain = self.random.choices(list(weights), weights.values())[0]
        jump = self.pick("break", "continue", f"{plain}; break", f"{plain}; continue")
        can_jump = bool(self.loops) and not plain.startswith(("if ", "for "))
        kinds = {
            plain: 12,
            f"if {self.condition()}: {jump}": 0.6 * can_jump,
            "if": 3 * (self.depth < 4),
            "for": 2 * (self.depth < 3),
        }
        (line,) = self.random.choices(list(kinds), kinds.values())
        if line == "for":
            self.loop()
        elif line == "if":
            self.block(f"if {self.condition()}:", 2)
            if self.chance(0.3):
                self.block("else:", 2)
        else:
            self.emit(line)

    def body(self):
        self.pick(self.loop, self.loop, self.statement)()
        for _ in range(self.random.randint(0, 3)):
            self.statement()
        return "\n".join(self.lines)


def compiles_rightly(text, seed):
    """False if it is refused. A wrong result fails, and so does a store to an input."""
    plain = {}
    exec(text, plain)
    op = ow.parse("import opwright as ow\n" + text.replace("def f(", "@ow.op\ndef f(")).f
    rng = np.random.default_rng(seed)
    for _ in range(8):
        x, k, n = rng.standard_normal((4, 3)), rng.integers(0, 4, 2), int(rng.choice([0, 3]))
        x.flags.writeable = False
        try:
            results = _testing.call(_testing.Engine.INTERPRETER, op, x, k, n)
        except ow.CompileError:
            return False
        try:
            expected = plain["f"](x, k, n)
        except ValueError:
            if n > 0 and k.all():
                raise
            continue  # A loop that never runs leaves a copy of an input.
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-12, err_msg=f"seed {seed}\n{text}")
    return True
