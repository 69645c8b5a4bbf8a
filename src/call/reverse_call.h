#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "autodiff/reverse_mode.h"
#include "autodiff/row_sparse.h"
#include "call/dispatched_call.h"

namespace opwright {

/// One call in reverse mode. It runs on the op's own variant, so its passes share their sizes and
/// residuals, as an op and an adjoint that is an op of its own cannot.
class ReverseCall {
 public:
  /// `step.results` are left to `backward`. The arguments of `step.unread` need have no data.
  ReverseCall(DispatchedCall call, Derivation step);

  const DispatchedCall& call() const { return call_; }
  const Derivation& step() const { return step_; }
  const ReverseMode& mode() const;
  /// The start of a key of the variant's, for these sources.
  Words key(Purpose purpose) const;

  /// Those of the call, and those that `ReverseMode` adds, for a cotangent of each of `results`.
  std::vector<Scalar> symbols(std::span<const int> results = {},
                              std::span<const Array> cotangents = {}) const;
  /// Gives the op's results and then the residuals, where `allocate` says if it is given.
  Results forward(const Allocate& allocate = {}) const;
  /// Without residuals, `backward` computes them again.
  void set_residuals(std::vector<Array> residuals) { residuals_ = std::move(residuals); }
  /// Once there are residuals: copies what `backward` reads of the arguments that may change, and
  /// lets them go.
  void save_inputs();

  /// Takes a cotangent for each of `results`, and gives what `BoundOp::adjoint` describes. If none
  /// of the gradients is sparse, they go where `allocate` says.
  Results backward(std::span<const int> results, std::span<const Array> cotangents,
                   const Allocate& allocate = {}) const;

  /// What `backward` runs; and if some gradients are sparse, the parts of that.
  Program backward_program(std::span<const Cotangent> cotangents) const;
  RowSparsePass sparse_pass(const Program& backward) const;

 private:
  std::vector<std::size_t> sparse_positions() const;
  Results run_sparse(Words key, const std::function<Program()>& derive, std::vector<Scalar> symbols,
                     std::vector<const Array*> inputs) const;

  DispatchedCall call_;
  Derivation step_;
  std::optional<std::vector<Array>> residuals_;
  /// Positions among the inputs, ascending, of those that have no data: the ones that the gradients
  /// do not depend on, and the ones whose `footprints_` take their place.
  std::vector<std::size_t> unread_;
  std::vector<std::size_t> gathered_;
  std::vector<Array> footprints_;
};

}  // namespace opwright
