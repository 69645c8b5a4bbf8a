#pragma once

#include <optional>

#include "portable/nest.h"

/// Products in which data chooses the rows, for a target that `has_sparse_products`. They spare the
/// gathered rows, which are far larger than the operands and the result.
namespace opwright::portable {

/// `tensor` with an update added as a SparseProduct, if it is one:
///
///     y[row(j), d] += weight(j) * x[column(j), d]
///
/// A skipped term gets a weight of zero, so this sets `Emission::is_regrouped`.
std::optional<Value> as_sparse_product(Nest& nest, const Value& tensor, const Update& update);

/// The sum over `d` of an update's value as a SampledProduct, if it is one. It assumes nothing.
///
///     y[...] += a[row(j), d] * b[column(j), d]
std::optional<Field> as_sampled_product(Nest& nest, const Update& update);

}  // namespace opwright::portable
