"""What PyTorch users need beyond calling an op on tensors.

Importing this also registers `torch.ops.opwright.call`, which an exported program needs to load.
"""

from opwright._hosts import Host, register
from opwright._versions import require

require("torch")

from opwright.torch import _arrays, _dispatch, _export  # noqa: F401
from opwright.torch._deform_conv import DeformConv2d, deform_conv2d
from opwright.torch._dispatch import with_sparse_gradient
from opwright.torch._stock import replace_matmul
from opwright.torch._triton import synchronize

register("torch", Host(_dispatch.call, _arrays.to_numpy))

__all__ = ["DeformConv2d", "deform_conv2d", "replace_matmul", "synchronize", "with_sparse_gradient"]
