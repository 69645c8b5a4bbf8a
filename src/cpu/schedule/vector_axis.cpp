#include "cpu/schedule/vector_axis.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "cpu/schedule/costs.h"
#include "cpu/schedule/layouts.h"
#include "cpu/schedule/loop_order.h"
#include "cpu/schedule/register_blocks.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// How many times the reductions around it evaluate `e`. Reductions may share a variable.
double repetitions(const Exprs& reductions, const Expr& e) {
  double count = 1;
  Exprs counted;
  for (const Expr& reduction : reductions) {
    if (!uses(e, reduction[0]) || contains(counted, reduction[0])) continue;
    counted.push_back(reduction[0]);
    count *= static_cast<double>(estimate(reduction[2] - reduction[1]));
  }
  return count;
}

/// Of an operation whose lanes differ.
double vector_cost(const costs::Weights& weights, const Expr& e, const Expr& axis, int lanes) {
  if (e->type != DType::Int64) return operation_cost(e);
  if (!e->reads_memory && as_affine(e, axis))
    return 0;  // It only moves an address, or a mask's edge.
  if (e->op != Op::FloorDiv && e->op != Op::Mod) return 2 * operation_cost(e);
  const bool is_shift =
      std::has_single_bit(static_cast<std::uint64_t>(as_integer(e[1]).value_or(0)));
  return is_shift ? 2 : weights.divided_lane * lanes;
}

double access_cost(const costs::Weights& weights, const Tensor& tensor, const Exprs& index,
                   const Expr& axis, double lane_cost) {
  const std::optional<std::int64_t> stride = stride_along(tensor, index, axis);
  if (stride == 0 || stride == 1) return 1;
  return is_dense_stride(stride.value_or(0)) ? weights.shuffled_access : lane_cost;
}

/// What one tensor's accesses cost in a vector's share of the body.
struct Accesses {
  double as_laid_out = 0;
  double if_transposed = 0;
  /// The axis that they all follow, or -1.
  std::optional<int> axis;
  /// How many of the tensor's elements they are likely to reach.
  double elements = 0;

  void add(const costs::Weights& weights, const Tensor& tensor, const Expr& access,
           const Loops& loops, const Expr& variable, double scattered, double count) {
    const int followed = axis_along(access->args, variable).value_or(-1);
    const auto is_short = [](const Loop& loop) {
      return estimate(loop) <= costs::kLongestUnrolledLoop;
    };
    const bool slides =
        followed >= 0 &&
        std::ranges::any_of(loops_used(loops, access[followed]), [&](const Loop& loop) {
          return loop.variable != variable && is_short(loop);
        });
    const double edges = slides ? weights.sliding_access : 0;
    as_laid_out +=
        count * (edges + access_cost(weights, tensor, access->args, variable, scattered));
    if_transposed += count * (edges + 1);
    Loops spanned = loops_behind(loops, {access});
    std::erase_if(spanned, is_short);
    // An image that is sampled is likely to be sampled all over, though fewer loops do so.
    const auto is_sampled = reads_memory;
    const double size = std::ranges::count_if(access->args, is_sampled) > 1 ? 0 : estimate(tensor);
    elements = std::max({elements, size, estimate(spanned)});
    axis = axis.value_or(followed) == followed ? followed : -1;
  }
};

}  // namespace

int Vectoriser::lanes_for(const Nest& nest) const {
  const auto is_narrow = [&](const Expr& e) {
    return e->type == DType::Float32 ||
           (e->op == Op::Load && bytes_of(program_.tensors[e->tensor].dtype) <= 4);
  };
  const bool has_doubles = std::ranges::any_of(
      nest.writes, [](const Write& w) { return w.value->type == DType::Float64; });
  const bool has_singles = std::ranges::any_of(nodes_of(expressions_of(nest)), is_narrow);
  return std::max(target_.vector_bytes / (has_singles && !has_doubles ? 4 : 8), 1);
}

bool Vectoriser::is_legal(const Nest& nest, const Expr& axis) const {
  if (bounds_use(nest.loops, axis)) return false;
  for (const Expr& reduction : reductions_in(expressions_of(nest))) {
    if (uses(reduction[1], axis) || uses(reduction[2], axis)) return false;
  }
  if (!contains(nest.writes, Combine::Assign, &Write::combine)) return true;
  // Lanes are stored in order, which is all that a lone assignment in the innermost loop needs.
  const bool is_in_order =
      nest.writes.size() == 1 && axis == nest.loops.back().variable && nest.is_indexed_by(axis);
  return is_in_order || contains(parallel_variables(facts_, assignments_of(nest)), axis);
}

VectorChoice Vectoriser::weigh(const Nest& nest, const Expr& axis, double runs) const {
  if (!is_legal(nest, axis)) return {axis, INFINITY};
  const costs::Weights& weights = target_.weights;
  const int lanes = lanes_for(nest);
  const Loop& along = nest.loop_of(axis);
  const double extent = std::min(static_cast<double>(estimate(along)), costs::kLongestAmortised);
  const double passes = std::max(runs, 1.0) * estimate(nest.loops) / extent;
  const double vectors = passes * std::ceil(extent / lanes);

  Nest inward = nest;
  std::ranges::stable_partition(inward.loops,
                                [&](const Loop& loop) { return loop.variable != axis; });
  const Nest split = split_runs(facts_, std::move(inward), axis);
  const Exprs roots = expressions_of(split);
  const Exprs reductions = reductions_in(roots);
  VectorChoice choice{axis, passes * weights.loop_entry};
  std::map<TensorId, Accesses> accesses;
  for (const Expr& e : nodes_of(roots)) {
    const double count = repetitions(reductions, e);
    if (!uses(e, axis)) {
      choice.cost +=
          count * operation_cost(e) * std::min(passes, estimate(loops_used(split.loops, e)));
    } else if (e->op == Op::Load) {
      const Loop* side =
          nest.has_reduction() ? nullptr : transposable_loop(program_, split, e, axis);
      if (side != nullptr && !contains(parallel_variables(facts_, nest), side->variable))
        side = nullptr;
      const double scattered =
          side == nullptr
              ? lanes * weights.gathered_lane
              : weights.transposed_access * lanes /
                    static_cast<double>(std::clamp<std::int64_t>(estimate(*side), 1, lanes));
      accesses[e->tensor].add(weights, program_.tensors[e->tensor], e, nest.loops, axis, scattered,
                              count);
    } else {
      choice.body_cost += count * vector_cost(weights, e, axis, lanes);
    }
  }
  for (const Write& write : split.writes) {
    choice.body_cost += 1;
    if (write.tensor == kFutureTile) {
      choice.body_cost += 1;  // An adjacent store.
      continue;
    }
    const Expr element = program_.load(write.tensor, write.index);
    const double share = estimate(loops_used(split.loops, element)) / estimate(split.loops);
    if (write.is_indexed_by(axis)) {
      accesses[write.tensor].add(weights, program_.tensors[write.tensor], element, nest.loops, axis,
                                 lanes * weights.scattered_lane, share);
    } else {
      choice.cost += share * passes * extent * weights.horizontal;
      if (write.combine == Combine::Add) choice.body_cost += weights.widened_term;
    }
  }

  for (const auto& [tensor, uses] : accesses) {
    const int inner = uses.axis.value_or(-1);
    double copy = INFINITY;
    if (inner >= 0 && runs > 0) {
      if (storage_.may_copy(tensor)) copy = weights.transposed_element * uses.elements;
      if (storage_.is_available(tensor, inner)) copy = 0;
    }
    const bool transposes = copy < vectors * (uses.as_laid_out - uses.if_transposed);
    if (transposes) choice.transposed[tensor] = inner;
    choice.cost += transposes ? copy : 0;
    choice.body_cost += transposes ? uses.if_transposed : uses.as_laid_out;
  }
  choice.cost += vectors * choice.body_cost;
  return choice;
}

VectorChoice Vectoriser::choose(const Nest& nest, double runs) const {
  VectorChoice best{.cost = INFINITY};
  for (const Loop& loop : nest.loops) {
    if (constant_extent(loop) == 1) continue;
    VectorChoice choice = weigh(nest, loop.variable, runs);
    if (choice.cost <= best.cost && std::isfinite(choice.cost)) best = std::move(choice);
  }
  return best;
}

VectorNest Vectoriser::commit(Nest nest, const VectorChoice& choice) {
  // A target without vectors asks for small code.
  if (target_.vector_bytes == 0 && choice.axis) return commit(std::move(nest), {});
  Redirects copies;
  for (const auto& [tensor, axis] : choice.transposed)
    copies[tensor] = storage_.with_innermost(tensor, axis);
  nest = map_expressions(std::move(nest), redirect_loads(copies));
  for (Write& write : nest.writes) {
    if (copies.contains(write.tensor)) write.tensor = copies[write.tensor];
    storage_.fix(write.tensor);
  }
  double scalar_cost = 1;
  for (const Expr& e : nodes_of(expressions_of(nest))) {
    if (e->op == Op::Load && choice.axis && uses(e, choice.axis)) storage_.fix(e->tensor);
    scalar_cost += operation_cost(e);
  }

  VectorNest result{order_loops(program_, std::move(nest), choice.axis), choice.axis};
  if (!choice.axis) {
    result.cost = scalar_cost;
    return result;
  }
  result.lanes = lanes_for(result.nest);
  const std::int64_t extent = estimate(result.nest.loop_of(choice.axis));
  while (result.lanes > costs::kFewestLanes && extent <= result.lanes / 2) result.lanes /= 2;
  block_registers(result, program_, choice.body_cost, target_);
  result.cost = (choice.body_cost + target_.weights.loop_entry) /
                static_cast<double>(std::min<std::int64_t>(extent, result.lanes));
  return result;
}

VectorNest Vectoriser::commit_fallback(Nest nest, const VectorChoice& choice) {
  VectorNest plan = commit(std::move(nest), choice);
  plan.unroll = 1;
  plan.jammed = {};
  plan.transposes_reads = false;
  plan.is_cheap = false;
  plan.splits_interior = false;
  return plan;
}

}  // namespace opwright
