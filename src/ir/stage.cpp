#include "ir/stage.h"

#include <fmt/core.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "ir/traverse.h"
#include "support/error.h"

namespace opwright {
namespace {

/// Of a place that names a tensor other than in an expression.
enum class Role : std::uint8_t { Operand, Definition };

void for_each_name(auto& stage, Role role, const auto& visit) {
  const bool defines = role == Role::Definition;
  const auto visit_all = [&](auto& tensors) { std::ranges::for_each(tensors, visit); };
  std::visit(
      [&]<typename Kind>(Kind& kind) {
        if constexpr (std::is_same_v<const Kind, const Compute>) {
          if (defines) visit(kind.result);
        } else if constexpr (std::is_same_v<const Kind, const Sort>) {
          visit(defines ? kind.result : kind.keys);
        } else if constexpr (std::is_same_v<const Kind, const Extern>) {
          visit_all(defines ? kind.results : kind.operands);
          if (!defines) visit_all(kind.fallbacks);
        } else {
          for (auto& carry : kind.carries) {
            visit(defines ? carry.last : carry.initial);
            visit(defines ? carry.previous : carry.next);
          }
          if (!defines && kind.limit >= 0) visit(kind.limit);
          for (auto& inner : kind.body) for_each_name(inner, role, visit);
        }
      },
      stage);
}

void replace_names(Stage& stage, Role role, const Redirects& redirects) {
  for_each_name(stage, role, [&](TensorId& tensor) {
    if (const auto found = redirects.find(tensor); found != redirects.end()) tensor = found->second;
  });
}

void visit_within(const std::vector<Stage>& stages, Loops& steps,
                  const std::function<void(const Stage&, const Loops&)>& visit) {
  for (const Stage& stage : stages) {
    visit(stage, steps);
    const auto* scan = std::get_if<Scan>(&stage);
    if (scan == nullptr) continue;
    steps.push_back(scan->loop());
    visit_within(scan->body, steps, visit);
    steps.pop_back();
  }
}

}  // namespace

std::vector<TensorId> results_of(const Stage& stage) {
  return match(
      stage, [](const Compute& compute) { return std::vector{compute.result}; },
      [](const Sort& sort) { return std::vector{sort.result}; },
      [](const Extern& call) { return call.results; },
      [](const Scan& scan) { return mapped(scan.carries, &Carry::last); });
}

std::vector<TensorId> tensors_defined(const Stage& stage) {
  std::vector<TensorId> tensors;
  for_each_name(stage, Role::Definition, [&](TensorId tensor) { tensors.push_back(tensor); });
  return tensors;
}

std::vector<TensorId> whole_operands_of(const Stage& stage) {
  std::vector<TensorId> tensors;
  for_each_name(stage, Role::Operand, [&](TensorId tensor) { tensors.push_back(tensor); });
  return without(tensors, tensors_defined(stage));
}

const Span& span_of(const Stage& stage) {
  return std::visit([](const auto& kind) -> const Span& { return kind.span; }, stage);
}

bool defines(const Stage& stage, TensorId tensor) {
  if (const auto* compute = std::get_if<Compute>(&stage)) return compute->result == tensor;
  return contains(results_of(stage), tensor);
}

Exprs axis_variables(std::size_t rank) {
  Exprs axes;
  for (std::size_t axis = 0; axis < rank; ++axis)
    axes.push_back(variable(fmt::format("i{}", axis)));
  return axes;
}

Exprs variables_of(const Loops& loops) {
  return mapped(loops, &Loop::variable);
}

Exprs bounds_of(const Loops& loops) {
  Exprs bounds;
  for (const Loop& loop : loops) append(bounds, {loop.begin, loop.end});
  return bounds;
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
      [](Sort&) {}, [](Extern&) {},
      [&](Scan& scan) {
        scan.count = function(scan.count);
        for (Stage& inner : scan.body) inner = map_expressions(std::move(inner), function);
      });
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
  replace_names(stage, Role::Operand, redirects);
  return map_expressions(std::move(stage), redirect_loads(redirects));
}

Stage rename(Stage stage, const Redirects& redirects) {
  replace_names(stage, Role::Definition, redirects);
  return redirect(std::move(stage), redirects);
}

void for_each_stage(const std::vector<Stage>& stages,
                    const std::function<void(const Stage&, const Loops&)>& visit) {
  Loops steps;
  visit_within(stages, steps, visit);
}

}  // namespace opwright
