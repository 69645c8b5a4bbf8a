#include "analysis/growth.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/variables.h"

namespace opwright {
namespace {

bool is_bounded(const Expr& size) {
  return as_integer(size) || (size->op == Op::Min && (is_bounded(size[0]) || is_bounded(size[1])));
}

/// Sizes that share a symbol are taken to grow together.
bool covers(Exprs whole, std::span<const Expr> shape) {
  std::erase_if(whole, is_bounded);
  for (const Expr& size : shape) {
    if (is_bounded(size)) continue;
    auto axis = std::ranges::find(whole, size);
    if (axis == whole.end()) {
      axis = std::ranges::find_if(whole, [&](const Expr& other) {
        return std::ranges::find_first_of(other->variables, size->variables) !=
               other->variables.end();
      });
    }
    if (axis == whole.end()) return false;
    whole.erase(axis);
  }
  return true;
}

}  // namespace

bool outgrows(const Program& program, std::span<const Expr> shape) {
  const auto is_covered_by = [&](TensorId given) {
    return covers(program.tensors[given].shape, shape);
  };
  return std::ranges::count_if(shape, [](const Expr& size) { return !is_bounded(size); }) > 1 &&
         std::ranges::none_of(program.inputs, is_covered_by) &&
         std::ranges::none_of(program.results, is_covered_by);
}

bool is_all_pairs(const Compute& stage) {
  if (stage.updates.size() != 1 || stage.combine == Combine::Assign) return false;
  const Exprs kept = variables_in(stage.loops, stage.updates[0].index);
  return kept.size() < stage.loops.size() &&
         std::ranges::none_of(
             loads_in(update_expressions(stage)),
             [&](const Expr& load) { return is_subset(kept, variables_in(stage.loops, {load})); });
}

}  // namespace opwright
