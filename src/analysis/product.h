#pragma once

#include <optional>

#include "ir/program.h"

namespace opwright {

/// Factors, and the conditions under which they count.
struct Operand {
  Exprs factors;
  Exprs conditions;

  Expr product(DType type) const;
  /// The product, or zero where a condition fails.
  Expr value(DType type) const;
  bool uses(const Expr& variable) const;
};

/// A stage seen as a batch of matrix products, whatever expressions its operands are:
///
///     result[batch, rows, columns] +=
///         outer * left[batch, rows, inner] * right[batch, inner, columns]
struct MatrixProduct {
  Operand left;
  Operand right;
  /// What varies with both rows and columns, and with no inner loop.
  Operand outer;
  Loops batch;
  Loops rows;
  Loops columns;
  Loops inner;
  /// Whether a zero in one operand may stand for a term that the stage skips. Multiplying it by an
  /// infinity or a NaN in the other would then be wrong.
  bool skips_terms = false;
  /// Whether the stage multiplies the factors in another grouping than `left * right`. This one may
  /// then overflow or underflow where that does not, or apply `outer` to a sum of no terms.
  bool regroups = false;
};

/// Whether `e` is `select(b == 0 & isnan(scale(a, b)), 0, value)`, where the value is that Scale or
/// its tangent. Higher derivatives write so a product that a zero in either factor cancels.
bool is_zeroed_scale(const Expr& e);

/// Matches only where each element of both operands is used several times.
std::optional<MatrixProduct> match_product(const Program& program, const Compute& stage);

}  // namespace opwright
