#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/halves.h"
#include "driver/hooks.h"
#include "driver/sparse_gradients.h"
#include "driver/variant.h"

namespace opwright {

/// One call in reverse mode.
struct Pullback::State {
  Operator op;
  /// Those of the forward pass, which hold for the backward one wherever it runs.
  Hooks hooks = current_hooks();
  Invocation invocation;
  std::shared_ptr<const Dispatch> dispatch;
  Engine engine;
  std::vector<TensorId> sources;
  /// Positions among `sources`, ascending.
  std::vector<std::size_t> sparse;
  /// Unset if no forward half has run.
  std::optional<std::vector<Array>> residuals;

  State(const Operator& called, const Arguments& arguments, const GradientRequest& request,
        Engine chosen);

  Halves halves() const { return {dispatch->variant->program(engine), sources}; }

  /// Gives the op's results and then the residuals, where `allocate` says if it is given.
  Results run_forward(const Allocate& allocate = {}) const;
  /// Takes a cotangent or none for each result. Dense gradients go where `allocate` says.
  SparseResults run_backward(std::span<const std::optional<Array>> cotangents,
                             const Allocate& allocate = {}) const;

 private:
  std::size_t position_of_sparse(int parameter) const;
  Words key(Purpose purpose) const;
  std::vector<std::optional<Input>> accept(std::span<const std::optional<Array>> cotangents) const;
};

}  // namespace opwright
