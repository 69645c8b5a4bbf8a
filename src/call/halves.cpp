#include "call/halves.h"

#include "autodiff/residuals.h"
#include "autodiff/reverse.h"

namespace opwright {
namespace {

Program without_rules(Program gradient) {
  gradient.gradient_rules.clear();
  return prune(std::move(gradient));
}

}  // namespace

Halves::Halves(Program program, std::vector<TensorId> sources)
    : program_(std::move(program)),
      sources_(std::move(sources)),
      gradient_(differentiate(dense_cotangents())),
      residuals_(choose_residuals(gradient_, program_.inputs.size())),
      footprints_(backward_half(gradient_, program_.inputs.size(), residuals_),
                  program_.inputs.size(), residuals_.size()),
      is_read_by_whole_(inputs_read(without_rules(gradient_))) {}

std::vector<std::optional<Input>> Halves::dense_cotangents() const {
  std::vector<std::optional<Input>> cotangents;
  for (const TensorId result : program_.results) {
    const Tensor& tensor = program_.tensors[result];
    cotangents.emplace_back();
    if (!is_float(tensor.dtype)) continue;
    cotangents.back().emplace(
        dense_array(nullptr, tensor.dtype, std::vector<std::int64_t>(tensor.shape.size(), 1)));
  }
  return cotangents;
}

Program Halves::differentiate(std::span<const std::optional<Input>> cotangents) const {
  Program program = program_;
  std::vector<std::optional<TensorId>> seeds(cotangents.size());
  for (std::size_t i = 0; i < cotangents.size(); ++i) {
    const Tensor& result = program_.tensors[program_.results[i]];
    // An absent cotangent takes up an id too, so that the residuals keep theirs.
    if (const std::optional<Input>& cotangent = cotangents[i]) {
      seeds[i] = cotangent->declare(program, "d_" + result.name, result.shape);
    } else {
      program.declare("absent", result.dtype, {});
    }
  }
  return differentiate_reverse(std::move(program), sources_, seeds);
}

Program Halves::whole(std::span<const std::optional<Input>> cotangents) const {
  return without_rules(differentiate(cotangents));
}

Program Halves::forward() const {
  return forward_half(gradient_, program_.inputs.size(), program_.results, residuals_);
}

Program Halves::backward(std::span<const std::optional<Input>> cotangents) const {
  return backward_half(differentiate(cotangents), program_.inputs.size(), residuals_);
}

}  // namespace opwright
