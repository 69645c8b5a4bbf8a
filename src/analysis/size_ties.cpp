#include "analysis/size_ties.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <set>
#include <utility>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "ir/evaluate.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

using Symbols = std::set<VariableId>;

/// Two sizes, of which one is a fixed multiple of the other. Each tie is listed both ways round.
using Tie = std::pair<Expr, Expr>;

class Ties {
 public:
  Ties(const Program& program, std::span<const Scalar> values)
      : program_(program), values_(bind_symbols(program.symbols, values)) {}

  void add_equations(const Expr& condition) {
    for (const Expr& e : nodes_of(condition)) {
      if ((e->op == Op::Eq || e->op == Op::Ne) && e[0]->type == DType::Int64) add(e[0], e[1]);
    }
  }

  void add_accesses(Loops loops, const Exprs& roots, const Compute* stage = nullptr) {
    for (const Expr& e : reductions_in(roots)) loops.push_back({e[0], e[1], e[2]});
    for (const Expr& e : loads_in(roots)) add_access(loops, e->tensor, e->args);
    if (stage == nullptr) return;
    for (const Update& update : stage->updates) add_access(loops, stage->result, update.index);
  }

  /// A formula of several symbols does not say which of them is to follow.
  SizeGroup group_of(const Expr& seed) {
    Symbols members = {seed->id};
    const auto has_member = [&](const Expr& size) {
      return std::ranges::any_of(size->variables, [&](auto id) { return members.contains(id); });
    };
    for (std::size_t before = 0; std::exchange(before, members.size()) != members.size();) {
      for (const auto& [size, other] : ties_) {
        if (has_member(size) && other->variables.size() == 1) members.insert(other->variables[0]);
      }
    }
    SizeGroup group;
    const auto divide = [&](const Expr& size) {
      group.divisor = std::gcd(group.divisor, value_of(size).value_or(0));
    };
    for (const Symbol& symbol : program_.symbols) {
      if (members.contains(symbol.variable->id)) group.sizes.push_back(symbol.variable);
    }
    std::ranges::for_each(group.sizes, divide);
    for (const auto& [size, other] : ties_) {
      if (has_member(size) && has_member(other) && spans_.contains(size)) divide(size);
    }
    return group;
  }

  /// Of an integer that is not negative, and that uses symbols alone.
  std::optional<std::int64_t> value_of(const Expr& e) {
    if (!uses_only(e, symbols_)) return std::nullopt;
    const std::int64_t value = evaluate(e, values_).integer;
    return value >= 0 ? std::optional(value) : std::nullopt;
  }

 private:
  /// If `a * a_step == b * b_step`. A size of 1 is never split, and equals others by chance.
  bool add(const Expr& a, const Expr& b, const Expr& a_step = 1, const Expr& b_step = 1) {
    if (value_of(a).value_or(0) < 2 || value_of(b).value_or(0) < 2) return false;
    const std::optional<std::int64_t> product = value_of(a * a_step);
    if (!product || product != value_of(b * b_step)) return false;
    if (!contains(ties_, Tie(a, b))) append(ties_, {{a, b}, {b, a}});
    return true;
  }

  /// Ties an axis to the loop of its index's leading digit.
  void add_access(const Loops& loops, TensorId tensor, const Exprs& index) {
    const Exprs& shape = program_.tensors[tensor].shape;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const bool divides = index[axis]->op == Op::FloorDiv;
      const Expr& position = divides ? index[axis][0] : index[axis];
      for (const Loop& loop : loops_used(loops, position)) {
        const std::optional<Affine> affine = as_affine(position, loop.variable);
        if (affine && add(loop.end, shape[axis], affine->slope, divides ? index[axis][1] : 1))
          spans_.insert({loop.end, shape[axis]});
      }
    }
  }

  const Program& program_;
  ExprMap<Scalar> values_;
  Exprs symbols_ = program_.symbol_variables();
  std::vector<Tie> ties_;
  /// The tied sizes that are those of a loop or an axis.
  ExprSet spans_;
};

}  // namespace

std::vector<SizeGroup> tied_sizes(const Program& program, const Exprs& conditions,
                                  std::span<const Scalar> values) {
  Ties ties(program, values);
  for (const Expr& condition : conditions) ties.add_equations(condition);
  for (const Check& check : program.checks) {
    ties.add_equations(check.failure);
    ties.add_accesses(check.loops, {check.failure});
  }
  for_each_of<Compute>(program.stages, [&](const Compute& stage, const Loops& steps) {
    ties.add_accesses(joined({steps, axis_loops(program, stage)}), {stage.init});
    ties.add_accesses(joined({steps, stage.loops}), update_expressions(stage), &stage);
  });
  std::vector<SizeGroup> groups;
  for (const auto& [symbol, is_size] : program.symbols) {
    if (!is_size || ties.value_of(symbol) < 2) continue;
    SizeGroup group = ties.group_of(symbol);
    if (group.divisor > 1 && !contains(groups, group.sizes, &SizeGroup::sizes))
      groups.push_back(std::move(group));
  }
  return groups;
}

}  // namespace opwright
