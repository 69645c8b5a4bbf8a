"""A Keras model or layer that runs another with its matrix products replaced, on any back end."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, TypeAlias

import keras
from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.common.stateless_scope import in_stateless_scope

from opwright._stock import Replacement
from opwright._stock_layers import Anatomy, Describe, Mark, joined
from opwright._stock_proxy import Members, remembered

_Replace: TypeAlias = Callable[[Replacement, Callable[..., Any], Describe], Callable[..., Any]]

_STEPS = ("train_step", "test_step", "predict_step", "compute_loss", "compute_metrics")

# What `compile` and `fit` set, of which a replaced model has its own.
_TRAINING = ("optimizer", "history", "stop_training", "stop_evaluating", "stop_predicting")
# They make or read the keys under which weights are stored.
_STORAGE = ("save_weights", "load_weights", "state_dict", "load_state_dict")


def replaced_layer(
    layer: keras.Layer, backend: str, replacement: Replacement, replace: _Replace
) -> keras.Layer:
    """`replace` is how `backend` replaces the products of a function."""
    if (actual := keras.backend.backend()) != backend:
        raise TypeError(f"Keras is running on {actual}, so use opwright.{actual}.replace_matmul")
    if layer.built:
        replacement.choice.require_matches([path for _, path in _layers_in(layer)])
    return _Members(layer, replacement, replace, layer).replace_layer(layer)


def is_housekeeping(name: str) -> bool:
    return hasattr(keras.Model, name) and name != "call"


def owners_in(root: keras.Layer) -> list[tuple[keras.Variable, str]]:
    """Each weight, with the path of its layer."""
    return [
        (variable, path)
        for layer, path in _layers_in(root)
        for variable in (*layer._trainable_variables, *layer._non_trainable_variables)
    ]


def _layers_in(root: keras.Layer) -> list[tuple[keras.Layer, str]]:
    """A layer that is held in several places has the shortest of its paths."""
    found, seen = [(root, "")], {id(root)}
    for layer, path in found:
        for part in layer._layers:
            if id(part) not in seen:
                seen.add(id(part))
                found.append((part, joined(path, part.name)))
    return found


class _Marking(threading.local):
    mark: Mark | None = None


_marking = _Marking()


@contextlib.contextmanager
def _marking_layers(mark: Mark) -> Iterator[None]:
    _wrap_name_scopes()
    outer, _marking.mark = _marking.mark, mark
    try:
        yield
    finally:
        _marking.mark = outer


@functools.cache
def _wrap_name_scopes() -> None:
    """Keras has no public way to learn of each call of a layer."""
    open_scope = keras.Layer._open_name_scope

    @contextlib.contextmanager
    def marked(layer: keras.Layer, mark: Mark) -> Iterator[None]:
        with open_scope(layer), mark(id(layer)):
            yield

    keras.Layer._open_name_scope = lambda layer: (
        marked(layer, _marking.mark) if _marking.mark else open_scope(layer)
    )


class _Members(Members):
    """Paths start at `root`."""

    def __init__(
        self, original: keras.Layer, replacement: Replacement, replace: _Replace, root: keras.Layer
    ) -> None:
        super().__init__(original, replacement)
        self._replace = replace
        self._root = root

    @remembered
    def closed(self, function: Callable[..., Any]) -> Any:
        """The original or one of its methods, replaced. It gives its outputs and its losses."""
        layer = self.original
        closed = functools.partial(_call_closed, layer, function)
        replaced = self._replace(self.replacement, closed, self._describe)

        def run(*positional: Any, **keywords: Any) -> tuple[Any, list[Any]]:
            arguments = (positional, keywords)
            variables = _variables_of(layer)
            state = None
            if keras.backend.backend() == "jax" or in_stateless_scope():
                state = [variable.value for variable in variables]
            # A layer may act on these, so a trace serves only one setting of them.
            trainable = tuple(variable.trainable for variable in variables)
            outputs, masks, losses, updates = replaced(
                arguments, _masks_of(arguments), state, trainable
            )
            for index, value in updates.items():
                variables[index].assign(value)
            return _with_masks(outputs, masks), losses

        return run

    def replace_function(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *positional, **keywords: self.closed(function)(*positional, **keywords)[0]

    @remembered
    def replace_layer(self, layer: Any) -> Any:
        kind = ReplacedModel if isinstance(layer, keras.Model) else ReplacedLayer
        return kind(_Members(layer, self.replacement, self._replace, self._root))

    def is_layer(self, value: Any) -> bool:
        return isinstance(value, keras.Layer)

    def is_housekeeping(self, name: str) -> bool:
        return is_housekeeping(name)

    def _describe(self, closed_arguments: tuple[Any, ...]) -> Anatomy:
        variables, state = _variables_of(self.original), closed_arguments[2]
        if state is None:
            state = [variable._value for variable in variables]
        values = dict(zip(map(id, variables), state))
        weights = [(values.get(id(v)), owner) for v, owner in owners_in(self._root)]
        paths = {id(layer): path for layer, path in _layers_in(self._root)}
        return Anatomy([pair for pair in weights if pair[0] is not None], paths, _marking_layers)


class ReplacedLayer(keras.Layer):  # type: ignore[misc]
    """Calls `original` with its products replaced. What it lacks, it takes from that."""

    def __init__(self, members: _Members, **options: Any) -> None:
        original = members.original
        super().__init__(name=f"{original.name}_replaced", autocast=False, **options)
        self.original = original
        self.report = members.replacement.hook.report
        self._allow_non_tensor_positional_args = True
        self.built = True
        for name in _STORAGE:
            if hasattr(original, name):
                setattr(self, name, getattr(original, name))
        self._members = members

    def __getattr__(self, name: str) -> Any:
        with contextlib.suppress(AttributeError):
            return super().__getattr__(name)  # PyTorch keeps layers apart from other attributes.
        if not self._shares(name):
            raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")
        return self._members.get(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        is_own = name in vars(self) or hasattr(type(self), name) or not self._shares(name)
        if not is_own and name in vars(self.original):
            setattr(self.original, name, value)
        else:
            super().__setattr__(name, value)

    def _shares(self, name: str) -> bool:
        return "_members" in vars(self) and name[:1] != "_" and name not in _TRAINING

    @property
    def compute_dtype(self) -> Any:
        """Under mixed precision, the original casts the weights, and this must not."""
        return self.variable_dtype

    def call(self, *positional: Any, training: bool | None = None, **keywords: Any) -> Any:
        if training is not None:
            keywords["training"] = training
        if not self.original.built:
            symbolic = keras.tree.map_structure(_symbolic, (positional, keywords))
            self.original(*symbolic[0], **symbolic[1])
        outputs, losses = self._members.closed(self.original)(*positional, **keywords)
        self.add_loss(losses)
        return outputs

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

    def __init__(self, members: _Members) -> None:
        original = members.original
        super().__init__(members, dtype=original.dtype_policy)
        for step in _STEPS:
            if getattr(type(original), step) is not getattr(keras.Model, step):
                setattr(self, step, functools.partial(_refuse_step, type(original).__name__, step))

    @property
    def layers(self) -> list[keras.Layer]:
        return list(self.original.layers)

    def get_layer(self, name: str | None = None, index: int | None = None) -> Any:
        return self._members.replace_layer(self.original.get_layer(name, index))

    def summary(self, *positional: Any, **keywords: Any) -> None:
        self.original.summary(*positional, **keywords)


def _refuse_step(owner: str, step: str, /, *_: Any, **__: Any) -> NoReturn:
    """It could call the layers one by one, which would go round `call`."""
    raise NotImplementedError(
        f"`{owner}` has its own `{step}`, whose products would not be replaced; replace those of "
        f"the layers that it calls, or pass `{step}` itself to replace_matmul"
    )


def _call_closed(
    layer: keras.Layer, function: Callable[..., Any], arguments: Any, masks: Any, state: Any, _: Any
) -> Any:
    """Calls a layer or its method in a way that can be traced: nothing is passed on the side.

    Gives the outputs, their masks, the losses that were added, and the new values in `state`.
    """
    positional, keywords = _with_masks(arguments, masks)
    variables = [] if state is None else _variables_of(layer)
    scope = keras.StatelessScope(list(zip(variables, state or [])), collect_losses=True)
    before = [scope.get_current_value(variable) for variable in variables]
    with contextlib.nullcontext() if state is None else scope:
        try:
            outputs = function(*positional, **keywords)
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
