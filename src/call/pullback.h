#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "call/halves.h"
#include "call/sparse_gradients.h"
#include "call/variant.h"

namespace opwright {

/// One call in reverse mode.
struct Pullback::State {
  Operator op;
  Context context;
  Invocation invocation;
  std::shared_ptr<const Dispatch> dispatch;
  std::vector<TensorId> sources;
  /// Positions among `sources`, ascending.
  std::vector<std::size_t> sparse;
  /// Unset if no forward half has run.
  std::optional<std::vector<Array>> residuals;
  /// Positions among the inputs, ascending, of those that have no data: the ones that the gradients
  /// do not depend on, and the ones whose `footprints` take their place.
  std::vector<std::size_t> unread;
  std::vector<std::size_t> gathered;
  std::vector<Array> footprints;

  State(const Operator& called, const Arguments& arguments, const GradientRequest& request,
        Context given);

  const Halves& halves() const { return dispatch->variant->halves(sources, context.engine); }
  /// Says that the backward pass is not to read the arguments of these parameters.
  void leave_unread(std::span<const int> parameters);

  /// Gives the op's results and then the residuals, where `allocate` says if it is given.
  Results run_forward(const Allocate& allocate = {}) const;
  /// Once there are residuals: copies what the backward half reads of the arguments that may
  /// change, and lets them go.
  void save_inputs();
  /// Takes a cotangent or none for each result. Dense gradients go where `allocate` says.
  SparseResults run_backward(std::span<const std::optional<Array>> cotangents,
                             const Allocate& allocate = {}) const;

 private:
  std::size_t position_of_sparse(int parameter) const;
  Words key(Purpose purpose) const;
  Program derive_backward(std::span<const std::optional<Input>> seeds) const;
  std::vector<std::optional<Input>> accept(std::span<const std::optional<Array>> cotangents) const;
};

}  // namespace opwright
