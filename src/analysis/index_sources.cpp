#include "analysis/index_sources.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/traverse.h"

namespace opwright {
namespace {

/// The indices and the loop bounds of a stage.
Exprs indices_of(const Compute& stage) {
  Exprs indices = bounds_of(stage.loops);
  for (const Update& update : stage.updates) append(indices, update.index);
  for (const Expr& node : nodes_of(expressions_of(stage))) {
    if (node->op == Op::Load) append(indices, node->args);
    if (node->op == Op::Reduce) append(indices, {node[1], node[2]});
  }
  return indices;
}

void follow(const Program& program, const std::vector<Stage>& stages, std::set<TensorId>& sources) {
  const auto is_source = [&](TensorId tensor) { return sources.contains(tensor); };
  const auto add = [&](const std::vector<TensorId>& more) {
    sources.insert(more.begin(), more.end());
  };
  for (const Stage& stage : std::views::reverse(stages)) {
    const auto follow_whole = [&](const auto& /*kind*/) {
      if (std::ranges::any_of(results_of(stage), is_source)) add(tensors_read(program, stage));
    };
    const auto follow_compute = [&](const Compute& compute) {
      follow_whole(compute);
      add(tensors_read(indices_of(compute)));
    };
    const auto follow_scan = [&](const Scan& scan) {
      add(tensors_read({scan.count}));
      for (std::size_t before = SIZE_MAX;
           std::exchange(before, sources.size()) != sources.size();) {
        for (const Carry& carry : scan.carries) {
          if (is_source(carry.last) || is_source(carry.previous)) add({carry.initial, carry.next});
        }
        follow(program, scan.body, sources);
      }
    };
    match(
        stage, follow_compute, follow_scan, [&](const Sort& sort) { follow_whole(sort); },
        [&](const Extern& call) { follow_whole(call); });
  }
}

}  // namespace

std::set<TensorId> index_sources(const Program& program) {
  std::set<TensorId> sources;
  for (const TensorId result : program.results) {
    const DType dtype = program.tensors[result].dtype;
    if (!is_float(dtype) && dtype != DType::Bool) sources.insert(result);
  }
  follow(program, program.stages, sources);
  return sources;
}

}  // namespace opwright
