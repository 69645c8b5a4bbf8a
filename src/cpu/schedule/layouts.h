#pragma once

#include <map>
#include <optional>
#include <set>

#include "ir/program.h"

namespace opwright {

/// In elements, and zero along a broadcast axis.
Exprs strides_of(const Tensor& tensor);
/// How many elements apart a step of `variable` puts two accesses, if that is a constant.
std::optional<std::int64_t> stride_along(const Tensor& tensor, const Exprs& index,
                                         const Expr& variable);
/// The only axis whose index uses `variable`, if the index follows it one for one.
std::optional<int> axis_along(const Exprs& index, const Expr& variable);
/// Whether lanes this far apart are best reached by one access and a shuffle.
bool is_dense_stride(std::int64_t stride);
/// Whether `axes` are the tensor's outermost in memory, in this order.
bool leads(const std::vector<int>& axes, const Tensor& tensor);

/// Gives tensors the layouts that their users want. A temporary takes that of its first request.
/// Other requests are met by a transposed copy.
class Layouts {
 public:
  explicit Layouts(Program& program);

  const Program& program() const { return program_; }

  /// Whether `tensor` can be had with `axis` innermost, at no further cost.
  bool is_at_hand(TensorId tensor, int axis) const;
  /// The tensor itself, or its copy.
  TensorId with_innermost(TensorId tensor, int axis);
  /// The tensor itself, or its copy.
  TensorId row_major(TensorId tensor);
  bool may_copy(TensorId tensor) const { return !uncopied_.contains(tensor); }
  void forbid_copies(TensorId tensor) { uncopied_.insert(tensor); }
  void fix(TensorId tensor) { open_.erase(tensor); }
  bool is_open(TensorId tensor) const { return open_.contains(tensor); }
  /// What a tensor is the copy of, if it is one.
  std::optional<TensorId> original_of(TensorId tensor) const;

 private:
  std::vector<int> moved_inward(TensorId tensor, int axis) const;
  TensorId with_layout(TensorId tensor, const std::vector<int>& layout);

  Program& program_;
  std::set<TensorId> open_;
  std::set<TensorId> uncopied_;
  std::map<std::pair<TensorId, std::vector<int>>, TensorId> copies_;
};

}  // namespace opwright
