#include "transform/make_pointwise.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// Each loop's variable as a digit of an axis, for a gather whose index is like `4 * g + c`. The
/// last axis must have one digit, since dividing is slow in vectors.
std::optional<Substitution> digits_of(const Program& program, const Compute& stage) {
  const Exprs& index = stage.updates[0].index;
  const Facts facts(program);
  Substitution digits;
  std::size_t solved = 0;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    const Loops loops = loops_used(stage.loops, index[axis]);
    if (axis + 1 == index.size() && loops.size() > 1) return std::nullopt;
    for (const Loop& loop : loops) {
      const std::optional<Affine> line = as_affine(index[axis], loop.variable);
      if (!line || loop.begin != 0 || !facts.proves(lt(0, line->slope))) return std::nullopt;
      digits.add(loop.variable, stage.axes[axis] / line->slope % loop.end);
      ++solved;
    }
  }
  return solved == stage.loops.size() ? std::optional(std::move(digits)) : std::nullopt;
}

}  // namespace

Program make_pointwise(Program program) {
  for (Compute& stage : computes_of(program)) {
    if (stage.is_pointwise()) continue;
    const auto is_elsewhere = [&](const Update& update) {
      return update.index != stage.updates[0].index;
    };
    if (std::ranges::any_of(stage.updates, is_elsewhere)) continue;
    Compute first = stage;
    first.updates.resize(1);
    std::optional<Substitution> inverse = invert_index(stage, stage.updates[0].index);
    if (!inverse) inverse = digits_of(program, stage);
    if (!inverse || !is_gather(program, first)) continue;

    const DType dtype = program.tensors[stage.result].dtype;
    for (const Update& update : stage.updates) {
      const Expr old = narrow(dtype, stage.init);
      stage.init = select((*inverse)(update.guard),
                          combined(stage.combine, old, (*inverse)(update.value)), old);
    }
    stage.loops.clear();
    stage.updates.clear();
    stage = simplify(program, std::move(stage));
  }
  return prune(std::move(program));
}

}  // namespace opwright
