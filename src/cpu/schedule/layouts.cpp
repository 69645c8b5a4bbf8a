#include "cpu/schedule/layouts.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "analysis/access.h"
#include "cpu/schedule/costs.h"

namespace opwright {

Exprs strides_of(const Tensor& tensor) {
  Exprs strides(tensor.shape.size(), Expr(0));
  Expr stride = 1;
  for (const int axis : std::views::reverse(tensor.layout)) {
    strides[axis] = stride;
    stride = stride * tensor.shape[axis];
  }
  return strides;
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
    const std::optional<Affine> line = as_affine(index[axis], variable);
    if (found || !line || line->slope != 1) return std::nullopt;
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

Layouts::Layouts(Program& program) : program_(program) {
  for (const Compute& stage : computes_of(program)) {
    if (!program.is_result(stage.result)) open_.insert(stage.result);
  }
}

std::vector<int> Layouts::moved_inward(TensorId tensor, int axis) const {
  std::vector<int> layout = program_.tensors[tensor].layout;
  std::erase(layout, axis);
  layout.push_back(axis);
  return layout;
}

bool Layouts::is_at_hand(TensorId tensor, int axis) const {
  return is_open(tensor) || copies_.contains({tensor, moved_inward(tensor, axis)});
}

TensorId Layouts::with_innermost(TensorId tensor, int axis) {
  return with_layout(tensor, moved_inward(tensor, axis));
}

TensorId Layouts::row_major(TensorId tensor) {
  std::vector<int> layout(program_.tensors[tensor].shape.size());
  std::iota(layout.begin(), layout.end(), 0);
  return with_layout(tensor, layout);
}

TensorId Layouts::with_layout(TensorId tensor, const std::vector<int>& layout) {
  if (open_.erase(tensor) != 0) program_.tensors[tensor].layout = layout;
  if (program_.tensors[tensor].layout == layout || !may_copy(tensor)) return tensor;
  const auto [entry, is_new] = copies_.try_emplace({tensor, layout});
  if (is_new) {
    const Tensor original = program_.tensors[tensor];
    entry->second = program_.declare(original.name + "_transposed", original.dtype, original.shape);
    program_.tensors.back().layout = layout;
  }
  return entry->second;
}

std::optional<TensorId> Layouts::original_of(TensorId tensor) const {
  for (const auto& [request, copy] : copies_) {
    if (copy == tensor) return request.first;
  }
  return std::nullopt;
}

}  // namespace opwright
