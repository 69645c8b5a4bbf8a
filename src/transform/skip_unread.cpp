#include "transform/skip_unread.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "analysis/access.h"
#include "analysis/triangles.h"
#include "analysis/variables.h"

namespace opwright {
namespace {

/// A cheaper value is as soon computed everywhere as filled in first.
constexpr int kLeastSkippedCost = 8;

/// For each tensor, the terms that hold at all the elements that have been found to be used.
class Demands {
 public:
  explicit Demands(const Program& program) : program_(program) {}

  void add_whole(TensorId tensor) { terms_[tensor] = {}; }

  /// `roots` stand within `loops`, and matter only where `condition` holds.
  void add(const Loops& loops, const Exprs& roots, const Expr& condition) {
    ExprMap<Exprs> needed;
    const auto need = [&](const Expr& e, const Exprs& terms) {
      Exprs& known = needed.try_emplace(e, terms).first->second;
      known = common(known, terms);
    };
    for (const Expr& root : roots) need(root, triangular_terms(condition, loops));
    const Exprs nodes = nodes_of(roots, reads_memory);
    for (const Expr& e : std::views::reverse(nodes)) {
      const Exprs& terms = needed.at(e);
      if (e->op == Op::Load) add_load(loops, e, terms);
      for (std::size_t i = 0; i < e->args.size(); ++i) {
        const bool is_chosen = e->op == Op::Select && i > 0;
        need(e[i],
             is_chosen ? united(terms, triangular_terms(i == 1 ? e[0] : ~e[0], loops)) : terms);
      }
    }
  }

  Expr at(TensorId tensor, const Exprs& index) {
    return Substitution(axes_of(tensor), index)(conjunction(terms_[tensor]));
  }

 private:
  const Exprs& axes_of(TensorId tensor) {
    Exprs& axes = axes_[tensor];
    if (axes.empty()) axes = axis_variables(program_.tensors[tensor].shape.size());
    return axes;
  }

  void add_load(const Loops& loops, const Expr& load, const Exprs& terms) {
    Substitution on_axes;
    Exprs named;
    for (std::size_t axis = 0; axis < load->args.size(); ++axis) {
      if (!contains(variables_of(loops), load[axis]) || contains(named, load[axis])) continue;
      named.push_back(load[axis]);
      on_axes.add(load[axis], axes_of(load->tensor)[axis]);
    }
    Exprs own;
    for (const Expr& term : terms) {
      if (is_subset(variables_in(loops, {term}), named) && is_closed(term, loops))
        own.push_back(on_axes(term));
    }
    Exprs& known = terms_.try_emplace(load->tensor, own).first->second;
    known = common(known, own);
  }

  /// Whether it has no variable of a reduction.
  bool is_closed(const Expr& term, const Loops& loops) const {
    const auto count = std::ranges::count_if(
        program_.symbols, [&](const Symbol& symbol) { return uses(term, symbol.variable); });
    return count + loops_used(loops, term).size() == term->variables.size();
  }

  const Program& program_;
  std::map<TensorId, Exprs> axes_;
  std::map<TensorId, Exprs> terms_;
};

void guard_pointwise(const Program& program, Compute& stage, const Expr& demand) {
  const Loops loops = axis_loops(program, stage);
  const DType dtype = program.tensors[stage.result].dtype;
  if (dtype != widened(dtype) || cost_of(stage.init) < kLeastSkippedCost) return;
  Update update{stage.axes, stage.init, demand};
  Expr start = number(dtype, 0);
  if (const Expr& value = stage.init; value->op == Op::Select && value[2]->op == Op::Constant) {
    const Expr triangle = conjunction(triangular_terms(value[0], loops));
    update.guard = conjunction(united(flatten(Op::And, demand), flatten(Op::And, triangle)));
    start = value[2];
  }
  if (!is_true(update.guard))
    stage = {stage.result, axis_variables(loops.size()), start, Combine::Assign, loops, {update},
             stage.span};
}

}  // namespace

Program skip_unread(Program program) {
  Demands demands(program);
  for (const TensorId result : program.results) demands.add_whole(result);
  for (const Check& check : program.checks) demands.add({}, expressions_of(check), boolean(true));
  for (Stage& each : std::views::reverse(program.stages)) {
    auto* stage = std::get_if<Compute>(&each);
    if (stage == nullptr) {
      for (const TensorId tensor : tensors_read(program, each)) demands.add_whole(tensor);
      continue;
    }
    for (Update& update : stage->updates) {
      const Exprs wanted = triangular_terms(demands.at(stage->result, update.index), stage->loops);
      update.guard = update.guard & conjunction(without(wanted, flatten(Op::And, update.guard)));
    }
    const Expr demand = demands.at(stage->result, stage->axes);
    if (stage->is_pointwise()) guard_pointwise(program, *stage, demand);
    demands.add(axis_loops(program, *stage), {stage->init}, demand);
    for (const Loop& loop : stage->loops) demands.add({}, {loop.begin, loop.end}, boolean(true));
    for (const Update& update : stage->updates) {
      demands.add(stage->loops, joined({update.index, {update.guard}}), boolean(true));
      demands.add(stage->loops, {update.value}, update.guard);
    }
  }
  return program;
}

}  // namespace opwright
