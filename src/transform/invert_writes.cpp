#include "transform/invert_writes.h"

#include <algorithm>
#include <utility>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/product.h"
#include "analysis/runs.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/traverse.h"
#include "transform/size_questions.h"

namespace opwright {
namespace {

/// Updates that share work lose that once each is solved apart, so their values must be cheap.
constexpr int kCostliestOfSeveral = 12;

/// Splits a loop by a quotient in the index of `axis`.
bool split_into_runs(const Program& program, Compute& stage, std::size_t axis) {
  const Facts facts = Facts(program).within(stage.loops);
  const Expr index = stage.updates[0].index[axis];
  // A quotient within a reduction may use that reduction's variable.
  for (const Expr& e : nodes_of(index, [](const Expr& e) { return e->op != Op::Reduce; })) {
    const Loops used = loops_used(stage.loops, e);
    if (e->op != Op::FloorDiv || used.size() != 1 || !is_static(used[0], stage.loops)) continue;
    const std::optional<Runs> runs = Runs::of(facts, e, used[0]);
    if (!runs) continue;
    stage =
        map_expressions(std::move(stage), [&](const Expr& part) { return runs->eliminate(part); });
    Loop quotients = runs->quotients();
    if (std::ranges::all_of(stage.updates,
                            [&](const Update& u) { return u.index[axis] == quotients.variable; })) {
      quotients.begin = 0;
      quotients.end = program.tensors[stage.result].shape[axis];
    }
    const auto place = std::ranges::find(stage.loops, used[0].variable, &Loop::variable);
    *place = runs->run();
    stage.loops.insert(place, quotients);
    return true;
  }
  return false;
}

/// Whether the loop spans about as much as the axis, so that few iterations are guarded away. Any
/// other must move the index by a constant step, and be provably not much longer: the work would
/// otherwise grow with the square of that one.
bool fills_axis(const Facts& facts, const Compute& stage, const Loop& shifted, std::size_t axis) {
  const Expr& index = stage.updates[0].index[axis];
  return std::ranges::all_of(loops_used(stage.loops, index), [&](const Loop& loop) {
    if (loop.variable == shifted.variable) return true;
    const std::optional<Affine> line = as_affine(index, loop.variable);
    if (!line || !as_integer(line->slope)) return false;
    return constant_extent(loop) ||
           ((line->slope == 1 || line->slope == -1) &&
            facts.proves(le(loop.extent(), kLongestShift * shifted.extent())));
  });
}

/// The longest such loop that every update's index of `axis` follows with a step of one. A constant
/// extent is that of a window, and counts as shorter than any other.
const Loop* shifted_loop(const Facts& facts, const Compute& stage, std::size_t axis) {
  const auto length = [](const Loop& loop) {
    return std::pair(!constant_extent(loop), estimate(loop));
  };
  const Loop* best = nullptr;
  for (const Loop& loop : stage.loops) {
    const auto is_shift = [&](const Update& update) {
      const std::optional<Affine> line = as_affine(update.index[axis], loop.variable);
      const auto names = [&](const Expr& index) { return uses(index, loop.variable); };
      return line && (line->slope == 1 || line->slope == -1) && !line->offset->reads_memory &&
             std::ranges::count_if(update.index, names) == 1;
    };
    if (is_static(loop, stage.loops) && !bounds_use(stage.loops, loop.variable) &&
        std::ranges::all_of(stage.updates, is_shift) && fills_axis(facts, stage, loop, axis) &&
        (best == nullptr || length(loop) > length(*best))) {
      best = &loop;
    }
  }
  return best;
}

bool invert_shift(const Program& program, Compute& stage, std::size_t axis) {
  const Loop* found = shifted_loop(Facts(program), stage, axis);
  if (found == nullptr) return false;
  const Loop old = *found;
  const Loop position{variable(old.variable->name), 0, program.tensors[stage.result].shape[axis],
                      old.span};
  if ((constant_extent(old) && !constant_extent(position)) ||
      estimate(position) > 2 * estimate(old))
    return false;
  stage.loops[found - stage.loops.data()] = position;
  for (Update& update : stage.updates) {
    const Affine line = as_affine(update.index[axis], old.variable).value_or(Affine{});
    const Expr source = (position.variable - line.offset) * line.slope;
    Substitution solve(old.variable, source);
    update.index[axis] = position.variable;
    update.value = solve(update.value);
    update.guard = solve(update.guard) & inside(source - old.begin, old.extent());
  }
  return true;
}

/// The variables in the stage's indices whose different values may name one element.
Exprs colliding_variables(const Program& program, const Compute& stage) {
  return without(variables_in(stage.loops, stage.updates[0].index),
                 determined_variables(Facts(program).within(stage.loops), stage));
}

/// Joins updates of one element into one.
void merge_updates(Compute& stage) {
  const Update& first = stage.updates[0];
  const auto is_same = [&](const Update& update) { return update.index == first.index; };
  if (stage.updates.size() == 1 || !std::ranges::all_of(stage.updates, is_same)) return;
  const Expr zero = number(stage.init->type, 0);
  Expr total = zero;
  for (const Update& update : stage.updates)
    total = combined(Combine::Add, total, select(update.guard, update.value, zero));
  stage.updates = {{first.index, total}};
}

}  // namespace

Program invert_writes(Program program) {
  for (Compute& stage : computes_of(program)) {
    if (stage.combine != Combine::Add || stage.is_pointwise()) continue;
    merge_updates(stage);
    for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) {
      // Runs would hide a matrix product, which can be made first and scattered afterwards.
      Compute split = stage;
      if (split_into_runs(program, split, axis) && !match_product(program, stage))
        stage = simplify(program, std::move(split));
      if (stage.is_pointwise()) break;
    }
    const auto is_costly = [](const Update& update) {
      return cost_of(update.value) > kCostliestOfSeveral;
    };
    if (stage.is_pointwise() ||
        (stage.updates.size() > 1 && std::ranges::any_of(stage.updates, is_costly)))
      continue;

    const Exprs colliding = colliding_variables(program, stage);
    Compute inverted = stage;
    bool changed = false;
    for (std::size_t axis = 0; axis < stage.axes.size(); ++axis) {
      if (uses_any(stage.updates[0].index[axis], colliding))
        changed |= invert_shift(program, inverted, axis);
    }
    merge_updates(inverted);
    if (changed && inverted.updates.size() == 1 && colliding_variables(program, inverted).empty())
      stage = std::move(inverted);
  }
  return simplify(std::move(program));
}

}  // namespace opwright
