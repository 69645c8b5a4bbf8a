#include "ir/program.h"

#include <algorithm>
#include <utility>

#include "ir/traverse.h"

namespace opwright {
namespace {

void map_all(Exprs& list, const ExprFunction& function) {
  for (Expr& e : list) e = function(e);
}

}  // namespace

std::vector<TensorId> GradientRule::tensors() const {
  std::vector<TensorId> all;
  for (const auto* part : {&arguments, &results, &cotangents, &gradients}) append(all, *part);
  return all;
}

TensorId Program::declare(std::string name, DType dtype, Exprs shape) {
  std::vector<int> layout = iota<int>(shape.size());
  tensors.push_back({std::move(name), dtype, std::move(shape), std::move(layout)});
  return static_cast<TensorId>(tensors.size()) - 1;
}

TensorId Program::declare_like(TensorId tensor, const std::string& suffix) {
  return declare(tensors[tensor].name + suffix, tensors[tensor].dtype, tensors[tensor].shape);
}

TensorId Program::define(std::string name, DType dtype, Exprs shape, Exprs axes, Expr value,
                         Span span) {
  const TensorId result = declare(std::move(name), dtype, std::move(shape));
  stages.emplace_back(Compute{.result = result,
                              .axes = std::move(axes),
                              .init = std::move(value),
                              .span = std::move(span)});
  return result;
}

TensorId Program::define(std::string name, DType dtype, const Exprs& shape, Expr start,
                         Combine combine, Loops loops, std::vector<Update> updates, Span span) {
  const TensorId result = declare(std::move(name), dtype, shape);
  stages.emplace_back(Compute{result, axis_variables(shape.size()), std::move(start), combine,
                              std::move(loops), std::move(updates), std::move(span)});
  return result;
}

TensorId Program::define_zeros(std::string name, DType dtype, const Exprs& shape, Span span) {
  return define(std::move(name), dtype, shape, axis_variables(shape.size()),
                number(widened(dtype), 0), std::move(span));
}

TensorId Program::define_copy(TensorId tensor, const std::string& suffix, DType dtype, Span span) {
  const Exprs axes = axis_variables(tensors[tensor].shape.size());
  return define(tensors[tensor].name + suffix, dtype, tensors[tensor].shape, axes,
                load(tensor, axes), std::move(span));
}

void Program::erase_stage_of(TensorId tensor) {
  std::erase_if(stages, [&](const Stage& stage) { return defines(stage, tensor); });
}

Expr Program::load(TensorId tensor, Exprs index) const {
  return opwright::load(tensor, tensors[tensor].dtype, std::move(index));
}

const Stage* Program::stage_of(TensorId tensor) const {
  return stage_in(stages, tensor);
}

const Compute* Program::compute_of(TensorId tensor) const {
  return std::get_if<Compute>(stage_of(tensor));
}

Compute* Program::compute_of(TensorId tensor) {
  return const_cast<Compute*>(std::as_const(*this).compute_of(tensor));
}

bool Program::is_result(TensorId tensor) const {
  return contains(results, tensor);
}

std::vector<Compute> fallback_copies(const Program& program, const Extern& call) {
  std::vector<Compute> copies;
  for (const TensorId fallback : call.fallbacks) {
    const Exprs axes = axis_variables(program.tensors[fallback].shape.size());
    copies.push_back({.result = call.results[copies.size()],
                      .axes = axes,
                      .init = program.load(fallback, axes),
                      .span = call.span});
  }
  return copies;
}

Exprs expressions_of(const Check& check) {
  Exprs all;
  map_expressions(check, [&](const Expr& e) { return all.emplace_back(e); });
  return all;
}

Check map_expressions(Check check, const ExprFunction& function) {
  check.loops = map_bounds(std::move(check.loops), function);
  check.failure = function(check.failure);
  map_all(check.details, function);
  return check;
}

Program map_expressions(Program program, const ExprFunction& function) {
  for (Tensor& tensor : program.tensors) map_all(tensor.shape, function);
  for (Stage& stage : program.stages) stage = map_expressions(std::move(stage), function);
  for (Check& check : program.checks) check = map_expressions(std::move(check), function);
  map_all(program.assumptions, function);
  return program;
}

Program redirect(Program program, const Redirects& redirects) {
  for (Stage& stage : program.stages) stage = redirect(std::move(stage), redirects);
  return map_expressions(std::move(program), redirect_loads(redirects));
}

std::vector<TensorId> tensors_read(const Exprs& roots) {
  std::vector<TensorId> tensors;
  for (const Expr& e : nodes_of(roots, reads_memory)) {
    if (e->tensor >= 0 && !contains(tensors, e->tensor)) {
      tensors.push_back(e->tensor);
    }
  }
  return tensors;
}

std::vector<TensorId> tensors_read(const Program& program, const Stage& stage) {
  Exprs roots = expressions_of(stage);
  for (const TensorId operand : whole_operands_of(stage))
    roots.push_back(program.load(operand, {}));
  const std::vector<TensorId> own = tensors_defined(stage);
  for (const TensorId tensor : own) append(roots, program.tensors[tensor].shape);
  return without(tensors_read(roots), own);
}

int count_readers(const Program& program, TensorId tensor) {
  auto count = static_cast<std::ptrdiff_t>(program.is_result(tensor));
  for (const Stage& stage : program.stages)
    count += std::ranges::count(tensors_read(program, stage), tensor);
  for (const Check& check : program.checks)
    count += std::ranges::count(tensors_read(expressions_of(check)), tensor);
  return static_cast<int>(count);
}

bool is_rule_boundary(const Program& program, TensorId tensor) {
  return std::ranges::any_of(program.gradient_rules, [&](const GradientRule& rule) {
    return contains(rule.arguments, tensor) || contains(rule.results, tensor) ||
           contains(rule.cotangents, tensor);
  });
}

bool belongs_to_rule(const Program& program, TensorId tensor) {
  return std::ranges::any_of(program.gradient_rules, [&](const GradientRule& rule) {
    return contains(rule.tensors(), tensor);
  });
}

Exprs strides_of(const Tensor& tensor) {
  Exprs strides(tensor.shape.size(), 0);
  Expr stride = 1;
  for (const int axis : std::views::reverse(tensor.layout)) {
    strides[axis] = stride;
    stride = tensor.shape[axis] * stride;
  }
  return strides;
}

bool is_sized_by_data(const Tensor& tensor) {
  return std::ranges::any_of(tensor.shape, reads_memory);
}

bool has_result_sized_by_data(const Program& program) {
  return std::ranges::any_of(
      program.results, [&](TensorId result) { return is_sized_by_data(program.tensors[result]); });
}

void require_sizes_from_shapes(const Program& program, std::string_view name,
                               std::string_view used) {
  for (const TensorId result : program.results) {
    if (!is_sized_by_data(program.tensors[result])) continue;
    throw Error(ErrorKind::Compile,
                "`" + std::string(name) + "` cannot be " + std::string(used) +
                    ": the size of a result depends on a tensor's values. Return a buffer of a "
                    "known size instead, and the count of its elements that are in use",
                span_of(*program.stage_of(result)));
  }
}

std::vector<TensorId> tables_of(const Program& program) {
  std::vector<TensorId> tables;
  for (TensorId tensor = 0; tensor < std::ssize(program.tensors); ++tensor) {
    if (program.tensors[tensor].contents) tables.push_back(tensor);
  }
  return tables;
}

Stage duplicate(Program& program, const Stage& stage, Redirects& copies) {
  const std::vector<TensorId> own = tensors_defined(stage);
  for (const TensorId original : own) copies[original] = program.declare_like(original);
  const ExprFunction redirected = redirect_loads(copies);
  for (const TensorId original : own) map_all(program.tensors[copies[original]].shape, redirected);
  for (GradientRule rule : std::vector(program.gradient_rules)) {
    if (!std::holds_alternative<Scan>(stage) || !contains(own, rule.results.front())) continue;
    for (auto* part : {&rule.arguments, &rule.results, &rule.cotangents, &rule.gradients}) {
      for (TensorId& tensor : *part) tensor = copies.contains(tensor) ? copies[tensor] : tensor;
    }
    program.gradient_rules.push_back(std::move(rule));
  }
  return rename(stage, copies);
}

}  // namespace opwright
