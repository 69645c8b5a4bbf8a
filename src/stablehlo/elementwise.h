#pragma once

#include "analysis/facts.h"
#include "stablehlo/writer.h"

namespace opwright::stablehlo {

/// The scalar operation `e` on operands of one shape, with the IR's meaning also where StableHLO
/// leaves it open: a zero divisor, a negative quotient, a float beyond the integers.
Value apply_elementwise(Writer& writer, const Facts& facts, const Expr& e, const Values& operands);

}  // namespace opwright::stablehlo
