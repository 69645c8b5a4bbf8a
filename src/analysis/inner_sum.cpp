#include "analysis/inner_sum.h"

#include <algorithm>
#include <cmath>

#include "analysis/variables.h"

namespace opwright {

InnerSum InnerSum::of(Term term, const Term::Test& is_summed) {
  const auto position =
      std::ranges::find_if(term.factors, is_summed, &Factor::value) - term.factors.begin();
  Term terms = term.take(is_summed);
  return {std::move(terms), std::move(term), position};
}

InnerSum InnerSum::of(Term term, const Exprs& variables) {
  InnerSum sum = of(std::move(term), [&](const Expr& part) { return uses_any(part, variables); });
  sum.variables = variables;
  return sum;
}

Term InnerSum::applied_to(const Expr& total) const {
  Term term = others;
  term.factors.insert(term.factors.begin() + position,
                      {total, std::ranges::any_of(terms.factors, &Factor::is_partial)});
  return term;
}

bool InnerSum::frees_factors() const {
  return std::ranges::any_of(others.factors, [](const Factor& factor) {
    return factor.divisor || factor.value->op != Op::Constant;
  });
}

void sum_inward(Term& term, Loops& loops, const Exprs& summed, const SumPolicy& policy) {
  for (;;) {
    const Exprs pending = common(summed, variables_of(loops));
    std::optional<InnerSum> best;
    double least = INFINITY;
    for (const Expr& variable : pending) {
      InnerSum sum = InnerSum::of(policy.split(term, variable), Exprs{variable});
      sum.variables = without(common(pending, variables_in(loops, sum.terms.parts())),
                              variables_in(loops, sum.others.parts()));
      if (sum.variables.empty()) continue;
      if (const double cost = policy.cost(sum, loops).value_or(INFINITY); cost < least) {
        best = std::move(sum);
        least = cost;
      }
    }
    if (!best) return;
    term = policy.make(*best, loops);
    loops = loops_without(std::move(loops), best->variables);
  }
}

}  // namespace opwright
