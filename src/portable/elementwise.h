#pragma once

#include "analysis/facts.h"
#include "portable/builder.h"

namespace opwright::portable {

/// Whether XLA could change the meaning of `e`, if it saw where this operand comes from.
bool needs_opaque(const Facts& facts, const Expr& e, std::size_t operand);

/// About how often the ops for `e` read each operand.
int uses_of_operands(const Expr& e);

/// The scalar operation `e` on operands of one shape, with the IR's meaning also where the hosts
/// leave it open: a zero divisor, a negative quotient, a float beyond the integers. If the
/// operands are opaque as `needs_opaque` asks, each operation rounds once and keeps NaN, infinity
/// and overflow. XLA may flush subnormal numbers to zero.
Value apply_elementwise(Builder& builder, const Facts& facts, const Expr& e,
                        const Values& operands);

}  // namespace opwright::portable
