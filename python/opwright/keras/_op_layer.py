"""Any op as a layer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras

from opwright._core import ParameterKind
from opwright._dtypes import DTYPES, as_dtype
from opwright._op import Op, checked_op, parse
from opwright.keras._layer import Layer, resolved, serializable, serialized

_FORMAT = 1
"""Of the op's entry in a config."""

_WEIGHT_OPTIONS = ("shape", "initializer", "regularizer", "constraint", "trainable")


@dataclass(frozen=True)
class _Given:
    """Kept out of the layer's own attributes, where Keras would wrap each dict and tuple."""

    arguments: dict[str, Any]
    weights: dict[str, dict[str, Any]]


@serializable
class OpLayer(Layer):
    """Calls `op`. A saved model holds the op's source, so it loads without the op's file.

    `arguments` gives attributes and run-time numbers by name. `weights` makes tensor parameters
    into weights of the layer: for each name, a dict with a `shape` and perhaps an `initializer`,
    `regularizer`, `constraint` or `trainable`. A negative size stands for that axis of the first
    input, so -1 is its channel count. The layer's inputs, one tensor or a list, go to the remaining
    parameters in order.
    """

    def __init__(
        self,
        op: Op,
        arguments: Mapping[str, Any] | None = None,
        weights: Mapping[str, Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__({}, **kwargs)
        self.op = checked_op(op)
        weights = {name: _weight_options(name, given) for name, given in (weights or {}).items()}
        self._given = _Given(dict(arguments or {}), weights)
        kinds = self._kinds()
        for name in (*self._given.arguments, *weights):
            if name not in kinds:
                raise ValueError(f"`{op.__name__}` has no parameter `{name}`")
        for name in weights:
            is_tensor = kinds[name] in (ParameterKind.TENSOR, ParameterKind.OPTIONAL_TENSOR)
            if not is_tensor or name in self._given.arguments:
                raise ValueError(f"`{name}` of `{op.__name__}` cannot be a weight")

    def build(self, input_shape: Any) -> None:
        while input_shape and isinstance(input_shape[0], list | tuple):
            input_shape = input_shape[0]
        self.op_weights = {}
        for name, options in self._given.weights.items():
            shape = tuple(_size(size, input_shape, name) for size in options["shape"])
            self.op_weights[name] = self.add_weight(name=name, **options | {"shape": shape})

    def call(self, inputs: Any) -> Any:
        return self.op(**self._keywords(inputs))

    def compute_output_spec(self, inputs: Any) -> Any:
        bound, operands = self.op._operator.bind_operands((), self._keywords(inputs))
        types = [self._type_of(operand) for operand in operands]
        results = [keras.KerasTensor(shape, dtype) for dtype, shape in bound.result_types(types)]
        return tuple(results) if bound.returns_tuple(types) else results[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "op": {"format": _FORMAT, "name": self.op.__name__, "source": self.op.source},
            "arguments": {name: _stored(value) for name, value in self._given.arguments.items()},
            "weights": {
                name: {key: serialized(key, value) for key, value in options.items()}
                for name, options in self._given.weights.items()
            },
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> OpLayer:
        stored = config["op"]
        if stored["format"] != _FORMAT:
            raise ValueError(
                f"this layer was saved in format {stored['format']}, which needs a newer opwright"
            )
        op = getattr(parse(stored["source"], f"<saved {stored['name']}>"), stored["name"])
        arguments = {name: _restored(value) for name, value in config["arguments"].items()}
        others = {key: value for key, value in config.items() if key not in ("op", "arguments")}
        return cls(op, arguments, **others)

    def _kinds(self) -> dict[str, ParameterKind]:
        return {name: kind for name, kind, _ in self.op._operator.parameters(False)}

    def _keywords(self, inputs: Any) -> dict[str, Any]:
        """Every argument of the op, by name."""
        given, kinds = {**self._given.arguments, **self.op_weights}, self._kinds()
        free = [n for n in kinds if n not in given and kinds[n] is not ParameterKind.ATTRIBUTE]
        inputs = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        takes_list = bool(free) and kinds[free[0]] is ParameterKind.TENSOR_LIST
        if takes_list and not isinstance(inputs[0], list | tuple):
            inputs = [inputs]
        if len(inputs) > len(free):
            raise ValueError(f"{self.name} got {len(inputs)} inputs for the parameters {free}")
        return given | dict(zip(free, inputs))

    def _type_of(self, operand: Any) -> tuple[str, tuple[int | None, ...], Any]:
        if isinstance(operand, int | float):
            return "int64" if isinstance(operand, int) else "float64", (), operand
        dtype = keras.backend.standardize_dtype(operand.dtype)
        is_cast = self.autocast and keras.backend.is_float_dtype(dtype)
        return self.compute_dtype if is_cast else dtype, tuple(operand.shape), None


def _weight_options(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(given, Mapping) or "shape" not in given or set(given) - {*_WEIGHT_OPTIONS}:
        raise ValueError(
            f"the weight `{name}` needs a dict with a shape, and no keys but {_WEIGHT_OPTIONS}"
        )
    shape = given["shape"]
    if not isinstance(shape, list | tuple) or not all(isinstance(size, int) for size in shape):
        raise ValueError(f"the shape of the weight `{name}` must be a tuple of ints, not {shape!r}")
    return {key: resolved(key, value) for key, value in given.items()} | {"shape": tuple(shape)}


def _size(size: int, input_shape: Any, weight: str) -> int:
    if size >= 0:
        return size
    if -size > len(input_shape) or input_shape[size] is None:
        raise ValueError(f"the weight `{weight}` needs axis {size} of an input of {input_shape}")
    return int(input_shape[size])


def _stored(value: Any) -> Any:
    """An argument as JSON holds it."""
    if isinstance(value, list | tuple):
        return [_stored(item) for item in value]
    dtype = as_dtype(value)
    return value if dtype is None else {"dtype": dtype.name}


def _restored(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_restored, value))
    return DTYPES[value["dtype"]] if isinstance(value, dict) else value
