"""What every framework must do with every op in the library.

A framework's tests subclass `Conformance`, and say how that framework makes tensors and takes
gradients. The expected values are those of the same op on NumPy arrays, which tests/ops holds to
independent oracles.
"""

import inspect

import numpy as np
import pytest

import opwright as ow
from comparison import as_tuple, assert_close, is_float, normal
from library_calls import NO_GRADIENT, arrays_in, call_of, map_arrays
from numpy_style_ops import WITH_STATIC_RESULTS
from opwright import ops
from sampling import quick_every

# An op with no tensor among its arguments has no framework to answer in.
NAMES = [name for name in ops.__all__ if name != "sobol_sample"]


class Conformance:
    def tensor(self, array):
        """The framework's tensor with the array's values."""
        raise NotImplementedError

    def array(self, tensor):
        """The reverse. It fails on anything but the framework's tensor."""
        raise NotImplementedError

    def gradients(self, function, tensors, cotangents):
        """The gradient by each tensor, where `function(*tensors)` is a list of float tensors."""
        raise NotImplementedError

    def traced(self, function):
        """`function`, under the framework's own compiler."""
        raise NotImplementedError

    @pytest.mark.parametrize("name", NAMES)
    def test_values(self, rng, name):
        op, (arguments, attributes) = getattr(ops, name), _call_in_32_bits(name, rng)
        actual = op(*map_arrays(self.tensor, arguments), **attributes)
        expected = op(*arguments, **attributes)
        assert isinstance(actual, tuple) == isinstance(expected, tuple)
        self._assert_same(as_tuple(actual), as_tuple(expected))

    @pytest.mark.parametrize("name", quick_every(2, NAMES))
    def test_values_when_traced(self, rng, name):
        def function(*tensors):
            given = iter(tensors)
            return op(*map_arrays(lambda _: next(given), arguments), **attributes)

        op, (arguments, attributes) = getattr(ops, name), _call_in_32_bits(name, rng)
        actual = self.traced(function)(*map(self.tensor, arrays_in(arguments)))
        self._assert_same(as_tuple(actual), as_tuple(op(*arguments, **attributes)))

    @pytest.mark.parametrize("name", sorted(set(NAMES) - NO_GRADIENT))
    def test_gradients(self, rng, name):
        def function(*floats):
            given = iter(floats)
            tensors = map_arrays(
                lambda a: next(given) if is_float(a) else self.tensor(a), arguments
            )
            pairs = zip(as_tuple(op(*tensors, **attributes)), cotangents, strict=True)
            return [result for result, cotangent in pairs if cotangent is not None]

        op, (arguments, attributes) = getattr(ops, name), _call_in_32_bits(name, rng)
        results, pullback = ow.vjp(op, *arguments, **attributes)
        cotangents = [normal(rng, *r.shape) if is_float(r) else None for r in as_tuple(results)]
        by_name = pullback(*cotangents)
        expected = arrays_in([by_name.get(key) for key in inspect.signature(op).parameters])

        floats = [self.tensor(array) for array in arrays_in(arguments) if is_float(array)]
        actual = self.gradients(function, floats, [*map(self.tensor, arrays_in(cotangents))])
        self._assert_same(actual, expected)

    @pytest.mark.parametrize("op", WITH_STATIC_RESULTS, ids=lambda op: op.__name__)
    def test_an_op_in_numpys_spellings(self, rng, op):
        x, cotangent = normal(rng, 2, 5, 7)
        with pytest.MonkeyPatch.context() as native:
            native.delenv("OPWRIGHT_ROUTE", raising=False)
            results, pullback = ow.vjp(op, x)
            expected = pullback(cotangent, *[None] * (len(results) - 1))["x"]
        self._assert_same(self.traced(op)(self.tensor(x)), results)
        arguments = [self.tensor(x)], [self.tensor(cotangent)]
        self._assert_same(self.gradients(lambda x: [op(x)[0]], *arguments), [expected])

    def test_an_op_of_numbers_alone_serves_inside_another(self):
        shifted = ow.parse("""
            import opwright as ow
            from opwright.lang import Tensor
            from opwright.ops import sobol_sample

            @ow.op
            def shifted(shift: Tensor, count: int) -> Tensor:
                return sobol_sample(shift.shape[0], count) + shift
        """).shifted
        expected = np.float32([[1.5, 2.5], [1.75, 2.25], [1.25, 2.75]])
        self._assert_same([shifted(self.tensor(np.float32([1, 2])), 3)], [expected])

    def _assert_same(self, tensors, expected):
        for position, (tensor, theirs) in enumerate(zip(tensors, expected, strict=True)):
            ours = self.array(tensor)
            assert ours.dtype == theirs.dtype
            assert_close(ours, theirs, f"output {position}")


def _call_in_32_bits(name, rng):
    """JAX has no int64 unless it is told to."""
    arguments, attributes = call_of(name, rng, 5, 7, 9)
    narrowed = map_arrays(lambda a: a.astype(np.int32) if a.dtype == np.int64 else a, arguments)
    return narrowed, attributes
