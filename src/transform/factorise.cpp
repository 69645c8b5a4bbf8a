#include "transform/factorise.h"

#include "analysis/access.h"
#include "analysis/product.h"
#include "analysis/simplify.h"
#include "transform/materialise.h"

namespace opwright {
namespace {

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
  Expr store(const Expr& value, const Term& other) {
    if (loads_in({value}).size() < 2 && !value->has_reduce) return value;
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
