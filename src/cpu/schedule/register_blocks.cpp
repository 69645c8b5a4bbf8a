#include "cpu/schedule/register_blocks.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "cpu/schedule/costs.h"
#include "cpu/schedule/layouts.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// What iterations of `loop` would compute alike in the innermost loop, in vectors.
double shared_cost(const VectorNest& plan, const Loop& loop) {
  const Nest& nest = plan.nest;
  double cost = 0;
  for (const Expr& e : nodes_of(expressions_of(nest))) {
    if (!is_float(e->type) || !uses(e, plan.axis) || uses(e, loop.variable) ||
        !uses(e, nest.loops.back().variable))
      continue;
    cost += operation_cost(e);
  }
  return cost;
}

/// The loop around a reduction whose iterations share the most within it, if that is `least` or
/// more. Of equals, it is the innermost.
const Loop* sharing_loop(const VectorNest& plan, const Facts& facts, double least) {
  const Nest& nest = plan.nest;
  // A quotient's runs would be an inner loop whose bounds may use this one.
  if (nest.is_indexed_by(nest.loops.back().variable) || !assignments_of(nest).writes.empty() ||
      split_runs(facts, nest, plan.axis).loops.size() > nest.loops.size())
    return nullptr;
  const Exprs owned = parallel_variables(facts, nest);
  const Loop* best = nullptr;
  for (const Loop& loop : nest.loops) {
    if (loop.variable == plan.axis || !contains(owned, loop.variable) ||
        bounds_use(nest.loops, loop.variable) || (&loop == nest.loops.data() && owned.size() > 3))
      continue;
    if (const double cost = shared_cost(plan, loop); cost >= least) {
      best = &loop;
      least = cost;
    }
  }
  return best;
}

bool jam_transposing(VectorNest& plan, const Program& program, const Facts& facts) {
  Loops& loops = plan.nest.loops;
  if (loops.back().variable != plan.axis) return false;
  for (const Expr& load : loads_in(expressions_of(plan.nest))) {
    const Loop* side = transposable_loop(program, plan.nest, load, plan.axis);
    if (side == nullptr || !contains(parallel_variables(facts, plan.nest), side->variable) ||
        split_runs(facts, plan.nest, plan.axis).loops.size() > loops.size()) {
      continue;
    }
    plan.jammed = side->variable;
    plan.jam = plan.lanes;
    plan.transposes_reads = true;
    const auto place = loops.begin() + (side - loops.data());
    std::rotate(place, place + 1, loops.end() - 1);
    return true;
  }
  return false;
}

}  // namespace

const Loop* transposable_loop(const Program& program, const Nest& nest, const Expr& load,
                              const Expr& axis) {
  const Tensor& tensor = program.tensors[load->tensor];
  const std::optional<std::int64_t> stride = stride_along(tensor, load->args, axis);
  const auto reduces = [&](const Write& write) {
    return write.value->has_reduce || !write.is_indexed_by(axis);
  };
  if (stride == 0 || is_dense_stride(stride.value_or(0)) ||
      std::ranges::any_of(nest.writes, reduces))
    return nullptr;
  // Each row's address is computed apart, so it must be cheap.
  if (cost_of(load) > costs::kCostliestTransposedIndex) return nullptr;
  const auto side = std::ranges::find_if(nest.loops, [&](const Loop& loop) {
    return nest.is_indexed_by(loop.variable) && !bounds_use(nest.loops, loop.variable) &&
           stride_along(tensor, load->args, loop.variable) == 1;
  });
  return side == nest.loops.end() ? nullptr : &*side;
}

void block_registers(VectorNest& plan, const Program& program, double body_cost,
                     const Target& target) {
  const Facts facts(program);
  if (body_cost > costs::kCostliestUnrolled || jam_transposing(plan, program, facts)) return;
  plan.unroll = costs::kUnroll;
  plan.splits_interior = true;
  plan.is_cheap = body_cost <= costs::kCostliestJammed;
  const Loop* shared = sharing_loop(plan, facts, plan.is_cheap ? 1 : body_cost / 2);
  if (shared != nullptr) {
    const std::int64_t extent = constant_extent(*shared).value_or(0);
    const bool is_whole = extent > 0 && extent <= costs::kLongestUnrolledLoop;
    plan.jammed = shared->variable;
    plan.jam = is_whole ? static_cast<int>(extent) : costs::kUnroll;
    // Half of the registers are left for operands.
    plan.unroll = 2 * plan.jam * std::ssize(plan.nest.writes) <= target.registers / 2 ? 2 : 1;
  }
  if (estimate(plan.nest.loop_of(plan.axis)) <= plan.lanes) plan.unroll = 1;
}

}  // namespace opwright
