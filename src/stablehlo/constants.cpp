#include "stablehlo/constants.h"

#include <algorithm>
#include <memory>

#include "analysis/access.h"
#include "ir/interpreter.h"
#include "ir/traverse.h"
#include "stablehlo/variables.h"
#include "stablehlo/writer.h"

namespace opwright::stablehlo {
namespace {

constexpr double kMostElements = 1 << 16;
/// In evaluations of a node.
constexpr double kMostWork = 1 << 24;

bool is_foldable(const Program& program, const Stage& stage) {
  const std::vector<TensorId> read = tensors_read(program, stage);
  const auto is_table = [&](TensorId id) { return program.tensors[id].contents != nullptr; };
  if (read.empty() || !std::ranges::all_of(read, is_table) ||
      program.tensors[stage.result].dtype == DType::Bool)
    return false;
  const Loops axes = axis_loops(program, stage);
  const Exprs nodes = nodes_of(expressions_of(stage));
  const Exprs own = joined({stage.axes, variables_of(stage.loops)});
  const auto is_foreign = [&](const Expr& e) { return e->op == Op::Variable && !contains(own, e); };
  const double iterations = std::max(estimate(axes), estimate(stage.loops));
  return is_fixed(extents_of(axes)) && std::ranges::none_of(nodes, is_foreign) &&
         estimate(axes) <= kMostElements &&
         iterations * static_cast<double>(nodes.size()) <= kMostWork;
}

}  // namespace

void fold_tables(Rectangular& source) {
  Program& program = source.program;
  for (const Stage& stage : std::vector(program.stages)) {
    if (source.detours.contains(stage.result) || !is_foldable(program, stage)) continue;
    const Program alone{.tensors = program.tensors, .stages = {stage}, .results = {stage.result}};
    program.tensors[stage.result].contents =
        std::make_shared<Array>(interpret(alone, {}, {}).results[0]);
    std::erase_if(program.stages, [&](const Stage& s) { return s.result == stage.result; });
  }
}

}  // namespace opwright::stablehlo
