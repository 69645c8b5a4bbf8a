"""The ops that are known to hold no matrix product. Any other op may hold one."""

from __future__ import annotations

import functools
from typing import Any

import torch

from opwright._stock import names_matching

_NAMESPACES = {"c10d", "_c10d_functional", "fsdp", "prim", "profiler"}

# Of ATen's ops that take one tensor, only these multiply its parts by each other or by a matrix.
_PRODUCTS_OF_ONE = names_matching("*linalg_* *affine_grid* *cholesky* geqrf pdist*")

# The first of these are exceptions to the line above. The rest take several tensors.
_NAMES = names_matching("""
    linalg_check_errors linalg_cross linalg__powsum linalg_vector_norm

    *_loss *_loss_backward *_loss_forward *_norm *_norm_backward *_pad[123]d_backward
    *_pool[23]d* *_scatter *_scatter_backward *batch_norm* *index *softmax* add_relu addr allclose
    amp_* bernoulli binary_cross_entropy* bincount binomial block_diag bucketize cat chunk_cat
    complex copy copy_from* copysign dirichlet_grad dist elu_backward embedding embedding_bag*
    embedding_dense_backward embedding_renorm eq fake_quantize* fill floor_divide foreach_abs
    foreach_add* foreach_clamp* foreach_copy foreach_div foreach_lerp foreach_m[aiu][xnl]*
    foreach_neg foreach_pow foreach_reciprocal foreach_s[qiu]* foreach_zero fused_ada*
    fused_moving_avg* fused_sgd gather gcd ge gelu_backward glu_* grid_sampler* gt
    hard*_backward has_same_storage_numel heaviside histogram* index_* is_same_size is_set_to isin
    lcm le leaky_relu_backward linspace log_sigmoid_backward logspace lshift lt masked_*
    max_unpool* native_dropout_backward ne new_zeros_with_same_feature_meta nll_loss* normal
    pack_padded_sequence polar prelu_kernel* put randint_like resize_as rrelu* rshift rsub
    scatter* searchsorted segment_reduce* set soft*_backward sparse_coo_tensor* stack
    standard_gamma_grad take thnn_fused_*_cell* threshold_backward unsafe_index_put
    unsafe_masked_index* weight_norm_interface* where
""")


@functools.cache
def is_plain(op: Any) -> bool:
    if op.namespace != "aten":
        return op.namespace in _NAMESPACES
    if op.is_view or torch.Tag.pointwise in op.tags:
        return True
    if op.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
        return False  # Its parts will tell.
    name = op.overloadpacket.__name__.strip("_")
    types = [str(argument.type) for argument in op._schema.arguments if not argument.is_out]
    tensors = [type_ for type_ in types if "Tensor" in type_]
    return _NAMES(name) or (tensors in ([], ["Tensor"]) and not _PRODUCTS_OF_ONE(name))
