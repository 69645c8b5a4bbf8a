"""Any op as a layer."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import keras

from opwright import _core
from opwright._core import ParameterKind
from opwright._dtypes import DTYPES, as_dtype
from opwright._op import Op, checked_op, parse
from opwright.keras._layer import CoordinateLayer, cast, resolved, serializable, serialized
from opwright.keras._masks import joint_mask, keeps_apart

_FORMAT = 1
"""Of the op's entry in a config."""

_WEIGHT_OPTIONS = ("shape", "initializer", "regularizer", "constraint", "trainable")

# Each operand's dtype, shape, and value if it is a run-time number.
_Types: TypeAlias = tuple[tuple[str, tuple[int | None, ...], Any], ...]


class _Use(NamedTuple):
    """What the compiler tells of an operand."""

    independent_axes: list[list[tuple[int, int]] | None]
    reaches_index: bool


@dataclass(frozen=True)
class _Given:
    """Kept out of the layer's own attributes, where Keras would wrap each dict and tuple."""

    arguments: dict[str, Any]
    weights: dict[str, dict[str, Any]]


@serializable
class OpLayer(CoordinateLayer):
    """Calls `op`. A saved model holds the op's source, so it loads without the op's file.

    `arguments` gives attributes and run-time numbers by name. `weights` makes tensor parameters
    into weights of the layer: for each name, a dict with a `shape` and perhaps an `initializer`,
    `regularizer`, `constraint` or `trainable`. A negative size stands for that axis of the first
    input, so -1 is its channel count. The layer's inputs, one tensor or a list, go to the remaining
    parameters in order.

    With `masking="auto"`, an input's mask passes to each result that keeps the masked axes apart,
    and a result that mixes them is an error. "keep" passes it to all results, and "drop" to none.
    Mixed precision casts down no input or weight that reaches an index.
    """

    def __init__(
        self,
        op: Op,
        arguments: Mapping[str, Any] | None = None,
        weights: Mapping[str, Mapping[str, Any]] | None = None,
        *,
        masking: str = "auto",
        **kwargs: Any,
    ) -> None:
        if masking not in ("auto", "keep", "drop"):
            raise ValueError(f'masking must be "auto", "keep" or "drop", but it is {masking!r}')
        super().__init__(dict(masking=masking), **kwargs)
        self.op = checked_op(op)
        weights = {name: _weight_options(name, given) for name, given in (weights or {}).items()}
        self._given = _Given(dict(arguments or {}), weights)
        kinds = self.op._operator.kinds
        for name in (*self._given.arguments, *weights):
            if name not in kinds:
                raise ValueError(f"`{op.__name__}` has no parameter `{name}`")
        for name in weights:
            is_tensor = kinds[name] in (
                ParameterKind.TENSOR,
                ParameterKind.OPTIONAL_TENSOR,
                ParameterKind.ANY,
            )
            if not is_tensor or name in self._given.arguments:
                raise ValueError(f"`{name}` of `{op.__name__}` cannot be a weight")

    def build(self, input_shape: Any) -> None:
        while input_shape and isinstance(input_shape[0], list | tuple):
            input_shape = input_shape[0]
        self.op_weights = {}
        for name, options in self._given.weights.items():
            shape = tuple(_size(size, input_shape, name) for size in options["shape"])
            self.op_weights[name] = self.add_weight(
                name=name, autocast=False, **options | {"shape": shape}
            )

    def call(self, inputs: Any) -> Any:
        keywords = self._keywords(inputs)
        tensors = keras.tree.flatten([inputs, list(self.op_weights.values())])
        if not any(map(self._is_cast, tensors)):
            return self.op(**keywords)
        try:
            casts, dtypes = self._plan_casts(keywords)
        except (TypeError, ValueError):
            # The types do not tell, as for a ragged tensor. A real fault is raised by the call.
            return self.op(**keywords)

        def converted(value: Any) -> Any:
            return cast(value, casts[id(value)]) if id(value) in casts else value

        given = self._given.arguments
        tensors = {name: value for name, value in keywords.items() if name not in given}
        results = self.op(**given, **keras.tree.map_structure(converted, tensors))
        if isinstance(results, tuple):
            return tuple(map(cast, results, dtypes))
        return cast(results, dtypes[0])

    def compute_output_spec(self, inputs: Any) -> Any:
        bound, _, types = self._bind(self._keywords(inputs))
        results = [keras.KerasTensor(shape, dtype) for dtype, shape in bound.result_types(types)]
        return tuple(results) if bound.returns_tuple(types) else results[0]

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        pairs = zip(keras.tree.flatten(inputs), keras.tree.flatten(previous_mask))
        masks = {id(tensor): mask for tensor, mask in pairs if mask is not None}
        if not masks or self.masking == "drop":
            return None
        bound, operands, types = self._bind(self._keywords(inputs))
        passed: list[list[Any]] = [[] for _ in _result_dtypes(bound.text, types)]
        uses = _uses(bound.text, types)
        for (name, _), operand, use in zip(bound.parameters, operands, uses):
            mask = masks.get(id(operand))
            for of_result, axes in zip(passed, () if mask is None else use.independent_axes):
                if self.masking == "keep" or (axes is not None and keeps_apart(axes, mask)):
                    of_result.append(mask)
                elif axes is not None:
                    raise ValueError(
                        f"{self.name} got a mask on `{name}`, but `{bound.name}` does not keep the "
                        'masked axes apart, so padding may reach other places; pass masking="keep" '
                        'to give the results that mask all the same, or masking="drop" for none'
                    )
        joint = [joint_mask(of_result) for of_result in passed]
        return joint if len(joint) > 1 else joint[0]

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
        # A layer that was saved without this choice had its model trained without the mask.
        others.setdefault("masking", "drop")
        return cls(op, arguments, **others)

    def _keywords(self, inputs: Any) -> dict[str, Any]:
        """Every argument of the op, by name."""
        given, kinds = {**self._given.arguments, **self.op_weights}, self.op._operator.kinds
        free = [n for n in kinds if n not in given and kinds[n] is not ParameterKind.ATTRIBUTE]
        inputs = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
        takes_list = bool(free) and kinds[free[0]] is ParameterKind.TENSOR_LIST
        if takes_list and not isinstance(inputs[0], list | tuple):
            inputs = [inputs]
        if len(inputs) > len(free):
            raise ValueError(f"{self.name} got {len(inputs)} inputs for the parameters {free}")
        return given | dict(zip(free, inputs))

    def _is_cast(self, value: Any) -> bool:
        if not hasattr(value, "dtype"):
            return False
        return bool(self._autocast_dtype(value) != keras.backend.standardize_dtype(value.dtype))

    def _bind(self, keywords: dict[str, Any]) -> tuple[_core.BoundOp, list[Any], _Types]:
        """The op and its operands, with the types that they have if every float is cast."""
        bound, operands = self.op._operator.bind_operands((), keywords)
        return bound, operands, tuple(map(self._type_of, operands))

    def _type_of(self, operand: Any, is_coordinate: bool = False) -> Any:
        if isinstance(operand, int | float):
            return "int64" if isinstance(operand, int) else "float64", (), operand
        shape = tuple(size if isinstance(size, int) else None for size in operand.shape)
        return self._autocast_dtype(operand, is_coordinate), shape, None

    def _plan_casts(self, keywords: dict[str, Any]) -> tuple[dict[int, str], list[str]]:
        """Dtypes for the operands, by id, and for the results, which no coordinate widens."""
        bound, operands, types = self._bind(keywords)
        uses = _uses(bound.text, types)
        coordinates = {id(operand) for operand, use in zip(operands, uses) if use.reaches_index}
        mixed = tuple(self._type_of(operand, id(operand) in coordinates) for operand in operands)
        dtypes = _result_dtypes(bound.text, types)
        try:
            _result_dtypes(bound.text, mixed)
        except (TypeError, ValueError):  # The op wants its floats in one dtype.
            mixed = tuple(self._type_of(operand, True) for operand in operands)
        pairs = zip(operands, mixed)
        return {id(o): dtype for o, (dtype, _, value) in pairs if value is None}, dtypes


@functools.lru_cache(maxsize=256)
def _uses(text: str, types: _Types) -> list[_Use]:
    return [_Use(*use) for use in _core.operand_uses(_core.BoundOp.load(text), types)]


@functools.lru_cache(maxsize=256)
def _result_dtypes(text: str, types: _Types) -> list[str]:
    return [dtype for dtype, _ in _core.BoundOp.load(text).result_types(types)]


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
