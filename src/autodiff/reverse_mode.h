#pragma once

#include <map>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "autodiff/footprints.h"
#include "autodiff/reverse.h"

namespace opwright {

/// The form in which a backward pass is given the cotangent of one result.
struct Cotangent {
  int result = 0;
  DType dtype = DType::Float32;
  /// As `Tensor::layout`.
  std::vector<int> layout;
};

/// A program's gradient as two passes, with the user's code between them. Reductions, sorts and the
/// winners of maxima cross from one to the other as *residuals*; the rest is rematerialised, and so
/// is a reduction that `is_oversized`.
///
/// A residual is a tensor of the `Linearisation`, so one forward pass serves every backward one,
/// whichever cotangents that is given. Each size of a float result that comes from data is one more
/// symbol of all these programs, for that axis of its cotangent. Immutable, so threads may share
/// it.
class ReverseMode {
 public:
  ReverseMode(Program program, std::span<const TensorId> sources);

  /// Makes the checks, and gives the op's results and then a private copy of each residual.
  Program forward() const;
  /// Takes the op's inputs, the cotangents and the residuals, makes the checks that read a
  /// cotangent, and gives the gradients.
  Program backward(std::span<const Cotangent> cotangents) const;
  /// The backward pass with all that it needs of the forward one, so that it takes no residuals.
  Program fused(std::span<const Cotangent> cotangents) const;

  /// A row-major one for each float result.
  std::vector<Cotangent> all_cotangents() const;
  std::vector<Tensor> residuals() const;
  /// The result and the axis that each added symbol is for.
  auto added_symbols() const { return std::views::keys(cotangent_sizes_); }
  /// What `backward` reads of the op's inputs, at the most.
  const Footprints& footprints() const { return footprints_; }
  /// Whether `fused` may read an input.
  bool is_read_if_fused(std::size_t input) const { return is_read_if_fused_[input]; }

 private:
  Program with_cotangent_sizes(Program program);
  Program gradient(std::span<const Cotangent> cotangents) const;
  std::vector<TensorId> choose_residuals() const;
  /// Keeps the checks that read a cotangent, or else the others.
  Program with_checks(Program gradient, bool of_backward) const;
  Program backward_part(Program gradient) const;

  /// By result and axis.
  std::map<std::pair<int, std::size_t>, Expr> cotangent_sizes_;
  Linearisation linear_;
  /// For `all_cotangents`.
  Program gradient_;
  std::vector<TensorId> residuals_;
  Footprints footprints_;
  std::vector<bool> is_read_if_fused_;
};

}  // namespace opwright
