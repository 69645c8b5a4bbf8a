#include "ir/program.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "ir/sites.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

void map_all(Exprs& list, const ExprFunction& function) {
  for (Expr& e : list) e = function(e);
}

void map_bounds(Loops& loops, const ExprFunction& function) {
  for (Loop& loop : loops) {
    loop.begin = function(loop.begin);
    loop.end = function(loop.end);
  }
}

template <typename Part>
Exprs collect(const Part& part) {
  Exprs all;
  map_expressions(part, [&](const Expr& e) { return all.emplace_back(e); });
  return all;
}

}  // namespace

TensorId Program::declare(std::string name, DType dtype, Exprs shape) {
  std::vector<int> layout(shape.size());
  std::iota(layout.begin(), layout.end(), 0);
  tensors.push_back({std::move(name), dtype, std::move(shape), std::move(layout)});
  return static_cast<TensorId>(tensors.size()) - 1;
}

TensorId Program::define(std::string name, DType dtype, Exprs shape, Exprs axes, Expr value,
                         Span span) {
  const TensorId result = declare(std::move(name), dtype, std::move(shape));
  stages.push_back({.result = result,
                    .axes = std::move(axes),
                    .init = std::move(value),
                    .span = std::move(span)});
  return result;
}

Expr Program::load(TensorId tensor, Exprs index) const {
  return opwright::load(tensor, tensors[tensor].dtype, std::move(index));
}

const Stage* Program::stage_of(TensorId tensor) const {
  const auto found = std::ranges::find(stages, tensor, &Stage::result);
  return found == stages.end() ? nullptr : &*found;
}

bool Program::is_result(TensorId tensor) const {
  return std::ranges::find(results, tensor) != results.end();
}

Exprs axis_variables(std::size_t rank) {
  Exprs axes;
  for (std::size_t axis = 0; axis < rank; ++axis)
    axes.push_back(variable(fmt::format("i{}", axis)));
  return axes;
}

Exprs variables_of(const Loops& loops) {
  Exprs variables;
  for (const Loop& loop : loops) variables.push_back(loop.variable);
  return variables;
}

Expr inside_all(const Exprs& index, const Exprs& shape) {
  Expr all = boolean(true);
  for (std::size_t axis = 0; axis < index.size(); ++axis)
    all = all & inside(index[axis], shape[axis]);
  return all;
}

Reduction reduction_of(Combine combine) {
  expect(combine != Combine::Assign, "an assignment is no reduction");
  if (combine == Combine::Add) return Reduction::Sum;
  return combine == Combine::Max ? Reduction::Max : Reduction::Min;
}

Expr combined(Combine combine, const Expr& old, const Expr& value) {
  if (combine == Combine::Assign) return value;
  const Reduction reduction = reduction_of(combine);
  if (old == identity_of(reduction, old->type) && combine == Combine::Add) return value;
  return make(joining_op(reduction), {old, value});
}

Exprs expressions_of(const Stage& stage) {
  return collect(stage);
}

Exprs expressions_of(const Check& check) {
  return collect(check);
}

Stage map_expressions(Stage stage, const ExprFunction& function) {
  stage.init = function(stage.init);
  map_bounds(stage.loops, function);
  for (Update& update : stage.updates) {
    map_all(update.index, function);
    update.value = function(update.value);
    update.guard = function(update.guard);
  }
  return stage;
}

Check map_expressions(Check check, const ExprFunction& function) {
  map_bounds(check.loops, function);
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

std::vector<TensorId> tensors_read(const Exprs& roots) {
  std::vector<TensorId> tensors;
  for (const Expr& e : nodes_of(roots, [](const Expr& e) { return e->reads_memory; })) {
    if (e->tensor >= 0 && std::ranges::find(tensors, e->tensor) == tensors.end()) {
      tensors.push_back(e->tensor);
    }
  }
  return tensors;
}

std::vector<TensorId> tensors_read(const Program& program, const Stage& stage) {
  Exprs roots = expressions_of(stage);
  const Exprs& shape = program.tensors[stage.result].shape;
  roots.insert(roots.end(), shape.begin(), shape.end());
  return tensors_read(roots);
}

std::vector<TensorId> tables_of(const Program& program) {
  std::vector<TensorId> tables;
  for (TensorId tensor = 0; tensor < std::ssize(program.tensors); ++tensor) {
    if (program.tensors[tensor].contents) tables.push_back(tensor);
  }
  return tables;
}

Program prune(Program program) {
  std::vector<TensorId> roots;
  const auto add_roots = [&](const std::vector<TensorId>& more) {
    roots.insert(roots.end(), more.begin(), more.end());
  };
  for (const Check& check : program.checks) add_roots(tensors_read(expressions_of(check)));
  add_roots(program.results);
  for (const GradientRule& rule : program.gradient_rules) {
    for (const auto* part : {&rule.arguments, &rule.results, &rule.cotangents, &rule.gradients}) {
      add_roots(*part);
    }
  }

  std::vector<const Stage*> pending(program.tensors.size());
  for (const Stage& stage : program.stages) pending[stage.result] = &stage;
  std::vector<Stage> ordered;
  const auto visit = [&](const auto& self, TensorId tensor) -> void {
    const Stage* stage = std::exchange(pending[tensor], nullptr);
    if (stage == nullptr) return;
    for (const TensorId operand : tensors_read(program, *stage)) self(self, operand);
    for (const TensorId operand : hook_operands(program, tensor)) self(self, operand);
    ordered.push_back(*stage);
  };
  for (const TensorId root : roots) visit(visit, root);
  program.stages = std::move(ordered);
  return program;
}

}  // namespace opwright
