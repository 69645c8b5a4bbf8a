#include "transform/make_pointwise.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"

namespace opwright {
Program make_pointwise(Program program) {
  for (Stage& stage : program.stages) {
    if (stage.is_pointwise()) continue;
    const auto is_elsewhere = [&](const Update& update) {
      return update.index != stage.updates[0].index;
    };
    if (std::ranges::any_of(stage.updates, is_elsewhere)) continue;
    Stage first = stage;
    first.updates.resize(1);
    std::optional<Substitution> inverse = invert_index(stage, stage.updates[0].index);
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
