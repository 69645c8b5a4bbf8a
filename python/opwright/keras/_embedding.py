"""Embedding bags."""

from __future__ import annotations

import functools
from typing import Any

import keras

from opwright import ops
from opwright._op import Op, parse
from opwright.keras._layer import Layer, Shape, at_least_one, serializable
from opwright.ops._edition import EDITION

_PINNED = """
import opwright as ow
from opwright.lang import Tensor
from opwright.ops import embedding_bag

__library_edition__ = {:d}

@ow.op
def bag(table: Tensor, ids: Tensor, row_splits: Tensor | None, weights: Tensor | None, *,
        mode: str, padding_idx: int | None) -> Tensor:
    return embedding_bag(table, ids, row_splits, weights, mode=mode, padding_idx=padding_idx)
"""

_LARGEST_EXACT = {"bfloat16": 2**8, "float16": 2**11}


@serializable
class EmbeddingBag(Layer):
    """Looks up bags of ids in a table of `[input_dim, output_dim]`, and reduces each to one row.

    Call it on `ids` of `[bags, length]`; on flat `ids` with `row_splits`; or on a `RaggedTensor`.
    `per_sample_weights` has the shape of `ids`. `mode` and `padding_idx` are those of
    `ops.embedding_bag`. The table is `embeddings`.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        mode: str = "sum",
        padding_idx: int | None = None,
        *,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        embeddings_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        if mode not in ("sum", "mean", "sqrtn", "max"):
            raise ValueError(f'mode must be "sum", "mean", "sqrtn" or "max", but it is {mode!r}')
        options = dict(
            input_dim=at_least_one(input_dim, "input_dim"),
            output_dim=at_least_one(output_dim, "output_dim"),
            mode=mode,
            padding_idx=padding_idx,
            embeddings_initializer=embeddings_initializer,
            embeddings_regularizer=embeddings_regularizer,
            embeddings_constraint=embeddings_constraint,
        )
        super().__init__(options, **kwargs)
        # Keras's inputs are float unless told otherwise, and 16 bits would round an id.
        self.autocast = False
        self._edition = EDITION

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "edition": self._edition}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        """In the library's first edition, `padding_idx` was any id, and need not be a row's."""
        layer = super().from_config({k: v for k, v in config.items() if k != "edition"})
        if layer.padding_idx is not None and not 0 <= layer.padding_idx < layer.input_dim:
            layer._edition = config.get("edition", 1)
        return layer

    def build(self, ids_shape: Shape | None = None) -> None:
        # Mixed precision casts the few rows of the result, never the whole table.
        self.embeddings = self._add("embeddings", (self.input_dim, self.output_dim), autocast=False)

    def call(self, ids: Any, row_splits: Any = None, per_sample_weights: Any = None) -> Any:
        ids = self._as_integers(ids, "ids", self.input_dim - 1)
        if row_splits is not None:
            count = max((size for size in ids.shape if isinstance(size, int)), default=0)
            row_splits = self._as_integers(row_splits, "row_splits", count)
        tensors = ids, row_splits, per_sample_weights
        op = _embedding_bag_of(self._edition)
        bags = op(self.embeddings, *tensors, mode=self.mode, padding_idx=self.padding_idx)
        return keras.ops.cast(bags, self.compute_dtype)

    def compute_output_shape(
        self, ids_shape: Shape, row_splits_shape: Shape | None = None
    ) -> Shape:
        if len(ids_shape) != (2 if row_splits_shape is None else 1):
            raise ValueError(
                f"{self.name} takes ids of [bags, length], or flat ids with row_splits, but their "
                f"shape is {ids_shape}"
            )
        if row_splits_shape is None:
            return ids_shape[0], self.output_dim
        (splits,) = row_splits_shape
        return None if splits is None else splits - 1, self.output_dim

    def _as_integers(self, values: Any, name: str, largest: int) -> Any:
        if not keras.backend.is_float_dtype(values.dtype):
            return values
        dtype = keras.backend.standardize_dtype(values.dtype)
        if largest > _LARGEST_EXACT.get(dtype, largest):
            raise ValueError(
                f"{self.name} got `{name}` in {dtype}, which rounds integers above "
                f"{_LARGEST_EXACT[dtype]}, and they may reach {largest}. If mixed precision cast "
                'them, start the model with `keras.Input(shape, dtype="int32")`, or pass integers'
            )
        return keras.ops.cast(values, "int32")


@functools.cache
def _embedding_bag_of(edition: int) -> Op:
    op: Op = ops.embedding_bag if edition == EDITION else parse(_PINNED.format(edition)).bag
    return op
