#include "ir/stage.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "ir/traverse.h"
#include "support/error.h"

namespace opwright {
namespace {

std::vector<TensorId*> whole_operands(Stage& stage) {
  std::vector<TensorId*> operands;
  match(
      stage, [](Compute&) {}, [&](Sort& sort) { operands.push_back(&sort.keys); },
      [&](Extern& call) {
        for (TensorId& operand : call.operands) operands.push_back(&operand);
        for (TensorId& fallback : call.fallbacks) operands.push_back(&fallback);
      });
  return operands;
}

}  // namespace

std::span<TensorId> results_of(Stage& stage) {
  return match(
      stage, [](Compute& compute) { return std::span(&compute.result, 1); },
      [](Sort& sort) { return std::span(&sort.result, 1); },
      [](Extern& call) { return std::span(call.results); });
}

std::span<const TensorId> results_of(const Stage& stage) {
  return results_of(const_cast<Stage&>(stage));
}

std::vector<TensorId> whole_operands_of(const Stage& stage) {
  std::vector<TensorId> tensors;
  for (const TensorId* operand : whole_operands(const_cast<Stage&>(stage)))
    tensors.push_back(*operand);
  return tensors;
}

const Span& span_of(const Stage& stage) {
  return std::visit([](const auto& kind) -> const Span& { return kind.span; }, stage);
}

bool defines(const Stage& stage, TensorId tensor) {
  return std::ranges::count(results_of(stage), tensor) != 0;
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

Loops map_bounds(Loops loops, const ExprFunction& function) {
  for (Loop& loop : loops) {
    loop.begin = function(loop.begin);
    loop.end = function(loop.end);
  }
  return loops;
}

Compute map_updates(Compute stage, const ExprFunction& function) {
  stage.loops = map_bounds(std::move(stage.loops), function);
  for (Update& update : stage.updates) {
    for (Expr& index : update.index) index = function(index);
    update.value = function(update.value);
    update.guard = function(update.guard);
  }
  return stage;
}

Compute map_expressions(Compute stage, const ExprFunction& function) {
  stage.init = function(stage.init);
  return map_updates(std::move(stage), function);
}

Stage map_expressions(Stage stage, const ExprFunction& function) {
  match(
      stage, [&](Compute& compute) { compute = map_expressions(std::move(compute), function); },
      [](Sort&) {}, [](Extern&) {});
  return stage;
}

Exprs update_expressions(const Compute& stage) {
  Exprs all;
  map_updates(stage, [&](const Expr& e) { return all.emplace_back(e); });
  return all;
}

Exprs expressions_of(const Compute& stage) {
  return expressions_of(Stage(stage));
}

Exprs expressions_of(const Stage& stage) {
  Exprs all;
  map_expressions(stage, [&](const Expr& e) { return all.emplace_back(e); });
  return all;
}

ExprFunction redirect_loads(const Redirects& redirects) {
  return Rewriter([&redirects](const Expr& e) {
    const auto found = redirects.find(e->tensor);
    return found == redirects.end() ? e : load(found->second, e->type, e->args);
  });
}

Stage redirect(Stage stage, const Redirects& redirects) {
  for (TensorId* operand : whole_operands(stage)) {
    if (const auto found = redirects.find(*operand); found != redirects.end())
      *operand = found->second;
  }
  return map_expressions(std::move(stage), redirect_loads(redirects));
}

}  // namespace opwright
