#include "portable/constants.h"

#include <algorithm>
#include <memory>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/variables.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "portable/graph.h"

namespace opwright::portable {
namespace {

constexpr double kMostFolded = 1 << 16;
/// In evaluations of a node.
constexpr double kMostWork = 1 << 24;

/// Whether it needs no symbol, and little work.
bool is_cheap(const Program& program, const Compute& stage) {
  const Exprs nodes = nodes_of(expressions_of(stage));
  const Exprs own = joined({stage.axes, variables_of(stage.loops)});
  const auto is_foreign = [&](const Expr& e) { return e->op == Op::Variable && !contains(own, e); };
  const double iterations = std::max(estimate(axis_loops(program, stage)), estimate(stage.loops));
  return std::ranges::none_of(nodes, is_foreign) &&
         iterations * static_cast<double>(nodes.size()) <= kMostWork;
}

bool is_foldable(const Program& program, const Stage& stage) {
  const TensorId result = results_of(stage).front();
  const std::vector<TensorId> read = tensors_read(program, stage);
  const auto is_table = [&](TensorId id) { return program.tensors[id].contents != nullptr; };
  const DType dtype = program.tensors[result].dtype;
  if (read.empty() || !std::ranges::all_of(read, is_table) || dtype == DType::Bool ||
      dtype == DType::BFloat16)
    return false;
  return is_fixed(program.tensors[result].shape) &&
         estimate(program.tensors[result]) <= kMostFolded &&
         match(
             stage, [&](const Compute& compute) { return is_cheap(program, compute); },
             [](const Sort&) { return true; }, [](const Extern&) { return false; },
             [](const Scan&) { return false; });
}

}  // namespace

void fold_tables(Rectangular& source) {
  Program& program = source.program;
  for (const Stage& stage : std::vector(program.stages)) {
    const TensorId result = results_of(stage).front();
    if (source.detours.contains(result) || !is_foldable(program, stage)) continue;
    const Program alone{.tensors = program.tensors, .stages = {stage}, .results = {result}};
    program.tensors[result].contents = std::make_shared<Array>(interpret(alone, {}, {}).results[0]);
    program.erase_stage_of(result);
  }
}

}  // namespace opwright::portable
