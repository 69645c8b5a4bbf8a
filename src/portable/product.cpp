#include "portable/product.h"

#include "ir/traverse.h"

namespace opwright::portable {

Field times_invariants(Nest& nest, const Field& sum, const Term& invariants, const Expr& mask) {
  const Exprs variables = united(sum.variables, nest.variables_in(invariants.parts()));
  Builder& builder = nest.builder();
  Value result = nest.aligned(sum, variables);
  const auto keep_where = [&](const Field& condition) {
    result = builder.select(nest.aligned(condition, variables), result,
                            builder.splat(number(invariants.type, 0), result.shape));
  };
  if (!invariants.factors.empty()) {
    Field factor = nest.evaluate(invariants.product());
    factor.value = builder.opaque(factor.value);
    result =
        builder.map(Primitive::Multiply, {builder.opaque(result), nest.aligned(factor, variables)});
    if (!is_true(mask)) {
      const Field taken = nest.evaluate(mask);
      keep_where(nest.reduced(Reduction::Max, taken, without(taken.variables, variables)));
    }
  }
  if (!invariants.conditions.empty()) keep_where(nest.evaluate(conjunction(invariants.conditions)));
  return {result, variables};
}

}  // namespace opwright::portable
