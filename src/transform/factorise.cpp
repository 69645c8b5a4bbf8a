#include "transform/factorise.h"

#include <algorithm>

#include "analysis/access.h"
#include "analysis/estimate.h"
#include "analysis/product.h"
#include "analysis/simplify.h"
#include "ir/traverse.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

constexpr std::int64_t kLongestSummedLoop = 4;

/// `value`, summed over the short loops that nothing else uses. Those leave `stage`.
Expr sum_private_loops(Compute& stage, const Loops& inner, Expr value, const Term& other) {
  for (const Loop& loop : loops_used(inner, value)) {
    const std::optional<std::int64_t> extent = constant_extent(loop);
    if (!extent || *extent > kLongestSummedLoop || other.uses(loop.variable) ||
        uses(stage.updates[0].guard, loop.variable))
      continue;
    value = unrolled(
        reduce(Reduction::Sum, loop.variable, loop.begin, loop.end, boolean(true), value), *extent);
    std::erase_if(stage.loops,
                  [&](const Loop& candidate) { return candidate.variable == loop.variable; });
  }
  return value;
}

class Factorisation {
 public:
  Factorisation(Program& program, Compute& stage, const MatrixProduct& product)
      : program_(program), stage_(stage), product_(product) {}

  /// Stores the largest parts of `e`, as it is written, that belong to one operand.
  Expr store_parts(const Expr& e) {
    const bool is_left = uses_any(e, variables_of(product_.rows));
    const bool is_right = uses_any(e, variables_of(product_.columns));
    if (is_left != is_right) return store(e, is_left ? product_.right : product_.left);
    if (!is_left || !uses_any(e, variables_of(product_.inner))) return e;
    Exprs args;
    for (const Expr& operand : e->args) args.push_back(store_parts(operand));
    return with_args(e, std::move(args));
  }

 private:
  Expr store(Expr value, const Term& other) {
    if (!product_.regroups) value = sum_private_loops(stage_, product_.inner, value, other);
    if (loads_in({value}).size() < 2) return value;
    Exprs index = stage_.updates[0].index;
    for (const Expr& load : loads_in({other.product()}))
      index.insert(index.end(), load->args.begin(), load->args.end());
    return materialise(program_, "operand", in_order_of(index, loops_used(stage_.loops, value)),
                       value, stage_.span);
  }

  Program& program_;
  Compute& stage_;
  const MatrixProduct& product_;
};

}  // namespace

Program factorise(Program program) {
  rewrite_computes(program, [&](Compute& stage) {
    const std::optional<MatrixProduct> product = match_product(program, stage);
    if (!product || has_scale(stage.updates[0].value)) return;
    Expr& value = stage.updates[0].value;
    value = Factorisation(program, stage, *product).store_parts(value);
  });
  return simplify(std::move(program));
}

}  // namespace opwright
