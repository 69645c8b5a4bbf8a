"""Ops on JAX arrays. Calling an op on one is enough to import this.

Importing it also registers the XLA custom call, which a deserialised `jax.export` needs to run.
"""

from opwright._exporters import extend_on_import
from opwright._hosts import Host, register
from opwright._versions import require

require("jax")

from opwright.jax import _dispatch
from opwright.jax._primitive import CUSTOM_CALL_TARGET
from opwright.jax._stock import replace_matmul

register("jax", Host(_dispatch.call, _dispatch.to_numpy))
extend_on_import("jax2onnx.plugins.plugin_system", "opwright.jax._onnx")

__all__ = ["CUSTOM_CALL_TARGET", "replace_matmul"]
