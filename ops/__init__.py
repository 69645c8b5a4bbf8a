"""The op library. Every op is written in the language, and its gradients are derived."""

from opwright.ops.alignment import ctc_loss, rnnt_loss
from opwright.ops.bags import embedding_bag
from opwright.ops.classification import confusion_matrix, sparse_softmax_cross_entropy_with_logits
from opwright.ops.convolution import (
    conv,
    conv_transpose,
    deform_conv2d,
    depthwise_conv3d,
    separable_conv3d,
)
from opwright.ops.cumulative import cummax, cumprod, cumsum, logcumsumexp
from opwright.ops.detection import nms
from opwright.ops.elementwise import logical_xor, polyval, scalar_mul
from opwright.ops.linear_algebra import concat, einsum, matmul, tensordot
from opwright.ops.normalisation import (
    batch_norm_training,
    batch_normalization,
    l2_normalize,
    moments,
)
from opwright.ops.ordering import is_non_decreasing, is_strictly_increasing, top_k
from opwright.ops.pooling import global_owa_pool, owa_pool, strip_pool_combine
from opwright.ops.recurrences import lfilter, selective_scan
from opwright.ops.reductions import (
    lbeta,
    reduce_euclidean_norm,
    reduce_logsumexp,
    reduce_std,
    reduce_variance,
    zero_fraction,
)
from opwright.ops.segments import (
    sparse_segment_max,
    sparse_segment_mean,
    sparse_segment_sqrt_n,
    sparse_segment_sum,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_sqrt_n,
    unsorted_segment_sum,
)
from opwright.ops.sobol import sobol_sample

__all__ = [
    "batch_norm_training",
    "batch_normalization",
    "concat",
    "confusion_matrix",
    "conv",
    "conv_transpose",
    "ctc_loss",
    "cummax",
    "cumprod",
    "cumsum",
    "deform_conv2d",
    "depthwise_conv3d",
    "einsum",
    "embedding_bag",
    "global_owa_pool",
    "is_non_decreasing",
    "is_strictly_increasing",
    "l2_normalize",
    "lbeta",
    "lfilter",
    "logcumsumexp",
    "logical_xor",
    "matmul",
    "moments",
    "nms",
    "owa_pool",
    "polyval",
    "reduce_euclidean_norm",
    "reduce_logsumexp",
    "reduce_std",
    "reduce_variance",
    "rnnt_loss",
    "scalar_mul",
    "selective_scan",
    "separable_conv3d",
    "sobol_sample",
    "sparse_segment_max",
    "sparse_segment_mean",
    "sparse_segment_sqrt_n",
    "sparse_segment_sum",
    "sparse_softmax_cross_entropy_with_logits",
    "strip_pool_combine",
    "tensordot",
    "top_k",
    "unsorted_segment_max",
    "unsorted_segment_mean",
    "unsorted_segment_sqrt_n",
    "unsorted_segment_sum",
    "zero_fraction",
]
