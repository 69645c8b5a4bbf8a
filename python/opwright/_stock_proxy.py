"""Gives a replaced model the attributes and the methods of its original."""

from __future__ import annotations

import abc
import functools
import inspect
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NoReturn

from opwright._report import Report
from opwright._stock import Replacement


class Members(abc.ABC):
    """Hands out what a model holds, such that its methods and its layers go through `fn`."""

    def __init__(self, original: Any, replacement: Replacement) -> None:
        self.original = original
        self.replacement = replacement

    @abc.abstractmethod
    def replace_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The model itself, or one of its methods, with its products replaced."""

    @abc.abstractmethod
    def replace_layer(self, layer: Any) -> Any: ...

    @abc.abstractmethod
    def is_layer(self, value: Any) -> bool: ...

    @abc.abstractmethod
    def is_housekeeping(self, name: str) -> bool:
        """Whether this is a member of the framework's base class that does not run the model."""

    def is_function(self, value: Any) -> bool:
        is_bound = callable(value) and hasattr(value, "__func__")
        return is_bound or inspect.isfunction(value) or isinstance(value, functools.partial)

    def get(self, replaced: Any, name: str) -> Any:
        value = getattr(self.original, name)
        if inspect.ismethod(value) and isinstance(value.__self__, type):
            return value  # It makes another model, if any.
        if not self.is_function(value):
            return value if name[:1] == "_" or self.is_housekeeping(name) else self.adapt(value)
        run = value if self.is_housekeeping(name) else self.replace_function(value)
        if not hasattr(value, "__func__"):
            return run

        @functools.wraps(value.__func__, updated=())
        def method(_: Any, /, *positional: Any, **keywords: Any) -> Any:
            result = run(*positional, **keywords)
            if result is self.original:
                return replaced
            return self.replace_layer(result) if self.is_layer(result) else result

        return types.MethodType(method, replaced)

    def adapt(self, value: Any) -> Any:
        """A collection of layers becomes read-only, as a change would not reach the original."""
        if self.is_function(value):
            return self.replace_function(value)
        if self.is_layer(value):
            return self.replace_layer(value)
        if isinstance(value, list | tuple) and any(map(self.is_layer, value)):
            return tuple(map(self.adapt, value))
        if isinstance(value, Mapping) and any(map(self._runs, value.values())):
            return types.MappingProxyType({key: self.adapt(item) for key, item in value.items()})
        return value

    def _runs(self, value: Any) -> bool:
        return self.is_layer(value) or self.is_function(value)


def remembered(make: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """For a method of `Members` whose result keeps traces."""

    def recall(members: Any, value: Any) -> Any:
        known = vars(members).setdefault(f"_results_of_{make.__name__}", {})
        key = (id(value.__self__), value.__func__) if inspect.ismethod(value) else id(value)
        if key not in known:
            known[key] = value, make(members, value)
        return known[key][1]

    return recall


class Proxy:
    """Has no state but its `Members`: to set an attribute is to set the original's."""

    _own_names: ClassVar[frozenset[str]] = frozenset({"_members", "report"})
    _shared_specials: ClassVar[frozenset[str]] = frozenset({"__dict__"})
    _members: Members

    def __init__(self, members: Members) -> None:
        object.__setattr__(self, "_members", members)

    @property
    def report(self) -> Report:
        return self._members.replacement.hook.report

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        members = self._members
        return members.replace_function(members.original)(*positional, **keywords)

    def __getattribute__(self, name: str) -> Any:
        kind = type(self)
        if name in kind._shared_specials:
            return getattr(self._members.original, name)
        if name in kind._own_names or name.startswith("__"):
            return object.__getattribute__(self, name)
        return self._members.get(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._members.original, name, _unwrapped(self, value))

    def __delattr__(self, name: str) -> None:
        delattr(self._members.original, name)

    def __dir__(self) -> list[str]:
        return sorted({*dir(self._members.original), *type(self)._own_names})

    def __getitem__(self, key: Any) -> Any:
        return self._members.adapt(self._members.original[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._members.original[key] = _unwrapped(self, value)

    def __iter__(self) -> Iterator[Any]:
        return map(self._members.adapt, self._members.original)

    def __len__(self) -> int:
        return len(self._members.original)

    def __bool__(self) -> bool:
        return bool(self._members.original)

    def __repr__(self) -> str:
        return f"replace_matmul({self._members.original!r})"

    def __reduce_ex__(self, _: Any) -> NoReturn:
        raise TypeError(CANNOT_BE_SAVED)


CANNOT_BE_SAVED = (
    "a replaced model holds a function of this process, so it cannot be saved or copied whole; "
    "save its weights, or the original"
)


def is_plain_function(model: Any) -> bool:
    """Whether it is no object with methods of its own."""
    return hasattr(model, "__name__") or isinstance(model, functools.partial)


def _unwrapped(proxy: Proxy, value: Any) -> Any:
    """A layer that was taken from the replaced model must not take `fn` into the original."""
    is_ours = isinstance(value, Proxy) and value._members.replacement is proxy._members.replacement
    return value._members.original if is_ours else value
