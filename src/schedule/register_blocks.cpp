#include "schedule/register_blocks.h"

#include <algorithm>
#include <ranges>

#include "analysis/access.h"
#include "ir/traverse.h"
#include "schedule/costs.h"
#include "schedule/layouts.h"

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

bool block_in_squares(VectorNest& plan, const Program& program, const Facts& facts) {
  Loops& loops = plan.nest.loops;
  if (loops.back().variable != plan.axis) return false;
  for (const Expr& load : loads_in(expressions_of(plan.nest))) {
    const Loop* side = square_side(program, plan.nest, load, plan.axis);
    if (side == nullptr || !contains(owned_variables(facts, plan.nest), side->variable) ||
        split_runs(facts, plan.nest, plan.axis).loops.size() > loops.size()) {
      continue;
    }
    plan.jammed = side->variable;
    plan.jam = plan.lanes;
    plan.reads_squares = true;
    const auto place = loops.begin() + (side - loops.data());
    std::rotate(place, place + 1, loops.end() - 1);
    return true;
  }
  return false;
}

}  // namespace

const Loop* square_side(const Program& program, const Nest& nest, const Expr& load,
                        const Expr& axis) {
  const Tensor& tensor = program.tensors[load->tensor];
  const std::optional<std::int64_t> stride = stride_along(tensor, load->args, axis);
  const auto reduces = [&](const Write& write) {
    return write.value->has_reduce || !write.names(axis);
  };
  if (stride == 0 || is_dense_stride(stride.value_or(0)) ||
      std::ranges::any_of(nest.writes, reduces))
    return nullptr;
  // Each row's address is computed apart, so it must be cheap.
  if (cost_of(load) > costs::kCostliestSquareIndex) return nullptr;
  const auto side = std::ranges::find_if(nest.loops, [&](const Loop& loop) {
    return nest.names(loop.variable) && !bounds_use(nest.loops, loop.variable) &&
           stride_along(tensor, load->args, loop.variable) == 1;
  });
  return side == nest.loops.end() ? nullptr : &*side;
}

void block_registers(VectorNest& plan, const Program& program, double body_cost,
                     const Target& target) {
  const Facts facts(program);
  if (body_cost > costs::kCostliestUnrolled || block_in_squares(plan, program, facts)) return;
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
