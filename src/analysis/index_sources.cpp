#include "analysis/index_sources.h"

#include <algorithm>
#include <ranges>

#include "ir/traverse.h"

namespace opwright {
namespace {

/// The indices and the loop bounds of a stage.
Exprs indices_of(const Compute& stage) {
  Exprs indices;
  for (const Loop& loop : stage.loops) indices.insert(indices.end(), {loop.begin, loop.end});
  for (const Update& update : stage.updates)
    indices.insert(indices.end(), update.index.begin(), update.index.end());
  for (const Expr& node : nodes_of(expressions_of(stage))) {
    if (node->op == Op::Load) indices.insert(indices.end(), node->args.begin(), node->args.end());
    if (node->op == Op::Reduce) indices.insert(indices.end(), {node[1], node[2]});
  }
  return indices;
}

}  // namespace

std::set<TensorId> index_sources(const Program& program) {
  std::set<TensorId> sources;
  for (const TensorId result : program.results) {
    const DType dtype = program.tensors[result].dtype;
    if (!is_float(dtype) && dtype != DType::Bool) sources.insert(result);
  }
  const auto is_source = [&](TensorId tensor) { return sources.contains(tensor); };
  for (const Stage& stage : std::views::reverse(program.stages)) {
    const Exprs indices = match(
        stage, [](const Compute& compute) { return indices_of(compute); },
        [](const Sort&) { return Exprs(); }, [](const Extern&) { return Exprs(); });
    const std::vector<TensorId> read = std::ranges::any_of(results_of(stage), is_source)
                                           ? tensors_read(program, stage)
                                           : tensors_read(indices);
    sources.insert(read.begin(), read.end());
  }
  return sources;
}

}  // namespace opwright
