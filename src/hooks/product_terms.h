#pragma once

#include <utility>
#include <vector>

#include "ir/program.h"

namespace opwright {

/// A sum of `value` over some loops, where `guard` holds.
struct Sum {
  /// All the loops around the value, outermost first.
  Loops loops;
  /// The variables of those that are summed over.
  Exprs summed;
  /// The variables of others, whose iterations may yet add to one element.
  Exprs colliding;
  /// Whether data names that element.
  bool scatters_by_data = false;
  Expr guard;
  Expr value;
};

/// A term `left * right` of a sum, in which both factors vary.
struct ProductTerm {
  Expr left;
  Expr right;
  /// The loops of the sums within the sum that hold it.
  Loops deeper;
  Exprs conditions;
  /// The operations between the term and the sum, outermost first, each with the operand that leads
  /// to the term. They are linear and the same for every iteration, as a sign or a scale is.
  std::vector<std::pair<Expr, std::size_t>> wrappers;

  /// Applies the wrappers.
  Expr wrapped(Expr total) const;
};

struct ProductTerms {
  std::vector<ProductTerm> products;
  /// What is left of the value. Nothing, if that is zero.
  Expr rest;
};

/// Decides what counts as a matrix product, by the meaning of the source and never by cost: a term
/// of a sum whose two factors both vary over it, unless they read just the same elements, as in a
/// sum of squares. It looks through temporaries, and into the sums within the sum.
ProductTerms find_products(const Program& program, const Sum& sum);

}  // namespace opwright
