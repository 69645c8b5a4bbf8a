#include "gpu/schedule/parts.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright::gpu {
namespace {

/// Tensor cores do about this many iterations in the time that other nests take for one.
constexpr double kProductSpeed = 16;

/// The size of an axis that a loop's variable indexes, or is checked against.
Expr axis_walked_by(const Context& context, const Loop& loop, const Nest& nest) {
  for (const Expr& e :
       nodes_of(joined({expressions_of(nest), accesses_of(context.program, nest)}))) {
    if (e->op == Op::Inside && e[0] == loop.variable && context.sizes.knows(e[1])) return e[1];
    for (std::size_t axis = 0; e->op == Op::Load && axis < e->args.size(); ++axis) {
      if (e[axis] == loop.variable) return context.program.tensors[e->tensor].shape[axis];
    }
  }
  return {};
}

/// A guess, where data decides: a fallback is empty, and rows share the axis that they walk.
Expr length_of(const Context& context, const Loop& loop, const Nest& nest) {
  if (context.is_static(loop)) return real(maximum(loop.extent(), 0));
  if (is_switched(context, loop)) return real(1.0);
  if (const auto fixed = constant_extent(loop)) return real(Expr(*fixed));
  const Loops rows = loops_behind(nest.loops(), {loop.begin, loop.end});
  const Expr total = axis_walked_by(context, loop, nest);
  if (total && context.sizes.knows(iterations_of(rows)))
    return maximum(real(total) / real(maximum(iterations_of(rows), 1)), real(1.0));
  return real(rows.empty() ? 32 * context.grains.long_work : estimate(loop));
}

/// Of the loops that a nest runs within a program.
Expr inner_iterations(const Context& context, const Group& group, const Nest& nest) {
  Expr count = real(1.0);
  for (const Loop& loop : loops_without(nest.loops(), variables_of(group.root.loops)))
    count = count * length_of(context, loop, nest);
  return count;
}

/// What one block of the grid does in a scope.
Expr work_in(const Context& context, const Group& group, const Scope& scope) {
  double block = 1;
  for (const Axis& axis : group.root.axes) block *= axis.block;
  Expr work = real(0.0);
  for (const int index : nests_in(scope)) {
    const Nest& nest = group.nests[index];
    work = maximum(work, inner_iterations(context, group, nest) *
                             real(nest.product ? block / kProductSpeed : block));
  }
  return work;
}

Expr blocks_in_grid(const Group& group) {
  Expr count = 1;
  for (const Axis& axis : group.root.axes) count = count * blocks_of(axis);
  return count;
}

std::int64_t enough_programs(const Context& context, const Group& group) {
  return has_product(group) ? context.grains.enough_product_programs
                            : context.grains.enough_programs;
}

bool is_short(const Context& context, const Group& group, const Scope& scope) {
  return context.holds(le(work_in(context, group, scope), real(context.grains.long_work)));
}

bool wants_parts(const Context& context, const Group& group, const Scope& scope) {
  return !is_short(context, group, scope) &&
         !context.holds(le(enough_programs(context, group) / 2, blocks_in_grid(group)));
}

/// Enough to fill the device twice. Each has some work, and far more than a merge of them all is.
Expr count_parts(const Context& context, const Group& group, const Scope& scope) {
  Expr iterations = real(0.0);
  for (const int index : nests_in(scope))
    iterations = maximum(iterations, inner_iterations(context, group, group.nests[index]));
  const Expr wanted = make(Op::Ceil, {real(2 * enough_programs(context, group)) /
                                      real(maximum(blocks_in_grid(group), 1))});
  const Expr most =
      minimum(work_in(context, group, scope) / real(Expr(context.grains.long_work / 4)),
              make(Op::Sqrt, {iterations}) / real(2.0));
  return maximum(cast(DType::Int64, minimum(wanted, most)), 1);
}

/// Whether programs can share a scope's iterations, as no total but a part's own runs across them.
bool can_spread(const Group& group, const Scope& scope) {
  return scope.nest < 0 &&
         std::ranges::all_of(
             nests_in(scope),
             [&](int index) {
               const Nest& nest = group.nests[index];
               return nest.parts || is_subset(variables_of(scope.loops), variables_of(nest.kept));
             });
}

/// Whether every part can run a scope, and the first alone write.
bool can_repeat(const Context& context, const Group& group, const Scope& scope) {
  bool is_light = true;
  for (const int index : nests_in(scope)) {
    const Nest& nest = group.nests[index];
    const std::vector<TensorId> read = reads_of(nest);
    if (nest.parts || std::ranges::find_first_of(read, writes_of(nest)) != read.end()) return false;
    is_light &= nest.is_merge || scope.nest >= 0;
  }
  return is_light || context.holds(le(work_in(context, group, scope),
                                      real(Expr(context.grains.long_work / 8))));
}

/// The parts share the blocks of the static axes; or of a ragged one, if those are too few.
void spread_axes(const Context& context, const Expr& parts, Scope& scope) {
  const auto is_static = [&](const Axis& axis) { return context.is_static(axis.loops[0]); };
  Expr blocks = 1;
  for (const Axis& axis : scope.axes) blocks = is_static(axis) ? blocks * blocks_of(axis) : blocks;
  const auto ragged = std::ranges::find_if_not(scope.axes, is_static);
  if (ragged != scope.axes.end() && (blocks == 1 || context.holds(lt(4 * blocks, parts)))) {
    ragged->is_spread = true;
  } else {
    for (Axis& axis : scope.axes) axis.is_spread = is_static(axis);
  }
}

}  // namespace

std::optional<Nest> split_reduction(Context& context, const Group& alone, Nest& nest) {
  if (nest.reduced.empty() || nest.is_merge || alone.root.loops.size() < nest.kept.size())
    return std::nullopt;
  const Scope& scope = alone.root.children[0];
  // The parts of a short sum would move more data than its terms.
  const bool splits =
      wants_parts(context, alone, scope) &&
      context.holds(le(real(context.grains.longest_run), inner_iterations(context, alone, nest)));
  Expr parts = splits ? count_parts(context, alone, scope) : Expr();
  if (const Expr depth = iterations_of(nest.reduced);
      nest.product && !context.holds(le(depth, context.grains.deepest_product))) {
    parts = maximum(parts ? parts : 1, ceil_div(depth, context.grains.deepest_product));
  }
  if (!parts) return std::nullopt;

  Nest merge{nest.kept, {{variable("part"), 0, parts}}, {}, nest.writes, nest.span};
  merge.is_merge = true;
  Loops kept;
  for (const Axis& axis : alone.root.axes) kept = joined({kept, axis.loops});
  const std::string name = context.program.tensors[nest.writes[0].tensor].name + "_parts";
  nest.parts = parts;
  nest.writes.clear();
  for (const Accumulation& sum : nest.accumulations) {
    const TensorId partial =
        context.program.declare(name, sum.total->type, joined({{parts}, extents_of(kept)}));
    nest.writes.push_back({partial, joined({{part_variable()}, variables_of(kept)}), sum.total});
    const Exprs index = joined({variables_of(merge.reduced), variables_of(kept)});
    merge.accumulations.push_back({sum.total, sum.reduction, context.program.load(partial, index)});
  }
  return refreshed(std::move(merge));
}

bool spread_scopes(const Context& context, Group& group) {
  for (const Nest& nest : group.nests) {
    if (!nest.parts) continue;
    if (nest.kept.size() != group.root.loops.size() || (group.parts && group.parts != nest.parts))
      return false;
    group.parts = nest.parts;
  }
  for (const Scope& scope : group.root.children) {
    if (!group.parts && can_spread(group, scope) && wants_parts(context, group, scope))
      group.parts = count_parts(context, group, scope);
  }
  if (!group.parts) return true;
  for (Scope& scope : group.root.children) {
    scope.is_spread = can_spread(group, scope);
    if (scope.is_spread) {
      spread_axes(context, group.parts, scope);
    } else if (!can_repeat(context, group, scope)) {
      return false;
    }
  }
  return true;
}

bool is_parallel_enough(const Context& context, const Group& group) {
  return std::ranges::all_of(group.root.children, [&](const Scope& scope) {
    // Loops that moved from the grid into a spread scope are blocked less well around a reduction.
    const bool is_plain = std::ranges::all_of(nests_in(scope), [&](int index) {
      return group.nests[index].parts || group.nests[index].reduced.empty();
    });
    return (scope.is_spread && is_plain) || !wants_parts(context, group, scope);
  });
}

}  // namespace opwright::gpu
