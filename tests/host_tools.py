"""`explain`, `reference` and `check_gradients` on a framework's tensors, against NumPy's."""

import ml_dtypes
import numpy as np
from numpy.testing import assert_array_equal

import opwright as ow

größe = ow.parse("""
    import opwright as ow
    from opwright.lang import Tensor

    @ow.op
    def größe(xs: list[Tensor], gain: Tensor, n: int, *, dtype=None) -> Tensor:
        y = xs[0] * xs[1] * gain * n
        return y if dtype is None else y.astype(dtype)
""").größe


def assert_tools_take(tensor_of, float16):
    """`tensor_of(values, dtype's name)` makes a tensor, and `float16` is the framework's."""
    values, three = np.arange(6.0).reshape(2, 3) / 4, tensor_of(np.array(3), "int32")
    for dtype in np.dtype(np.float32), np.dtype(ml_dtypes.bfloat16):
        x, array = tensor_of(values, dtype.name), values.astype(dtype)
        assert größe.explain([x, x], 0.5, three) == größe.explain([array] * 2, dtype.type(0.5), 3)
        y = größe.reference([x, array], gain=0.5, n=three)
        assert y.dtype == dtype
        assert_array_equal(y.astype(float), values * values * 1.5)
        assert größe.reference((x, x), x, 2, dtype=float16).dtype == np.float16
        ow.check_gradients(größe, [x, x], x, three)
