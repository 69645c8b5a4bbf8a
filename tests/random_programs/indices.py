"""Random loops, and indices made of their variables."""

from .program import Index, subscript


def loop_over(b, scope, variable):
    """An iterable whose items lie in the variable's extent."""
    extent = variable.extent
    if not b.wild(0.6):
        return f"range({extent})"
    kind = b.choice(["start", "stop", "step", "reversed", "down", *["outer", "data"] * 3])
    if kind == "outer" and scope.loops:
        outer = b.choice(scope.loops)
        return b.choice(
            [
                f"range({outer}, {extent})",
                f"range(min({outer} + 1, {extent}))",
                f"range(max({outer} - 1, 0), min({outer} + 2, {extent}))",
            ]
        )
    if kind == "data" and scope.loops:
        return ragged_range(b, b.choice(scope.loops), extent)
    return {
        "start": f"range({b.between(1, 2)}, {extent})",
        "stop": f"range({extent} - 1)",
        "step": f"range({b.between(0, 1)}, {extent}, {b.between(2, 3)})",
        "down": f"range({extent} - 1, -1, -{b.between(1, 2)})",
    }.get(kind, f"reversed(range({extent}))")


def ragged_range(b, outer, extent):
    if b.chance(0.6):
        splits = b.input("splits", [f"({outer.extent} + 1)"], extent).name
        return f"range({splits}[{outer}], {splits}[{outer} + 1])"
    bounds = [b.input("index", [outer.extent], f"({extent} + 1)") for _ in range(b.between(1, 2))]
    return f"range({', '.join(f'{bound.name}[{outer}]' for bound in bounds)})"


def open_loops(b, scope, variables):
    """Opens them in the order given, as one grid or as nested loops."""
    if len(variables) > 1 and not b.wild():
        b.open(f"for {subscript(variables)} in grid({subscript(v.extent for v in variables)}):")
        scope = scope.inside(*variables)
    else:
        for variable in variables:
            b.open(f"for {variable} in {loop_over(b, scope, variable)}:")
            scope = scope.inside(variable)
    b.count_work(scope)
    return scope


def looked_up(b, scope, extent):
    loops = b.some(scope.loops, most=2)
    ids = b.input("index", [loop.extent for loop in loops], extent)
    return Index(f"{ids.name}[{subscript(loops)}]", extent)


def window(b, position, tap):
    stride, dilation = b.choice([1, 1, 2, 3]), b.choice([1, 1, 1, 2])
    reach = f"{stride} * ({position.extent} - 1) + {dilation} * ({tap.extent} - 1) + 1"
    return Index(f"({_scaled(stride, position)} + {_scaled(dilation, tap)})", f"max({reach}, 0)")


def _scaled(factor, index):
    return str(index) if factor == 1 else f"{factor} * {index}"


def axis_from(b, scope, loop):
    """An index that is mostly about `loop`, with the extent that an array needs for it."""
    if not b.wild(0.7):
        return loop
    other, k, extent = b.choice(scope.loops), b.between(2, 4), loop.extent
    kind = b.choice(["window", "look up", "simple", "simple", "simple"])
    if kind == "window":
        return window(b, loop, other)
    if kind == "look up":
        return looked_up(b, scope, b.extent())
    target = b.choice(b.dimensions)
    return b.choice(
        [
            Index(f"({loop} + {k - 1})", f"({extent} + {k})"),
            Index(f"({k} * {loop} + {b.between(0, k - 1)})", f"({k} * {extent})"),
            Index(f"({loop} // {k})", f"(({extent} + {k - 1}) // {k})"),
            Index(f"({loop} % {k})", str(k)),
            Index(f"({extent} - 1 - {loop})", extent),
            Index(f"({loop} * {other.extent} + {other})", f"({extent} * {other.extent})"),
            Index(f"({loop} - {other} + {other.extent})", f"({extent} + {other.extent})"),
            Index(f"({loop} * {target} // {extent})", target),
        ]
    )


def affine(b, scope):
    """An integer of any sign and size."""
    if not scope.loops:
        return str(b.between(0, 2))
    terms = [_scaled(b.choice([1, 1, 1, 2, -1, 3]), loop) for loop in b.some(scope.loops, most=2)]
    return f"({' + '.join(terms)} + {b.between(-2, 2)})"


def index_within(b, scope, extent):
    """In range unless the extent is zero, or, seldom, to see that every engine raises."""
    matching = [loop for loop in scope.loops if loop.extent == extent]
    if matching and not b.wild(0.3):
        return str(b.choice(matching))
    if not scope.loops or b.chance(0.08):
        return b.choice(["0", "-1", f"{extent} - 1", f"{extent} // 2"])
    if b.chance(0.01):
        return affine(b, scope)
    if b.chance(0.3):
        return str(looked_up(b, scope, extent))
    loop, position = b.choice(scope.loops), affine(b, scope)
    return b.choice(
        [
            f"{position} % {extent}",
            f"{position} // {b.between(2, 3)} % {extent}",
            f"min({loop}, {extent} - 1)",
            f"clamp({position}, 0, {extent} - 1)",
            f"{loop} * {extent} // {loop.extent}",
            f"min(abs({position}), {extent} - 1)",
        ]
    )


def integer(b, scope):
    """A small integer value."""
    if scope.loops and b.chance(0.4):
        operand = str(looked_up(b, scope, str(b.between(2, 9))))
    else:
        operand = affine(b, scope)
    forms = ["{} % 3", "{} // -2 % 4", "{} % -3", "({} & 5)", "(({} ^ 6) & 7)", "({} >> 1 & 3)"]
    return f"({b.choice([*forms, '(({} << 2 | 1) % 7)', '(~{} & 3)']).format(operand)})"
