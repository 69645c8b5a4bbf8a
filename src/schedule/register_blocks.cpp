#include "schedule/register_blocks.h"

#include <algorithm>
#include <ranges>

#include "analysis/access.h"
#include "ir/traverse.h"
#include "schedule/costs.h"

namespace opwright {
namespace {

/// The innermost loop around a reduction whose iterations read some of the same vectors in it.
const Loop* sharing_loop(const VectorNest& plan, const Facts& facts) {
  const Nest& nest = plan.nest;
  if (nest.names(nest.loops.back().variable) || nest.writes[0].combine == Combine::Assign)
    return nullptr;
  const Exprs roots = expressions_of(nest);
  const Exprs owned = owned_variables(facts, nest);
  for (const Loop& loop : std::views::reverse(nest.loops)) {
    if (loop.variable == plan.axis || !contains(owned, loop.variable)) continue;
    const auto is_shared = [&](const Expr& load) {
      return uses(load, plan.axis) && uses(load, nest.loops.back().variable) &&
             !uses(load, loop.variable);
    };
    // A quotient's runs would be an inner loop whose bounds may use this one.
    const bool has_runs = split_runs(facts, nest, plan.axis).loops.size() > nest.loops.size();
    const bool pays = std::ranges::any_of(loads_in(roots), is_shared);
    return pays && !has_runs && !bounds_use(nest.loops, loop.variable) ? &loop : nullptr;
  }
  return nullptr;
}

}  // namespace

void block_registers(VectorNest& plan, const Facts& facts, double body_cost, const Target& target) {
  if (body_cost > costs::kCostliestUnrolled) return;
  plan.unroll = costs::kUnroll;
  plan.is_cheap = body_cost <= costs::kCostliestJammed;
  const Loop* shared = plan.is_cheap ? sharing_loop(plan, facts) : nullptr;
  if (shared != nullptr) {
    const std::int64_t extent = likely_extent(*shared);
    plan.jammed = shared->variable;
    plan.jam = extent <= costs::kLongestUnrolledLoop ? static_cast<int>(extent) : costs::kUnroll;
    // Half of the registers are left for operands.
    plan.unroll = 2 * plan.jam * std::ssize(plan.nest.writes) <= target.registers / 2 ? 2 : 1;
  }
  const Loop& loop = *std::ranges::find(plan.nest.loops, plan.axis, &Loop::variable);
  if (likely_extent(loop) <= plan.lanes) plan.unroll = 1;
}

}  // namespace opwright
