#pragma once

#include "ir/expr.h"

namespace opwright::elaboration {

// The IR has only signed integers. A uint64 is the Int64 with its bits, and these are the
// operations for which that is not enough.

/// The integer whose signed order is the unsigned order of `e`. It is its own inverse.
Expr in_signed_order(const Expr& e);
/// Any binary operation but a comparison.
Expr apply_unsigned(Op op, const Expr& a, const Expr& b);
Expr unsigned_to_float(DType type, const Expr& e);
/// Truncates and saturates.
Expr float_to_unsigned(const Expr& e);

}  // namespace opwright::elaboration
