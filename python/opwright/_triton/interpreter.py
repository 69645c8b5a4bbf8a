"""Runs a kernel on CPU tensors in Triton's interpreter, with its gaps filled."""

from __future__ import annotations

import functools
import threading
import types
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction, mangle_type

from opwright._triton.supplement import Patch, counted, scalar, supplement

# The interpreter works by replacing the members of `triton.language`, for the whole process.
_lock = threading.RLock()
_ABSENT = object()


class Interpreter:
    """Triton's own launcher replaces those members anew at every call of a function, and ignores
    the annotations of scalars. This does the first once for a launch, and puts them back."""

    def launch(
        self, kernel: Any, programs: int, tensors: Sequence[Any], scalars: Sequence[int]
    ) -> None:
        builder = interpreter.interpreter_builder
        with _lock, np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "All-NaN", RuntimeWarning)
            originals = _apply(self._all_patches)
            try:
                function, arguments = _rewritten(kernel.fn), self.pointers(tensors)
                names = kernel.arg_names[len(tensors) :]
                for name, value in zip(names, scalars, strict=True):
                    arguments.append(scalar(value, kernel.fn.__annotations__[name]))
                builder.set_grid_dim(programs, 1, 1)
                for program in self.order(programs):
                    builder.set_grid_idx(program, 0, 0)
                    function(*arguments)
            finally:
                _apply(reversed(originals))

    def pointers(self, tensors: Sequence[Any]) -> list[Any]:
        return [scalar(t.data_ptr(), tl.str_to_ty(mangle_type(t), None)) for t in tensors]

    def order(self, programs: int) -> Iterable[int]:
        return range(programs)

    def patches(self) -> Iterator[Patch]:
        yield from _language()
        yield from supplement()
        for kind in (JITFunction, interpreter.InterpretedFunction):
            yield kind, "__call__", lambda self, *a, **k: _rewritten(self.fn)(*a, **k)
        yield JITFunction, "__get__", lambda self, owner, _: functools.partial(self, owner)

    @functools.cached_property
    def _all_patches(self) -> list[Patch]:
        latest = {(id(patch[0]), patch[1]): patch for patch in self.patches()}
        return list(latest.values())


def _language() -> list[Patch]:
    """What Triton's interpreter puts in the place of the language's built-ins."""
    user = types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core})
    scope = interpreter._patch_lang(user)
    patches = [(owner, name, vars(owner)[name]) for owner, name, _ in scope._changes]
    scope.restore()
    return patches


def _apply(patches: Iterable[Patch]) -> list[Patch]:
    """Returns those that undo it."""
    originals = []
    for owner, name, value in patches:
        originals.append((owner, name, vars(owner).get(name, _ABSENT)))
        if value is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, value)
    return originals


@functools.lru_cache(maxsize=4096)
def _rewritten(function: types.FunctionType) -> Any:
    # Rewriting adds the interpreter's names to a function's globals, so it gets a copy.
    names = {**function.__globals__, "range": counted}
    copy = types.FunctionType(function.__code__, names, function.__name__, function.__defaults__)
    return interpreter.FunctionRewriter(copy).rewrite_ast()
