#pragma once

#include <functional>
#include <optional>

#include "analysis/term.h"

namespace opwright {

/// A term in two parts, so that one can be summed before the other is applied to its total:
///
///     sum(a[k] * s for k)   ->   sum(a[k] for k) * s
///
/// That is the same but for rounding if the sum has terms and the outcome is finite.
struct InnerSum {
  /// What is summed, and what is not.
  Term terms;
  Term others;
  /// Where the total stands among the other factors.
  std::ptrdiff_t position = 0;
  /// The variables of the loops to sum over, which `others` ignores.
  Exprs variables;

  static InnerSum of(Term term, const Term::Test& is_summed);
  static InnerSum of(Term term, const Exprs& variables);

  /// `others`, with the total of `terms` as one more factor.
  Term applied_to(const Expr& total) const;
  /// Whether anything is applied to the total but constant factors.
  bool frees_factors() const;
};

/// How a client of `sum_inward` wants it done.
struct SumPolicy {
  /// The term in the factors that may part at a loop's variable.
  std::function<Term(const Term&, const Expr& variable)> split;
  /// Nothing, if the sum is not to be made. `loops` are those that are left.
  std::function<std::optional<double>(const InnerSum&, const Loops& loops)> cost;
  /// Makes the sum, and gives the term that is left.
  std::function<Term(const InnerSum&, const Loops& loops)> make;
};

/// Orders a contraction of many factors greedily: it sums loops among `summed` over just the parts
/// that use them, cheapest first, for as long as the policy takes any. Those leave `loops`.
///
///     y[i, l] += a[i, j] * b[j, k] * c[k, l]
///       ->   y[i, l] += sum(a[i, j] * b[j, k] for j) * c[k, l]
void sum_inward(Term& term, Loops& loops, const Exprs& summed, const SumPolicy& policy);

}  // namespace opwright
