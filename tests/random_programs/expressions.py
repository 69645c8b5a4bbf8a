"""Random scalar expressions."""

from .indices import affine, axis_from, index_within, integer, loop_over
from .program import INEXACT, Real, spelled, subscript

SMOOTH = [
    "tanh({})",
    "sigmoid({})",
    "erf({} * 0.5)",
    "exp(tanh({}))",
    "expm1(sigmoid({}))",
    "sqrt({} ** 2 + 1)",
    "rsqrt({} ** 2 + 0.5)",
    "log({} ** 2 + 1.5)",
    "log1p({} ** 2)",
    "(1 / ({} ** 2 + 1))",
    "({} / 3)",
    "(sigmoid({}) + 0.5) ** 1.5",
    "lgamma(sigmoid({}) + 1)",
]
KINKED = ["abs({})", "floor({})", "ceil({})", "maximum({}, 0)", "clamp({}, -1, 1.5)", "(-{})"]
SUM_BITS = 5


def smooth(b, operand):
    forms = [*SMOOTH, "sin({})", "cos({})"] if operand.bits < 8 else SMOOTH
    return Real(f"({b.choice(forms).format(operand)})", INEXACT)


def arithmetic(b, left, right):
    operator = b.choice("+-**")
    bits = left.bits + right.bits if operator == "*" else max(left.bits, right.bits) + 1
    return Real(f"({left} {operator} {right})", bits)


def exact(make):
    """Asks `make` until it gives an exact expression."""
    while not (candidate := make()).is_exact:
        pass
    return candidate


def exact_real(b, scope, depth):
    return exact(lambda: real(b, scope, b.between(0, max(depth, 0))))


def fresh_load(b, scope, loops=None):
    axes = [axis_from(b, scope, loop) for loop in loops or b.some(scope.loops)]
    array = b.input("real", [axis.extent for axis in axes])
    return Real(f"{array.name}[{subscript(axes)}]", array.bits)


def load(b, scope):
    array = b.recent_array()
    fits = set(array.shape) <= {loop.extent for loop in scope.loops}
    if b.chance(0.25) or not (fits or b.wild()):
        return fresh_load(b, scope)
    index = [index_within(b, scope, extent) for extent in array.shape]
    return Real(f"{array.name}[{subscript(index)}]", array.bits)


def padded_load(b, scope):
    array = b.recent_array(least_rank=1)
    loose = b.some(range(len(array.shape)), most=2)
    index = [
        affine(b, scope) if axis in loose else index_within(b, scope, extent)
        for axis, extent in enumerate(array.shape)
    ]
    if b.chance(0.6):
        return Real(f"{array.name}.get({spelled(index)}, {b.fill()})", array.bits)
    inside = " and ".join(f"0 <= {index[axis]} < {array.shape[axis]}" for axis in loose)
    return Real(f"({array.name}[{subscript(index)}] if {inside} else {b.fill()})", array.bits)


def view(b, scope, rank):
    """A view of that rank, as its text, its shape and its bits."""
    array = b.recent_array(least_rank=rank)
    kept = sorted(b.some(range(len(array.shape)), rank, rank))
    index = [
        b.choice([":", ":", ":", "::-1"]) if axis in kept else index_within(b, scope, extent)
        for axis, extent in enumerate(array.shape)
    ]
    return f"{array.name}[{subscript(index)}]", [array.shape[axis] for axis in kept], array.bits


def sampled(b, scope):
    """Interpolation at a position that comes from data."""
    if b.takes_specials:
        return load(b, scope)
    plane, _, bits = view(b, scope, 2)
    row, column = (f"{affine(b, scope)} + {fresh_load(b, scope)}" for _ in range(2))
    return Real(f"bilinear({plane}, {row}, {column})", bits + 4)


def data_indexed(b, scope):
    line, (extent,), bits = view(b, scope, 1)
    position = (
        f"{b.choice(['int({})', 'round({})', 'int(floor({}))']).format(exact_real(b, scope, 1))}"
    )
    if b.chance(0.5):
        return Real(f"{line}.get({position}, {b.fill()})", bits)
    return Real(f"{line}[{position} % {extent}]", bits)


def condition(b, scope, depth=1):
    kind = b.weighted({"index": 3, "value": 3, "mask": 1, "logic": depth, "quantifier": depth / 2})
    comparison = b.choice(["<", "<=", ">", ">=", "==", "!="])
    if kind == "index" and scope.loops:
        left = b.choice([affine, integer])(b, scope)
        return f"{left} {comparison} {b.choice([affine(b, scope), b.extent(), '1'])}"
    if kind == "mask":
        loops = b.some(scope.loops, most=2)
        return f"{b.input('mask', [loop.extent for loop in loops]).name}[{subscript(loops)}]"
    if kind == "logic":
        left, right = condition(b, scope, 0), condition(b, scope, 0)
        return b.choice([f"({left} and {right})", f"({left} or {right})", f"(not {left})"])
    if kind == "quantifier":
        inner, clauses = generator(b, scope)
        return f"{b.choice(['any', 'all'])}({condition(b, inner, 0)} {clauses})"
    left = exact_real(b, scope, 1)
    if b.takes_specials and b.chance(0.3):
        return f"{b.choice(['isnan', 'isfinite'])}({fresh_load(b, scope)})"
    return f"{left} {comparison} {b.choice(['0', '0.5', exact_real(b, scope, 0)])}"


def generator(b, scope, extent=None):
    """The scope within a generator expression, and its clauses."""
    clauses = []
    for _ in range(1 if extent or b.chance(0.8) else 2):
        variable = b.variable(extent)
        clauses.append(f"for {variable} in {loop_over(b, scope, variable)}")
        scope = scope.inside(variable)
    b.count_work(scope)
    if b.wild(0.5):
        clauses.append(f"if {condition(b, scope, 0)}")
    return scope, " ".join(clauses)


def involving(b, scope, depth, make=None):
    """An expression that is likely to use the innermost loop."""
    body = (make or real)(b, scope, depth)
    innermost = scope.loops[-1]
    if innermost.text in body.text:
        return body
    loaded = fresh_load(b, scope, [*b.some(scope.loops[:-1], 0, 2), innermost])
    return arithmetic(b, body, loaded) if body.bits < 12 else loaded


def reduction(b, scope, depth):
    kind = b.weighted({"sum": 5, "max": 2, "min": 1, "prod": 1, "arg": 1, "dot": 1})
    if kind == "dot":
        line, (extent,), bits = view(b, scope, 1)
        b.count_work(scope.inside(b.variable(extent)))
        return Real(f"dot({line}, {b.input('real', [extent]).name})", bits + 3 + SUM_BITS)
    inner, clauses = generator(b, scope, str(b.between(1, 4)) if kind == "prod" else None)
    if kind == "sum":
        body = involving(b, inner, depth - 1)
        return Real(f"sum({body} {clauses})", body.bits + SUM_BITS)
    if kind == "prod":
        body = involving(b, inner, 0)
        return Real(f"prod({body} {clauses})", body.bits * 4)
    body = involving(b, inner, depth - 1, exact_real)
    if kind == "arg":
        position = f"{b.choice(['argmax', 'argmin'])}({body} {clauses})"
        line, _, bits = view(b, scope, 1)
        return Real(f"{line}.get({position}, {b.fill()})", bits)
    return Real(f"{kind}(({body} {clauses}), default={b.fill()})", body.bits)


def leaf(b, scope):
    if scope.reals and b.chance(0.4):
        return b.choice(scope.reals)
    if b.wild(0.5):
        return b.choice([padded_load, padded_load, padded_load, data_indexed, sampled])(b, scope)
    return load(b, scope)


def real(b, scope, depth):
    """Has the type of the tensors in it: a literal or an integer is only ever one operand."""
    if depth <= 0:
        return leaf(b, scope)
    weights = {"arithmetic": 6, "scaled": 2, "smooth": 2, "kinked": 1, "extreme": 1, "select": 1}
    kind = b.weighted(
        {**weights, "reduction": 2 * (len(scope.loops) < 4), "helper": 0.7, "leaf": 1}
    )
    if kind == "reduction":
        return reduction(b, scope, depth)
    if kind in ("kinked", "extreme"):
        first = exact_real(b, scope, depth - 1)
        if kind == "kinked":
            return Real(b.choice([*KINKED, "leaky({})"]).format(first), first.bits + 1)
        second = exact_real(b, scope, depth - 1)
        function = b.choice(["max", "min", "maximum", "minimum"])
        return Real(f"{function}({first}, {second})", max(first.bits, second.bits))
    return _around(b, scope, depth, kind, real(b, scope, depth - 1))


def _around(b, scope, depth, kind, first):
    if kind == "smooth":
        return smooth(b, first)
    if kind == "scaled":
        factor = b.choice(["2", "0.5", "-1.5", "alpha", integer(b, scope)])
        return arithmetic(b, first, Real(factor, 2))
    if kind == "leaf":
        return Real(f"stop_gradient({first})", first.bits) if b.chance(0.1) else first
    second = real(b, scope, depth - 1)
    bits = max(first.bits, second.bits)
    if kind == "helper":
        return Real(f"blend({first}, {second}{b.choice(['', ', t=0.25'])})", bits + 3)
    if kind == "select":
        test, other = condition(b, scope), b.choice([second, second, b.fill()])
        forms = [f"({first} if {test} else {other})", f"where({test}, {first}, {other})"]
        return Real(b.choice(forms), bits)
    return arithmetic(b, first, second)
