#pragma once

#include <optional>

#include "ir/program.h"

namespace opwright {

/// What a step of `variable` adds to `e`, if that is a constant; otherwise 0.
std::int64_t constant_slope(const Expr& e, const Expr& variable);
/// How many elements apart a step of `variable` puts two accesses, if that is a constant.
std::optional<std::int64_t> stride_along(const Tensor& tensor, const Exprs& index,
                                         const Expr& variable);
/// The only axis whose index uses `variable`, if the index follows it one for one.
std::optional<int> axis_along(const Exprs& index, const Expr& variable);
/// Whether lanes this far apart are best reached by one access and a shuffle.
bool is_dense_stride(std::int64_t stride);
/// Whether `axes` are the tensor's outermost in memory, in this order.
bool leads(const std::vector<int>& axes, const Tensor& tensor);

}  // namespace opwright
