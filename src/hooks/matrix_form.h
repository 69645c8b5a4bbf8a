#pragma once

#include <string>

#include "analysis/contraction.h"
#include "hooks/product_terms.h"

namespace opwright {

/// A product term as a contraction whose loops are its own: they start at 0 and are rectangular.
/// An operand's conditions fail where the sum skips a term, and no infinity or NaN may be
/// multiplied by its zero there. Those of `outer` fail where nothing reads the total, for a reason
/// that neither operand could take.
struct MatrixForm : Contraction {
  /// The index of the total that an iteration of `around` reads, where `condition` holds.
  Exprs index;
  Expr condition;
  /// The sum's loops that are not summed over.
  Loops around;

  /// Why the term has no such form, if it has none. Nothing else is then set.
  std::string obstacle;
};

MatrixForm matrix_form(const Program& program, const Sum& sum, const ProductTerm& term);

}  // namespace opwright
