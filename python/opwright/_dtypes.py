"""The language's dtypes. They are not NumPy's, since NumPy has no bfloat16 of its own."""

from __future__ import annotations

import importlib
import string
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np


class DType:
    """How a tensor's elements are stored. NumPy takes one wherever it takes a dtype."""

    cast: ClassVar[Callable[[Any, Any], Any]]
    """Set by `opwright._reference.functions`, which builds on this module."""

    def __init__(self, name: str) -> None:
        self.name = self._opwright_dtype = name
        self.is_float = "float" in name
        self.is_integer = "int" in name
        self.kind = "f" if self.is_float else name[0]
        self.itemsize = int(name.lstrip(string.ascii_lowercase) or 8) // 8

    def __call__(self, value: Any) -> Any:
        """`cast(value, self)`."""
        return DType.cast(value, self)

    @property
    def type(self) -> DType:
        return self

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's equivalent."""
        if self.name != "bfloat16":
            return np.dtype(self.name)
        try:
            ml_dtypes = importlib.import_module("ml_dtypes")
        except ImportError:
            raise TypeError("a bfloat16 array needs `pip install ml_dtypes`") from None
        equivalent: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return equivalent

    def __eq__(self, other: object) -> bool:
        return other == self.name if isinstance(other, str) else self is as_dtype(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return "bool_" if self.name == "bool" else self.name


bool_ = DType("bool")
int8 = DType("int8")
int16 = DType("int16")
int32 = DType("int32")
int64 = DType("int64")
uint8 = DType("uint8")
uint16 = DType("uint16")
uint32 = DType("uint32")
uint64 = DType("uint64")
float16 = DType("float16")
bfloat16 = DType("bfloat16")
float32 = DType("float32")
float64 = DType("float64")

DTYPES = {dtype.name: dtype for dtype in list(globals().values()) if isinstance(dtype, DType)}


def as_dtype(value: object) -> DType | None:
    """The dtype that `value` stands for: one of these, one of NumPy's, or a scalar type."""
    if isinstance(value, DType):
        return value
    if isinstance(value, np.dtype):
        return DTYPES.get(value.name)
    if isinstance(value, type) and issubclass(value, int | float | np.generic):
        try:
            return DTYPES.get(np.dtype(value).name)
        except TypeError:  # An abstract type, such as numpy.floating.
            return None
    return None


def is_float_array(value: object) -> bool:
    return isinstance(value, np.ndarray) and "float" in value.dtype.name
