"""Programs that mix every dtype, in loop and array style, to compare promotion and conversion."""

from .program import HEADER, Builder, Input, Program

FLOATS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint32"]
INPUTS = (
    *(Input(name, ("A",), "any float") for name in ("x0", "x1")),
    *(Input(name, ("A",), "any integer") for name in ("n0", "n1")),
    Input("mask", ("A",), "mask"),
)
SIGNATURE = "x0: Tensor, x1: Tensor, n0: Tensor, n1: Tensor, mask: Tensor, A: int, alpha: float"

# In a form, F is a float, I an integer, B a bool and N any of them; f and i are dtypes. Every float
# form is exact on small multiples of a half, so that what compares or rounds it is well defined.
FORMS = {
    "F": [
        *("({F} + {N})", "({N} - {F})", "({F} * {I} % 4)", "({F} * {B})", "({F} / 4)", "(-{F})"),
        *("({F} // 1.5)", "({N} % -1.5)", "abs({F})", "floor({F})", "ceil({F})", "({I} / 2)"),
        *("maximum({F}, {N})", "minimum({N}, {F})", "cast({N}, {f})", "where({B}, {F}, {N})"),
    ],
    "I": [
        *("({I} + {I})", "({I} - {B})", "({B} + {B})", "({I} * ({I} % 7))", "(-{I})", "(~{I})"),
        *("({I} // ({I} | 1))", "({I} % ({I} | 1))", "({I} // 3)", "({I} % -4)", "abs({I})"),
        *("({I} & {I})", "({I} | {B})", "({I} ^ {I})", "({I} << ({I} & 3))", "({I} >> ({I} & 63))"),
        *("(({I} % 9) ** ({I} & 3))", "maximum({I}, {I})", "minimum({I}, {B})", "floor({I})"),
        *("cast({N}, {i})", "cast({F} * 1e9, {i})", "where({B}, {I}, {I})"),
    ],
    "B": [
        *("({N} < {N})", "({N} >= {N})", "({N} == {N})", "({I} != {I})", "({I} <= {I})"),
        *("({B} & {B})", "({B} | {B})", "({B} ^ {B})", "isnan({N})", "isfinite({F})"),
        *("cast({N}, bool_)", "maximum({B}, {B})", "where({B}, {B}, {B})"),
    ],
}
SCALAR_FORMS = {
    "F": [
        "({F} if {B} else {N})",
        "max({N}, {F})",
        "float({N})",
        "sum(({F}, {N}))",
        "({N} and {F})",
        "({F} or {N})",
    ],
    "I": [
        "int({N})",
        "round({N})",
        "({I} if {B} else {I})",
        "min({I}, {I})",
        "({I} or {I})",
        "({I} and {I})",
    ],
    "B": ["(not {N})", "({B} and {B})", "bool({N})", "({N} < {N} <= {N})", "({I} in (0, 1))"],
}
TENSORS = {"F": ["x0", "x1"], "I": ["n0", "n1"], "B": ["mask"]}
CONSTANTS = {
    "F": ["0.5", "(-2.0)", "alpha"],
    "I": ["3", "(-1)", "200", "A"],
    "B": ["True", "(A > 3)"],
}


def generate_mixed_types(seed):
    b = Builder(seed)
    results = [b.choice([_whole, _reduced, _looped, _looped])(b) for _ in range(b.between(1, 3))]
    b.emit(f"return {', '.join(results)}")
    return Program(
        seed=seed,
        text=f"{HEADER}\n\n@ow.op\ndef f({SIGNATURE}):\n" + "\n".join(b.lines) + "\n",
        inputs=INPUTS,
        dimensions=("A",),
        scalars=("A", "alpha"),
        nests=(("A", "50"),),
        takes_specials=True,
        is_smooth=False,
    )


def _expression(b, kind, depth, index=""):
    kind = b.choice("FIB") if kind == "N" else kind
    if depth == 0 or b.chance(0.15):
        return b.choice(CONSTANTS[kind]) if b.chance(0.25) else b.choice(TENSORS[kind]) + index
    first, *rest = b.choice(FORMS[kind] + SCALAR_FORMS[kind] * bool(index)).split("{")
    for hole, _, after in (part.partition("}") for part in rest):
        dtypes = {"f": FLOATS, "i": INTEGERS}.get(hole)
        first += (b.choice(dtypes) if dtypes else _expression(b, hole, depth - 1, index)) + after
    return first


def _whole(b):
    name = b.name("z")
    b.emit(f"{name} = {_expression(b, 'N', b.between(1, 3))}")
    return name


def _reduced(b):
    name, method = b.name("z"), b.choice(["sum", "max", "min", "any", "all", "argmax", "argsort"])
    b.emit(f"{name} = broadcast_to({_expression(b, 'N', 1)}, (A,)).{method}()")
    return name


def _looped(b):
    kind, name = b.choice("FIB"), b.name("y")
    value = _expression(b, kind, b.between(1, 3), "[i]")
    if b.chance(0.25):
        function = b.choice(["sum", "max", "min"])
        b.emit(f"{name} = {function}({value} for i in range(A))")
        return name
    dtype = b.choice({"F": FLOATS, "I": INTEGERS + FLOATS, "B": ["bool_", *INTEGERS]}[kind])
    place = f"{name}[{b.choice(['i', 'i // 3'])}]"
    b.emit(f"{name} = zeros((A,), {dtype})")
    with b.closing():
        b.open("for i in range(A):")
        stores = [f"{place} = {value}", f"{place} += {value}"]
        if dtype in (*FLOATS, "int64"):  # A maximum that wraps would depend on the order.
            stores.append(f"{place} = max({place}, {value})")
        b.emit(b.choice(stores))
    return name
