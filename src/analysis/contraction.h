#pragma once

#include <vector>

#include "analysis/term.h"

namespace opwright {

/// A sum seen as a batch of matrix products, whatever expressions its operands are:
///
///     result[batch, rows, columns] +=
///         outer * left[batch, rows, inner] * right[batch, inner, columns]
///
/// It describes, and promises nothing of speed or of rounding. Each back end has a policy that
/// picks one of `contractions_of`, and answers for the zeros and the grouping of its choice.
struct Contraction {
  Term left;
  Term right;
  /// What is applied to the finished sum. It uses no inner loop.
  Term outer;
  /// Those that both operands use, or neither.
  Loops batch;
  Loops rows;
  Loops columns;
  Loops inner;

  /// Sorts `loops` into the four groups, in their order, by what uses them.
  static Contraction of(Term left, Term right, const Loops& loops, const Exprs& summed);

  /// The variables of those of `loops` that both operands use.
  Exprs shared(const Loops& loops) const;
  /// Whether each operand ignores a loop of the result that the other uses.
  bool has_rows_and_columns() const { return !rows.empty() && !columns.empty(); }
};

/// The ways to deal a term's factors and conditions to two operands that both vary over `summed`.
/// Those with the first such part on the left come first. A part that does not vary joins an
/// operand if that takes no row or column away, and else is `outer`.
std::vector<Contraction> contractions_of(const Term& term, const Loops& loops, const Exprs& summed);

}  // namespace opwright
