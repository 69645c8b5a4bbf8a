#include "autodiff/residuals.h"

#include <algorithm>
#include <ranges>

namespace opwright {
namespace {

bool any_marked(std::span<const TensorId> tensors, const std::vector<bool>& marks) {
  return std::ranges::any_of(tensors, [&](TensorId tensor) { return marks[tensor]; });
}

/// Which tensors depend on a cotangent.
std::vector<bool> backward_tensors(const Program& gradient, std::size_t first_cotangent) {
  return dependents_of(gradient, std::span(gradient.inputs).subspan(first_cotangent));
}

void keep_checks(Program& gradient, std::size_t first_cotangent, bool backward) {
  const std::vector<bool> marks = backward_tensors(gradient, first_cotangent);
  std::erase_if(gradient.checks, [&](const Check& check) {
    return any_marked(tensors_read(expressions_of(check)), marks) != backward;
  });
}

bool is_costly(const Compute& stage) {
  if (stage.is_pointwise()) return stage.init->has_reduce;
  // Who assigned last is found from indices alone, and then never has to exist whole.
  return stage.combine != Combine::Assign ||
         std::ranges::any_of(stage.updates, [](const Update& u) { return u.value->reads_memory; });
}

bool is_worth_saving(const Program& program, const Stage& stage, TensorId result) {
  return tensors_read(program.tensors[result].shape).empty() && !program.is_result(result) &&
         match(
             stage, [](const Compute& compute) { return is_costly(compute); },
             [](const Sort&) { return true; });
}

}  // namespace

std::vector<bool> dependents_of(const Program& program, std::span<const TensorId> inputs) {
  std::vector<bool> marks(program.tensors.size());
  for (const TensorId input : inputs) marks[input] = true;
  for (const Stage& stage : program.stages) {
    const bool depends = any_marked(tensors_read(program, stage), marks);
    for (const TensorId result : results_of(stage)) marks[result] = depends;
  }
  return marks;
}

std::vector<TensorId> choose_residuals(const Program& gradient, std::size_t first_cotangent) {
  const std::vector<bool> backward = backward_tensors(gradient, first_cotangent);
  std::vector<bool> needed(gradient.tensors.size());
  for (const TensorId result : gradient.results) needed[result] = true;
  std::vector<TensorId> residuals;
  for (const Stage& stage : std::views::reverse(gradient.stages)) {
    // A stage's results are saved together, or computed again together.
    const std::span<const TensorId> results = results_of(stage);
    const auto is_saved = [&](TensorId result) {
      return !backward[result] && is_worth_saving(gradient, stage, result);
    };
    if (!any_marked(results, needed)) continue;
    if (std::ranges::all_of(results, is_saved)) {
      residuals.insert(residuals.end(), results.begin(), results.end());
    } else {
      for (const TensorId operand : tensors_read(gradient, stage)) needed[operand] = true;
    }
  }
  return residuals;
}

Program forward_half(Program gradient, std::size_t first_cotangent,
                     std::span<const TensorId> results, std::span<const TensorId> residuals) {
  keep_checks(gradient, first_cotangent, false);
  gradient.inputs.resize(first_cotangent);
  gradient.results.assign(results.begin(), results.end());
  for (TensorId residual : residuals) {
    if (gradient.is_result(residual)) {  // The user may write to a result.
      const Tensor tensor = gradient.tensors[residual];
      const Exprs axes = axis_variables(tensor.shape.size());
      residual =
          gradient.define(tensor.name + "_saved", tensor.dtype, tensor.shape, axes,
                          gradient.load(residual, axes), span_of(*gradient.stage_of(residual)));
    }
    gradient.results.push_back(residual);
  }
  return prune(std::move(gradient));
}

Program backward_half(Program gradient, std::size_t first_cotangent,
                      std::span<const TensorId> residuals) {
  keep_checks(gradient, first_cotangent, true);
  gradient.gradient_rules.clear();
  gradient.inputs.insert(gradient.inputs.end(), residuals.begin(), residuals.end());
  std::erase_if(gradient.stages, [&](const Stage& stage) {
    return std::ranges::any_of(residuals, [&](TensorId saved) { return defines(stage, saved); });
  });
  return prune(std::move(gradient));
}

}  // namespace opwright
