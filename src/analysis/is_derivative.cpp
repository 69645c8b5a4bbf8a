#include "analysis/is_derivative.h"

#include <algorithm>

#include "ir/scan.h"

namespace opwright {

IsDerivative::IsDerivative(const Program& program) {
  for (const TensorId input : program.inputs) {
    if (program.tensors[input].is_derivative) tensors_.insert(input);
  }
  const auto flow = [&](TensorId from, TensorId to) {
    return tensors_.contains(from) && tensors_.insert(to).second;
  };
  const auto follow = [&](const Stage& stage) {
    for (const TensorId operand : tensors_read(program, stage)) {
      for (const TensorId result : results_of(stage)) flow(operand, result);
    }
  };
  if (!tensors_.empty()) follow_stages(program.stages, flow, follow);
}

bool IsDerivative::operator()(const Expr& e) const {
  return !tensors_.empty() &&
         std::ranges::any_of(tensors_read({e}), [&](TensorId t) { return tensors_.contains(t); });
}

}  // namespace opwright
