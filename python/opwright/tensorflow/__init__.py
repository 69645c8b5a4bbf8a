"""Ops in TensorFlow.

An op that is given TensorFlow's tensors imports this module by itself. Import it to load a
SavedModel that holds ops.
"""

from opwright._exporters import extend_on_import
from opwright._hosts import Host, register
from opwright._versions import require

require("tensorflow")

from opwright.tensorflow import (  # noqa: F401  Some only register rules.
    _converters,
    _dispatch,
    _gradient,
    _operands,
    _ragged,
    _vectorise,
)
from opwright.tensorflow._dispatch import apply
from opwright.tensorflow._export import export_stablehlo
from opwright.tensorflow._stock import replace_matmul
from opwright.tensorflow._trace_type import OpType

register("tensorflow", Host(_dispatch.call, _operands.to_numpy, OpType, _ragged.unpack_ragged))
extend_on_import("tf2onnx.handler", "opwright.tensorflow._onnx")

__all__ = ["apply", "export_stablehlo", "replace_matmul"]
