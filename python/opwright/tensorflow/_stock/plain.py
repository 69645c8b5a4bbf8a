"""The ops that are known to hold no matrix product. Any other op may hold one."""

from __future__ import annotations

import functools
import importlib

import tensorflow as tf

from opwright._stock import names_matching

# TensorFlow's families of ops in which there is no place for a product.
_FAMILIES = """
    array bitwise collective control_flow ctc data_flow image io list logging lookup manip map nccl
    optional parsing ragged_array ragged_conversion ragged_math random resource_variable set
    special_math spectral state stateful_random stateless_random string summary training
"""

# The other families mix products with the rest, so their ops pass only by name.
_NAMES = names_matching("""
    Abs Acos Acosh Add AddN AddV2 AccumulateNV2 All Angle Any ApproximateEqual ArgMax ArgMin Asin
    Asinh Atan Atan2 Atanh Betainc *Bincount Bucketize Cast Ceil ClipByValue Complex ComplexAbs Conj
    Cos Cosh Cross Cumprod Cumsum CumulativeLogsumexp Digamma Div DivNoNan Equal Erf Erfc Erfinv
    EuclideanNorm Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual HistogramFixedWidth Igamma*
    Imag Inv InvGrad IsFinite IsInf IsNan Less LessEqual Lgamma LinSpace Log Log1p Logical* Max
    Maximum Mean Min Minimum Mod Mul MulNoNan Ndtri Neg NextAfter NotEqual Polygamma Pow Prod Range
    Real RealDiv Reciprocal* Rint Round Rsqrt* Segment* Select SelectV2 Sigmoid* Sign Sin Sinh
    SobolSample SparseSegment* Sqrt* Square SquaredDifference Sub Sum Tan Tanh* TruncateDiv
    TruncateMod UnsortedSegment* Xdivy Xlog1py Xlogy Zeta

    ApproxTopK AvgPool* BiasAdd* DataFormat* Dilation2D* Elu* Fractional*Pool* FusedBatchNorm*
    InTopK* L2Loss LRN* LeakyRelu* LogSoftmax MaxPool* NthElement Relu* Selu* Softmax* Softplus*
    Softsign* SparseSoftmax* TopK*

    SparseAdd* SparseConcat SparseCross* SparseDenseCwise* SparseFillEmptyRows* SparseReduce*
    SparseReorder SparseReshape SparseSlice* SparseSparseM*mum SparseSplit SparseTensorDenseAdd
    SparseToDense

    DeviceIndex FakeParam StatelessRandom* StatelessShuffle StatelessTruncatedNormalV2 ToBool
""")


def is_plain(node: tf.Operation) -> bool:
    if node.type == "Einsum":
        return len(node.inputs) == 1
    return _is_plain_type(node.type)


@functools.cache
def _is_plain_type(name: str) -> bool:
    return _NAMES(name) or any(
        hasattr(importlib.import_module(f"tensorflow.python.ops.gen_{family}_ops"), name)
        for family in _FAMILIES.split()
    )
