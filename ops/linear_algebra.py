"""Products of tensors, and joining them."""

import opwright as ow
from opwright.lang import Tensor, grid, result_type, zeros
from opwright.lang import einsum as contract


@ow.op
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product over the last two axes. The axes before them broadcast.

    As in NumPy, a vector counts as a row on the left and as a column on the right.

    >>> ow.ops.matmul(np.array([[1.0, 2.0]]), np.array([[3.0], [4.0]])).tolist()
    [[11.0]]
    """
    return a @ b


@ow.op
def einsum(a: Tensor, b: Tensor, *, equation: str) -> Tensor:
    """Sums the products of `a` and `b` over the labels that the result of `equation` leaves out.

    The notation is NumPy's. The axes under `...` broadcast, and those of one label have one size.

    >>> a = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> ow.ops.einsum(a, a, equation="ij,ij->i").tolist()
    [5.0, 25.0]
    """
    return contract(equation, a, b)


def _summed_axes(axes: int | tuple[int, ...], rank: int) -> tuple[int, ...]:
    """One side of `tensordot`'s axes, counted from the front."""
    given = (axes,) if isinstance(axes, int) else axes
    assert all(-rank <= a < rank for a in given), f"axes {given} are out of range for rank {rank}"
    summed = tuple(a % rank for a in given)
    assert all(summed.count(a) == 1 for a in summed), f"axes {given} name an axis twice"
    return summed


@ow.op
def tensordot(a: Tensor, b: Tensor, *, axes: int | tuple[int | tuple[int, ...], ...]) -> Tensor:
    """Sums the products of `a` and `b` over pairs of axes.

    `axes` is a count, for the last axes of `a` and the first of `b`, or a pair: the axes of `a`,
    and the matching ones of `b`. The result has the other axes of `a`, and then those of `b`.

    >>> a = np.array([[1.0, 2.0], [3.0, 4.0]])
    >>> ow.ops.tensordot(a, np.array([1.0, 10.0]), axes=(0, 0)).tolist()
    [31.0, 42.0]
    """
    if isinstance(axes, int):
        assert 0 <= axes <= min(a.ndim, b.ndim), f"a and b cannot be summed over {axes} axes"
        of_a, of_b = tuple(range(a.ndim - axes, a.ndim)), tuple(range(axes))
    else:
        assert len(axes) == 2, "axes must be a count, or a pair with the axes of a and those of b"
        of_a, of_b = _summed_axes(axes[0], a.ndim), _summed_axes(axes[1], b.ndim)
        assert len(of_a) == len(of_b), "axes must name as many axes of a as of b"
    a = a.transpose((*(i for i in range(a.ndim) if i not in of_a), *of_a))
    b = b.transpose((*of_b, *(j for j in range(b.ndim) if j not in of_b)))
    rows, inner, columns = a.shape[: a.ndim - len(of_a)], b.shape[: len(of_b)], b.shape[len(of_b) :]
    assert a.shape[len(rows) :] == inner, "the summed axes of a and b must have the same sizes"

    y = zeros((*rows, *columns), result_type(a, b))
    for i in grid(*rows):
        for k in grid(*inner):
            for j in grid(*columns):
                y[*i, *j] += a[*i, *k] * b[*k, *j]
    return y


@ow.op
def concat(values: list[Tensor], *, axis: int) -> Tensor:
    """Joins tensors along `axis`. They agree in every other size, and any of them may be empty.

    >>> ow.ops.concat([np.array([1.0]), np.zeros(0), np.array([2.0, 3.0])], axis=0).tolist()
    [1.0, 2.0, 3.0]
    """
    assert len(values) >= 1, "values must hold at least one tensor"
    rank = values[0].ndim
    assert -rank <= axis < rank, f"axis {axis} is out of range for tensors of {rank} axes"
    assert all(value.ndim == rank for value in values), "values must all have the same rank"
    along = axis % rank
    before, after = values[0].shape[:along], values[0].shape[along + 1 :]

    y = zeros((*before, sum(value.shape[along] for value in values), *after), result_type(*values))
    start = 0
    for value in values:
        length = value.shape[along]
        assert value.shape == (*before, length, *after), (
            "values must agree in every size but that of axis"
        )
        for i in grid(*value.shape):
            y[*i[:along], start + i[along], *i[along + 1 :]] = value[i]
        start += length
    return y
