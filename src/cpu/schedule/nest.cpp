#include "cpu/schedule/nest.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/runs.h"
#include "analysis/triangles.h"
#include "analysis/variables.h"
#include "cpu/schedule/costs.h"
#include "ir/operation.h"
#include "ir/traverse.h"

namespace opwright {

bool Write::is_indexed_by(const Expr& variable) const {
  return std::ranges::any_of(index, [&](const Expr& e) { return uses(e, variable); });
}

bool Nest::is_indexed_by(const Expr& variable) const {
  return std::ranges::any_of(writes,
                             [&](const Write& write) { return write.is_indexed_by(variable); });
}

bool Nest::has_reduction() const {
  return std::ranges::any_of(loops,
                             [&](const Loop& loop) { return !is_indexed_by(loop.variable); });
}

bool Nest::spans(const Expr& index, const Expr& size) const {
  const auto loop = std::ranges::find(loops, index, &Loop::variable);
  return loop != loops.end() && loop->begin == 0 && loop->end == size && is_static(*loop, loops);
}

const Loop& Nest::loop_of(const Expr& variable) const {
  return *std::ranges::find(loops, variable, &Loop::variable);
}

std::vector<TensorId> Nest::targets() const {
  std::vector<TensorId> tensors;
  for (const Write& write : writes) {
    if (!contains(tensors, write.tensor)) tensors.push_back(write.tensor);
  }
  return tensors;
}

Nest map_expressions(Nest nest, const ExprFunction& function) {
  nest.loops = map_bounds(std::move(nest.loops), function);
  for (Write& write : nest.writes) {
    for (Expr& e : write.index) e = function(e);
    write.value = function(write.value);
    write.guard = function(write.guard);
    if (write.start) write.start = function(write.start);
    if (write.is_owned) write.is_owned = function(write.is_owned);
  }
  return nest;
}

Exprs expressions_of(const Nest& nest) {
  Exprs all;
  map_expressions(nest, [&](const Expr& e) { return all.emplace_back(e); });
  return all;
}

Exprs accesses_of(const Program& program, const Nest& nest) {
  Exprs accesses = loads_in(expressions_of(nest));
  for (const Write& write : nest.writes)
    accesses.push_back(program.load(write.tensor, write.index));
  return accesses;
}

double operation_cost(const Expr& e) {
  return e->op >= Op::Select ? operation_of(e->op).cost : e->args.empty() ? 0 : 1;
}

Nest init_nest(const Program& program, const Compute& stage) {
  return {axis_loops(program, stage), {{stage.result, stage.axes, stage.init}}, stage.span};
}

Nest main_nest(const Program& program, const Compute& stage) {
  if (stage.is_pointwise()) return init_nest(program, stage);
  Nest nest{.loops = stage.loops, .span = stage.span};
  for (const Update& update : stage.updates) {
    nest.writes.push_back({stage.result, update.index, update.value, update.guard, stage.combine});
  }
  // A store for each element would keep a triangle's loops from being shortened.
  const bool is_plain =
      stage.combine != Combine::Assign ||
      (!nest.has_reduction() && triangular_terms(nest.writes[0].guard, nest.loops).empty());
  if (is_plain && is_gather(program, stage)) {
    Write& write = nest.writes[0];
    write.start = narrow(program.tensors[stage.result].dtype,
                         Substitution(stage.axes, write.index)(stage.init));
  }
  return nest;
}

Nest assignments_of(Nest nest) {
  std::erase_if(nest.writes, [](const Write& write) { return write.combine != Combine::Assign; });
  return nest;
}

Exprs parallel_variables(const Facts& outside, const Nest& nest) {
  const Facts facts = outside.within(nest.loops);
  Exprs owned = variables_of(nest.loops);
  for (const TensorId target : nest.targets()) {
    std::vector<Exprs> indices;
    for (const Write& write : nest.writes) {
      if (write.tensor == target) indices.push_back(write.index);
    }
    owned = common(owned, determined_variables(facts, nest.loops, indices));
  }
  return owned;
}

Nest split_runs(const Facts& facts, Nest nest, const Expr& variable) {
  const Exprs variables = variables_of(nest.loops);
  const auto place = index_of(variables, variable);
  const std::span<const Expr> inner = std::span(variables).subspan(place + 1);
  const Exprs roots = expressions_of(nest);
  Exprs bound;
  for (const Expr& reduction : reductions_in(roots)) bound.push_back(reduction[0]);
  for (const Expr& e : nodes_of(roots, [&](const Expr& e) { return uses(e, variable); })) {
    if (uses_any(e, inner) || uses_any(e, bound)) continue;
    const std::optional<Runs> runs = Runs::of(facts, e, nest.loops[place]);
    if (!runs || as_integer(e[1]).value_or(costs::kShortestRun) < costs::kShortestRun) continue;
    nest =
        map_expressions(std::move(nest), [&](const Expr& part) { return runs->eliminate(part); });
    nest.loops[place] = runs->run();
    nest.loops.insert(nest.loops.begin() + place, runs->quotients());
    break;
  }
  return nest;
}

}  // namespace opwright
