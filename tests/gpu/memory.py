"""Triton's interpreter, made to find what only a GPU would show.

Each pointer argument gets addresses of its own, far from all others, so every access is held to
the very tensor that it was derived from. Programs run in shuffled order. Two of them may touch one
element only if both read or both are atomic. The same holds within a program, whose elements are
spread over threads, unless a barrier comes between.
"""

import functools
import random

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

from opwright._triton import supplement
from opwright._triton.interpreter import Interpreter

from .shortcuts import shortcuts

SPACING = 52
"""The log of the distance between two arguments' addresses."""
CONFLICTS = {
    "reads": ("writes", "updates"),
    "writes": ("reads", "writes", "updates"),
    "updates": ("reads", "writes"),
}
NEVER = np.iinfo(np.int32).max


class Fault(AssertionError):
    def __init__(self, cause, detail):
        super().__init__(f"{cause}: {detail}")
        self.cause = cause


def poison(dtype):
    """The byte that fills what was never written: floats are NaN, and ints wild."""
    return 0xFF if "float" in str(dtype) else 0xA5


class Argument:
    """A tensor in one launch, and when each of its elements was first and last touched."""

    def __init__(self, name, tensor, is_read_only):
        self.name, self.address, self.width = name, tensor.data_ptr(), tensor.element_size()
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
        self.count = last + 1 if tensor.numel() else 0
        self.is_read_only = is_read_only
        self.first, self.last, self.last_read = {}, {}, None

    def touched(self, *kinds):
        """The bytes of the distinct elements."""
        marks = [self.last[kind] for kind in kinds if kind in self.last]
        return int(np.count_nonzero(functools.reduce(np.maximum, marks or [0]))) * self.width


class Watched(Interpreter):
    def __init__(self):
        self.random = random.Random(0)
        self.read_only = set()
        """The addresses of the tensors that no kernel may write."""
        self.arguments = []

    def launch(self, kernel, programs, tensors, scalars):
        self.name, shared = kernel.fn.__name__, {}
        self.arguments = []
        for name, tensor in zip(kernel.arg_names, tensors):
            argument = Argument(name, tensor, tensor.data_ptr() in self.read_only)
            key = argument.address, argument.width, argument.count
            self.arguments.append(shared.setdefault(key, argument))
        self.epoch = 0
        super().launch(kernel, programs, tensors, scalars)

    def moved_bytes(self):
        """By the last launch, as if a cache held all that it touched."""
        distinct = set(self.arguments)
        return sum(a.touched("reads", "updates") + a.touched("writes", "updates") for a in distinct)

    def pointers(self, tensors):
        pointers = super().pointers(tensors)
        for position, pointer in enumerate(pointers):
            pointer.handle.data[0] = self._base(position)
        return pointers

    def _base(self, position):
        return ((position + 1) << SPACING) + self.arguments[position].address % 256

    def order(self, programs):
        for program in self.random.sample(range(programs), programs):
            self._barrier()
            self.program, self.start = program, self.epoch
            yield program

    def patches(self):
        patches = list(super().patches())
        yield from patches
        yield from shortcuts(patches)
        builder = interpreter.interpreter_builder
        yield builder, "create_masked_load", self._load
        yield builder, "create_masked_store", self._store
        yield builder, "create_atomic_rmw", self._update
        yield builder, "create_atomic_cas", self._exchange
        yield builder, "create_barrier", self._barrier
        yield tl, "multiple_of", self._hint("multiple_of", _are_multiples)
        yield tl, "max_contiguous", self._hint("max_contiguous", _rise_by(1))
        yield tl, "max_constancy", self._hint("max_constancy", _rise_by(0))

    def _barrier(self):
        self.epoch += 1

    def _load(self, pointers, mask, other, *hints, **named):
        if other is None:
            dtype = pointers.get_element_ty()
            kind = interpreter._get_np_dtype(dtype)
            byte = poison("float" if dtype.is_floating() else "int")
            wild = np.full(kind.itemsize, byte, np.uint8).view(kind)
            other = TensorHandle(np.full(pointers.data.shape, wild[0]), dtype)
        real = self._access("reads", pointers, mask.data)
        builder = interpreter.interpreter_builder
        return InterpreterBuilder.create_masked_load(builder, real, mask, other, *hints, **named)

    def _store(self, pointers, values, mask, *hints):
        real = self._access("writes", pointers, mask.data, values.data)
        builder = interpreter.interpreter_builder
        InterpreterBuilder.create_masked_store(builder, real, values, mask, *hints)

    def _update(self, kind, pointers, values, mask, *ordering):
        real = self._access("updates", pointers, mask.data)
        return supplement.atomic(kind, real, values, mask, *ordering)

    def _exchange(self, pointers, *rest):
        real = self._access("updates", pointers, np.ones(pointers.data.shape, bool))
        return InterpreterBuilder.create_atomic_cas(interpreter.interpreter_builder, real, *rest)

    def _fault(self, cause, detail):
        return Fault(cause, f"program {self.program} of `{self.name}` {detail}")

    def _access(self, kind, pointers, mask, values=None):
        """Checks it, and gives the real addresses."""
        addresses = pointers.data[mask].view(np.int64)
        if not addresses.size:
            return pointers
        position = round(int(addresses[0]) / 2**SPACING) - 1
        if not 0 <= position < len(self.arguments):
            raise self._fault("out of bounds", f"{kind} far from every tensor")
        argument, base = self.arguments[position], self._base(position)
        elements = (addresses - base) // argument.width
        if elements.view(np.uint64).max() >= argument.count:
            stray = elements[(elements < 0) | (elements >= argument.count)][0]
            detail = f"{kind} element {stray} of `{argument.name}`, which has {argument.count}"
            raise self._fault("out of bounds", detail)
        if argument.is_read_only and kind != "reads":
            raise self._fault("write to an operand", f"{kind} `{argument.name}`")
        if values is not None:
            self._check_distinct(argument, elements, values[mask])
        self._note(kind, argument, elements)
        moved = pointers.data + np.uint64((argument.address - base) % 2**64)
        return TensorHandle(moved, pointers.dtype)

    def _check_distinct(self, argument, elements, values):
        order = elements.argsort()
        ranked, bits = elements[order], values.view(f"u{values.itemsize}")[order]
        clashes = (ranked[1:] == ranked[:-1]) & (bits[1:] != bits[:-1])
        if clashes.any():
            where = f"element {ranked[1:][clashes][0]} of `{argument.name}`"
            raise self._fault("race within a store", f"writes two values to {where}")

    def _note(self, kind, argument, elements):
        for earlier in CONFLICTS[kind]:
            if earlier not in argument.first:
                continue
            clashes, cause = argument.first[earlier][elements] < self.start, "race between programs"
            # A thread may store to what it has just loaded.
            is_in_place = earlier == "reads" and np.array_equal(argument.last_read, elements)
            if not clashes.any() and not is_in_place:
                clashes, cause = argument.last[earlier][elements] == self.epoch, "missing barrier"
            if clashes.any():
                where = f"element {elements[clashes][0]} of `{argument.name}`"
                raise self._fault(cause, f"{kind} {where}, which another thread {earlier}")
        if kind not in argument.last:
            argument.last[kind] = np.zeros(
                argument.count, bool if argument.is_read_only else np.int32
            )
        if argument.is_read_only:
            argument.last[kind][elements] = True
            return
        if kind not in argument.first:
            argument.first[kind] = np.full(argument.count, NEVER, np.int32)
        argument.first[kind][elements] = np.minimum(argument.first[kind][elements], self.epoch)
        argument.last[kind][elements] = self.epoch
        if kind == "reads":
            argument.last_read = elements

    def _hint(self, name, holds):
        """The compiler believes a hint, and the interpreter ignores it."""

        def hint(value, claims):
            tensor = interpreter.interpreter_semantic.to_tensor(value)
            step = tensor.dtype.element_ty.itemsize if tensor.dtype.is_ptr() else 1
            data = tensor.handle.data.astype(np.int64)
            claims = claims if isinstance(claims, list | tuple) else [claims]
            for axis, claim in zip(range(data.ndim), claims, strict=True):
                if not holds(np.moveaxis(data, axis, -1), getattr(claim, "value", claim), step):
                    raise self._fault("false hint", f"claims {name} {claims} of {data}")
            return value

        return hint


def _are_multiples(data, factor, step):
    """Triton asks it of the first of each run of consecutive values."""
    starts = np.diff(data, prepend=data[..., :1]) != step
    return not (data[starts] % factor).any()


def _rise_by(steps):
    def holds(data, length, step):
        runs = data.reshape(-1, min(length, data.shape[-1]))
        return (np.diff(runs) == steps * step).all()

    return holds
