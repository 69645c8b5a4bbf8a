"""Ops as a researcher would write them: the loops of the paper, with no thought for speed."""

import opwright as ow
from examples import bilateral_filter, deform_conv3d, local_response_norm, max_unpool
from workloads.ops import attention, deform_conv, norms, pairwise, samplers, scatters, windows

MODULES = [
    *(attention, deform_conv, norms, pairwise, samplers, scatters, windows),
    *(bilateral_filter, deform_conv3d, local_response_norm, max_unpool),
    ow.ops,
]


def find(name: str) -> ow.Op:
    """The op that a workload names."""
    op: ow.Op = next(getattr(module, name) for module in MODULES if hasattr(module, name))
    return op
