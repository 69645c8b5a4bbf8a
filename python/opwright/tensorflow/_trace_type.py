"""How tf.function sees an op that is one of its arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from opwright._op import Op


@dataclass(frozen=True)
class OpType(tf.types.experimental.TraceType):  # type: ignore[misc]
    """Each op is a type of its own."""

    op: Op

    def is_subtype_of(self, other: object) -> bool:
        return self == other

    def most_specific_common_supertype(self, others: Sequence[object]) -> OpType | None:
        return self if all(self == other for other in others) else None

    def placeholder_value(self, placeholder_context: object) -> Op:
        return self.op
