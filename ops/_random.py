"""Counter-based random numbers: each is a pure function of a seed and some indices.

The generator is Philox4x32-10, from J. Salmon, M. Moraes, R. Dror and D. Shaw, "Parallel random
numbers: as easy as 1, 2, 3" (2011).
"""

from __future__ import annotations

from math import tau
from typing import Any

# `opwright.lang` imports this module, so its builtins come from where they are defined.
from opwright._reference.functions import cast, cos, is_floating, log, result_type, sqrt

__all__ = ["random_bits", "random_normal", "random_uniform"]

_WORD = 0xFFFFFFFF


def _words(value: Any) -> tuple[Any, Any]:
    """The low and the high 32 bits of an integer."""
    if is_floating(value):
        raise TypeError("a seed and its indices must be integers")
    bits = cast(value, "int64")
    return bits & _WORD, (bits >> 32) & _WORD


def _philox(key: tuple[Any, ...], counter: tuple[Any, ...]) -> tuple[Any, ...]:
    a, b, c, d = counter
    for n in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a = ((second >> 32) ^ b ^ (key[0] + n * 0x9E3779B9)) & _WORD
        c = ((first >> 32) ^ d ^ (key[1] + n * 0xBB67AE85)) & _WORD
        b, d = second & _WORD, first & _WORD
    return a, b, c, d


def _block(seed: Any, indices: tuple[Any, ...]) -> tuple[Any, ...]:
    """Four words. The last two indices are the counter, and each two before give a new key."""
    padded = (0, 0) if len(indices) == 0 else (0,) * (len(indices) % 2) + indices
    words: tuple[Any, ...] = _words(seed)
    for high, low in list(zip(padded[::2], padded[1::2])):
        words = _philox(words[:2], (*_words(low), *_words(high)))
    return words


def _fraction(high: Any, low: Any, dtype: Any) -> Any:
    """In [0, 1), with all the bits that the dtype holds."""
    if not is_floating(dtype):
        raise TypeError(f"the dtype of random numbers must be a float one, but it is {dtype}")
    name = result_type(dtype).name
    if name == "float64":
        return cast((high << 21) | (low >> 11), dtype) * 2.0**-53
    bits = 24 if name == "float32" else 11 if name == "float16" else 8
    return cast(high >> (32 - bits), dtype) * 2.0**-bits


def random_bits(seed: Any, *indices: Any) -> Any:
    """A random uint32. The seed and the indices are integers, or arrays of them that broadcast."""
    return cast(_block(seed, indices)[0], "uint32")


def random_uniform(seed: Any, *indices: Any, dtype: Any = "float32") -> Any:
    """A random number in [0, 1)."""
    words = _block(seed, indices)
    return _fraction(words[0], words[1], dtype)


def random_normal(seed: Any, *indices: Any, dtype: Any = "float32") -> Any:
    """A random number of mean 0 and variance 1, by the method of Box and Muller."""
    words = _block(seed, indices)
    wide = result_type(dtype, "float32") if is_floating(dtype) else dtype
    radius = sqrt(-2 * log(1 - _fraction(words[0], words[1], wide)))
    return cast(radius * cos(tau * _fraction(words[2], words[3], wide)), dtype)
