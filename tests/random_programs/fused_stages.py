"""Random stages with the shapes of real layers, which the scheduler fuses, tiles and chunks."""

from .expressions import SUM_BITS, fresh_load, smooth
from .indices import looked_up, open_loops
from .loop_stages import Target
from .program import EXACT_BITS, INEXACT, Array, Real, Scope, spelled, subscript


def _spanning(b, array):
    variables = [b.variable(extent) for extent in array.shape]
    return variables, Real(f"{array.name}[{subscript(variables)}]", array.bits)


def siblings(b):
    """Several reductions of one array, over the same axes or others, in one nest or in several."""
    source, made = b.recent_array(least_rank=2), []
    variables, element = _spanning(b, source)
    kept = b.some(variables, 0, len(variables) - 1)
    for _ in range(b.between(1, 2)):
        with b.closing():
            targets = [Target(b) for _ in range(b.between(1, 3))]
            scope = open_loops(b, Scope(), b.shuffled(variables))
            for target in targets:
                axes = b.some(variables, 0, 4) if b.chance(0.3) else kept
                other, place = fresh_load(b, scope), target.at(axes)
                if element.is_exact and b.chance(0.25):
                    b.emit(f"{place} = {b.choice(['max', 'min'])}({place}, {element} - {other})")
                else:
                    b.emit(f"{place} += {element} * {b.choice([element, other, 1])}")
                made.append(target.finish(axes, 2 * element.bits + SUM_BITS))
    return made


def normalisation(b):
    """Reductions that are broadcast back, as in batch norm and softmax."""
    source, name = b.recent_array(least_rank=2), b.name("z")
    x, rank = source.name, len(source.shape)
    over = f"{spelled(sorted(b.some(range(rank), 1, rank - 1)))}, keepdims=True"
    forms = [
        [f"{x} - {x}.mean({over})", f"{name} * rsqrt(({name} * {name}).mean({over}) + 0.5)"],
        [f"exp(tanh({x}))", f"{name} / {name}.sum({over})"],
    ]
    if source.bits <= EXACT_BITS:
        forms.append([f"exp({x} - {x}.max({over}))", f"{name} / {name}.sum({over})"])
    for step in b.choice(forms):
        b.emit(f"{name} = {step}")
    b.emit(f"{name} = {name} * {b.input('real', source.shape[-1:]).name}")
    return [Array(name, source.shape, INEXACT)]


def sampled_product(b):
    """A product with an operand that is gathered or interpolated, so that its gradient scatters."""
    source = b.recent_array(least_rank=3) if b.chance(0.5) else None
    if source is None or len(source.shape) != 3:
        source = b.input("real", [b.extent() for _ in range(3)])
    at = b.between(0, 2)
    channel, column = b.variable(source.shape[at]), b.variable()
    rows = [b.variable() for _ in range(b.between(1, 2))]
    taps = [b.variable(b.choice(["2", "3", b.extent()])) for _ in range(b.between(0, 1))]
    target, places = Target(b), Scope((*rows, *taps))
    with b.closing():
        scope = open_loops(b, Scope(), b.shuffled([*rows, *taps, channel, column]))
        if b.takes_specials or b.chance(0.5):
            index = [looked_up(b, places, extent) for extent in source.shape]
            index[at] = channel
            sample = Real(f"{source.name}[{subscript(index)}]", source.bits)
        else:
            plane = subscript(channel if axis == at else ":" for axis in range(3))
            row, col = (f"{i} + {fresh_load(b, places, places.loops)}" for i in (rows[0], rows[-1]))
            sample = Real(f"bilinear({source.name}[{plane}], {row}, {col})", source.bits + 4)
        sample = smooth(b, sample) if b.chance(0.2) else sample
        factors = [sample, fresh_load(b, scope, b.shuffled([*taps, channel, column]))]
        factors += [fresh_load(b, places)] if b.chance(0.4) else []
        axes = [*rows, column]
        if b.chance(0.3):
            axes[0] = looked_up(b, Scope(tuple(rows)), b.extent())
        axes = b.shuffled(axes) if b.chance(0.3) else axes
        b.emit(f"{target.at(axes)} += {' * '.join(map(str, factors))}")
    return [target.finish(axes, sum(factor.bits for factor in factors) + SUM_BITS + 2)]


def stencil(b):
    """Pooling and depthwise convolution: padded, strided and dilated windows of one array."""
    source, target = b.recent_array(least_rank=2), Target(b)
    axes, index, taps = [], [], []
    windowed = b.some(range(len(source.shape)), 1, 2)
    for axis, extent in enumerate(source.shape):
        stride = b.choice([1, 1, 2, 3]) if axis in windowed else 1
        axes.append(b.variable(extent if stride == 1 else f"(({extent} + 1) // {stride})"))
        index.append(axes[-1])
        if axis in windowed:
            taps.append(b.variable(b.choice(["2", "3", "3", "5", b.extent()])))
            offset = f"{b.choice([1, 1, 2])} * {taps[-1]} - {b.between(0, 2)}"
            index[-1] = f"{stride} * {axes[-1]} + {offset}"
    with b.closing():
        scope = open_loops(b, Scope(), [*axes, *taps])
        element, place = f"{source.name}.get({spelled(index)}, {b.fill()})", target.at(axes)
        if source.bits <= EXACT_BITS and b.chance(0.3):
            b.emit(f"{place} = max({place}, {element})")
        else:
            weight = fresh_load(b, scope, [*taps, *b.some(axes, 0, 1)])
            b.emit(f"{place} += {element} * {weight}")
    return [target.finish(axes, source.bits + 3 + SUM_BITS)]
