"""A generated program, and the builder that keeps track of it as it grows."""

import contextlib
import math
import random
from dataclasses import dataclass, field

EXACT_BITS = 20
INEXACT = math.inf

HEADER = "import opwright as ow\nfrom opwright.lang import *"
HELPERS = {
    "dot": "def dot(a, b):\n    return sum(a[i] * b[i] for i in range(a.shape[0]))",
    "blend": "def blend(a, b, t=0.5):\n    return a + (b - a) * t",
    "leaky": "def leaky(v):\n    if v > 0:\n        return v\n    return v * 0.5",
    "add_to": (
        "def add_to(target, source, scale):\n"
        "    for i in range(target.shape[0]):\n"
        "        target[i] += source[i] * scale"
    ),
}


@dataclass(frozen=True)
class Real:
    """A float expression.

    Inputs are small multiples of a half, so short sums of products are exact in any order. Only
    exact values may be compared, rounded or sorted: then every engine sees the same ties.
    """

    text: str
    bits: float
    """An estimate of how many its significand needs."""

    @property
    def is_exact(self):
        return self.bits <= EXACT_BITS

    def __str__(self):
        return self.text


@dataclass(frozen=True)
class Array:
    """An extent is a Python expression in the program's dimensions, safe to use as an operand."""

    name: str
    shape: tuple
    bits: float = 3


@dataclass(frozen=True)
class Input:
    name: str
    shape: tuple
    kind: str
    """real, reals (a list of two), index (below `bound`), splits (rising to `bound`), mask, or,
    with a dtype of its own, any float or any integer. An index may be skewed, so that one value is
    most of it. A float input may be unread (in the rows that the mask of the kind kept drops), or
    unread if none (wholly, if `bound` is zero)."""
    bound: str = "0"


@dataclass(frozen=True)
class Index:
    """An integer expression that lies in [0, extent)."""

    text: str
    extent: str

    def __str__(self):
        return self.text


@dataclass(frozen=True)
class Scope:
    loops: tuple = ()
    reals: tuple = ()

    def inside(self, *loops):
        return Scope((*self.loops, *loops), self.reals)

    def knowing(self, real):
        return Scope(self.loops, (*self.reals, real))


@dataclass(frozen=True)
class Program:
    seed: int
    text: str
    inputs: tuple
    dimensions: tuple
    nests: tuple
    """The extents of each loop nest, from which follows the work at given sizes."""
    takes_specials: bool
    """Whether NaN and inf give defined results: no position is interpolated."""
    scalars: tuple = ()
    """The run-time ints, which are dimensions, and floats."""
    is_smooth: bool = True
    """Whether finite differences measure its gradient."""
    may_be_refused: bool = False
    dtype: str | None = None
    """That of its float inputs, if the seed is not to choose."""
    precision: float | None = None
    """If no terms cancel, the relative error allowed in float32, against the result in float64."""
    has_state: bool = False
    """Whether its loops may be sequential, which the interpreter runs slowly."""
    family: str = ""


@dataclass
class Builder:
    seed: int
    lines: list = field(default_factory=list)
    inputs: list = field(default_factory=list)
    arrays: list = field(default_factory=list)
    """The finished float arrays, which later stages may read."""
    nests: list = field(default_factory=list)
    depth: int = 1
    names: int = 0

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.dimensions = tuple("ABCDE"[: self.random.randint(2, 5)])
        self.takes_specials = self.chance(0.35)
        self.plainness = self.random.choice([0.3, 0.6, 0.9])
        """Plain programs reach the compiler's fast paths, and wild ones its corners."""
        self.input("real", [self.choice(self.dimensions) for _ in range(self.between(1, 3))])

    def chance(self, probability):
        return self.random.random() < probability

    def wild(self, probability=1.0):
        return self.chance(probability * (1 - self.plainness))

    def between(self, low, high):
        return self.random.randint(low, high)

    def choice(self, options):
        return self.random.choice(list(options))

    def weighted(self, weights):
        return self.random.choices(list(weights), list(weights.values()))[0]

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def some(self, items, least=1, most=3):
        """A few of them, usually in their order."""
        count = self.between(min(least, len(items)), min(most, len(items)))
        positions = self.random.sample(range(len(items)), count)
        return [items[i] for i in (positions if self.chance(0.3) else sorted(positions))]

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names - 1}"

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    def open(self, header):
        self.emit(header)
        self.depth += 1

    @contextlib.contextmanager
    def closing(self):
        """Closes the blocks that were opened within."""
        depth = self.depth
        yield
        self.depth = depth

    def input(self, kind, shape, bound="0"):
        prefixes = {"real": "x", "reals": "xs", "index": "ids", "unread if none": "unread"}
        name = self.name(prefixes.get(kind, kind))
        self.inputs.append(Input(name, tuple(shape), kind, bound))
        self.nests.append(tuple(shape))
        if kind == "real":
            self.arrays.append(Array(name, tuple(shape)))
        return Array(name, tuple(shape))

    def recent_array(self, least_rank=0):
        """Later ones are likelier, so that stages form chains."""
        fit = [array for array in self.arrays if len(array.shape) >= least_rank]
        if not fit:
            return self.input("real", [self.extent() for _ in range(least_rank)])
        made = [array for array in fit if not array.name.startswith("x")]
        return made[-1] if made and self.chance(0.6) else self.choice(made + fit)

    def extent(self):
        if self.chance(0.15):
            return str(self.between(1, 5))
        if self.chance(0.3):
            return self.choice(self.recent_array().shape or self.dimensions)
        return self.choice(self.dimensions)

    def variable(self, extent=None):
        return Index(self.name("i"), extent or self.extent())

    def count_work(self, scope):
        self.nests.append(tuple(loop.extent for loop in scope.loops))

    def fill(self):
        return self.choice(["0", "0", "0.0", "1", "-0.5"])


def subscript(parts):
    return ", ".join(map(str, parts)) or "()"


def spelled(parts):
    """As a tuple."""
    return f"({subscript(parts)},)" if parts else "()"
