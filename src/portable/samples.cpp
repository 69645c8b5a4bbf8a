#include "portable/samples.h"

#include <algorithm>

#include "analysis/access.h"
#include "ir/scan.h"

namespace opwright::portable {

Samples::Samples(const Program& program, const std::map<TensorId, BatchAxes>& given) {
  for (const auto& [tensor, axes] : given) {
    for (std::size_t k = 0; k < axes.size(); ++k) batches_[tensor][k] = axes[k];
  }
  const auto follow_compute = [&](const Compute& stage) {
    const auto follow = [&](const Loops& loops, const Exprs& expressions, const Exprs& index) {
      for (const auto& [batch, loop] : loops_in(loops, expressions)) {
        const auto axis = std::ranges::find(index, loop.variable);
        if (axis != index.end()) batches_[stage.result][axis - index.begin()] = batch;
      }
    };
    follow(axis_loops(program, stage), {stage.init}, stage.axes);
    for (const Update& update : stage.updates)
      follow(stage.loops, expressions_of(stage), update.index);
  };
  const auto follow_sort = [&](const Sort& sort) {
    if (batches_.contains(sort.keys)) batches_[sort.result] = batches_[sort.keys];
  };
  const auto flow = [&](TensorId from, TensorId to) {
    if (!batches_.contains(from)) return false;
    const std::size_t known = batches_[to].size();
    batches_[to].insert(batches_[from].begin(), batches_[from].end());
    return batches_[to].size() > known;
  };
  follow_stages(program.stages, flow, follow_compute, follow_sort, [](const Extern&) {});
}

std::map<int, Loop> Samples::loops_in(const Loops& loops, const Exprs& expressions) const {
  std::map<int, Loop> found;
  if (batches_.empty()) return found;
  for (const Expr& access : loads_in(expressions)) {
    const auto axes = batches_.find(access->tensor);
    if (axes == batches_.end()) continue;
    for (const auto& [axis, batch] : axes->second) {
      const auto loop = std::ranges::find(loops, access[axis], &Loop::variable);
      if (loop != loops.end()) found.emplace(batch, *loop);
    }
  }
  return found;
}

}  // namespace opwright::portable
