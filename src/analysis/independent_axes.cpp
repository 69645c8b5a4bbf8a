#include "analysis/independent_axes.h"

#include <algorithm>
#include <map>
#include <utility>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/scan.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// For each axis of the input, the one position along it that a value depends on. An entry is null
/// if there may be several.
using Positions = Exprs;

/// The positions that a tensor's element at `axes` depends on.
struct Dependence {
  Exprs axes;
  Positions positions;
};

using Dependences = std::map<TensorId, Dependence>;

Facts facts_at(const Program& program, TensorId tensor, const Exprs& axes) {
  return Facts(program).within(axis_loops(program, {.result = tensor, .axes = axes}));
}

Positions positions_read(const Dependence& source, const Exprs& index, Simplifier& simplify) {
  Substitution at(source.axes, index);
  Positions positions = source.positions;
  for (Expr& position : positions) {
    if (position) position = simplify(at(position));
  }
  return positions;
}

/// Adds an entry for each access under `roots` that leads to the input.
void add_reads(const Dependences& known, const Facts& facts, const Exprs& roots,
               std::vector<Positions>& reads) {
  Exprs reductions;
  const auto enter = [&](const Expr& e) {
    if (e->reads_memory && e->op == Op::Reduce && !contains(reductions, e)) reductions.push_back(e);
    return e->reads_memory && e->op != Op::Reduce;
  };
  Simplifier simplify(facts);
  for (const Expr& node : nodes_of(roots, enter)) {
    if (const auto source = known.find(node->tensor); source != known.end())
      reads.push_back(positions_read(source->second, node->args, simplify));
  }
  for (const Expr& e : reductions)
    add_reads(known, facts.within({{e[0], e[1], e[2]}}), e->args, reads);
}

/// Restates a position that uses a stage's loops by the element that `update` writes, if it can.
Expr in_terms_of_axes(const Facts& facts, const Compute& stage, const Update& update,
                      const Expr& position) {
  for (std::size_t axis = 0; axis < update.index.size(); ++axis) {
    if (facts.proves_equal(position, update.index[axis])) return stage.axes[axis];
  }
  const Compute used{.axes = stage.axes, .loops = loops_used(stage.loops, position)};
  std::optional<Substitution> inverse = invert_index(used, update.index);
  return inverse ? (*inverse)(position) : Expr();
}

std::vector<Positions> reads_of(const Program& program, const Dependences& known,
                                const Compute& stage) {
  std::vector<Positions> reads;
  add_reads(known, facts_at(program, stage.result, stage.axes), {stage.init}, reads);
  const Facts facts = Facts(program).within(stage.loops);
  for (const Update& update : stage.updates) {
    const Exprs roots =
        joined({update.index, {update.guard, update.value}, bounds_of(stage.loops)});
    std::vector<Positions> in_loops;
    add_reads(known, facts, roots, in_loops);
    for (Positions& read : in_loops) {
      for (Expr& position : read) {
        if (position) position = in_terms_of_axes(facts, stage, update, position);
      }
      reads.push_back(std::move(read));
    }
  }
  return reads;
}

/// Keeps the positions on which all of a stage's reads agree.
Positions common_positions(const Program& program, const Compute& stage,
                           const std::vector<Positions>& reads) {
  const Facts facts = facts_at(program, stage.result, stage.axes);
  // The element must decide a position, whatever the data.
  const Exprs given = joined({stage.axes, program.symbol_variables()});
  Positions common = reads.front();
  for (std::size_t axis = 0; axis < common.size(); ++axis) {
    const auto agrees = [&](const Positions& read) {
      return common[axis] && read[axis] && uses_only(read[axis], given) &&
             facts.proves_equal(read[axis], common[axis]);
    };
    if (!std::ranges::all_of(reads, agrees)) common[axis] = {};
  }
  return common;
}

/// Each place in a sorted row depends on the whole row.
Compute with_same_reads(const Program& program, const Sort& sort) {
  const Exprs axes = axis_variables(program.tensors[sort.result].shape.size());
  Exprs index = axes;
  index.back() = variable("any");
  return {.result = sort.result, .axes = axes, .init = program.load(sort.keys, index)};
}

std::vector<AxisPair> pairs_of(const Program& program, TensorId result, TensorId input,
                               const Dependence& dependence) {
  const Facts facts = facts_at(program, result, dependence.axes);
  const Exprs& ours = program.tensors[result].shape;
  const Exprs& theirs = program.tensors[input].shape;
  std::vector<AxisPair> pairs;
  for (int a = 0; a < std::ssize(ours); ++a) {
    for (int b = 0; b < std::ssize(theirs); ++b) {
      const Expr& position = dependence.positions[b];
      const bool follows = position && facts.proves_equal(position, dependence.axes[a]);
      if (facts.proves_equal(ours[a], theirs[b]) && (follows || facts.proves_equal(ours[a], 1)))
        pairs.emplace_back(a, b);
    }
  }
  return pairs;
}

}  // namespace

std::vector<IndependentAxes> independent_axes(const Program& program, TensorId input) {
  const Exprs axes = axis_variables(program.tensors[input].shape.size());
  Dependences known = {{input, {axes, axes}}};
  const auto follow = [&](const Compute& stage) {
    const std::vector<Positions> reads = reads_of(program, known, stage);
    if (!reads.empty()) known[stage.result] = {stage.axes, common_positions(program, stage, reads)};
  };
  const auto flow = [&](TensorId from, TensorId to) {
    if (!known.contains(from)) return false;
    const auto [entry, is_new] = known.try_emplace(to, known[from]);
    const auto& [own_axes, positions] = entry->second;
    Simplifier simplify(facts_at(program, to, own_axes));
    const Positions common =
        common_positions(program, {.result = to, .axes = own_axes},
                         {positions, positions_read(known[from], own_axes, simplify)});
    return std::exchange(entry->second.positions, common) != common || is_new;
  };
  follow_stages(
      program.stages, flow, follow,
      [&](const Sort& sort) { follow(with_same_reads(program, sort)); },
      [&](const Extern& call) { std::ranges::for_each(fallback_copies(program, call), follow); });
  std::vector<IndependentAxes> all;
  for (const TensorId result : program.results) {
    IndependentAxes& pairs = all.emplace_back();
    if (const auto found = known.find(result); found != known.end())
      pairs = pairs_of(program, result, input, found->second);
  }
  return all;
}

}  // namespace opwright
