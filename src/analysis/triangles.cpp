#include "analysis/triangles.h"

#include "analysis/access.h"
#include "analysis/variables.h"
#include "ir/traverse.h"

namespace opwright {

Exprs triangular_terms(const Expr& condition, const Loops& loops) {
  Exprs terms = flatten(Op::And, condition);
  std::erase_if(terms, [&](const Expr& term) {
    const Expr& test = term->op == Op::Not ? term[0] : term;
    return (test->op != Op::Le && test->op != Op::Lt) || test[0]->type != DType::Int64 ||
           term->reads_memory || term->has_reduce || loops_used(loops, term).size() < 2;
  });
  return terms;
}

Exprs gaps_of(const Expr& term) {
  const bool is_negated = term->op == Op::Not;
  const Expr& test = is_negated ? term[0] : term;
  if (test->args.size() != 2 || test[0]->type != DType::Int64) return {};
  if (test->op == Op::Inside && !is_negated) return {test[0], test[1] - 1 - test[0]};
  if (test->op != Op::Le && test->op != Op::Lt) return {};
  // To be below a minimum is to be below both of its operands.
  for (const int side : {0, 1}) {
    if (is_negated || test[side]->op != (side == 0 ? Op::Max : Op::Min)) continue;
    Exprs gaps;
    for (const Expr& bound : test[side]->args)
      gaps = joined({gaps, gaps_of(make(test->op, side == 0 ? Exprs{bound, test[1]}
                                                            : Exprs{test[0], bound}))});
    return gaps;
  }
  const Expr gap = test[1] - test[0] - (test->op == Op::Lt ? 1 : 0);
  return {is_negated ? -1 - gap : gap};
}

}  // namespace opwright
