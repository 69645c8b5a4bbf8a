#include "cpu/loops/lower_parallel.h"

#include <algorithm>
#include <utility>

#include "analysis/access.h"
#include "cpu/loops/grid.h"
#include "cpu/loops/partials.h"
#include "cpu/schedule/costs.h"

namespace opwright::loops {
namespace {

/// A loop whose bounds vary is taken to share the axis that it indexes among its runs.
Expr typical_iterations(const Memory& memory, const Nest& nest, const Loop& loop) {
  Expr typical = real(costs::kShortestTypicalRun);
  for (const Expr& load : loads_in(expressions_of(nest))) {
    const auto axis = std::ranges::find(load->args, loop.variable);
    if (axis == load->args.end()) continue;
    Expr share =
        real(memory.lower(memory.program().tensors[load->tensor].shape[axis - load->args.begin()]));
    for (const Loop& outer : loops_used(nest.loops, loop.end)) {
      if (is_rectangular(outer, nest.loops))
        share = share / real(maximum(memory.lower(outer.extent()), 1));
    }
    return maximum(typical, share);
  }
  return typical;
}

Block in_this_task(const VectorNest& plan, const Context& context) {
  Block block;
  const Partials partials(block, context, plan.nest, 1);
  const Memory memory = partials.memory_of(block, 0);
  append(block, lower_nest(plan, memory, context.box, context.target));
  partials.merge(block);
  return block;
}

class ParallelLowering {
 public:
  ParallelLowering(const ParallelNest& step, const Context& context)
      : step_(step), plan_(step.body), context_(context), memory_(context.memory) {}

  Block run() {
    Expr work = real(plan_.cost);
    for (const Loop& loop : plan_.nest.loops) work = work * iterations(loop);
    const Expr worthwhile =
        let(block_, "worthwhile_tasks", maximum(times(work, real(context_.target.grains.task)), 1));
    if (!step_.is_repeated) return in_tasks(work, worthwhile);
    Block block = std::exchange(block_, {});
    append(block,
           when(eq(worthwhile, 1), in_this_task(plan_, context_), in_tasks(work, worthwhile)));
    return block;
  }

 private:
  Block in_tasks(const Expr& work, const Expr& worthwhile) {
    Grid parts(block_);
    cut_parts(parts, work, worthwhile);
    const Partials partials(block_, context_, plan_.nest, parts.count());
    Grid slices(block_);
    cut_slices(slices, worthwhile, parts.count());

    Parallel parallel{variable("status"), variable("task"),
                      parts.count() * slices.count() * cast(DType::Int64, has_elements()),
                      variable("scratch"), 0};
    parallel.name = memory_.program().tensors[plan_.nest.writes[0].tensor].name;
    Block& body = parallel.body;
    const Expr part =
        parts.count() == 1 ? Expr(0) : let(body, "part", parallel.task / slices.count());
    Box box = parts.box(body, part);
    VectorNest plan = partials.nest_of(plan_, part);
    for (const Loop& slice : slices.box(body, parallel.task - part * slices.count())) {
      box.push_back(slice);
      if (slice.variable != band_) continue;
      for (Write& write : plan.nest.writes) {
        write.is_owned =
            inside(write.index[step_.band_axis.value_or(0)] - slice.begin, slice.extent());
      }
    }
    append(box, context_.box);
    const Memory memory = partials.memory_of(body, part);
    append(body, lower_nest(plan, memory, box, context_.target));

    run_tasks(block_, std::move(parallel));
    partials.merge(block_);
    return std::move(block_);
  }

  Loop lowered(const Expr& variable) const {
    const Loop& loop = plan_.nest.loop_of(variable);
    return within(context_.box, {variable, memory_.lower(loop.begin), memory_.lower(loop.end)});
  }

  /// An estimate, in float64.
  Expr iterations(const Loop& loop) const {
    return is_rectangular(loop, plan_.nest.loops) ? real(iterations_of(lowered(loop.variable)))
                                                  : typical_iterations(memory_, plan_.nest, loop);
  }

  /// Without this, the long loops of an empty tensor would run for nothing.
  Expr has_elements() const {
    Expr some = boolean(false);
    for (const TensorId target : plan_.nest.targets())
      some = some | ne(memory_.elements_of(target), 0);
    return some;
  }

  /// A short loop is worth more whole, with its bounds known.
  std::vector<Loop> worth_cutting(const Exprs& variables,
                                  std::int64_t longest_whole = costs::kLongestUncutLoop) const {
    Loops loops;
    for (const Expr& variable : variables) {
      const Loop loop = lowered(variable);
      const std::int64_t shortest = variable == plan_.axis ? plan_.lanes : longest_whole;
      const bool is_whole = variable == plan_.jammed && loop.extent() == plan_.jam;
      if (!is_whole && as_integer(loop.extent()).value_or(shortest + 1) > shortest)
        loops.push_back(loop);
    }
    return loops;
  }

  void cut_parts(Grid& parts, const Expr& work, const Expr& worthwhile) {
    const Loops loops = worth_cutting(step_.reduction_loops, costs::kLongestWindow);
    if (loops.empty()) return;
    Expr elements = real(1);
    Expr bytes = real(1);
    for (const TensorId target : plan_.nest.targets()) {
      elements = elements + real(memory_.elements_of(target));
      bytes = bytes + memory_.bytes_for(target);
    }
    Expr rows = real(context_.peers);
    Expr vectors = real(1);
    for (const Loop& loop : worth_cutting(step_.parallel_loops)) {
      if (loop.variable == plan_.axis) {
        vectors = real(ceil_div(iterations_of(loop), plan_.lanes * plan_.unroll));
      } else {
        rows = rows * real(iterations_of(loop));
      }
    }
    const Expr has_few_slices = lt(rows * vectors, real(costs::kFewSlices));
    const Expr needed = times(real(costs::kMostParts), rows);
    const Expr fitting = maximum(times(real(costs::kPartialBytes), bytes),
                                 select(has_few_slices, costs::kPartsOfLastResort, 1));
    const Expr price = real(context_.target.grains.partial_element) *
                       select(has_few_slices, real(1), real(costs::kPartCostWithSlices));
    const Expr affordable = times(work, elements * price);
    const Expr wanted = let(block_, "parts",
                            clamp(minimum(minimum(worthwhile, affordable), fitting), 1,
                                  clamp(needed, 1, costs::kMostParts)));
    for (const Loop& loop : loops) {
      parts.cut_into(loop, wanted / parts.count(),
                     loop.variable == plan_.axis ? plan_.lanes * plan_.unroll : 1, true);
    }
  }

  /// Slices leave every sum in the same order, so their number may follow that of the threads.
  void cut_slices(Grid& slices, const Expr& worthwhile, const Expr& parts) {
    const Expr threads = invoke(block_, "ow_thread_count", {});
    const Expr most =
        select(eq(threads, 1), 1, minimum(worthwhile, threads * costs::kTasksPerThread));
    const auto wanted = [&](const Expr& tasks) {
      return ceil_div(minimum(tasks, most), maximum(parts * slices.count(), 1));
    };
    std::optional<Loop> vector_loop;
    for (const Loop& loop : worth_cutting(step_.parallel_loops)) {
      if (loop.variable == plan_.axis) {
        vector_loop = loop;
      } else {
        slices.cut_into(loop, wanted(most), loop.variable == plan_.jammed ? plan_.jam : 1);
      }
    }
    // Each further slice of these repeats the scalar work, so there are only enough for the
    // threads.
    if (vector_loop) {
      const Expr long_slices =
          minimum(iterations_of(*vector_loop) / costs::kLongVectorSlice, wanted(most));
      slices.cut_into(*vector_loop, maximum(wanted(threads), long_slices), plan_.lanes);
    }
    if (step_.band_axis) {
      const Exprs& shape = memory_.program().tensors[plan_.nest.writes[0].tensor].shape;
      slices.cut_into({band_, 0, memory_.lower(shape[*step_.band_axis])}, wanted(threads), 1);
    }
  }

  const ParallelNest& step_;
  const VectorNest& plan_;
  const Context& context_;
  const Memory& memory_;
  Expr band_ = variable("band");
  Block block_;
};

}  // namespace

Block lower_parallel(const ParallelNest& parallel, const Context& context) {
  if (parallel.body.nest.loops.empty())
    return lower_nest(parallel.body, context.memory, {}, context.target);
  if (parallel.runs_in_task) return in_this_task(parallel.body, context);
  return ParallelLowering(parallel, context).run();
}

}  // namespace opwright::loops
