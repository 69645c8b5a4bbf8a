"""Ops as a researcher would write them: the loops of the paper, with no thought for speed."""

import opwright as ow
from examples import (
    bilateral_filter,
    deform_conv3d,
    local_response_norm,
    max_unpool,
    soft_dtw,
    volume_rendering,
)
from workloads.ops import (
    assorted,
    attention,
    chains,
    deform_conv,
    norms,
    pairwise,
    products,
    recurrences,
    samplers,
    scatters,
    windows,
)

MODULES = [
    *(assorted, attention, chains, deform_conv, norms, pairwise, products, recurrences),
    *(samplers, scatters, windows),
    *(bilateral_filter, deform_conv3d, local_response_norm, max_unpool, soft_dtw, volume_rendering),
    ow.ops,
]


def find(name: str) -> ow.Op:
    """The op that a workload names."""
    op: ow.Op = next(getattr(module, name) for module in MODULES if hasattr(module, name))
    return op
