#include "gpu/schedule/nest.h"

#include "analysis/access.h"
#include "analysis/variables.h"
#include "gpu/schedule/recurrence.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

/// Visits each place that holds an expression, but for the variables that the nest binds.
void visit_expressions(auto& nest, const auto& visit) {
  for (auto* loops : {&nest.kept, &nest.reduced}) {
    for (auto& loop : *loops) {
      visit(loop.begin);
      visit(loop.end);
    }
  }
  for (auto& accumulation : nest.accumulations) {
    visit(accumulation.value);
    visit(accumulation.guard);
  }
  for (auto& write : nest.writes) {
    for (auto& index : write.index) visit(index);
    visit(write.value);
    visit(write.guard);
  }
  if (!nest.product) return;
  for (auto* operand : {&nest.product->left, &nest.product->right, &nest.product->outer}) {
    visit(operand->value);
    visit(operand->guard);
  }
}

}  // namespace

Loops Nest::loops() const {
  return joined({kept, reduced});
}

const Expr& part_variable() {
  static const Expr& part = *new Expr(variable("part"));
  return part;
}

Exprs expressions_of(const Nest& nest) {
  Exprs all;
  visit_expressions(nest, [&](const Expr& e) { all.push_back(e); });
  return all;
}

Nest renamed(Nest nest, const Exprs& from, const Exprs& to) {
  Substitution rename(from, to);
  visit_expressions(nest, [&](Expr& e) { e = rename(e); });
  for (Loops* loops : {&nest.kept, &nest.reduced}) {
    for (Loop& loop : *loops) loop.variable = rename(loop.variable);
  }
  for (Accumulation& accumulation : nest.accumulations)
    accumulation.total = rename(accumulation.total);
  if (nest.product) {
    nest.product->rows = rename(nest.product->rows);
    nest.product->columns = rename(nest.product->columns);
  }
  return nest;
}

Nest refreshed(Nest nest, const Exprs& shared) {
  Exprs from = without(variables_of(nest.loops()), shared);
  for (const Accumulation& accumulation : nest.accumulations) from.push_back(accumulation.total);
  const Exprs to = mapped(from, [&](const Expr& old) { return variable(old->name, old->type); });
  return renamed(std::move(nest), from, to);
}

Exprs accesses_of(const Program& program, const Nest& nest) {
  Exprs accesses = loads_in(expressions_of(nest));
  for (const Write& write : nest.writes)
    accesses.push_back(program.load(write.tensor, write.index));
  return accesses;
}

std::vector<TensorId> reads_of(const Task& task) {
  return match(
      task, [](const Nest& nest) { return tensors_read(expressions_of(nest)); },
      [](const Sort& sort) { return std::vector{sort.keys}; },
      [](const LibraryProduct& call) {
        return std::vector{call.views[0].tensor, call.views[1].tensor};
      },
      [](const std::shared_ptr<const Recurrence>& scan) { return scan->reads; });
}

std::vector<TensorId> writes_of(const Task& task) {
  return match(
      task, [](const Nest& nest) { return mapped(nest.writes, &Write::tensor); },
      [](const Sort& sort) { return std::vector{sort.result}; },
      [](const LibraryProduct& call) { return std::vector{call.views[2].tensor}; },
      [](const std::shared_ptr<const Recurrence>& scan) { return scan->writes; });
}

bool is_switched(const Context& context, const Loop& loop) {
  return loop.end->op == Op::Select && loop.end[2] == loop.begin &&
         context.is_static({loop.variable, loop.begin, loop.end[1]});
}

Expr iterations_of(const Loops& loops) {
  Expr count = 1;
  for (const Loop& loop : loops) count = count * maximum(loop.extent(), 0);
  return count;
}

Expr position_in(const Loops& loops) {
  Expr position = 0;
  for (const Loop& loop : loops) position = position * loop.extent() + (loop.variable - loop.begin);
  return position;
}

}  // namespace opwright::gpu
