#include "transform/factorise.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/product.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

constexpr std::int64_t kLongestSummedLoop = 4;

bool has_scale(const Expr& value) {
  return std::ranges::any_of(nodes_of(value), [](const Expr& e) { return e->op == Op::Scale; });
}

/// The operand's product, summed over the short loops that nothing else uses. Those leave `stage`.
Expr sum_private_loops(Stage& stage, const Loops& inner, const Operand& operand,
                       const Operand& other) {
  Expr value = operand.product(stage.init->type);
  for (const Loop& loop : loops_used(inner, value)) {
    const std::int64_t extent = likely_extent(loop);
    if (extent > kLongestSummedLoop || other.uses(loop.variable) ||
        uses(stage.updates[0].guard, loop.variable))
      continue;
    value = unrolled(
        reduce(Reduction::Sum, loop.variable, loop.begin, loop.end, boolean(true), value), extent);
    std::erase_if(stage.loops,
                  [&](const Loop& candidate) { return candidate.variable == loop.variable; });
  }
  return value;
}

}  // namespace

Program factorise(Program program) {
  for (std::size_t i = 0, count = program.stages.size(); i < count; ++i) {
    Stage stage = program.stages[i];
    const std::optional<MatrixProduct> product = match_product(program, stage);
    // Scale does not reassociate.
    if (!product || has_scale(stage.updates[0].value)) continue;
    const auto factor = [&](const Operand& operand, const Operand& other) {
      const Expr value = sum_private_loops(stage, product->inner, operand, other);
      if (loads_in({value}).size() < 2) return value;
      Exprs index = stage.updates[0].index;
      for (const Expr& load : loads_in(other.factors))
        index.insert(index.end(), load->args.begin(), load->args.end());
      return materialise(program, "operand", in_order_of(index, loops_used(stage.loops, value)),
                         value, stage.span);
    };
    const Expr left = factor(product->left, product->right);
    const Expr right = factor(product->right, product->left);
    stage.updates[0].value = left * right * product->outer.product(left->type);
    program.stages[i] = std::move(stage);
  }
  return simplify(std::move(program));
}

}  // namespace opwright
