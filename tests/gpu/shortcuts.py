"""Makes the interpreter several times faster, by remembering what Triton decided.

Nearly all its time goes to types: promoting, broadcasting, and building their objects. So the first
call of an operator on some types goes through Triton, and later ones repeat the NumPy call that it
came to. Whatever did not come to exactly one such call always takes the long way.
"""

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle, interpreter_builder

REFLECTED = [f"__r{name}__" for name in ("add", "sub", "mul", "truediv")]
OPERATORS = [
    *(f"__{name}__" for name in ("add", "sub", "mul", "truediv", "floordiv", "mod")),
    *(f"__{name}__" for name in ("lt", "le", "gt", "ge", "eq", "ne")),
    *(f"__{name}__" for name in ("and", "or", "xor", "lshift", "rshift")),
]
PRIMITIVES = {"binary_op": 2, "create_idiv": 2, "create_addptr": 2, "ternary_op": 3}


def shortcuts(patches):
    """Patches to go over those that are given."""
    given = {(id(owner), name): value for owner, name, value in patches}
    for name in OPERATORS:
        yield tl.tensor, name, _remembering(given[id(tl.tensor), name])
    for name in REFLECTED:
        yield tl.tensor, name, _remembering(given[id(tl.tensor), name], is_reflected=True)
    for name in ("where", "maximum", "minimum"):
        yield tl, name, _remembering(given[id(tl), name])
    yield tl.tensor, "__getitem__", _remembering_axes(given[id(tl.tensor), "__getitem__"])
    yield tl.tensor, "__init__", _tensor_maker(tl.tensor.__init__)
    yield tl.block_type, "__init__", _type_maker(tl.block_type.__init__)


def _like(prototype, handle):
    tensor = object.__new__(tl.tensor)
    tensor.__dict__ = {**prototype, "handle": handle}
    return tensor


def _without_data(tensor):
    return vars(tensor) | {"handle": None}


def _remembering(long_way, is_reflected=False):
    known = {}

    def call(*operands, **options):
        key = tuple([x.type.name if type(x) is tl.tensor else repr(x) for x in operands])
        key = (key, repr(options)) if options else key
        if key not in known:
            result, known[key] = _record(long_way, operands, options, is_reflected)
            return result
        if known[key] is None:
            return long_way(*operands, **options)
        primitive, takers, more, prototype = known[key]
        handles = [take(operands) for take in takers]
        return _like(prototype, primitive(*handles, *more))

    return call


def _record(long_way, operands, options, is_reflected):
    def recording(name, primitive):
        def call(*arguments, **named):
            output = primitive(*arguments, **named)
            calls.append((name, primitive, (*arguments, *named.values()), output))
            return output

        return call

    calls, before = [], dict(vars(interpreter_builder))
    for name in PRIMITIVES:
        setattr(interpreter_builder, name, recording(name, getattr(interpreter_builder, name)))
    try:
        result = long_way(*operands, **options)
    finally:
        interpreter_builder.__dict__ = before
    if len(calls) != 1 or calls[0][3] is not result.handle:
        return result, None
    name, primitive, arguments, _ = calls[0]
    count = PRIMITIVES[name]
    positions = range(count)[:: -1 if is_reflected else 1]
    takers = [_taker(operands[i], i, seen) for i, seen in zip(positions, arguments)]
    return result, (primitive, takers, arguments[count:], _without_data(result)) if all(
        takers
    ) else None


def _taker(operand, position, seen):
    """What gives the handle that the primitive saw for this operand, but for broadcasting."""
    if type(operand) is not tl.tensor:
        constant = TensorHandle(seen.data.flat[:1], seen.dtype)
        return None if seen.dtype.is_ptr() else lambda _: constant
    if operand.dtype == seen.dtype:
        return lambda operands: operands[position].handle
    if not (operand.dtype.is_int() and seen.dtype.is_int()):
        return None
    held, dtype = np.dtype(seen.data.dtype), seen.dtype
    return lambda operands: TensorHandle(operands[position].handle.data.astype(held), dtype)


def _remembering_axes(long_way):
    known = {}

    def call(tensor, index):
        key = tensor.type.name, repr(index)
        if key not in known:
            result = long_way(tensor, index)
            known[key] = result.handle.data.shape, _without_data(result)
        shape, prototype = known[key]
        return _like(prototype, TensorHandle(tensor.handle.data.reshape(shape), tensor.dtype))

    return call


def _tensor_maker(long_way):
    known = {}

    def make(tensor, handle, type):
        if type.name not in known:
            long_way(tensor, None, type)
            known[type.name] = vars(tensor)
        tensor.__dict__ = {**known[type.name], "handle": handle}

    return make


def _type_maker(long_way):
    known = {}

    def make(block, element_ty, shape):
        key = element_ty.name, *[getattr(size, "value", size) for size in shape]
        if key not in known:
            long_way(block, element_ty, shape)
            known[key] = vars(block)
        block.__dict__ = known[key]

    return make
