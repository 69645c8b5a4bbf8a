"""Random stages in array style. An `Array`'s name here is any expression that gives it."""

from .expressions import KINKED, SUM_BITS, arithmetic, exact, smooth
from .program import EXACT_BITS, INEXACT, Array, Real, spelled, subscript


def _real(array):
    return Real(array.name, array.bits)


def _made(b, value, shape):
    b.nests.append(tuple(shape))
    return Array(value.text, tuple(shape), value.bits)


def _axis(b, array):
    """Its position, and a spelling of it, which may be negative."""
    axis = b.between(0, len(array.shape) - 1)
    return axis, axis - len(array.shape) * b.chance(0.3)


def _replaced(shape, axis, *extents):
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def broadcastable(b, shape):
    """An array that broadcasts to `shape`."""
    known = [a for a in b.arrays if a.shape == shape[len(shape) - len(a.shape) :]]
    if known and b.chance(0.6):
        return b.choice(known)
    kept = [extent if b.chance(0.7) else "1" for extent in shape[b.choice([0, 0, 1]) :]]
    return b.input("real", kept)


def _binary(b, array):
    return _made(b, arithmetic(b, _real(array), _real(broadcastable(b, array.shape))), array.shape)


def _smooth(b, array):
    return _made(b, smooth(b, _real(array)), array.shape)


def _kinked(b, array):
    other = exact(lambda: _real(broadcastable(b, array.shape)))
    x = array.name
    forms = [
        *(form.format(x) for form in KINKED),
        f"minimum({x}, {other})",
        f"where({x} > {other}, {x}, {other} * 2)",
        f"where(({x} >= 0) & ({other} != 1), {b.fill()}, {x})",
        f"({x} * ({x} < {other}))",
    ]
    return _made(b, Real(b.choice(forms), max(array.bits, other.bits) + 1), array.shape)


def _reduced(b, array):
    rank, x = len(array.shape), array.name
    axes = sorted(b.some(range(rank), 1, rank))
    kind = b.choice(["sum", "sum", "mean", *(["max", "min"] if array.bits <= EXACT_BITS else [])])
    keepdims = b.chance(0.4)
    reduced = f"{x}.{kind}({spelled(axes)}, keepdims={keepdims})"
    if kind != "sum":  # Over nothing, these are not finite.
        reduced = f"where({' * '.join(array.shape[a] for a in axes)} > 0, {reduced}, 1)"
    bits = {"sum": array.bits + SUM_BITS, "mean": INEXACT}.get(kind, array.bits)
    if keepdims and b.chance(0.7):
        return _made(b, arithmetic(b, _real(array), Real(reduced, bits)), array.shape)
    shape = [
        "1" if a in axes else e for a, e in enumerate(array.shape) if keepdims or a not in axes
    ]
    return _made(b, Real(reduced, bits), shape)


def _transposed(b, array):
    order = b.shuffled(range(len(array.shape)))
    shape = [array.shape[axis] for axis in order]
    return Array(f"{array.name}.transpose({spelled(order)})", tuple(shape), array.bits)


def _sliced(b, array):
    axis, _ = _axis(b, array)
    n = array.shape[axis]
    cuts = {
        "1:": f"max({n} - 1, 0)",
        ":-1": f"max({n} - 1, 0)",
        "::2": f"(({n} + 1) // 2)",
        "1::3": f"(({n} + 1) // 3)",
        "::-1": n,
        "-2:": f"min({n}, 2)",
        f"{n} // 2:": f"({n} - {n} // 2)",
    }
    cut = b.choice(cuts)
    text = f"{array.name}[{subscript([*[':'] * axis, cut])}]"
    return Array(text, _replaced(array.shape, axis, cuts[cut]), array.bits)


def _reshaped(b, array):
    shape = array.shape
    if len(shape) == 1:
        return Array(f"{array.name}[..., None]", (*shape, "1"), array.bits)
    axis = b.between(0, len(shape) - 2)
    first, second = shape[axis : axis + 2]
    middle = b.choice([(f"({first} * {second})",), (second, first)])
    shape = (*shape[:axis], *middle, *shape[axis + 2 :])
    return Array(f"{array.name}.reshape({spelled(shape)})", shape, array.bits)


def _multiplied(b, array):
    rank, extent = len(array.shape), b.extent()
    b.nests.append((*array.shape, extent))
    if b.chance(0.5):
        batch = array.shape[:-2] if b.chance(0.3) else ()
        other = b.input("real", [*batch, array.shape[-1], extent])
        text, shape = f"({array.name} @ {other.name})", (*array.shape[:-1], extent)
    else:
        extents = dict(zip("abcdefgh", array.shape)) | {"z": extent}
        right = [*b.some(list(extents)[:rank]), "z"]
        result = b.some(list(extents), 0, 3)
        other = b.input("real", [extents[letter] for letter in right])
        spec = f"{'abcdefgh'[:rank]},{''.join(right)}->{''.join(result)}"
        text, shape = f'einsum("{spec}", {array.name}, {other.name})', [extents[r] for r in result]
    return _made(b, Real(text, array.bits + 3 + SUM_BITS), shape)


def _ordered(b, array):
    axis, spelling = _axis(b, array)
    x, options = array.name, f"{spelling}, reverse={b.chance(0.5)}"
    other = b.input("real", array.shape).name
    best = f"{x}.{b.choice(['argmax', 'argmin'])}({spelling}, keepdims=True)"
    text, shape = b.choice(
        [
            (f"sort({x}, {options})", array.shape),
            (f"take_along_axis({other}, argsort({x}, {options}), {spelling})", array.shape),
            (f"take_along_axis({other}, {best}, {spelling})", _replaced(array.shape, axis, "1")),
        ]
    )
    return Array(text, shape, array.bits)


def _gathered(b, array):
    axis, _ = _axis(b, array)
    ids = b.input("index", [b.extent()], array.shape[axis])
    text = f"{array.name}[{subscript([*[':'] * axis, ids.name])}]"
    return _made(b, Real(text, array.bits), _replaced(array.shape, axis, *ids.shape))


def _step(b, array):
    steps = [_binary, _binary, _smooth]
    if array.shape:
        steps += [_reduced, _reduced, _transposed, _sliced, _reshaped, _multiplied, _gathered]
    if array.bits <= EXACT_BITS:
        steps += [_kinked, *([_ordered] if array.shape else [])]
    return b.choice(steps)(b, array)


def chain(b):
    array = b.recent_array()
    for _ in range(b.between(1, 3)):
        array = _step(b, array)
        if len(array.name) > 70:
            array = _named(b, array)
    return [_named(b, _binary(b, array))]


def _named(b, array):
    name = b.name("z")
    b.emit(f"{name} = {array.name}")
    return Array(name, array.shape, array.bits)


def slice_stores(b):
    """Padding, overlapping sums and concatenation, from a list of tensors too."""
    array, name = b.recent_array(least_rank=1), b.name("y")
    axis, _ = _axis(b, array)
    n, before = array.shape[axis], [":"] * axis
    shape = _replaced(array.shape, axis, f"(2 * {n} + 1)")
    b.nests.append(shape)
    b.emit(f"{name} = zeros({spelled(shape)}, x0.dtype)")
    for _ in range(b.between(1, 3)):
        cut = b.choice([f":{n}", f"1:{n} + 1", f"{n} + 1:", "1::2", f"{n}:0:-1"])
        value = b.choice([array, broadcastable(b, array.shape)])
        array = Array(array.name, array.shape, max(array.bits, value.bits) + 1)
        b.emit(f"{name}[{subscript([*before, cut])}] {b.choice(['=', '+=', '-='])} {value.name}")
    if b.chance(0.4):
        pieces = b.input("reals", array.shape).name
        with b.closing():
            b.open(f"for number, piece in enumerate({pieces}):")
            b.emit(f"{name}[{subscript([*before, f'number * {n}:(number + 1) * {n}'])}] += piece")
    return [Array(name, shape, array.bits + 1)]
