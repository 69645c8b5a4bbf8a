#include "cpu/schedule/layouts.h"

#include <algorithm>

#include "analysis/polynomial.h"
#include "cpu/schedule/costs.h"

namespace opwright {

std::int64_t constant_slope(const Expr& e, const Expr& variable) {
  const std::optional<Affine> line = as_affine(e, variable);
  return line ? as_integer(line->slope).value_or(0) : 0;
}

std::optional<std::int64_t> stride_along(const Tensor& tensor, const Exprs& index,
                                         const Expr& variable) {
  const Exprs strides = strides_of(tensor);
  Expr stride = 0;
  for (const int axis : tensor.layout) {
    const std::optional<Affine> line = as_affine(index[axis], variable);
    if (!line) return std::nullopt;
    stride = stride + line->slope * strides[axis];
  }
  return Polynomial::of(stride).as_constant();
}

std::optional<int> axis_along(const Exprs& index, const Expr& variable) {
  std::optional<int> found;
  for (int axis = 0; axis < std::ssize(index); ++axis) {
    if (!uses(index[axis], variable)) continue;
    if (found || constant_slope(index[axis], variable) != 1) return std::nullopt;
    found = axis;
  }
  return found;
}

bool is_dense_stride(std::int64_t stride) {
  return stride == -1 || (stride > 0 && stride <= costs::kLongestShuffledStride);
}

bool leads(const std::vector<int>& axes, const Tensor& tensor) {
  return std::ranges::mismatch(axes, tensor.layout).in1 == axes.end();
}

}  // namespace opwright
