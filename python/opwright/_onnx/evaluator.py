"""The decomposition's primitives as ONNX nodes, once `portable/legalise.h` has rewritten some."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opwright._decomposition import Step, Table
from opwright._onnx.graph import ELEMENT_TYPES, Graph, Node, Value
from opwright._tensor_sizes import Size, tensor_of, with_one_inferred

_ALIKE = "abs ceil cos exp floor log round sin sqrt tanh"
_ELEMENTWISE = {
    **{name: name.title() for name in _ALIKE.split()},
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "modulo": "Mod",
    "power": "Pow",
    "minimum": "Min",
    "maximum": "Max",
    "negate": "Neg",
    "select": "Where",
    **{f"logical_{name}": name.title() for name in ("and", "or", "xor", "not")},
    **{f"bitwise_{name}": f"Bitwise{name.title()}" for name in ("and", "or", "xor", "not")},
}
_COMPARISONS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "equal": "Equal",
}
_METHODS = """argsort branch broadcast concatenate constant convert convolution floor_divide gather
    iota loop matmul not_equal pad reduce reshape reverse scatter slice transpose"""
_REDUCTIONS = {"sum": "ReduceSum", "product": "ReduceProd", "max": "ReduceMax", "min": "ReduceMin"}
_SCATTERS = {"sum": "add", "product": "mul", "max": "max", "min": "min"}
_OPSET_OF_ALLOWZERO, _OPSET_OF_AXES_AS_INPUTS = 14, 18


class Evaluator:
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[Node] = []
        # The values in scope, by what computes them. tf2onnx is slow to merge equal ones.
        self._known: dict[object, Value] = {}
        self.table: Table = {
            **{name: functools.partial(self._map, op) for name, op in _ELEMENTWISE.items()},
            **{name: functools.partial(self._compare, op) for name, op in _COMPARISONS.items()},
            **{name: getattr(self, name) for name in _METHODS.split()},
            "fmod": functools.partial(self._map, "Mod", fmod=1),
            "table": self._array,
        }

    @staticmethod
    def shaped(step: Step, value: Value) -> Value:
        value.shape = list(step.shape)
        return value

    def output(self, x: Value, dtype: str) -> Value:
        """A graph's output must come from a node of its own."""
        result = Value(dtype, x.shape)
        self.nodes.append(Node("Identity", [self.convert(x, dtype)], [result], {}))
        return result

    def size_of(self, x: Value, axis: int) -> Value:
        return self._add("Gather", [self._shape(x), self.constant(axis, "int64")], "int64", 0)

    def zero_if(self, conditions: Sequence[tuple[Any, str]]) -> Value:
        """If one does not hold, a lookup fails at a node that is named after it."""
        zero = self.constant(0, "int32")
        for truth, message in conditions:
            index = self.convert(self._map("Not", tensor_of(self.table, truth)), "int64")
            inputs, zero = [self.reshape(zero, [1]), index], Value("int32", [])
            self.nodes.append(Node("Gather", inputs, [zero], {}, f" ({message})"))
        return zero

    def constant(self, value: Any, dtype: str) -> Value:
        if isinstance(value, Size):
            return self.convert(value.tensor, dtype)
        return self._array(np.array(value).astype(dtype))

    def iota(self, size: Any, dtype: str) -> Value:
        """TorchScript folds any `Range` into int64."""
        bounds = [self.constant(n, "int64") for n in (0, size, 1)]
        return self.convert(self._add("Range", bounds, "int64", 1), dtype)

    def convert(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        result = self._add("Cast", [x], dtype, 0, to=ELEMENT_TYPES[dtype])
        result.shape = x.shape
        return result

    def not_equal(self, a: Value, b: Value) -> Value:
        return self._map("Not", self._compare("Equal", a, b))

    def floor_divide(self, a: Value, b: Value) -> Value:
        """`Div` truncates, and `Mod` is Python's."""
        quotient = self._map("Div", a, b)
        back = self._map("Add", self._map("Mul", quotient, b), self._map("Mod", a, b))
        return self._map("Sub", quotient, self.convert(self.not_equal(back, a), a.dtype))

    def reshape(self, x: Value, shape: Sequence[Any]) -> Value:
        sizes = with_one_inferred(shape)
        is_literal = self.opset >= _OPSET_OF_ALLOWZERO and sizes is shape
        options = {"allowzero": 1} if is_literal else {}
        return self._add("Reshape", [x, self._vector(sizes)], x.dtype, len(shape), **options)

    def broadcast(self, x: Value, shape: Sequence[Any]) -> Value:
        if x.shape:
            shape = [size if own == 1 else 1 for size, own in zip(shape, x.shape)]
        return self._add("Expand", [x, self._vector(shape)], x.dtype, len(shape))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        return self._map("Transpose", x, perm=list(order))

    def reverse(self, x: Value, axes: Sequence[int]) -> Value:
        back, before_first = [-1] * len(axes), [np.iinfo(np.int64).min] * len(axes)
        return self._move("Slice", x, *map(self._vector, (back, before_first, axes, back)))

    def slice(self, x: Value, starts: Any, stops: Any, steps: Any) -> Value:
        return self._move("Slice", x, *map(self._vector, (starts, stops, range(len(steps)), steps)))

    def pad(self, x: Value, low: Sequence[Any], high: Sequence[Any], value: Any) -> Value:
        return self._move("Pad", x, self._vector([*low, *high]), self.constant(value, x.dtype))

    def concatenate(self, *parts: Value, axis: int) -> Value:
        return self._map("Concat", *parts, axis=axis)

    def reduce(self, x: Value, kind: str, axes: Sequence[int]) -> Value:
        op, rank = _REDUCTIONS[kind], len(x.shape) - len(axes)
        if kind == "sum" or self.opset >= _OPSET_OF_AXES_AS_INPUTS:
            return self._add(op, [x, self._vector(axes)], x.dtype, rank, keepdims=0)
        return self._add(op, [x], x.dtype, rank, axes=list(axes), keepdims=0)

    def matmul(self, a: Value, b: Value, transpose_a: bool, transpose_b: bool) -> Value:
        *batch, rows, columns = range(len(a.shape))
        a, b = (
            self.transpose(x, [*batch, columns, rows]) if is_transposed else x
            for x, is_transposed in ((a, transpose_a), (b, transpose_b))
        )
        return self._map("MatMul", a, b)

    def convolution(
        self,
        image: Value,
        kernel: Value,
        strides: Any,
        dilations: Any,
        low: Any,
        high: Any,
        groups: int,
    ) -> Value:
        n = len(strides)
        result = self._map(
            "Conv",
            self.transpose(image, [0, n + 1, *range(1, n + 1)]),
            self.transpose(kernel, [n + 1, n, *range(n)]),
            strides=list(strides),
            dilations=list(dilations),
            pads=[*low, *high],
            group=groups,
        )
        return self.transpose(result, [0, *range(2, n + 2), 1])

    def gather(self, x: Value, indices: Value, axis: int) -> Value:
        return self._move("Gather", x, indices, axis=axis)

    def scatter(self, target: Value, indices: Value, updates: Value, kind: str) -> Value:
        """Not by `ScatterND`, in which ONNX Runtime's threads lose each other's updates."""
        column = self.reshape(indices, [-1, *[1] * (len(target.shape) - 1)])
        places = self._move("Expand", column, self._shape(updates))
        options = {} if kind == "assign" else {"reduction": _SCATTERS[kind]}
        return self._move("ScatterElements", target, places, updates, axis=0, **options)

    def argsort(self, keys: Value, descending: bool) -> Value:
        last = len(keys.shape) - 1
        count = keys.shape[last] or Size(self.table, self.size_of(keys, last))
        outputs = [Value(keys.dtype, keys.shape), Value("int64", keys.shape)]
        attributes = {"axis": last, "largest": int(descending)}
        self.nodes.append(Node("TopK", [keys, self._vector([count])], outputs, attributes))
        return outputs[1]

    def branch(self, condition: Value, *captured: Value, then: Any, otherwise: Any) -> Value:
        return self.choose(condition, lambda: then(*captured), lambda: otherwise(*captured))[0]

    def choose(self, condition: Value, then: Any, otherwise: Any) -> list[Value]:
        """The results have the shapes of the second side's, which must cover the first's."""
        sides = {"then_branch": self._nested([], then), "else_branch": self._nested([], otherwise)}
        outputs = [Value(like.dtype, like.shape) for like in sides["else_branch"].outputs]
        self.nodes.append(Node("If", [condition], outputs, sides))
        return outputs

    def loop(
        self,
        counter: Value,
        *operands: Value,
        proceeds: Any,
        body: Any,
        shapes: Any,
        count: Any = None,
    ) -> list[Value]:
        states, captured = operands[: len(shapes)], operands[len(shapes) :]

        def step(_: Value, __: Value, counter: Value, *states: Value) -> list[Value]:
            carried = [self._map("Add", counter, self.constant(1, "int64"))]
            carried += body(counter, *states, *captured)
            return [*proceeds(*carried, *captured), *carried]

        def like_states() -> list[Value]:
            return [Value("int64", []), *(Value(x.dtype, [*s]) for x, s in zip(states, shapes))]

        limit = self.constant(np.iinfo(np.int64).max, "int64")
        inputs = [limit, *proceeds(counter, *operands), counter, *states]
        graph = self._nested([Value("int64", []), Value("bool", []), *like_states()], step)
        self.nodes.append(Node("Loop", inputs, outputs := like_states(), {"body": graph}))
        return outputs[1:]

    def _nested(self, inputs: list[Value], body: Callable[..., list[Value]]) -> Graph:
        outer = self.nodes, self._known
        self.nodes, self._known = [], dict(self._known)
        outputs = [self.output(value, value.dtype) for value in body(*inputs)]
        graph = Graph(inputs, self.nodes, outputs)
        self.nodes, self._known = outer
        return graph

    def _add(
        self, op: str, inputs: Sequence[Value], dtype: str, rank: int, **options: Any
    ) -> Value:
        spelled = [
            (k, v.tobytes(), v.shape) if k == "value" else (k, str(v)) for k, v in options.items()
        ]
        key = op, dtype, *inputs, *spelled
        if key not in self._known:
            self._known[key] = Value(dtype, [None] * rank)
            self.nodes.append(Node(op, [*inputs], [self._known[key]], options))
        return self._known[key]

    def _map(self, op: str, *operands: Value, **options: Any) -> Value:
        rank = max(len(operand.shape) for operand in operands)
        return self._add(op, operands, operands[-1].dtype, rank, **options)

    def _compare(self, op: str, a: Value, b: Value) -> Value:
        return self._add(op, [a, b], "bool", max(len(a.shape), len(b.shape)))

    def _move(self, op: str, x: Value, *others: Value, **options: Any) -> Value:
        return self._add(op, [x, *others], x.dtype, len(x.shape), **options)

    def _array(self, array: np.ndarray[Any, Any]) -> Value:
        result = self._add("Constant", [], array.dtype.name, 0, value=np.array(array))
        result.shape = list(array.shape)
        return result

    def _shape(self, x: Value) -> Value:
        result = self._add("Shape", [x], "int64", 1)
        result.shape = [len(x.shape)]
        return result

    def _vector(self, sizes: Sequence[Any]) -> Value:
        if not any(isinstance(size, Size) for size in sizes):
            return self._array(np.array(sizes, np.int64))
        parts = [
            self.reshape(size.tensor, [1]) if isinstance(size, Size) else self._vector([size])
            for size in sizes
        ]
        result = self.concatenate(*parts, axis=0)
        result.shape = [len(sizes)]
        return result
