#include "gpu/schedule/gather_scatters.h"

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "ir/traverse.h"
#include "transform/inline_stages.h"

namespace opwright::gpu {
namespace {

constexpr double kMostTerms = 16;
/// In additions, for each element of the result.
constexpr double kMostCost = 100;

/// The short loops that no axis of `index` names by itself.
Loops taps_of(const Loops& loops, const Exprs& index) {
  Loops taps = loops;
  std::erase_if(taps, [&](const Loop& loop) {
    return contains(index, loop.variable) ||
           static_cast<double>(constant_extent(loop).value_or(1 << 20)) > kMostTerms;
  });
  return taps;
}

/// The update as the element at the stage's axes sees it, with every loop but `taps` solved for.
std::optional<Update> inverted(const Program& program, const Compute& stage, const Update& update,
                               const Loops& taps) {
  const Loops unknown = loops_without(stage.loops, variables_of(taps));
  Substitution solution;
  Exprs solved;
  Expr reached = boolean(true);
  Expr agrees = boolean(true);
  for (std::size_t axis = 0; axis < update.index.size(); ++axis) {
    const Expr& index = update.index[axis];
    const Loops used = loops_used(unknown, index);
    const auto line = used.size() == 1 && !contains(solved, used[0].variable)
                          ? as_affine(index, used[0].variable)
                          : std::nullopt;
    const std::int64_t slope = line ? as_integer(line->slope).value_or(0) : 0;
    // An index that wraps has solutions that a division does not find.
    const bool is_exact = slope == 1 || slope == -1 ||
                          (program.has_modest_arithmetic && !index->reads_memory && slope > 1);
    if (!line || !is_exact) {
      agrees = agrees & eq(index, stage.axes[axis]);
      continue;
    }
    const Expr distance = stage.axes[axis] - line->offset;
    const Expr value = distance / slope;
    reached = reached & eq(distance % slope, 0) & inside(value - used[0].begin, used[0].extent());
    solution.add(used[0].variable, value);
    solved.push_back(used[0].variable);
  }
  if (solved.size() < unknown.size()) return std::nullopt;
  return Update{{}, solution(update.value), reached & solution(agrees & update.guard)};
}

/// `value`, after the update at each iteration of `taps`.
Expr applied(Expr value, Combine combine, const Update& update, std::span<const Loop> taps) {
  if (taps.empty()) return select(update.guard, combined(combine, value, update.value), value);
  for (std::int64_t k = 0; k < constant_extent(taps[0]).value_or(0); ++k) {
    Substitution at;
    at.add(taps[0].variable, taps[0].begin + k);
    value = applied(value, combine, {{}, at(update.value), at(update.guard)}, taps.subspan(1));
  }
  return value;
}

std::optional<Expr> gathered(const Program& program, const Compute& stage) {
  if (stage.is_pointwise() || !are_static(stage.loops, stage.loops) || is_gather(program, stage) ||
      (stage.combine == Combine::Assign && !is_collision_free(program, stage)))
    return std::nullopt;
  Expr value = narrow(program.tensors[stage.result].dtype, stage.init);
  double terms = 0;
  double cost = 0;
  for (const Update& update : stage.updates) {
    const Loops taps = taps_of(stage.loops, update.index);
    const double count = constant_iterations(taps).value_or(kMostTerms + 1);
    terms += count;
    cost += count * (cost_of(update.value) + cost_of(update.guard));
    if (terms > kMostTerms || cost >= kMostCost) return std::nullopt;
    const std::optional<Update> seen = inverted(program, stage, update, taps);
    if (!seen) return std::nullopt;
    value = applied(value, stage.combine, *seen, taps);
  }
  return value;
}

}  // namespace

Program gather_scatters(Program program) {
  bool has_changed = false;
  for (Compute& stage : computes_of(program)) {
    const std::optional<Expr> value = gathered(program, stage);
    if (!value) continue;
    stage = simplify(program, Compute{stage.result, stage.axes, *value, {}, {}, {}, stage.span});
    has_changed = true;
  }
  return has_changed ? inline_stages(std::move(program)) : program;
}

}  // namespace opwright::gpu
