"""Sobol's low-discrepancy sequence."""

import opwright as ow
from opwright.lang import DType, Tensor, finfo, float32, grid, is_floating, uint32, zeros
from opwright.ops._sobol_table import RECORDS

_BITS = 32
_DIMENSIONS = 21200
_MAX_DEGREE = 18
_RECORD_BYTES = 29


def _field(d: int, start: int, width: int) -> int:
    """`width` bits of the record of dimension `d`, from bit `start` up."""
    first, last = start // 6, (start + width - 1) // 6
    digits = 0
    for i in range(last, first - 1, -1):
        digits = digits << 6 | RECORDS[d * _RECORD_BYTES + i] & 63
    return digits >> start % 6 & (1 << width) - 1


def _initial(d: int, k: int) -> int:
    """The number m[k] that Joe and Kuo chose for dimension `d`, or 1 if they chose none."""
    if k == 0 or k >= _MAX_DEGREE:
        return 1
    return _field(d, _MAX_DEGREE + 1 + k * (k - 1) // 2, k) << 1 | 1


def _directions(dim: int) -> Tensor:
    """The direction numbers, [bit, dimension], by the recurrence of each dimension's polynomial."""
    directions = zeros((_BITS, dim), uint32)
    for d in range(dim):
        polynomial = _field(d, 0, _MAX_DEGREE + 1)
        degree = sum(int(polynomial >> j > 0) for j in range(1, _MAX_DEGREE + 1))
        m: list[int] = []
        for k in range(_BITS):
            following = 0
            for j in range(min(k, _MAX_DEGREE), 0, -1):
                coefficient = polynomial << j >> degree & 1
                following ^= coefficient * (m[k - j] << j) ^ int(j == degree) * m[k - j]
            m.append(following if 0 < degree <= k else _initial(d, k))
            directions[k, d] = m[k] << _BITS - 1 - k
    return directions


@ow.op
def sobol_sample(dim: int, num_results: int, skip: int = 0, *, dtype: DType = float32) -> Tensor:
    """`[num_results, dim]` points of Sobol's sequence, unscrambled, after the first `skip`.

    The origin is left out, and every value lies in `[0, 1)`. There are up to 21,200 dimensions and
    `2**32 - 1` points. The direction numbers are those of S. Joe and F. Y. Kuo, "Constructing Sobol
    sequences with better two-dimensional projections" (2008), under their BSD licence.

    >>> ow.ops.sobol_sample(2, 3).tolist()
    [[0.5, 0.5], [0.75, 0.25], [0.25, 0.75]]
    """
    if not is_floating(dtype):
        raise TypeError(f"dtype must be floating point, but it is {dtype}")
    assert 0 <= dim <= _DIMENSIONS, f"dim must lie between 0 and {_DIMENSIONS}, but it is {dim}"
    assert num_results >= 0 and skip >= 0, "num_results and skip must not be negative"
    assert num_results < 2**_BITS - skip, "the sequence ends after 2**32 - 1 points"
    directions = _directions(dim)
    below_one = 1 - finfo(dtype).eps / 2

    points = zeros((num_results, dim), dtype)
    for i, d in grid(num_results, dim):
        n = skip + i + 1
        gray = n ^ n >> 1
        bits = 0
        for k in range(_BITS):
            bits ^= directions[k, d] if gray >> k & 1 else 0
        points[i, d] = min(bits / 2**_BITS, below_one)
    return points
