#include "transform/factorise.h"

#include "analysis/access.h"
#include "analysis/product.h"
#include "analysis/simplify.h"
#include "analysis/variables.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

/// Stores the largest parts of `e`, as it is written, that belong to one operand.
Expr store_parts(Program& program, const Compute& stage, const Contraction& product,
                 const Expr& e) {
  const bool is_left = uses_any(e, variables_of(product.rows));
  const bool is_right = uses_any(e, variables_of(product.columns));
  if (is_left && is_right && uses_any(e, variables_of(product.inner))) {
    return map_args(
        e, [&](const Expr& operand) { return store_parts(program, stage, product, operand); });
  }
  if (is_left == is_right || (loads_in({e}).size() < 2 && !e->has_reduce)) return e;
  const Term& other = is_left ? product.right : product.left;
  const Exprs index = joined({stage.updates[0].index, indices_read({other.product()})});
  return materialise(program, "operand", in_order_of(index, loops_used(stage.loops, e)), e,
                     stage.span);
}

}  // namespace

Program factorise(Program program) {
  rewrite_each<Compute>(program, [&](Compute& stage) {
    const std::optional<MatrixProduct> product = match_product(program, stage);
    if (!product || has_scale(stage.updates[0].value)) return;
    Expr& value = stage.updates[0].value;
    value = store_parts(program, stage, *product, value);
  });
  return simplify(std::move(program));
}

}  // namespace opwright
