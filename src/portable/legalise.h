#pragma once

#include "portable/builder.h"

/// Rewrites the simple primitives that a library has no kernel for, or a faulty one, into others.
/// Each pass may write what a later one rewrites, and none changes a value beyond rounding.
namespace opwright::portable {

/// All the passes below, for `Target::library`. Throws a compile error for what it cannot hold.
///
/// A format has no assertions. So if a graph for one has conditions, its body takes one more
/// operand, which every result needs: an int32 zero, which the host fails to make unless they hold.
void legalise(Graph& graph, const Span& span, const std::function<Builder()>& builder);

/// Holds 8- and 16-bit values and uint32 in wider dtypes, but for tables that are only looked up.
///
///     pad(convert(x, int8))   ->   pad((x + 128) % 256 - 128)
Region legalise_types(const Region& body, Builder builder);

/// Elementwise ops: shifts and bitwise ops become arithmetic, and `expm1` and `log1p` series.
Region legalise_scalars(const Region& body, Builder builder);

/// Elementwise ops that ONNX Runtime, or an exporter's optimiser, would change.
Region legalise_onnx_scalars(const Region& body, Builder builder);

/// Elementwise ops that LiteRT's converter or XNNPACK would change, or that LiteRT lacks.
Region legalise_litert_scalars(const Region& body, Builder builder);

/// Reductions, scatters, sorts and convolutions. A scatter may become a sort and a segmented scan,
/// and a convolution a product of patches.
Region legalise_tensors(const Region& body, Builder builder);

/// Gives no op more than four axes, but for reshapes and 3-D convolutions. It merges the axes that
/// an op treats alike, and takes several steps where that is not enough.
///
///     reverse(x[a, b, c, d, e], axis 2)   ->   reshape(reverse(reshape(x, [a * b, c, d * e]), 1))
Region legalise_ranks(const Region& body, Builder builder);

/// 2^k as an int64 at each k below 64.
Value powers_of_two(Builder& builder);

}  // namespace opwright::portable
