#include "autodiff/reverse_mode.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/hook_calls.h"
#include "ir/scan.h"

namespace opwright {
namespace {

bool is_worth_saving(const Program& program, const Stage& stage, TensorId result) {
  return tensors_read(program.tensors[result].shape).empty() && !program.is_result(result) &&
         !program.tensors[result].is_oversized &&
         match(
             stage, [](const Compute& compute) { return is_costly(compute); },
             [](const Sort&) { return true; }, [](const Extern&) { return true; },
             [](const Scan&) { return true; });
}

Program without_rules(Program gradient) {
  gradient.gradient_rules.clear();
  return prune(std::move(gradient));
}

}  // namespace

ReverseMode::ReverseMode(Program program, std::span<const TensorId> sources)
    : linear_(with_cotangent_sizes(std::move(program)), sources),
      gradient_(gradient(all_cotangents())),
      residuals_(choose_residuals()),
      footprints_(backward_part(gradient_), linear_.program.inputs.size(), residuals_.size()),
      is_read_if_fused_(inputs_read(without_rules(gradient_))) {}

Program ReverseMode::with_cotangent_sizes(Program program) {
  for (int i = 0; i < std::ssize(program.results); ++i) {
    const Tensor& result = program.tensors[program.results[i]];
    for (std::size_t axis = 0; is_float(result.dtype) && axis < result.shape.size(); ++axis) {
      if (!result.shape[axis]->reads_memory) continue;
      program.symbols.push_back({variable("cotangent_size")});
      cotangent_sizes_[{i, axis}] = program.symbols.back().variable;
    }
  }
  return program;
}

std::vector<Cotangent> ReverseMode::all_cotangents() const {
  const Program& primal = linear_.program;
  std::vector<Cotangent> cotangents;
  for (int i = 0; i < std::ssize(primal.results); ++i) {
    const Tensor& result = primal.tensors[primal.results[i]];
    if (is_float(result.dtype)) cotangents.push_back({i, result.dtype, result.layout});
  }
  return cotangents;
}

Program ReverseMode::gradient(std::span<const Cotangent> cotangents) const {
  Linearisation linear = linear_;
  Program& program = linear.program;
  std::vector<std::optional<TensorId>> seeds(program.results.size());
  for (const auto& [position, dtype, layout] : cotangents) {
    Tensor result = program.tensors[program.results[position]];
    for (const auto& [place, size] : cotangent_sizes_) {
      if (place.first != position) continue;
      const Expr wanted = std::exchange(result.shape[place.second], size);
      program.checks.push_back(
          {.failure = ne(size, wanted),
           .message = fmt::format("axis {} of cotangent {} must have size {{}}, and has {{}}",
                                  place.second, position),
           .details = {wanted, size},
           .span = span_of(*program.stage_of(program.results[position]))});
    }
    const TensorId seed = program.declare("d_" + result.name, dtype, result.shape);
    program.tensors[seed].layout = layout;
    seeds[position] = program.inputs.emplace_back(seed);
  }
  return transpose(std::move(linear), seeds);
}

Program ReverseMode::with_checks(Program gradient, bool of_backward) const {
  const std::vector<bool> marks =
      dependents_of(gradient, std::span(gradient.inputs).subspan(linear_.program.inputs.size()));
  std::erase_if(gradient.checks, [&](const Check& check) {
    const auto is_used = [&](const auto& entry) { return uses(check.failure, entry.second); };
    return (any_marked(tensors_read(expressions_of(check)), marks) ||
            std::ranges::any_of(cotangent_sizes_, is_used)) != of_backward;
  });
  return gradient;
}

std::vector<TensorId> ReverseMode::choose_residuals() const {
  std::vector<bool> needed(gradient_.tensors.size());
  for (const TensorId result : gradient_.results) needed[result] = true;
  std::vector<TensorId> residuals;
  for (const Stage& stage : std::views::reverse(gradient_.stages)) {
    // A stage's results are saved together, or computed again together.
    std::vector<TensorId> results = results_of(stage);
    if (std::holds_alternative<Scan>(stage))
      std::erase_if(results, [&](TensorId result) { return !needed[result]; });
    const auto is_saved = [&](TensorId result) {
      return linear_.program.stage_of(result) != nullptr &&
             is_worth_saving(gradient_, stage, result);
    };
    if (!any_marked(results, needed)) continue;
    if (std::ranges::all_of(results, is_saved)) {
      append(residuals, results);
    } else {
      const auto* scan = std::get_if<Scan>(&stage);
      if (scan != nullptr && linear_.program.stage_of(results.front()) != nullptr)
        require_repeatable(gradient_, *scan);
      for (const TensorId operand : tensors_read(gradient_, stage)) needed[operand] = true;
    }
  }
  return residuals;
}

std::vector<Tensor> ReverseMode::residuals() const {
  return mapped(residuals_, [&](TensorId saved) { return linear_.program.tensors[saved]; });
}

Program ReverseMode::forward() const {
  Program program = with_checks(gradient_, false);
  program.inputs = linear_.program.inputs;
  program.results = linear_.program.results;
  for (TensorId residual : residuals_) {
    if (program.is_result(residual)) {  // The user may write to a result.
      residual = program.define_copy(residual, "_saved", program.tensors[residual].dtype,
                                     span_of(*program.stage_of(residual)));
    }
    program.results.push_back(residual);
  }
  return without_rules(std::move(program));
}

Program ReverseMode::backward_part(Program gradient) const {
  Program program = with_checks(std::move(gradient), true);
  append(program.inputs, residuals_);
  for (const TensorId saved : residuals_) program.erase_stage_of(saved);
  return without_rules(std::move(program));
}

Program ReverseMode::backward(std::span<const Cotangent> cotangents) const {
  return backward_part(gradient(cotangents));
}

Program ReverseMode::fused(std::span<const Cotangent> cotangents) const {
  return without_rules(gradient(cotangents));
}

}  // namespace opwright
