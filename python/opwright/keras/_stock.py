"""A Keras model or layer that runs another with its matrix products replaced, on any back end."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

import keras
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.common.stateless_scope import in_stateless_scope

from opwright import MatmulScope

_Replace: TypeAlias = Callable[[MatmulScope, Callable[..., Any]], Callable[..., Any]]

_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics")


def replaced_layer(
    layer: keras.Layer, backend: str, hook: MatmulScope, replace: _Replace
) -> keras.Layer:
    """`replace` is how `backend` replaces the products of a function."""
    if (actual := keras.backend.backend()) != backend:
        raise TypeError(f"Keras is running on {actual}, so use opwright.{actual}.replace_matmul")
    function = replace(hook, functools.partial(_call_closed, layer))
    kind = ReplacedModel if isinstance(layer, keras.Model) else ReplacedLayer
    replaced = kind(layer, function)
    replaced.report = hook.report
    return replaced


class ReplacedLayer(keras.Layer):  # type: ignore[misc]
    """Calls `original` with its products replaced."""

    def __init__(self, original: keras.Layer, function: Callable[..., Any], **options: Any) -> None:
        super().__init__(name=f"{original.name}_replaced", autocast=False, **options)
        self.original = original
        self._function = function
        self._allow_non_tensor_positional_args = True
        self.built = True

    @property
    def compute_dtype(self) -> Any:
        """Under mixed precision, the original casts the weights, and this must not."""
        return self.variable_dtype

    def call(self, *positional: Any, training: bool | None = None, **keywords: Any) -> Any:
        if training is not None:
            keywords["training"] = training
        arguments = (positional, keywords)
        if not self.original.built:
            symbolic = keras.tree.map_structure(_symbolic, arguments)
            self.original(*symbolic[0], **symbolic[1])
        variables = _variables_of(self.original)
        state = None
        if keras.backend.backend() == "jax" or in_stateless_scope():
            state = [variable.value for variable in variables]
        # A layer may act on these, so a trace serves only one setting of them.
        trainable = tuple(variable.trainable for variable in variables)
        outputs, masks, losses, updates = self._function(
            arguments, _masks_of(arguments), state, trainable
        )
        for index, value in updates.items():
            variables[index].assign(value)
        self.add_loss(losses)
        return _with_masks(outputs, masks)

    def compute_output_spec(self, *positional: Any, **keywords: Any) -> Any:
        outputs = self.original(*positional, **keywords)
        return keras.tree.map_structure(_symbolic, outputs)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        """`call` has already put the masks on the outputs."""

    def get_config(self) -> NoReturn:
        raise NotImplementedError(
            f"`{self.name}` holds a function of this process, so it cannot be saved or cloned; "
            "save its `original`, which has the same weights"
        )


class ReplacedModel(ReplacedLayer, keras.Model):  # type: ignore[misc]
    """As a model, which must be compiled before `fit` or `evaluate`."""

    def __init__(self, original: keras.Model, function: Callable[..., Any]) -> None:
        super().__init__(original, function, dtype=original.dtype_policy)
        if hasattr(original, "output_names"):
            self.output_names = original.output_names
        for step in _STEPS:
            if getattr(type(original), step) is not getattr(keras.Model, step):
                setattr(self, step, functools.partial(_refuse_step, type(original).__name__, step))


def _refuse_step(owner: str, step: str, /, *_: Any, **__: Any) -> NoReturn:
    """It could call the layers one by one, which would go round `call`."""
    raise NotImplementedError(
        f"`{owner}` has its own `{step}`, whose products would not be replaced; replace those of "
        f"the layers that it calls, or pass `{step}` itself to replace_matmul"
    )


def _call_closed(layer: keras.Layer, arguments: Any, masks: Any, state: Any, _: Any) -> Any:
    """Calls a layer so that it can be traced: what Keras passes on the side is passed openly.

    Gives the outputs, their masks, the losses that were added, and the new values in `state`.
    """
    positional, keywords = _with_masks(arguments, masks)
    variables = [] if state is None else _variables_of(layer)
    scope = keras.StatelessScope(list(zip(variables, state or [])), collect_losses=True)
    before = [scope.get_current_value(variable) for variable in variables]
    with contextlib.nullcontext() if state is None else scope:
        try:
            outputs = layer(*positional, **keywords)
            losses = [loss for part in layer._flatten_layers() for loss in part._get_own_losses()]
        finally:
            layer._clear_losses()
    after = [scope.get_current_value(variable) for variable in variables]
    updates = {i: new for i, (old, new) in enumerate(zip(before, after)) if new is not old}
    return outputs, _masks_of(outputs), losses, updates


def _variables_of(layer: keras.Layer) -> list[keras.Variable]:
    return list({id(v): v for v in (*layer.variables, *layer.metrics_variables)}.values())


def _masks_of(values: Any) -> list[Any]:
    return [get_keras_mask(value) for value in keras.tree.flatten(values)]


def _with_masks(values: Any, masks: list[Any]) -> Any:
    for value, mask in zip(keras.tree.flatten(values), masks):
        if mask is not None:
            set_keras_mask(value, mask)
    return values


def _symbolic(value: Any) -> Any:
    if not hasattr(value, "shape"):
        return value
    return keras.KerasTensor(tuple(value.shape), keras.backend.standardize_dtype(value.dtype))
