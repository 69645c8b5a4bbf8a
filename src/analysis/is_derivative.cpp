#include "analysis/is_derivative.h"

#include <algorithm>
#include <functional>

namespace opwright {

IsDerivative::IsDerivative(const Program& program) {
  for (const TensorId input : program.inputs) {
    if (program.tensors[input].is_derivative) tensors_.insert(input);
  }
  const auto is_derivative = [&](TensorId tensor) { return tensors_.contains(tensor); };
  for (const Stage& stage : program.stages) {
    if (std::ranges::any_of(expressions_of(stage), std::cref(*this)) ||
        std::ranges::any_of(whole_operands_of(stage), is_derivative)) {
      for (const TensorId result : results_of(stage)) tensors_.insert(result);
    }
  }
}

bool IsDerivative::operator()(const Expr& e) const {
  return !tensors_.empty() &&
         std::ranges::any_of(tensors_read({e}), [&](TensorId t) { return tensors_.contains(t); });
}

}  // namespace opwright
