#include "transform/make_pointwise.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
namespace {

/// Each loop's variable in terms of the axes, if each is alone in an index with a step of one.
std::optional<Substitution> invert_index(const Stage& stage) {
  const Exprs& index = stage.updates[0].index;
  const Exprs variables = variables_of(stage.loops);
  Substitution inverse;
  for (const Expr& variable : variables) {
    const auto axis = std::ranges::find_if(index, [&](const Expr& e) { return uses(e, variable); });
    if (axis == index.end()) return std::nullopt;
    const std::optional<Affine> line = as_affine(*axis, variable);
    if (!line || (line->slope != 1 && line->slope != -1) || uses_any(line->offset, variables))
      return std::nullopt;
    inverse.add(variable, (stage.axes[axis - index.begin()] - line->offset) * line->slope);
  }
  return inverse;
}

}  // namespace

Program make_pointwise(Program program) {
  for (Stage& stage : program.stages) {
    if (stage.is_pointwise()) continue;
    const auto is_elsewhere = [&](const Update& update) {
      return update.index != stage.updates[0].index;
    };
    if (std::ranges::any_of(stage.updates, is_elsewhere)) continue;
    Stage first = stage;
    first.updates.resize(1);
    std::optional<Substitution> inverse = invert_index(stage);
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
