#pragma once

#include <optional>
#include <span>
#include <vector>

#include "autodiff/footprints.h"
#include "call/invocation.h"

namespace opwright {

/// An op's reverse mode, as two programs. The forward one has the op's inputs, and gives its
/// results and then the residuals.
class Halves {
 public:
  Halves(Program program, std::vector<TensorId> sources);

  Program forward() const;

  /// Takes the op's inputs, the cotangents that are present, and the residuals; gives the
  /// gradients.
  Program backward(std::span<const std::optional<Input>> cotangents) const;
  /// The same, for a row-major cotangent of each float result.
  Program backward() const { return backward(dense_cotangents()); }
  /// The backward half with all that it needs of the forward one, so that it takes no residuals.
  Program whole(std::span<const std::optional<Input>> cotangents) const;

  /// What `backward` reads of the op's inputs, at the most.
  const Footprints& footprints() const { return footprints_; }
  /// Whether `whole` may read an input.
  bool is_read_by_whole(std::size_t input) const { return is_read_by_whole_[input]; }

 private:
  std::vector<std::optional<Input>> dense_cotangents() const;
  Program differentiate(std::span<const std::optional<Input>> cotangents) const;

  Program program_;
  std::vector<TensorId> sources_;
  Program gradient_;
  std::vector<TensorId> residuals_;
  Footprints footprints_;
  std::vector<bool> is_read_by_whole_;
};

}  // namespace opwright
