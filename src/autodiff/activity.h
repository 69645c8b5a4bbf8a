#pragma once

#include <span>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// Which tensors and expressions vary, differentiably, with some chosen inputs.
class Activity {
 public:
  Activity(const Program& program, std::span<const TensorId> sources);

  bool of_tensor(TensorId tensor) const {
    return tensor < std::ssize(tensors_) && tensors_[tensor];
  }
  bool of(const Expr& e);

 private:
  std::vector<bool> tensors_;
  ExprMap<bool> expressions_;
};

/// Marks `inputs`, and the tensors that are computed from them in any way.
std::vector<bool> dependents_of(const Program& program, std::span<const TensorId> inputs);

}  // namespace opwright
