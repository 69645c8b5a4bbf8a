#include "transform/recompute_picked.h"

#include <algorithm>
#include <ranges>

#include "analysis/access.h"
#include "analysis/variables.h"
#include "transform/lift.h"

namespace opwright {
namespace {

constexpr std::int64_t kMostPicked = 128;

/// The sum that makes an element, or null if the stage is no plain sum.
Expr sum_at(const Program& program, const Compute& stage, const Exprs& index) {
  if (stage.combine != Combine::Add || stage.updates.size() != 1 || !is_constant(stage.init, 0) ||
      !is_float(stage.init->type) || !is_gather(program, stage))
    return {};
  const Update& update = stage.updates[0];
  if (!is_subset(update.index, variables_of(stage.loops)) || !are_static(stage.loops, stage.loops))
    return {};
  Expr sum = update.value;
  Expr guard = update.guard;
  const Loops inner = loops_without(stage.loops, update.index);
  for (const Loop& loop : std::views::reverse(inner))
    sum = reduce(Reduction::Sum, loop.variable, loop.begin, loop.end,
                 std::exchange(guard, boolean(true)), sum, stage.span);
  return select(inside_all(index, program.tensors[stage.result].shape),
                Substitution(update.index, index)(sum), stage.init);
}

}  // namespace

Program recompute_picked(Program program) {
  const Facts facts(program);
  const auto is_long = [&](const Expr& size) { return facts.range_of(size).high > kMostPicked; };
  bool has_changed = false;
  for (Compute& stage : computes_of(program)) {
    const Loops loops = stage.is_pointwise() ? axis_loops(program, stage) : stage.loops;
    Rewriter rewrite([&](const Expr& e) {
      if (e->op != Op::Load || !program.tensors[e->tensor].is_oversized ||
          std::ranges::none_of(e->args, reads_memory) ||
          std::ranges::count_if(extents_of(loops), is_long) >=
              std::ranges::count_if(program.tensors[e->tensor].shape, is_long))
        return e;
      const Expr sum = sum_at(program, *program.compute_of(e->tensor), e->args);
      has_changed |= static_cast<bool>(sum);
      return sum ? make(Op::StraightThrough, {make(Op::StopGradient, {e}), sum}) : e;
    });
    if (std::ranges::none_of(expressions_of(stage), has_reduce))
      stage = stage.is_pointwise() ? map_expressions(stage, std::ref(rewrite))
                                   : map_updates(stage, std::ref(rewrite));
  }
  return has_changed ? lift(std::move(program)) : program;
}

}  // namespace opwright
